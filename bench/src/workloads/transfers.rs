//! S3 GETs and PUTs, to a branch of a new repository or straight to MinIO.

use anyhow::Result;
use bytes::Bytes;
use md5::{Digest, Md5};

use super::writes::read_back;
use crate::check::{self, Download};
use crate::client::answers::Located;
use crate::client::{Payload, S3};
use crate::fixtures::MAIN;
use crate::lake::{md5, noise, written};
use crate::measure::load::{self, Numbers};
use crate::results::MINIO;
use crate::server::unique;
use crate::sizes::{CLIENTS, SMALL_OBJECT_BYTES};
use crate::trial::{Rows, Trial};

const MIB: usize = 1 << 20;

/// Where one run's objects go.
struct Folder {
    repository: Option<String>,
    /// What their keys start with, the bucket included.
    prefix: String,
}

impl Folder {
    async fn create(trial: &Trial<'_>) -> Result<Self> {
        let name = unique("transfers");
        if trial.server.side == MINIO {
            return Ok(Self { repository: None, prefix: format!("{}{name}/", trial.server.namespaces) });
        }
        trial.server.create_repository(&name).await?;
        Ok(Self { prefix: format!("{name}/{MAIN}/"), repository: Some(name) })
    }

    /// Deleting a repository keeps its files, and a large one would soon fill the disk.
    async fn free(&self, trial: &Trial<'_>, path: &str) -> Result<()> {
        let Some(repository) = &self.repository else {
            return trial.server.s3().delete(&format!("{}{path}", self.prefix)).await;
        };
        let located: Located = trial.server.api(repository).stat(MAIN, path).await?.parse()?;
        trial.blockstore.remove(&located.physical_address).await
    }

    async fn delete(self, trial: &Trial<'_>) -> Result<()> {
        match self.repository {
            Some(repository) => trial.server.api(&repository).delete_repository().await,
            None => Ok(()),
        }
    }
}

async fn download(s3: &mut S3, key: &str, expected: Payload) -> Result<()> {
    let mut download = Download::of(expected);
    s3.get(key, |piece| download.receive(piece)).await?;
    download.finish()
}

/// Any number of small objects, whose contents and their MD5s repeat so that they cost the generator nothing.
struct SmallObjects {
    folder: Folder,
    draw: u64,
    contents: Vec<(Bytes, String)>,
}

impl SmallObjects {
    async fn create(trial: &Trial<'_>) -> Result<Self> {
        let contents = (0..trial.sizes.small_objects).map(|number| noise(trial.version(number), SMALL_OBJECT_BYTES));
        let contents = contents.map(|content| (content.clone(), md5(&content))).collect();
        Ok(Self { folder: Folder::create(trial).await?, draw: trial.draw, contents })
    }

    fn key(&self, number: usize) -> String {
        written(&self.folder.prefix, self.draw, number).path
    }

    async fn put(&self, s3: &mut S3, number: usize) -> Result<()> {
        let (content, checksum) = &self.contents[number % self.contents.len()];
        check::same("an ETag", &s3.put(&self.key(number), content.clone().into()).await?, checksum)
    }

    async fn get(&self, s3: &mut S3, number: usize) -> Result<()> {
        download(s3, &self.key(number), self.contents[number % self.contents.len()].0.clone().into()).await
    }
}

pub async fn put_small(trial: &Trial<'_>) -> Result<Rows> {
    let (objects, mut clients) = (SmallObjects::create(trial).await?, trial.server.s3s(CLIENTS));
    let (put, numbers) = (async |s3: &mut S3, number| objects.put(s3, number).await, Numbers::plenty());
    let run = trial.server.meter().rate(&mut clients, &numbers, trial.duration, put).await?;
    read_back(trial, &mut clients, &run, &numbers, async |s3: &mut S3, number| objects.get(s3, number).await).await?;
    objects.folder.delete(trial).await?;
    Ok(vec![("put-small".into(), run)])
}

/// The objects are committed, and read through their branch.
pub async fn get_small(trial: &Trial<'_>) -> Result<Rows> {
    let (objects, mut clients) = (SmallObjects::create(trial).await?, trial.server.s3s(CLIENTS));
    let count = trial.sizes.small_objects;
    load::each(&mut clients, count, async |s3: &mut S3, number| objects.put(s3, number).await).await?;
    if let Some(repository) = &objects.folder.repository {
        trial.server.api(repository).commit(MAIN, "objects").await?;
    }
    trial.settle().await?;
    let get = async |s3: &mut S3, number| objects.get(s3, trial.pick(number, count)).await;
    let run = trial.server.meter().rate(&mut clients, &Numbers::plenty(), trial.duration, get).await?;
    objects.folder.delete(trial).await?;
    Ok(vec![("get-small".into(), run)])
}

/// One PUT and one GET. Each mebibyte is another window on the same noise, so one that is out of place shows.
pub async fn large(trial: &Trial<'_>) -> Result<Rows> {
    let pool = noise(trial.draw, 2 * MIB);
    let window = |number| pool.slice(trial.pick(number, MIB)..).slice(..MIB);
    let payload = Payload((0..trial.sizes.large_object_mib).map(window).collect());
    let checksum = hex::encode(payload.0.iter().fold(Md5::new(), Md5::chain_update).finalize());
    let (folder, path) = (Folder::create(trial).await?, "large.bin");
    let (key, mut s3) = (format!("{}{path}", folder.prefix), trial.server.s3());

    let mut put = trial.server.meter();
    let etag = put.attempt(s3.put(&key, payload.clone())).await?;
    let mut rows = vec![("put-large".into(), put.median_time())];
    if let Some(etag) = etag {
        check::same("an ETag", &etag, &checksum)?;
        trial.settle().await?;
        let mut get = trial.server.meter();
        get.attempt(download(&mut s3, &key, payload)).await?;
        rows.push(("get-large".into(), get.median_time()));
        folder.free(trial, path).await?;
    }
    folder.delete(trial).await?;
    Ok(rows)
}
