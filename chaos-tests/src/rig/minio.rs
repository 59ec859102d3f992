//! MinIO behind the fault proxy. It stands for a remote service, so no fault ends it and power loss spares it.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::TryStreamExt;
use http::Method;
use object_store::ObjectStore;
use object_store::aws::AmazonS3Builder;
use object_store::prefix::PrefixStore;
use tokio::net::TcpListener;

use super::disk::Disk;
use super::isolation::Isolated;
use super::network::HARNESS_IP;
use super::process::Process;
use super::proxy::Proxy;
use super::tool;
use crate::client::{self, Keys, REGION};
use crate::time::eventually;

pub const BUCKET: &str = "blockstore";
const ADDRESS: &str = "127.0.0.1:9001";
const PROXY_PORT: u16 = 9000;
const KEYS: Keys = Keys { id: "minio-chaos", secret: "minio-chaos-secret" };
const DISK_MIB: u64 = 4096;
const START_TIMEOUT: Duration = Duration::from_secs(60);

pub async fn start(isolated: &Isolated, binary: &Path, process: &Process) -> Result<Proxy> {
    let disk = Disk::create(isolated, "minio", DISK_MIB).await?;
    let mut command = tool::command("nice");
    command.args(["-n", "2"]).arg(binary).args(["server", "--quiet", "--address", ADDRESS, &disk.data()]).envs([
        ("HOME", isolated.scratch("minio-home").as_str()),
        ("MINIO_ROOT_USER", KEYS.id),
        ("MINIO_ROOT_PASSWORD", KEYS.secret),
        ("MINIO_BROWSER", "off"),
        ("MINIO_UPDATE", "off"),
    ]);
    process.start(command)?;
    let http = client::http(Duration::from_secs(10))?;
    let create_bucket = async || {
        let request = client::signed(&http, KEYS, Method::PUT, &format!("http://{ADDRESS}/{BUCKET}"), String::new())?;
        let status = request.send().await?.status();
        // 409 follows an attempt that timed out and took effect.
        ensure!(status.is_success() || status == 409, "it answered {status}");
        Ok(())
    };
    eventually(START_TIMEOUT, create_bucket).await.context("MinIO did not start")?;
    Ok(Proxy::start(TcpListener::bind((HARNESS_IP, PROXY_PORT)).await?, ADDRESS))
}

/// The keys under `<namespace>/data`, each from `data` on. It asks MinIO itself, and not the proxy.
pub async fn data_files(namespace: &str) -> Result<BTreeSet<String>> {
    let store = AmazonS3Builder::new().with_endpoint(format!("http://{ADDRESS}")).with_allow_http(true);
    let store = store.with_access_key_id(KEYS.id).with_secret_access_key(KEYS.secret).with_region(REGION);
    let store = PrefixStore::new(store.with_bucket_name(BUCKET).build()?, namespace);
    Ok(store.list(Some(&"data".into())).map_ok(|file| file.location.into()).try_collect().await?)
}

/// What Varve needs to reach the bucket, and to look nowhere else.
pub fn environment() -> [(&'static str, String); 5] {
    [
        ("AWS_ENDPOINT_URL", format!("http://{HARNESS_IP}:{PROXY_PORT}")),
        ("AWS_ACCESS_KEY_ID", KEYS.id.into()),
        ("AWS_SECRET_ACCESS_KEY", KEYS.secret.into()),
        ("AWS_REGION", REGION.into()),
        ("AWS_EC2_METADATA_DISABLED", "true".into()),
    ]
}
