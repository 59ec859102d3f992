//! One Google Cloud Storage bucket. `object_store` reads and signs, over the XML API; the rest is the JSON API.

mod compose;
mod write;

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use chrono::{DateTime, Utc};
use futures::stream::BoxStream;
use http::header::ACCEPT_ENCODING;
use http::{HeaderMap, HeaderValue, Method};
use object_store::client::HttpRequestBody;
use object_store::gcp::{GoogleCloudStorage, GoogleCloudStorageBuilder, GoogleConfigKey as Key};
use object_store::path::Path;
use object_store::signer::{SignedUrlOptions, Signer};
use object_store::{ObjectStore, PutPayload};
use serde::Deserialize;

use crate::backend::{self, Backend, ChunkedFile, File, Listing, PAGE_KEYS, Page, Stat, Writing, pages};
use crate::environment::{Environment, endpoint};
use crate::parts::Parts;
use crate::presign::{Grant, RemoteSigning, check_lifetime};
use crate::transport::{
    Answer, Transport, bad_settings, client_options, escape, escape_path, md5_etag, milliseconds, request,
    retry_config, unintelligible, with_query,
};
use crate::{Body, Result};

const GOOGLE: &str = "https://storage.googleapis.com";
const EMULATOR: &str = "STORAGE_EMULATOR_HOST";
const LISTED_FIELDS: &str = "nextPageToken,items(name,size,updated,etag,md5Hash,contentType)";

#[derive(Clone)]
pub struct Gcs {
    bucket: String,
    endpoint: String,
    objects: GoogleCloudStorage,
    /// Accepts gzip. Otherwise GCS would unpack an imported file that is marked as such, and ignore the range.
    downloads: GoogleCloudStorage,
    /// None if the credentials are only a token.
    signing: Option<Arc<RemoteSigning>>,
    transport: Transport,
}

/// What the JSON API says of an object.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Resource {
    name: String,
    size: Option<String>,
    updated: DateTime<Utc>,
    #[serde(default)]
    etag: String,
    /// A composed object has none.
    md5_hash: Option<String>,
    content_type: Option<String>,
    storage_class: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Listed {
    #[serde(default)]
    items: Vec<Resource>,
    next_page_token: Option<String>,
}

impl Resource {
    fn into_file(self) -> Result<(String, Stat)> {
        let stat = Stat {
            size: self.size.map_or(Ok(0), |size| size.parse()).map_err(unintelligible)?,
            etag: self.md5_hash.as_deref().and_then(md5_etag).unwrap_or_else(|| self.etag.replace('"', "")),
            modified_ms: milliseconds(self.updated),
            content_type: self.content_type.filter(|name| !name.is_empty()),
            class: self.storage_class,
        };
        Ok((self.name, stat))
    }
}

impl Gcs {
    pub fn new(bucket: &str, environment: Environment) -> Result<Self> {
        let emulator = environment.get(EMULATOR);
        let endpoint = match emulator {
            Some(host) if !host.contains("://") => endpoint(EMULATOR, &format!("http://{host}"))?,
            Some(url) => endpoint(EMULATOR, url)?,
            None => endpoint("GOOGLE_BASE_URL", environment.get("GOOGLE_BASE_URL").unwrap_or(GOOGLE))?,
        };
        let client = client_options(environment, "GOOGLE_");
        let builder = GoogleCloudStorageBuilder::new().with_client_options(client.clone()).with_retry(retry_config());
        let builder =
            environment.settings("GOOGLE_").fold(builder, |builder, (key, value)| builder.with_config(key, value));
        let mut builder = builder.with_bucket_name(bucket).with_base_url(&endpoint);
        let has = |key| builder.get_config_value(&key).is_some();
        let (has_key, has_token) = (has(Key::ServiceAccount) || has(Key::ServiceAccountKey), has(Key::BearerToken));
        // An emulator needs no credentials, and the library would ask Google for some.
        let is_anonymous = environment.is_on("GOOGLE_SKIP_SIGNATURE") || (emulator.is_some() && !has_key && !has_token);
        if is_anonymous {
            builder = builder.with_bearer_token("");
        }
        let objects = builder.clone().build().map_err(bad_settings)?;
        let gzip = HeaderMap::from_iter([(ACCEPT_ENCODING, HeaderValue::from_static("gzip"))]);
        let downloads = builder.with_client_options(client.clone().with_default_headers(gzip));
        Ok(Self {
            bucket: bucket.to_owned(),
            endpoint,
            downloads: downloads.with_credentials(objects.credentials().clone()).build().map_err(bad_settings)?,
            objects,
            signing: (!is_anonymous && (has_key || !has_token)).then(Arc::default),
            transport: Transport::new(&client)?,
        })
    }

