//! From one ref to another. Inside a repository, no bytes move.

use anyhow::{Context, ensure};
use base64::prelude::{BASE64_STANDARD, Engine as _};
use futures::{StreamExt, TryStreamExt, stream};
use reqwest::header::{CONTENT_LENGTH, ETAG};
use reqwest::{Method, RequestBuilder};
use serde_json::json;
use varve_model::PartRun;

use super::download;
use super::job::{PART_BYTES, Transfer};
use crate::remote::{self, Object, Place, with_json};

const REPLACED: &str = "what was copied does not match its checksum: it was replaced meanwhile, or is damaged";

impl Transfer {
    pub async fn copy(&self, from: &Place, object: &Object, to: &Place) -> anyhow::Result<()> {
        if from.repository.name != to.repository.name {
            let parts = PartRun::sizes(&object.parts());
            let is_cut = object.md5_parts.is_some() && !parts.is_empty();
            return if is_cut {
                self.copy_parts(from, object, &parts, to).await
            } else {
                self.relay(from, object, to).await
            };
        }
        let (server, _slot) = (&to.repository.server, self.slot(0).await?);
        let route = to.repository.route(&["branches", &to.reference, "objects", "copy"]);
        let request = self.guarded(server.request(Method::POST, &route, &[("dest_path", &to.path)]));
        server.bytes(with_json(request, &json!({ "src_ref": from.reference, "src_path": from.path }))?).await?;
        self.tally.advance(object.size_bytes);
        Ok(())
    }

    /// Through this process, in one piece, so that its checksum stays what it is.
    async fn relay(&self, from: &Place, object: &Object, to: &Place) -> anyhow::Result<()> {
        let _slot = self.slot(0).await?;
        let md5 = hex::decode(&object.checksum)
            .ok()
            .filter(|_| object.md5_parts.is_some())
            .map(|md5| BASE64_STANDARD.encode(md5));
        let md5 = &md5;
        let with_body = |put: RequestBuilder| async move {
            let content = download::get(from, object, 0..object.size_bytes).await?.bytes_stream();
            let put = md5.iter().fold(put, |put, md5| put.header("content-md5", md5));
            Ok(put.header(CONTENT_LENGTH, object.size_bytes).body(reqwest::Body::wrap_stream(content)))
        };
        self.put(to, &object.attributes(), with_body).await?;
        self.tally.advance(object.size_bytes);
        Ok(())
    }

    /// The server copies them, cut as they were.
    async fn copy_parts(&self, from: &Place, object: &Object, sizes: &[u64], to: &Place) -> anyhow::Result<()> {
        let (server, upload) = (&to.repository.server, &self.open_uploads.open(to).await?);
        let starts = sizes.iter().scan(0, |end, size| Some(std::mem::replace(end, *end + size)));
        let parts = Vec::from_iter((1u32..).zip(starts.zip(sizes.iter().copied())));
        let copied = stream::iter(parts).map(|(number, (start, size))| async move {
            let _slot = self.slot(PART_BYTES).await?;
            let source = json!({
                "repository": from.repository.name, "ref": from.reference, "path": from.path,
                "range": format!("bytes={start}-{}", (start + size).saturating_sub(1)),
            });
            let body = json!({ "physical_address": upload.physical_address, "copy_source": source });
            let attempt = || async {
                // A range cannot be empty.
                let empty = || Ok(upload.part(Method::POST, number, &[]).header(CONTENT_LENGTH, 0));
                remote::send(if size == 0 {
                    empty()
                } else {
                    with_json(upload.part(Method::PUT, number, &["copy"]), &body)
                }?)
                .await
            };
            let response = server.patiently(attempt).await?;
            self.tally.advance(size);
            anyhow::Ok(
                response.headers().get(ETAG).context("a part has no ETag")?.to_str()?.trim_matches('"').to_owned(),
            )
        });
        let etags: Vec<_> = copied.buffered(self.parallel).boxed().try_collect().await?;
        let md5s = etags.iter().map(hex::decode).collect::<Result<Vec<_>, _>>()?;
        ensure!(varve_engine::etag::of_parts(md5s.iter()) == object.checksum, REPLACED);
        upload.complete(self, &etags, &object.attributes()).await
    }
}
