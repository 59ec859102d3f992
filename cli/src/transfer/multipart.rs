//! An upload in parts, which is aborted unless it is completed.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::ensure;
use reqwest::{Method, RequestBuilder};
use serde_json::json;
use varve_model::Attributes;

use super::job::Transfer;
use super::upload::set_attributes;
use crate::remote::{self, Place, Record, with_json};

/// The server aborts those that this does not reach, in time.
const ABORT_TIMEOUT: Duration = Duration::from_secs(5);

/// The request that aborts each, by its id.
#[derive(Default)]
pub struct OpenUploads(Mutex<BTreeMap<String, RequestBuilder>>);

pub struct Upload<'a> {
    to: &'a Place,
    id: String,
    pub physical_address: String,
}

impl OpenUploads {
    fn aborts(&self) -> MutexGuard<'_, BTreeMap<String, RequestBuilder>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub async fn open<'a>(&self, to: &'a Place) -> anyhow::Result<Upload<'a>> {
        let (server, route) =
            (&to.repository.server, to.repository.route(&["branches", &to.reference, "staging", "pmpu"]));
        let opened: Record =
            server.call(server.request(Method::POST, &route, &[("path", &to.path), ("presign", "false")])).await?;
        let [id, physical_address] = ["upload_id", "physical_address"].map(|field| opened.text(field).to_owned());
        let upload = Upload { to, id, physical_address };
        let abort = with_json(upload.request(Method::DELETE, &[]), &opened)?;
        self.aborts().insert(upload.id.clone(), abort.timeout(ABORT_TIMEOUT));
        Ok(upload)
    }

    pub async fn abort_all(&self) {
        let aborts = std::mem::take(&mut *self.aborts());
        futures::future::join_all(aborts.into_values().map(remote::send)).await;
    }
}

impl Upload<'_> {
    fn request(&self, method: Method, below: &[&str]) -> RequestBuilder {
        let Place { repository, reference, path } = self.to;
        let route = [&["branches", reference, "staging", "pmpu", &self.id], below].concat();
        repository.server.slow(method, &repository.route(&route), &[("path", path)])
    }

    pub fn part(&self, method: Method, number: u32, below: &[&str]) -> RequestBuilder {
        self.request(method, &[&["parts", &number.to_string()], below].concat())
    }

    /// `etags` are those of the parts from 1 on.
    pub async fn complete(&self, transfer: &Transfer, etags: &[String], attributes: &Attributes) -> anyhow::Result<()> {
        let Attributes { content_type, headers, metadata } = attributes;
        let parts =
            Vec::from_iter(etags.iter().zip(1..).map(|(etag, number)| json!({ "part_number": number, "etag": etag })));
        let body = json!({
            "physical_address": self.physical_address, "parts": parts, "content_type": content_type, "user_metadata": metadata,
        });
        let complete = with_json(transfer.guarded(self.request(Method::PUT, &[])), &body)?;
        let stored: Record = self.to.repository.server.call(complete).await?;
        transfer.open_uploads.aborts().remove(&self.id);
        let md5s = etags.iter().map(hex::decode).collect::<Result<Vec<_>, _>>()?;
        let expected = varve_engine::etag::of_parts(md5s.iter());
        ensure!(stored.text("checksum") == expected, "what was stored does not match its checksum");
        if headers.is_empty() { Ok(()) } else { set_attributes(self.to, attributes).await }
    }
}
