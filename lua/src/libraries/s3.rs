//! `aws.s3_client`. It signs with the script's keys, never the gateway's, and its calls go where `net/http`'s may.

use std::rc::Rc;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use bstr::BString;
use md5::{Digest, Md5};
use mlua::{Error, Lua, Result, Table};
use object_store::aws::{AwsAuthorizer, AwsCredential};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use super::net::{escape, query, unescape_query};
use crate::binding::Library;
use crate::host::{Host, Response};
use crate::protocol::Request;
use crate::value::to_lua;

type Text = Option<String>;

struct Client {
    host: Rc<Host>,
    credential: AwsCredential,
    region: String,
    endpoint: Text,
}

#[derive(Deserialize, Default)]
#[serde(rename_all = "PascalCase", default)]
struct Listing {
    contents: Vec<Item>,
    common_prefixes: Vec<Item>,
    is_truncated: bool,
    next_continuation_token: Text,
    encoding_type: String,
}

/// An object, a common prefix or an error.
#[derive(Deserialize, Default)]
#[serde(rename_all = "PascalCase", default)]
struct Item {
    #[serde(alias = "Prefix")]
    key: String,
    e_tag: String,
    size: u64,
    last_modified: String,
    code: String,
    message: String,
}

#[derive(Deserialize, Default)]
#[serde(rename_all = "PascalCase", default)]
struct Deletion {
    error: Vec<Item>,
}

fn xml<T: DeserializeOwned>(body: &[u8]) -> Result<T> {
    quick_xml::de::from_reader(body).map_err(|error| Error::runtime(format!("S3's answer is not understood: {error}")))
}

fn successful(response: Response) -> Result<Vec<u8>> {
    if (200..300).contains(&response.status) {
        return Ok(response.body);
    }
    let Item { code, message, .. } = xml(&response.body).unwrap_or_default();
    Err(Error::runtime(format!("S3 answered {} {code}: {message}", response.status)))
}

impl Client {
    fn url(&self, bucket: &str, key: &str) -> Result<String> {
        if bucket.is_empty() || escape(bucket) != bucket {
            return Err(Error::runtime(format!("invalid bucket name {bucket:?}")));
        }
        // A URL cannot say these: it would name another object.
        if [bucket].into_iter().chain(key.split('/')).any(|name| [".", ".."].contains(&name)) {
            return Err(Error::runtime(format!("the key {key:?} has a part that is only dots")));
        }
        let (key, region) = (escape(key).replace("%2F", "/"), &self.region);
        Ok(match &self.endpoint {
            Some(endpoint) => format!("{}/{bucket}/{key}", endpoint.trim_end_matches('/')),
            None if bucket.contains('.') => format!("https://s3.{region}.amazonaws.com/{bucket}/{key}"),
            None => format!("https://{bucket}.s3.{region}.amazonaws.com/{key}"),
        })
    }

    fn send(&self, method: &str, url: String, body: &[u8]) -> Result<Response> {
        if url::Url::parse(&url).ok().is_none_or(|url| !url.has_host()) {
            return Err(Error::runtime("the S3 endpoint must be a URL such as https://s3.example.com"));
        }
        let mut request = http::Request::builder().method(method).uri(&url);
        if !body.is_empty() {
            request = request.header("content-md5", BASE64_STANDARD.encode(Md5::digest(body)));
        }
        let mut request = request.body(body.to_vec().into()).map_err(Error::runtime)?;
        AwsAuthorizer::new(&self.credential, "s3", &self.region)
            .try_authorize(&mut request, None)
            .map_err(Error::runtime)?;
        let headers = request.headers().iter().filter(|(name, _)| *name != "host");
        let headers = headers.map(|(name, value)| (name.to_string(), value.to_str().unwrap_or_default().to_owned()));
        self.host
            .request(Request { is_internal: false, method: method.to_owned(), url, headers: headers.collect() }, body)
    }

    fn on_object(&self, method: &str, bucket: &str, key: &str, body: &[u8]) -> Result<Response> {
        if key.is_empty() {
            Err(Error::runtime("the key is empty"))
        } else {
            self.send(method, self.url(bucket, key)?, body)
        }
    }

