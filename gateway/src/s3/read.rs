//! GetObject and HeadObject. They take s3s's custom route, after its signature check, because its parser
//! answers 400 to a malformed range or date, which S3 ignores.

use std::sync::Arc;

use http::header::{LOCATION, RANGE};
use http::{Extensions, HeaderMap, Method, StatusCode, Uri};
use s3s::dto::{GetObjectTaggingInput, GetObjectTaggingOutput};
use s3s::route::S3Route;
use s3s::{Body, S3Request, S3Response, S3Result, s3_error};
use varve_engine::{Error, Object, SignedLocation};
use varve_model::{Entry, PartRun};

use super::error::{custom, from_engine, from_refusal, from_visit, invalid};
use super::gate::Gate;
use super::{access, attributes, checksum};
use crate::download::Refusal;
use crate::headers::{set_header, text};
use crate::query::{Query, percent_decode};
use crate::router::Shared;
use crate::{download, signed};

/// Each of the others sets the header that it names.
const QUERY_KEYS: [&str; 7] = [
    "partNumber",
    "response-cache-control",
    "response-content-disposition",
    "response-content-encoding",
    "response-content-language",
    "response-content-type",
    "response-expires",
];
/// A client that says this in its User-Agent, as lakeFS lets it, reads straight from the blockstore.
const FOLLOWS_REDIRECTS: &str = "s3RedirectionSupport";

pub struct Reads(pub Arc<Shared>);

impl Reads {
    fn bucket_and_key(&self, uri: &Uri, headers: &HeaderMap) -> Option<(String, String)> {
        let path = percent_decode(uri.path()).ok()?;
        let path = path.strip_prefix('/')?;
        let in_host = text(headers, "host").and_then(|host| self.0.settings.bucket_of(host));
        let (bucket, key) = in_host.map(|bucket| (bucket, path)).or_else(|| path.split_once('/'))?;
        (!key.is_empty())
            .then(|| (if in_host.is_some() { bucket.to_ascii_lowercase() } else { bucket.to_owned() }, key.to_owned()))
    }

    /// Where the blockstore serves the object itself, for a client that can go there.
    async fn redirect(
        &self,
        gate: &Gate,
        request: &S3Request<Body>,
        path: &str,
        object: &Object,
    ) -> S3Result<Option<S3Response<Body>>> {
        let is_plain = request.method == Method::GET
            && Query::of(&request.uri).is_ok_and(|query| query.names().all(|name| !QUERY_KEYS.contains(&name)))
            // The blockstore would judge a condition by its file's ETag and time, which need not be the object's.
            && request.headers.keys().all(|name| !name.as_str().starts_with("if-"));
        let asks = text(&request.headers, "user-agent").is_some_and(|agent| agent.contains(FOLLOWS_REDIRECTS));
        if !(asks && is_plain && self.0.engine.presigns()) {
            return Ok(None);
        }
        let (holder, disposition) = (gate.visit.caller().map_err(from_visit)?.holder(), signed::attachment(path));
        let presigned =
            gate.engine.presign_read(&object.repository, (&holder, path), &object.entry, &disposition).await;
        let SignedLocation::Url(url) = presigned.map_err(from_engine)?.location else { return Ok(None) };
        let mut response = S3Response::with_status(Body::empty(), StatusCode::TEMPORARY_REDIRECT);
        Ok(set_header(&mut response.headers, LOCATION, &url).then_some(response))
    }
}

/// Turns a request for one part into one for its range. An object that was not uploaded in parts has one.
fn ask_for_part(headers: &HeaderMap, entry: &Entry, number: &str) -> S3Result<HeaderMap> {
    let index = number.parse::<usize>().ok().and_then(|number| number.checked_sub(1));
    let index = index.filter(|_| !headers.contains_key(RANGE));
    let index =
        index.ok_or_else(|| s3_error!(InvalidArgument, "partNumber counts from 1, and cannot go with a Range"))?;
    let mut sizes = PartRun::sizes(&entry.parts).into_iter().chain(entry.parts.is_empty().then_some(entry.size));
    let start: u64 = sizes.by_ref().take(index).sum();
    let no_such =
        || custom(StatusCode::RANGE_NOT_SATISFIABLE, "InvalidPartNumber", "the object has no such part".into());
    let size = sizes.next().ok_or_else(no_such)?;
    let mut headers = headers.clone();
    if entry.size > 0 {
        set_header(&mut headers, RANGE, &format!("bytes={start}-{}", start + size.max(1) - 1));
    }
    Ok(headers)
}

