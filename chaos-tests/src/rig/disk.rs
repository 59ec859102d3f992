//! A disk that can lose power, fill up, rot or be wiped: an ext4 image on a loop device.
//!
//! On the wrong path these would wreck the machine, so each begins with `prove_own`.

use std::fs::{self, File, OpenOptions};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rand::RngExt;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rustix::fs::{FallocateFlags, fallocate, major, minor, syncfs};
use rustix::io::Errno;

use super::isolation::Isolated;
use super::tool;

const BLOCK_BYTES: u64 = 4096;
const FIRST_BALLAST_BYTES: u64 = 256 << 20;
/// Nothing reaches the image until somebody syncs it: no timely journal commits, and no flush on rename.
const MOUNT_OPTIONS: &str = "loop,noatime,noinit_itable,noauto_da_alloc,commit=600";
const FLIPPED_BYTES: usize = 4;

pub struct Disk {
    image: String,
    mount_point: String,
}

impl Disk {
    pub async fn create(isolated: &Isolated, name: &str, size_mib: u64) -> Result<Self> {
        let disk = Self { image: isolated.scratch(&format!("{name}.ext4")), mount_point: isolated.scratch(name) };
        File::create_new(&disk.image)?.set_len(size_mib << 20)?;
        let block = BLOCK_BYTES.to_string();
        tool::run("mkfs.ext4", &["-q", "-m", "0", "-b", &block, "-i", &block, &disk.image]).await?;
        fs::create_dir(&disk.mount_point)?;
        disk.mount().await?;
        fs::create_dir(disk.data())?;
        syncfs(File::create_new(disk.marker())?)?;
        Ok(disk)
    }

    /// The directory that a server is given.
    pub fn data(&self) -> String {
        format!("{}/data", self.mount_point)
    }

    /// It exists only inside the image, so it cannot be opened while the disk is not mounted.
    fn marker(&self) -> String {
        format!("{}/chaos-disk", self.mount_point)
    }

    fn ballast(&self) -> String {
        format!("{}/ballast", self.mount_point)
    }

    async fn mount(&self) -> Result<()> {
        tool::run("mount", &["-t", "ext4", "-o", MOUNT_OPTIONS, &self.image, &self.mount_point]).await.map(drop)
    }

    /// Returns the marker, if it is on a file system of its own whose device is a loop over this disk's image.
    fn prove_own(&self) -> Result<String> {
        let marker = self.marker();
        let prove = || {
            let file = fs::symlink_metadata(&marker)?;
            ensure!(file.is_file(), "its marker is not a plain file");
            let (device, parent) = (file.dev(), Path::new(&self.mount_point).parent().context("it is the root")?);
            ensure!(device != fs::metadata(parent)?.dev(), "it is on the same device as its parent");
            let backing = format!("/sys/dev/block/{}:{}/loop/backing_file", major(device), minor(device));
            let backing = fs::read_to_string(backing).context("it is not on a loop device")?;
            ensure!(backing.trim_end() == self.image, "its device is backed by {}", backing.trim_end());
            Ok(())
        };
        prove().with_context(|| format!("{} is not a disk of this run", self.mount_point))?;
        Ok(marker)
    }

    /// Loses all that was not synced, which SIGKILL alone leaves in the page cache. Its users must be dead.
    pub async fn cut_power(&self) -> Result<()> {
        // Without `-f`, the journal is not flushed.
        tool::run("xfs_io", &["-x", "-c", "shutdown", &self.prove_own()?]).await?;
        let refused = File::create(self.ballast()).is_err();
        ensure!(refused, "{} still takes writes after its shutdown", self.mount_point);
        tool::run("umount", &[&self.mount_point]).await?;
        self.mount().await
    }

    pub fn sync(&self) -> Result<()> {
        Ok(syncfs(File::open(self.marker())?)?)
    }

    /// Empties the data directory for good. Its user must be dead.
    pub fn wipe(&self) -> Result<()> {
        self.prove_own()?;
        fs::remove_dir_all(self.data())?;
        fs::create_dir(self.data())?;
        self.sync()
    }

