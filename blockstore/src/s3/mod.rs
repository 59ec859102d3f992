//! One S3 bucket. The calls that are ours go to URLs that `object_store` signs.

mod list;
mod multipart;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures::StreamExt;
use futures::stream::BoxStream;
use http::Method;
use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey as Key, AwsCredential};
use object_store::path::Path;
use object_store::signer::{SignedUrlOptions, Signer, Url};
use object_store::{ObjectStore, StaticCredentialProvider};
use varve_model::Invalid;

use crate::backend::{Backend, ChunkedFile, File, Listing, Stat, Writing, pages};
use crate::environment::{Environment, endpoint};
use crate::parts::Parts;
use crate::presign::{Grant, check_lifetime};
use crate::transport::{Transport, bad_settings, client_options, request, retry_config};
use crate::{Encryption, Options, Result};

/// Only the start of a request has to fall within this.
const URL_LIFETIME: Duration = Duration::from_secs(15 * 60);
const ENCRYPTION: &str = "AWS_SERVER_SIDE_ENCRYPTION";
const CHECKSUM: &str = "AWS_CHECKSUM_ALGORITHM";
const KMS_KEY: &str = "AWS_SSE_KMS_KEY_ID";

#[derive(Clone)]
pub struct S3 {
    bucket: String,
    objects: AmazonS3,
    /// The same bucket at the endpoint that clients reach. None if requests are not signed at all.
    signer: Option<AmazonS3>,
    transport: Transport,
    is_encrypted: bool,
    /// Until the store has been seen to refuse or to ignore a chunk's CRC32.
    checks_crc: Arc<AtomicBool>,
}

/// The environment, with the encryption setting in place of the variables that mean the same.
fn variables(options: &Options) -> Vec<(String, String)> {
    let mut variables = options.environment.clone();
    if let Some(encryption) = &options.encryption {
        let (kind, key) = match encryption {
            Encryption::S3 => ("AES256", None),
            Encryption::Kms(key) => ("aws:kms", key.clone()),
        };
        variables.retain(|(name, _)| name != ENCRYPTION && name != KMS_KEY);
        variables.extend([(ENCRYPTION.into(), kind.into()), (KMS_KEY.into(), key.unwrap_or_default())]);
    }
    variables
}

impl S3 {
    pub fn new(bucket: &str, options: &Options) -> Result<Self> {
        let variables = variables(options);
        let environment = Environment(&variables);
        if environment.get(ENCRYPTION) == Some("sse-c") {
            return Err(Invalid(format!("{ENCRYPTION} must not be sse-c: use a key that S3 or KMS holds")).into());
        }
        if environment.get(CHECKSUM).is_some() {
            return Err(
                Invalid(format!("{CHECKSUM} must not be set: clients' parts would have to carry it too")).into()
            );
        }
        let client = client_options(environment, "AWS_");
        let mut builder = AmazonS3Builder::new().with_client_options(client.clone()).with_retry(retry_config());
        for (key, value) in environment.settings("AWS_") {
            builder = match key {
                Key::Endpoint => builder.with_config(key, endpoint("AWS_ENDPOINT_URL", value)?),
                Key::S3Endpoint => builder.with_config(key, endpoint("AWS_ENDPOINT_URL_S3", value)?),
                _ => builder.with_config(key, value),
            };
        }
        let is_anonymous = environment.is_on("AWS_SKIP_SIGNATURE");
        if is_anonymous {
            // Only a signer gives the bucket's URL, and it would go looking for credentials.
            let nobody = AwsCredential { key_id: String::new(), secret_key: String::new(), token: None };
            builder = builder.with_credentials(Arc::new(StaticCredentialProvider::new(nobody)));
        }
        let builder = builder.with_bucket_name(bucket);
        let objects = builder.clone().build().map_err(bad_settings)?;
        let signer = match &options.presign_endpoint {
            _ if is_anonymous => None,
            Some(url) => {
                let builder = builder.with_config(Key::S3Endpoint, endpoint("the presign endpoint", url)?);
                Some(builder.with_credentials(objects.credentials().clone()).build().map_err(bad_settings)?)
            }
            None => Some(objects.clone()),
        };
        let is_encrypted = environment.get(ENCRYPTION).is_some();
        let transport = Transport::new(&client)?;
        Ok(Self {
            bucket: bucket.to_owned(),
            objects,
            signer,
            transport,
            is_encrypted,
            checks_crc: Arc::new(true.into()),
        })
    }

    async fn url(&self, method: Method, path: &Path, query: &[(&str, &str)]) -> Result<Url> {
        self.url_with(SignedUrlOptions::new(), method, path, query).await
    }

    async fn url_with(
        &self,
        options: SignedUrlOptions,
        method: Method,
        path: &Path,
        query: &[(&str, &str)],
    ) -> Result<Url> {
        let options = options.with_query(query.iter().copied());
        let mut url = self.objects.signed_url_opts(method, path, URL_LIFETIME, &options).await?;
        if self.signer.is_none() {
            url.query_pairs_mut().clear().extend_pairs(query);
        }
        Ok(url)
    }
}

#[async_trait]
impl Backend for S3 {
    fn objects(&self) -> &dyn ObjectStore {
        &self.objects
    }

    fn parts(&self) -> &dyn Parts {
        self
    }

    async fn begin(&self, path: &Path, writing: &Writing) -> Result<Box<dyn ChunkedFile>> {
        Ok(Box::new(multipart::NewObject::begin(self, path, writing).await?))
    }

    async fn stat(&self, file: &File) -> Result<Stat> {
        let head = request(Method::HEAD, &self.url(Method::HEAD, &file.path, &[]).await?, &[], Bytes::new())?;
        let answer = self.transport.send(head).await?.found(&file.path)?;
        Ok(Stat { class: answer.header("x-amz-storage-class").map(str::to_owned), ..answer.stat()? })
    }

    /// A thousand at a time.
    async fn delete_all(&self, keys: Vec<String>) -> Result<()> {
        let paths = futures::stream::iter(keys).map(|key| Ok(Path::parse(key)?));
        let mut results = self.objects.delete_stream(paths.boxed());
        while let Some(result) = results.next().await {
            if !matches!(result, Err(object_store::Error::NotFound { .. })) {
                result?;
            }
        }
        Ok(())
    }

    fn list(&self, listing: Listing) -> BoxStream<'static, Result<(String, Stat)>> {
        let s3 = self.clone();
        pages(move |token| list::page(s3.clone(), listing.clone(), token))
    }

    async fn presign(&self, path: &Path, grant: Grant<'_>, lifetime: Duration) -> Result<Option<String>> {
        check_lifetime(lifetime)?;
        let Some(signer) = &self.signer else { return Ok(None) };
        let options = SignedUrlOptions::new();
        let (method, options) = match grant {
            Grant::Get { disposition } => {
                (Method::GET, options.with_query(disposition.map(|text| ("response-content-disposition", text))))
            }
            // S3 takes the wish for encryption only in headers. A part follows its upload, and needs none.
            Grant::Put if self.is_encrypted => return Ok(None),
            Grant::Put => (Method::PUT, options),
            Grant::Part { upload, number } => {
                (Method::PUT, options.with_query([("partNumber", &*number.to_string()), ("uploadId", upload)]))
            }
        };
        Ok(Some(signer.signed_url_opts(method, path, lifetime, &options).await?.into()))
    }
}