    fn object_url(&self, key: &str) -> String {
        format!("{}/storage/v1/b/{}/o/{}", self.endpoint, self.bucket, escape(key))
    }

    async fn call(
        &self,
        method: Method,
        url: String,
        headers: &[(&str, &str)],
        body: impl Into<HttpRequestBody>,
    ) -> Result<Answer> {
        let token = self.objects.credentials().get_credential().await?;
        let bearer = format!("Bearer {}", token.bearer);
        let mut headers = headers.to_vec();
        headers.extend((!token.bearer.is_empty()).then_some(("authorization", bearer.as_str())));
        self.transport.send(request(method, url, &headers, body)?).await
    }

    async fn page(self, listing: Listing, token: Option<String>) -> Result<Page> {
        let keys = PAGE_KEYS.to_string();
        let mut query = vec![("prefix", &*listing.prefix), ("maxResults", &keys), ("fields", LISTED_FIELDS)];
        query.extend(listing.after.as_deref().map(|after| ("startOffset", after)));
        query.extend(token.as_deref().map(|token| ("pageToken", token)));
        let url = with_query(format!("{}/storage/v1/b/{}/o", self.endpoint, self.bucket), &query);
        let listed: Listed = self.call(Method::GET, url, &[], Bytes::new()).await?.listed(&self.bucket)?.json()?;
        // The offset is inclusive.
        let items = listed.items.into_iter().filter(|item| Some(&item.name) != listing.after.as_ref());
        Ok(Page { files: items.map(Resource::into_file).collect::<Result<_>>()?, next: listed.next_page_token })
    }
}

#[async_trait]
impl Backend for Gcs {
    fn objects(&self) -> &dyn ObjectStore {
        &self.objects
    }

    fn parts(&self) -> &dyn Parts {
        self
    }

    async fn put(&self, path: &Path, content: PutPayload, writing: &Writing) -> Result<bool> {
        write::whole(self, path, content, writing).await
    }

    async fn begin(&self, path: &Path, writing: &Writing) -> Result<Box<dyn ChunkedFile>> {
        Ok(Box::new(write::Resumable::begin(self, path, writing).await?))
    }

    async fn download(&self, file: &File, range: Range<u64>) -> Result<(u64, Body)> {
        backend::download(&self.downloads, &file.path, range).await
    }

    async fn stat(&self, file: &File) -> Result<Stat> {
        let answer = self.call(Method::GET, self.object_url(file.path.as_ref()), &[], Bytes::new()).await?;
        Ok(answer.found(&file.path)?.json::<Resource>()?.into_file()?.1)
    }

    async fn delete(&self, path: &Path) -> Result<()> {
        self.call(Method::DELETE, self.object_url(path.as_ref()), &[], Bytes::new()).await?.found(path).map(drop)
    }

    fn list(&self, listing: Listing) -> BoxStream<'static, Result<(String, Stat)>> {
        let gcs = self.clone();
        pages(move |token| gcs.clone().page(listing.clone(), token))
    }

    async fn presign(&self, path: &Path, grant: Grant<'_>, lifetime: Duration) -> Result<Option<String>> {
        check_lifetime(lifetime)?;
        let (method, disposition, signing) = match (grant, &self.signing) {
            (Grant::Get { disposition }, Some(signing)) => (Method::GET, disposition, signing),
            (Grant::Put, Some(signing)) => (Method::PUT, None, signing),
            _ => return Ok(None),
        };
        let options =
            SignedUrlOptions::new().with_query(disposition.map(|text| ("response-content-disposition", text)));
        // The library puts the path into this URL as it is, where `#`, `?` and `%` would mean something else.
        let escaped = Path::parse(escape_path(path.as_ref())).map_err(object_store::Error::from)?;
        // A key file that turns OAuth off, as some emulators' do, names no account to sign as.
        if self.objects.signing_credentials().get_credential().await?.email.is_empty() {
            return Ok(None);
        }
        signing.attempt(self.objects.signed_url_opts(method, &escaped, lifetime, &options)).await
    }
}