async fn find(gate: &Gate, bucket: &str, key: &str) -> S3Result<(Object, String)> {
    gate.read(bucket, key).await?.map_err(|error| match error {
        // To a reader, a key whose ref makes no sense is one more key that does not exist.
        Error::Invalid(cause) => s3_error!(NoSuchKey, "{cause}"),
        other => from_engine(other),
    })
}

/// No object has tags, but clients ask before they copy one.
pub async fn tagging(gate: &Gate, input: GetObjectTaggingInput) -> S3Result<GetObjectTaggingOutput> {
    find(gate, &input.bucket, &input.key).await.map(|_| GetObjectTaggingOutput::default())
}

#[async_trait::async_trait]
impl S3Route for Reads {
    fn is_match(&self, method: &Method, uri: &Uri, headers: &HeaderMap, _: &mut Extensions) -> bool {
        (method == Method::GET || method == Method::HEAD)
            && self.bucket_and_key(uri, headers).is_some()
            && Query::of(uri).is_ok_and(|query| access::unknown_key(&query, headers, &QUERY_KEYS).is_none())
    }

    async fn check_access(&self, request: &mut S3Request<Body>) -> S3Result<()> {
        let visit = access::visit(&request.extensions)?;
        visit.name_operation(if request.method == Method::GET { "GetObject" } else { "HeadObject" });
        access::check_caller(&self.0, &visit, request.credentials.as_ref(), &request.headers)
    }

    async fn call(&self, request: S3Request<Body>) -> S3Result<S3Response<Body>> {
        let (bucket, key) = self.bucket_and_key(&request.uri, &request.headers).ok_or_else(|| s3_error!(InvalidURI))?;
        let gate = Gate::new(&self.0.engine, &request)?;
        let ((mut object, path), query) =
            (find(&gate, &bucket, &key).await?, Query::of(&request.uri).map_err(invalid)?);
        if let Some(redirect) = self.redirect(&gate, &request, &path, &object).await? {
            return Ok(redirect);
        }
        let part = query.get("partNumber");
        let response = loop {
            let of_part = part.map(|number| ask_for_part(&request.headers, &object.entry, number)).transpose()?;
            match download::respond(&object, &request.method, of_part.as_ref().unwrap_or(&request.headers)).await {
                Err(Refusal::Engine(error)) => {
                    object = Box::pin(gate.engine.find_again(&object, error)).await.map_err(from_engine)?
                }
                other => break other.map_err(from_refusal)?,
            }
        };
        let entry = &object.entry;
        let (mut parts, body) = response.into_parts();
        attributes::add_metadata(&mut parts.headers, &entry.attributes.metadata);
        if part.is_some() && !entry.parts.is_empty() {
            parts.headers.insert("x-amz-mp-parts-count", entry.parts.iter().map(|run| run.count).sum::<u64>().into());
        }
        // A client would check a range against it, too.
        if parts.status == StatusCode::OK && text(&request.headers, "x-amz-checksum-mode") == Some("ENABLED") {
            checksum::add_to_read(&mut parts.headers, entry.checksum.as_ref());
        }
        for (name, value) in QUERY_KEYS[1..].iter().filter_map(|name| Some((name, query.get(name)?))) {
            if !set_header(&mut parts.headers, name.trim_start_matches("response-"), value) {
                return Err(s3_error!(InvalidArgument, "{name} is not a valid header value"));
            }
        }
        let mut response = S3Response::with_headers(Body::http_body_unsync(body), parts.headers);
        response.status = Some(parts.status);
        Ok(response)
    }
}
