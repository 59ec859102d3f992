//! GetObject and HeadObject. They take s3s's custom route, after its signature check, because its parser
//! answers 400 to a malformed range or date, which S3 ignores.

use std::sync::Arc;

use http::{Extensions, HeaderMap, Method, Uri};
use s3s::dto::{GetObjectTaggingInput, GetObjectTaggingOutput};
use s3s::route::S3Route;
use s3s::{Body, S3Request, S3Response, S3Result, s3_error};
use varve_engine::{Engine, Error, Object, Place};

use super::error::{from_engine, from_refusal, invalid};
use super::{access, attributes, repository};
use crate::download;
use crate::headers::set_header;
use crate::query::{Query, percent_decode};

/// Each sets the header that it names.
const OVERRIDES: [&str; 6] = [
    "response-cache-control",
    "response-content-disposition",
    "response-content-encoding",
    "response-content-language",
    "response-content-type",
    "response-expires",
];

pub struct Reads(pub Arc<Engine>);

fn bucket_and_key(uri: &Uri) -> Option<(String, String)> {
    let path = percent_decode(uri.path()).ok()?;
    let (bucket, key) = path.strip_prefix('/')?.split_once('/').filter(|(_, key)| !key.is_empty())?;
    Some((bucket.to_owned(), key.to_owned()))
}

async fn find(engine: &Engine, bucket: &str, key: String) -> S3Result<Object> {
    engine.stat(&repository(bucket)?, &Place::Key(key)).await.map_err(|error| match error {
        // To a reader, a key whose ref makes no sense is one more key that does not exist.
        Error::Invalid(cause) => s3_error!(NoSuchKey, "{cause}"),
        other => from_engine(other),
    })
}

/// No object has tags, but clients ask before they copy one.
pub async fn tagging(engine: &Engine, input: GetObjectTaggingInput) -> S3Result<GetObjectTaggingOutput> {
    find(engine, &input.bucket, input.key).await.map(|_| GetObjectTaggingOutput::default())
}

#[async_trait::async_trait]
impl S3Route for Reads {
    fn is_match(&self, method: &Method, uri: &Uri, headers: &HeaderMap, _: &mut Extensions) -> bool {
        (method == Method::GET || method == Method::HEAD)
            && bucket_and_key(uri).is_some()
            && Query::of(uri).is_ok_and(|query| access::unknown_key(&query, headers, &OVERRIDES).is_none())
    }

    async fn check_access(&self, request: &mut S3Request<Body>) -> S3Result<()> {
        access::check_caller(request.credentials.as_ref(), &request.headers)
    }

    async fn call(&self, request: S3Request<Body>) -> S3Result<S3Response<Body>> {
        let (bucket, key) = bucket_and_key(&request.uri).ok_or_else(|| s3_error!(InvalidURI))?;
        let object = find(&self.0, &bucket, key).await?;
        let response = download::respond(&object, &request.method, &request.headers).await.map_err(from_refusal)?;
        let (mut parts, body) = response.into_parts();
        attributes::add_metadata(&mut parts.headers, &object.entry.attributes.metadata);
        let query = Query::of(&request.uri).map_err(invalid)?;
        for (name, value) in OVERRIDES.into_iter().filter_map(|name| Some((name, query.get(name)?))) {
            if !set_header(&mut parts.headers, name.trim_start_matches("response-"), value) {
                return Err(s3_error!(InvalidArgument, "{name} is not a valid header value"));
            }
        }
        let mut response = S3Response::with_headers(Body::http_body_unsync(body), parts.headers);
        response.status = Some(parts.status);
        Ok(response)
    }
}
