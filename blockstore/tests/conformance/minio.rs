use std::net::TcpListener;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use tempfile::TempDir;
use varve_blockstore::{Blockstore, Options};

/// A MinIO of the test's own, with the bucket `lake`.
pub struct Minio {
    process: Child,
    address: String,
    _directory: TempDir,
}

impl Minio {
    pub async fn start() -> Self {
        let directory = tempfile::tempdir().unwrap();
        std::fs::create_dir_all(directory.path().join("data/lake")).unwrap();
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
        let process = Command::new(std::env::var_os("VARVE_TEST_MINIO").unwrap_or("minio".into()))
            .args(["server", "data", "--quiet", "--certs-dir", "certs", "--address", &address])
            .current_dir(directory.path())
            .envs([("MINIO_ROOT_USER", "minio-user"), ("MINIO_ROOT_PASSWORD", "minio-password")])
            .envs([("MINIO_UPDATE", "off"), ("MINIO_BROWSER", "off")])
            .stdout(Stdio::null())
            .spawn()
            .expect("this test needs MinIO: run it with `make test-rust`, or set VARVE_TEST_MINIO");
        let minio = Self { process, address, _directory: directory };
        for _ in 0..300 {
            if minio.open("s3://lake", "minio-password").root().write("ready", "".into()).await.is_ok() {
                return minio;
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        panic!("MinIO did not start");
    }

    pub fn open(&self, url: &str, password: &str) -> Blockstore {
        open_at(&self.address, url, password)
    }
}

pub fn open_at(address: &str, url: &str, password: &str) -> Blockstore {
    let endpoint = format!("http://{address}");
    let environment =
        [("AWS_ENDPOINT_URL", &*endpoint), ("AWS_ACCESS_KEY_ID", "minio-user"), ("AWS_SECRET_ACCESS_KEY", password)];
    let environment = environment.map(|(name, value)| (name.into(), value.into())).into();
    Blockstore::open(url, &Options { environment, ..Options::default() }).unwrap()
}

impl Drop for Minio {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