    fn list(&self, bucket: &str, prefix: Text, token: Text, delimiter: Text) -> Result<Listing> {
        let [token, delimiter] = [token, delimiter].map(|text| text.filter(|text| !text.is_empty()));
        let parameters = query(&[("prefix", prefix), ("continuation-token", token), ("delimiter", delimiter)]);
        let url = format!("{}?list-type=2&encoding-type=url&{parameters}", self.url(bucket, "")?);
        let mut listing: Listing = xml(&successful(self.send("GET", url.trim_end_matches('&').to_owned(), &[])?)?)?;
        if listing.encoding_type == "url" {
            for item in listing.contents.iter_mut().chain(&mut listing.common_prefixes) {
                item.key = unescape_query(item.key.as_bytes())?.to_string();
            }
        }
        Ok(listing)
    }

    fn delete_recursive(&self, bucket: &str, prefix: &str) -> Result<()> {
        let mut token = None;
        loop {
            let listing = self.list(bucket, Some(prefix.to_owned()), token, None)?;
            let object = |item: &Item| format!("<Object><Key>{}</Key></Object>", quick_xml::escape::escape(&item.key));
            if !listing.contents.is_empty() {
                let body = format!(
                    "<Delete><Quiet>true</Quiet>{}</Delete>",
                    String::from_iter(listing.contents.iter().map(object))
                );
                let answer =
                    successful(self.send("POST", format!("{}?delete=", self.url(bucket, "")?), body.as_bytes())?)?;
                if let Some(Item { key, message, .. }) = xml::<Deletion>(&answer)?.error.first() {
                    return Err(Error::runtime(format!("S3 did not delete {key:?}: {message}")));
                }
            }
            token = listing.next_continuation_token.filter(|_| listing.is_truncated);
            if token.is_none() {
                return Ok(());
            }
        }
    }
}

pub fn client(lua: &Lua, (key_id, secret_key, region, endpoint): (String, String, Text, Text)) -> Result<Table> {
    let (host, given) = (Host::of(lua)?, |text: Text| text.filter(|text| !text.is_empty()));
    let region = given(region).unwrap_or("us-east-1".into());
    if [&key_id, &region].iter().any(|text| !text.bytes().all(|byte| byte.is_ascii_graphic())) {
        return Err(Error::runtime("an access key id and a region are printable ASCII, with no space"));
    }
    let (credential, endpoint) = (AwsCredential { key_id, secret_key, token: None }, given(endpoint));
    let client = Rc::new(Client { endpoint: endpoint.or(host.job.s3_endpoint.clone()), host, credential, region });
    let (library, [get, put, delete, clear, list]) = (Library::new(lua)?, [&client; 5].map(Rc::clone));
    library.add("get_object", move |_, (bucket, key): (String, String)| {
        match get.on_object("GET", &bucket, &key, &[])? {
            Response { status: 404, .. } => Ok((BString::default(), false)),
            found => Ok((successful(found)?.into(), true)),
        }
    })?;
    library.add("put_object", move |_, (bucket, key, data): (String, String, BString)| {
        successful(put.on_object("PUT", &bucket, &key, &data)?).map(drop)
    })?;
    library.add("delete_object", move |_, (bucket, key): (String, String)| {
        successful(delete.on_object("DELETE", &bucket, &key, &[])?).map(drop)
    })?;
    library.add("delete_recursive", move |_, (bucket, prefix): (String, String)| {
        clear.delete_recursive(&bucket, &prefix)
    })?;
    library.add("list_objects", move |lua, (bucket, prefix, token, delimiter): (String, Text, Text, Text)| {
        let listing = list.list(&bucket, prefix, token, delimiter.or(Some("/".into())))?;
        let prefixes = listing.common_prefixes.into_iter().map(|it| json!({ "key": it.key, "type": "prefix" }));
        let object = |it: Item| {
            let time =
                it.last_modified.split_once('.').map_or(it.last_modified.clone(), |(whole, _)| format!("{whole}Z"));
            json!({ "key": it.key, "type": "object", "etag": it.e_tag, "size": it.size, "last_modified": time })
        };
        let mut results = Vec::from_iter(prefixes.chain(listing.contents.into_iter().map(object)));
        // Last key first, as in lakeFS.
        results.sort_by(|a, b| b["key"].as_str().cmp(&a["key"].as_str()));
        let token = listing.next_continuation_token.unwrap_or_default();
        to_lua(
            lua,
            &json!({ "results": results, "is_truncated": listing.is_truncated, "next_continuation_token": token }),
        )
    })?;
    Ok(library.table)
}