    /// Takes away the room that RocksDB reserves past the end of its logs, in which it could go on for minutes
    /// on a full disk. The node must be stopped, or this would cut off what it appends meanwhile.
    pub fn release_preallocation(&self) -> Result<()> {
        self.prove_own()?;
        for (path, bytes) in self.database_files(FileKind::Wal)? {
            OpenOptions::new().write(true).open(path)?.set_len(bytes)?;
        }
        // Freed blocks can be taken only after a journal commit.
        self.sync()
    }

    /// Takes all the space that is free now. Call it again to take what has been freed since.
    pub fn fill(&self) -> Result<()> {
        self.prove_own()?;
        let ballast = OpenOptions::new().create(true).append(true).open(self.ballast())?;
        let mut bytes = FIRST_BALLAST_BYTES;
        while bytes >= BLOCK_BYTES {
            match fallocate(&ballast, FallocateFlags::empty(), ballast.metadata()?.len(), bytes) {
                Ok(()) => {}
                Err(Errno::NOSPC) => bytes /= 16,
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }

    pub fn free(&self) -> Result<()> {
        self.prove_own()?;
        fs::remove_file(self.ballast())?;
        self.sync()
    }

    /// Flips a few bytes of one RocksDB file, and says which. Its node must be dead.
    pub fn corrupt(&self, rng: &mut StdRng) -> Result<String> {
        self.prove_own()?;
        let mut kinds = Vec::new();
        for kind in [FileKind::Wal, FileKind::Table, FileKind::Manifest] {
            let mut files = self.database_files(kind)?;
            files.retain(|&(_, bytes)| bytes > 2 * FLIPPED_BYTES as u64);
            kinds.extend(files.choose(rng).cloned());
        }
        let (path, bytes) = kinds.choose(rng).context("the node has no RocksDB files")?;
        let offset = rng.random_range(0..bytes - FLIPPED_BYTES as u64);
        let file = OpenOptions::new().read(true).write(true).open(path)?;
        let mut found = [0; FLIPPED_BYTES];
        file.read_exact_at(&mut found, offset)?;
        file.write_all_at(&found.map(|byte| !byte), offset)?;
        file.sync_all()?;
        Ok(format!("{} at byte {offset} of {bytes}", path.strip_prefix(self.data())?.display()))
    }

    /// The files of one kind in `log/` and `state-<n>/`, in order, with their sizes.
    fn database_files(&self, kind: FileKind) -> Result<Vec<(PathBuf, u64)>> {
        let mut files = Vec::new();
        for database in fs::read_dir(self.data())? {
            let database = database?;
            if database.file_type()?.is_dir() {
                for file in fs::read_dir(database.path())? {
                    let file = file?;
                    if file.file_type()?.is_file() && kind.names(&file.file_name().to_string_lossy()) {
                        files.push((file.path(), file.metadata()?.len()));
                    }
                }
            }
        }
        files.sort();
        Ok(files)
    }
}

#[derive(Clone, Copy)]
enum FileKind {
    Wal,
    Table,
    Manifest,
}

impl FileKind {
    fn names(self, file: &str) -> bool {
        match self {
            Self::Wal => file.ends_with(".log"),
            Self::Table => file.ends_with(".sst"),
            Self::Manifest => file.starts_with("MANIFEST-"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Only the proof is called: a test of a broken guard must not be able to do what the guard prevents.
    #[test]
    fn a_plain_directory_is_not_a_disk() {
        let directory = tempfile::tempdir().unwrap();
        let mount_point = directory.path().join("disk").display().to_string();
        let disk = Disk { image: format!("{mount_point}.ext4"), mount_point };
        fs::create_dir(&disk.mount_point).unwrap();
        let refusal = || format!("{:#}", disk.prove_own().unwrap_err());
        assert!(refusal().contains("No such file"));
        fs::write(disk.marker(), "").unwrap();
        assert!(refusal().contains("same device as its parent"));
    }
}
