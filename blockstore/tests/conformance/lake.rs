//! A store of the test's own: a directory, or a server on loopback with the bucket `lake`.

use std::net::TcpListener;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::time::Duration;

use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::rsa::{KeyPair, KeySize};
use base64::prelude::{BASE64_STANDARD, Engine};
use http::Method;
use object_store::aws::{AwsAuthorizer, AwsCredential};
use object_store::azure::{AzureAccessKey, AzureAuthorizer, AzureCredential};
use object_store::client::HttpRequestBody;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::json;
use tempfile::TempDir;
use varve_blockstore::{Blockstore, Options};

pub const KMS_KEY: &str = "test-key";
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');
const USER: &str = "tester";
/// Also an account's key for Azure, and MinIO's key for encryption: it is Base64 of 32 bytes.
const PASSWORD: &str = "MDEyMzQ1Njc4OWFiY2RlZjAxMjM0NTY3ODlhYmNkZWY=";

/// With a key, the library makes its own tokens and signatures, and calls nobody.
static SERVICE_ACCOUNT: LazyLock<String> = LazyLock::new(|| {
    let key = BASE64_STANDARD.encode(KeyPair::generate(KeySize::Rsa2048).unwrap().as_der().unwrap().as_ref());
    let key = format!("-----BEGIN PRIVATE KEY-----\n{key}\n-----END PRIVATE KEY-----\n");
    json!({ "private_key": key, "private_key_id": "1", "client_email": "tester@example.invalid" }).to_string()
});

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Kind {
    Directory,
    S3,
    Gcs,
    Azure,
}

pub struct Lake {
    pub kind: Kind,
    pub address: String,
    pub http: reqwest::Client,
    server: Option<Child>,
    directory: TempDir,
}

/// Settings for all three clouds at one address, with credentials, so that nothing goes looking for any.
pub fn options_at(address: &str) -> Options {
    let environment = [
        ("AWS_ENDPOINT_URL", &*format!("http://{address}")),
        ("AWS_ACCESS_KEY_ID", USER),
        ("AWS_SECRET_ACCESS_KEY", PASSWORD),
        ("STORAGE_EMULATOR_HOST", address),
        ("GOOGLE_SERVICE_ACCOUNT_KEY", &SERVICE_ACCOUNT),
        ("AZURE_STORAGE_ENDPOINT", &format!("http://{address}/{USER}")),
        ("AZURE_STORAGE_ACCOUNT_NAME", USER),
        ("AZURE_STORAGE_ACCOUNT_KEY", PASSWORD),
    ];
    Options { environment: environment.map(|(name, value)| (name.into(), value.into())).into(), ..Options::default() }
}

fn server(kind: Kind, address: &str) -> Option<(&'static str, Command)> {
    let (host, port) = address.split_once(':').unwrap();
    let (variable, program, arguments) = match kind {
        Kind::Directory => return None,
        Kind::S3 => ("VARVE_TEST_MINIO", "minio", format!("server . --quiet --certs-dir .certs --address {address}")),
        Kind::Gcs => (
            "VARVE_TEST_GCS_EMULATOR",
            "fake-gcs-server",
            format!("-scheme http -host {host} -port {port} -public-host {address} -backend memory -log-level error"),
        ),
        Kind::Azure => (
            "VARVE_TEST_AZURITE",
            "azurite-blob",
            format!("--blobHost {host} --blobPort {port} --location . --silent --disableTelemetry"),
        ),
    };
    let mut command = Command::new(std::env::var_os(variable).unwrap_or(program.into()));
    command
        .args(arguments.split(' '))
        .envs([("MINIO_ROOT_USER", USER), ("MINIO_ROOT_PASSWORD", PASSWORD)])
        .envs([("MINIO_UPDATE", "off"), ("MINIO_BROWSER", "off")])
        .env("MINIO_KMS_SECRET_KEY", format!("{KMS_KEY}:{PASSWORD}"))
        .env("AZURITE_ACCOUNTS", format!("{USER}:{PASSWORD}"))
        .stdout(Stdio::null());
    Some((variable, command))
}

