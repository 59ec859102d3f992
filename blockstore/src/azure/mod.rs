//! One container in Azure Blob Storage. The calls that are ours are authorized by `object_store`.

mod blocks;
mod list;
mod sas;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::BoxStream;
use http::Method;
use object_store::ObjectStore;
use object_store::azure::{AzureAuthorizer, AzureConfigKey as Key, MicrosoftAzure, MicrosoftAzureBuilder};
use object_store::client::HttpRequest;
use object_store::path::Path;
use varve_model::Invalid;

use crate::backend::{Backend, ChunkedFile, File, Listing, Stat, Writing, pages};
use crate::environment::{Environment, endpoint};
use crate::parts::Parts;
use crate::presign::{Grant, RemoteSigning, check_lifetime};
use crate::transport::{
    Answer, Transport, bad_settings, client_options, escape_path, md5_etag, request, retry_config, with_query,
};
use crate::{Error, Result};

#[derive(Clone)]
pub struct Azure {
    account: String,
    container: String,
    container_url: String,
    objects: MicrosoftAzure,
    /// The account's key, in Base64.
    key: Option<String>,
    is_anonymous: bool,
    signing: Arc<RemoteSigning>,
    transport: Transport,
}

impl Azure {
    pub fn new(account: &str, container: &str, environment: Environment) -> Result<Self> {
        let refuse = |text: &str| Err(Invalid(text.to_owned()).into());
        if environment.is_on("AZURE_STORAGE_USE_EMULATOR") {
            return refuse("name the emulator in AZURE_STORAGE_ENDPOINT, in place of AZURE_STORAGE_USE_EMULATOR");
        }
        if environment.get("AZURE_STORAGE_ENCRYPTION_KEY").is_some() {
            return refuse("AZURE_STORAGE_ENCRYPTION_KEY must not be set: use a key that the storage account holds");
        }
        let client = client_options(environment, "AZURE_");
        let builder = MicrosoftAzureBuilder::new().with_client_options(client.clone()).with_retry(retry_config());
        // The names that Azure's command line and its container services use.
        let others = [(Key::AccessKey, "AZURE_STORAGE_KEY"), (Key::MsiEndpoint, "IDENTITY_ENDPOINT")];
        let others = others.into_iter().filter_map(|(key, name)| Some((key, environment.get(name)?)));
        let settings = others.chain(environment.settings("AZURE_"));
        let builder = settings.fold(builder, |builder, (key, value)| builder.with_config(key, value));
        let url = builder.get_config_value(&Key::Endpoint);
        let url = url.unwrap_or_else(|| format!("https://{account}.blob.core.windows.net"));
        let url = endpoint("AZURE_STORAGE_ENDPOINT", &url)?;
        let (key, container_url) = (builder.get_config_value(&Key::AccessKey), format!("{url}/{container}"));
        let builder = builder.with_account(account).with_container_name(container).with_endpoint(url);
        Ok(Self {
            account: account.to_owned(),
            container: container.to_owned(),
            container_url,
            objects: builder.build().map_err(bad_settings)?,
            key,
            is_anonymous: environment.is_on("AZURE_SKIP_SIGNATURE"),
            signing: Arc::default(),
            transport: Transport::new(&client)?,
        })
    }

    fn blob_url(&self, path: &Path, query: &[(&str, &str)]) -> String {
        with_query(format!("{}/{}", self.container_url, escape_path(path.as_ref())), query)
    }

    async fn authorize(&self, mut request: HttpRequest) -> Result<HttpRequest> {
        request.headers_mut().insert("x-ms-version", http::HeaderValue::from_static(sas::VERSION));
        if !self.is_anonymous {
            let credential = self.objects.credentials().get_credential().await?;
            AzureAuthorizer::new(&credential, &self.account).try_authorize(&mut request)?;
        }
        Ok(request)
    }

    async fn send(&self, request: HttpRequest) -> Result<Answer> {
        self.transport.send(self.authorize(request).await?).await
    }

    async fn head(&self, path: &Path) -> Result<Answer> {
        self.send(request(Method::HEAD, self.blob_url(path, &[]), &[], Bytes::new())?).await?.found(path)
    }
}

#[async_trait]
impl Backend for Azure {
    fn objects(&self) -> &dyn ObjectStore {
        &self.objects
    }

    fn parts(&self) -> &dyn Parts {
        self
    }

    async fn begin(&self, path: &Path, writing: &Writing) -> Result<Box<dyn ChunkedFile>> {
        Ok(Box::new(blocks::NewBlob { azure: self.clone(), path: path.clone(), writing: writing.clone() }))
    }

    async fn stat(&self, file: &File) -> Result<Stat> {
        let answer = self.head(&file.path).await?;
        let is_true = |name| answer.header(name).is_some_and(|value| value.eq_ignore_ascii_case("true"));
        let stat = answer.stat()?;
        if is_true("x-ms-meta-hdi_isfolder") && stat.size == 0 {
            return Err(Error::NotFound(file.path.to_string()));
        }
        let tier = answer.header("x-ms-access-tier").filter(|_| !is_true("x-ms-access-tier-inferred"));
        let etag = answer.header("content-md5").and_then(md5_etag).unwrap_or(stat.etag);
        Ok(Stat { etag, class: tier.map(str::to_owned), ..stat })
    }

    /// The library would send a batch, which takes more permissions.
    async fn delete(&self, path: &Path) -> Result<()> {
        self.send(request(Method::DELETE, self.blob_url(path, &[]), &[], Bytes::new())?).await?.found(path).map(drop)
    }

    fn list(&self, listing: Listing) -> BoxStream<'static, Result<(String, Stat)>> {
        let azure = self.clone();
        pages(move |marker| list::page(azure.clone(), listing.clone(), marker))
    }

    async fn presign(&self, path: &Path, grant: Grant<'_>, lifetime: Duration) -> Result<Option<String>> {
        check_lifetime(lifetime)?;
        match grant {
            _ if self.is_anonymous => Ok(None),
            Grant::Get { disposition } => sas::url(self, Method::GET, path, disposition, lifetime).await,
            Grant::Put => sas::url(self, Method::PUT, path, None, lifetime).await,
            Grant::Part { .. } => Ok(None),
        }
    }
}
