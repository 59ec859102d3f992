//! From one ref to another. Inside a repository, no bytes move.

use anyhow::{Context, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use reqwest::Method;
use reqwest::header::{CONTENT_LENGTH, ETAG};
use serde_json::json;
use varve_model::PartRun;

use super::download;
use super::job::{PART_BYTES, Transfer};
use crate::remote::{self, Object, Place, Record, with_json};

const REPLACED: &str = "it was replaced while it was being copied";

impl Transfer {
    pub async fn copy(&self, from: &Place, object: &Object, to: &Place) -> anyhow::Result<()> {
        if from.repository.name != to.repository.name {
            let parts = PartRun::sizes(&object.parts());
            let is_cut = object.md5_parts.is_some() && !parts.is_empty() && !parts.contains(&0);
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
        let (server, _slot) = (&to.repository.server, self.slot(0).await?);
        let attempt = || async {
            let content =
                reqwest::Body::wrap_stream(download::get(from, object, 0..object.size_bytes).await?.bytes_stream());
            let mut put =
                self.put(to, &object.content_type, &object.metadata).header(CONTENT_LENGTH, object.size_bytes);
            if let (Some([]), Ok(md5)) = (object.md5_parts.as_deref(), hex::decode(&object.checksum)) {
                put = put.header("content-md5", base64::Engine::encode(&base64::prelude::BASE64_STANDARD, md5));
            }
            server.parse::<Record>(&remote::send(put.body(content)).await?.bytes().await?)
        };
        server.patiently(attempt).await?;
        self.tally.advance(object.size_bytes);
        self.complete_metadata(to, &object.metadata).await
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
                "range": format!("bytes={start}-{}", start + size - 1),
            });
            let body = json!({ "physical_address": upload.physical_address, "copy_source": source });
            let attempt =
                || async { remote::send(with_json(upload.part(Method::PUT, number, &["copy"]), &body)?).await };
            let response = server.patiently(attempt).await?;
            self.tally.advance(size);
            anyhow::Ok(
                response.headers().get(ETAG).context("a part has no ETag")?.to_str()?.trim_matches('"').to_owned(),
            )
        });
        let etags: Vec<_> = copied.buffered(self.parallel).boxed().try_collect().await?;
        let md5s = etags.iter().map(hex::decode).collect::<Result<Vec<_>, _>>()?;
        ensure!(varve_engine::etag::of_parts(md5s.iter()) == object.checksum, REPLACED);
        upload.complete(self, &etags, &object.content_type, &object.metadata).await
    }
}