impl Lake {
    pub async fn start(kind: Kind) -> Self {
        let directory = tempfile::tempdir().unwrap();
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
        let server = server(kind, &address).map(|(variable, mut command)| {
            command.current_dir(directory.path()).spawn().unwrap_or_else(|error| {
                panic!("cannot start {:?} ({error}): run `make test-rust`, or set {variable}", command.get_program())
            })
        });
        let mut lake = Self { kind, address, http: reqwest::Client::new(), server, directory };
        for _ in 0..1200 {
            let made = match kind {
                Kind::Directory => return lake,
                Kind::S3 => lake.send(Method::PUT, "lake", &[], "").await,
                Kind::Gcs => lake.send(Method::POST, "storage/v1/b", &[], r#"{"name": "lake"}"#).await,
                Kind::Azure => lake.send(Method::PUT, &format!("{USER}/lake?restype=container"), &[], "").await,
            };
            if made.is_ok() {
                return lake;
            }
            assert_eq!(lake.server.as_mut().unwrap().try_wait().unwrap(), None, "the server for {kind:?} has exited");
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        panic!("the server for {kind:?} did not start");
    }

    /// In the spelling that Varve shows.
    pub fn url(&self, key: &str) -> String {
        match self.kind {
            Kind::Directory => format!("local://{}/{key}", self.directory.path().display()),
            Kind::S3 => format!("s3://lake/{key}"),
            Kind::Gcs => format!("gs://lake/{key}"),
            Kind::Azure => format!("https://{USER}.blob.core.windows.net/lake/{key}"),
        }
    }

    pub fn path(&self, key: &str) -> PathBuf {
        self.directory.path().join(key)
    }

    /// They allow the location `theirs`.
    pub fn options(&self) -> Options {
        Options { allowed_locations: vec![self.url("theirs")], ..options_at(&self.address) }
    }

    /// The blockstore is at `varve`.
    pub fn open(&self) -> Blockstore {
        self.open_with(&self.options())
    }

    pub fn open_with(&self, options: &Options) -> Blockstore {
        Blockstore::open(&self.url("varve"), options).unwrap()
    }

    /// Writes as another program would, under any key that the store takes.
    pub async fn put(&self, key: &str, content: &str, headers: &[(&str, &str)]) {
        let escaped = utf8_percent_encode(key, ESCAPED).to_string();
        let headers = [headers, &[("content-type", "text/plain"), ("x-ms-blob-type", "BlockBlob")]].concat();
        let (method, target) = match self.kind {
            Kind::Directory if key.ends_with('/') => return std::fs::create_dir_all(self.path(key)).unwrap(),
            Kind::Directory => {
                std::fs::create_dir_all(self.path(key).parent().unwrap()).unwrap();
                return std::fs::write(self.path(key), content).unwrap();
            }
            Kind::S3 => (Method::PUT, format!("lake/{escaped}")),
            Kind::Gcs => (Method::POST, format!("upload/storage/v1/b/lake/o?uploadType=media&name={escaped}")),
            Kind::Azure => (Method::PUT, format!("{USER}/lake/{escaped}")),
        };
        self.send(method, &target, &headers, content).await.unwrap();
    }

    async fn send(&self, method: Method, target: &str, headers: &[(&str, &str)], body: &str) -> reqwest::Result<()> {
        let request = http::Request::builder().method(method).uri(format!("http://{}/{target}", self.address));
        let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        let request = request.header("content-length", body.len());
        let mut request = request.body(HttpRequestBody::from(body.to_owned())).unwrap();
        if self.kind == Kind::S3 {
            let credential = AwsCredential { key_id: USER.into(), secret_key: PASSWORD.into(), token: None };
            AwsAuthorizer::new(&credential, "s3", "us-east-1").try_authorize(&mut request, None).unwrap();
        } else if self.kind == Kind::Azure {
            let credential = AzureCredential::AccessKey(AzureAccessKey::try_new(PASSWORD).unwrap());
            AzureAuthorizer::new(&credential, USER).try_authorize(&mut request).unwrap();
        }
        self.http.execute(request.map(|_| body.to_owned()).try_into()?).await?.error_for_status().map(drop)
    }
}

impl Drop for Lake {
    fn drop(&mut self) {
        if let Some(server) = &mut self.server {
            let _ = server.kill();
            let _ = server.wait();
        }
    }
}
