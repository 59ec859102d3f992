//! The store that both servers keep their files in, and the source of imports there.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result};
use http::StatusCode;

use super::minio::BUCKET;
use crate::client::{Failure, Payload, S3};
use crate::lake::Lake;
use crate::measure::load;
use crate::server::Server;
use crate::sizes::CLIENTS;

const SOURCES: &str = "sources";

pub struct Blockstore {
    work_dir: PathBuf,
    /// Without it, files are kept in the work directory.
    minio: Option<Server>,
    /// The source's path, in the work directory or the bucket.
    source: String,
}

impl Blockstore {
    pub fn new(work_dir: &Path, minio: Option<Server>, source_files: usize, seed: u64) -> Self {
        Self { work_dir: work_dir.into(), minio, source: format!("{SOURCES}/{source_files}-seed-{seed}") }
    }

    pub fn minio(&self) -> Option<&Server> {
        self.minio.as_ref()
    }

    fn url(&self, path: &str) -> String {
        match self.minio {
            Some(_) => format!("s3://{BUCKET}/{path}"),
            None => format!("local://{}/{path}", self.work_dir.display()),
        }
    }

    /// What a server must be allowed to import from.
    pub fn sources_url(&self) -> Result<String> {
        fs::create_dir_all(self.work_dir.join(SOURCES))?;
        Ok(self.url(SOURCES))
    }

    /// The source need not exist yet.
    pub fn source_url(&self) -> String {
        self.url(&format!("{}/", self.source))
    }

    /// The source's URL, once its files are there.
    pub async fn source(&self, lake: &Lake) -> Result<String> {
        let marker = format!("{}.complete", self.source);
        if self.exists(&marker).await? {
            return Ok(self.source_url());
        }
        eprintln!("writing {} files to {}", lake.files().len(), self.source_url());
        let started = Instant::now();
        let path = |number: usize| format!("{}/{}", self.source, lake.files()[number].path);
        if let Some(minio) = &self.minio {
            let put = async |s3: &mut S3, number| {
                s3.put(&format!("{BUCKET}/{}", path(number)), lake.content(number).into()).await.map(drop)
            };
            load::each(&mut minio.s3s(CLIENTS), lake.files().len(), put).await?;
            minio.s3().put(&format!("{BUCKET}/{marker}"), Payload::default()).await?;
        } else {
            for number in 0..lake.files().len() {
                let file = self.work_dir.join(path(number));
                fs::create_dir_all(file.parent().context("a file has no folder")?)?;
                fs::write(file, lake.content(number))?;
            }
            fs::write(self.work_dir.join(marker), "")?;
        }
        eprintln!("wrote them in {:.1?}", started.elapsed());
        Ok(self.source_url())
    }

    async fn exists(&self, path: &str) -> Result<bool> {
        let Some(minio) = &self.minio else { return Ok(self.work_dir.join(path).exists()) };
        match minio.s3().get(&format!("{BUCKET}/{path}"), drop).await {
            Err(error) if Failure::status_of(&error) == Some(StatusCode::NOT_FOUND) => Ok(false),
            result => result.map(|()| true),
        }
    }

    /// Removes the file at an object's physical address, if that is in the bucket or the work directory.
    pub async fn remove(&self, address: &str) -> Result<()> {
        let path = address.split_once("://").map_or(address, |(_, path)| path);
        match (&self.minio, self.find(path)?) {
            (Some(minio), _) if address.starts_with(&self.url("")) => minio.s3().delete(path).await?,
            (None, Some(file)) => fs::remove_file(file)?,
            _ => eprintln!("leaving {address} where it is"),
        }
        Ok(())
    }

    /// A relative path is in `blockstore` in some server's folder. No two have a namespace of the same name.
    fn find(&self, path: &str) -> Result<Option<PathBuf>> {
        let homes = fs::read_dir(&self.work_dir)?.flatten();
        let mut files = homes.filter_map(|home| home.path().join("blockstore").join(path).canonicalize().ok());
        Ok(files.find(|file| file.starts_with(&self.work_dir)))
    }
}
