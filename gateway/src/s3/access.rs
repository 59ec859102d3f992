//! Who may call, and what is implemented.

use std::sync::Arc;

use http::HeaderMap;
use s3s::access::{S3Access, S3AccessContext};
use s3s::auth::{Credentials, S3Auth, SecretKey};
use s3s::{S3Result, s3_error};
use varve_auth::Auth;
use varve_engine::{Actor, Error};

use super::error::{from_engine, invalid};
use super::repository;
use crate::headers::text;
use crate::query::Query;
use crate::router::Shared;

/// Query keys that any request may have: its signature, and the name that SDKs give the operation.
const ANY_OPERATION: &[&str] = &[
    "X-Amz-Algorithm",
    "X-Amz-Credential",
    "X-Amz-Date",
    "X-Amz-Expires",
    "X-Amz-SignedHeaders",
    "X-Amz-Signature",
    "X-Amz-Content-Sha256",
    "AWSAccessKeyId",
    "Expires",
    "Signature",
    "x-id",
];

/// Headers that ask for something that Varve does not do, by prefix, each with the values that ask for nothing.
const NOT_IMPLEMENTED: &[(&str, &[&str])] = &[
    ("x-amz-acl", &["private", "bucket-owner-full-control"]),
    ("x-amz-bucket-object-lock-enabled", &["false", "False"]),
    ("x-amz-copy-source-server-side-encryption", &[]),
    ("x-amz-grant-", &[]),
    ("x-amz-if-match-", &[]),
    ("x-amz-object-lock-", &[]),
    ("x-amz-rename-source", &[]),
    ("x-amz-server-side-encryption", &[]),
    ("x-amz-storage-class", &["STANDARD"]),
    ("x-amz-tagging", &["", "COPY", "REPLACE"]),
    ("x-amz-website-redirect-location", &[]),
    ("x-amz-write-offset-bytes", &[]),
];

/// The query keys of each operation that s3s dispatches. `read` takes GetObject and HeadObject before that,
/// unless they have a key that it does not know.
fn query_keys(operation: &str) -> Option<&'static [&'static str]> {
    Some(match operation {
        "HeadBucket" | "CreateBucket" | "DeleteBucket" => &[],
        "PutObject" | "CopyObject" | "DeleteObject" | "GetObject" | "HeadObject" => &[],
        "ListBuckets" => &["prefix", "max-buckets", "continuation-token"],
        "GetBucketLocation" => &["location"],
        "GetBucketVersioning" => &["versioning"],
        "GetObjectTagging" => &["tagging"],
        "DeleteObjects" => &["delete"],
        "ListObjects" => &["prefix", "delimiter", "max-keys", "encoding-type", "marker"],
        "ListObjectsV2" => &[
            "prefix",
            "delimiter",
            "max-keys",
            "encoding-type",
            "list-type",
            "continuation-token",
            "start-after",
            "fetch-owner",
        ],
        "CreateMultipartUpload" => &["uploads"],
        "UploadPart" | "UploadPartCopy" => &["uploadId", "partNumber"],
        "CompleteMultipartUpload" | "AbortMultipartUpload" => &["uploadId"],
        "ListMultipartUploads" => {
            &["uploads", "prefix", "delimiter", "max-uploads", "encoding-type", "key-marker", "upload-id-marker"]
        }
        "ListParts" => &["uploadId", "max-parts", "part-number-marker"],
        _ => return None,
    })
}

pub fn unknown_key<'a>(query: &'a Query, headers: &HeaderMap, known: &[&str]) -> Option<&'a str> {
    // boto3 repeats the signed headers of a V2 presigned URL in its query.
    let repeats_a_header = |name: &str| {
        (name.starts_with("content-") || name.starts_with("x-amz-")) && text(headers, name) == query.get(name)
    };
    query.names().find(|name| !known.contains(name) && !ANY_OPERATION.contains(name) && !repeats_a_header(name))
}

/// The step that every operation passes, once s3s has checked its signature, if it has one.
pub async fn check_caller(shared: &Shared, credentials: Option<&Credentials>, headers: &HeaderMap) -> S3Result<Actor> {
    let key = &credentials.ok_or_else(|| s3_error!(AccessDenied, "the request is not signed"))?.access_key;
    let user = shared.auth.owner(key).await.map_err(from_engine)?.ok_or_else(no_such_key)?;
    for (name, value) in headers {
        let is_done_anyway =
            name == "x-amz-server-side-encryption" && shared.settings.encryption.is_some_and(|how| value == how);
        let rule = NOT_IMPLEMENTED.iter().find(|(prefix, _)| name.as_str().starts_with(prefix));
        if rule.is_some_and(|(_, harmless)| !is_done_anyway && !harmless.iter().any(|harmless| value == harmless)) {
            return Err(s3_error!(NotImplemented, "Varve does not implement the header {name}"));
        }
    }
    Ok(user.actor(false))
}

fn no_such_key() -> s3s::S3Error {
    s3_error!(InvalidAccessKeyId, "no such access key")
}

pub struct Keys(pub Arc<Auth>);

#[async_trait::async_trait]
impl S3Auth for Keys {
    async fn get_secret_key(&self, access_key_id: &str) -> S3Result<SecretKey> {
        let found = self.0.look_up(access_key_id).await.map_err(from_engine)?;
        found.map(|(_, secret)| secret.into()).ok_or_else(no_such_key)
    }
}

pub struct Implemented(pub Arc<Shared>);

#[async_trait::async_trait]
impl S3Access for Implemented {
    async fn check(&self, context: &mut S3AccessContext<'_>) -> S3Result<()> {
        let actor = check_caller(&self.0, context.credentials(), context.headers()).await?;
        context.extensions_mut().insert(actor);
        if context.uri().path().starts_with("/api/v1/")
            && context.s3_path().get_bucket_name() == Some("api")
            && let Err(Error::RepositoryNotFound) = self.0.engine.repository(&repository("api")?).await
        {
            return Err(s3_error!(
                NoSuchBucket,
                "The specified bucket does not exist: leave /api/v1 out of the endpoint"
            ));
        }
        let operation = context.s3_op().name();
        let known =
            query_keys(operation).ok_or_else(|| s3_error!(NotImplemented, "Varve does not implement {operation}"))?;
        // s3s takes an unknown sub-resource for a plain PUT or DELETE of the object.
        if let Some(name) = unknown_key(&Query::of(context.uri()).map_err(invalid)?, context.headers(), known) {
            return Err(s3_error!(NotImplemented, "Varve does not implement the query parameter {name:?}"));
        }
        Ok(())
    }
}
