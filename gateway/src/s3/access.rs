//! Who is calling, and what is implemented.

use std::sync::Arc;

use http::{Extensions, HeaderMap};
use s3s::access::{S3Access, S3AccessContext};
use s3s::auth::{Credentials, S3Auth, SecretKey};
use s3s::{S3Result, s3_error};
use varve_auth::Visit;
use varve_engine::Error;

use super::error::{from_visit, invalid};
use super::guard::{NOT_SIGNED, check_document_length};
use super::repository;
use crate::headers::text;
use crate::query::Query;
use crate::router::Shared;

tokio::task_local! {
    /// s3s shows nothing of a request when it asks for a key's secret.
    pub static VISIT: Arc<Visit>;
}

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

pub fn visit(extensions: &Extensions) -> S3Result<Arc<Visit>> {
    extensions.get().cloned().ok_or_else(|| s3_error!(InternalError, "the request is no visit"))
}

/// The step that every operation passes, once s3s has checked its signature, if it has one.
pub fn check_caller(
    shared: &Shared,
    visit: &Visit,
    credentials: Option<&Credentials>,
    headers: &HeaderMap,
) -> S3Result<()> {
    let key = &credentials.ok_or_else(|| s3_error!(AccessDenied, "{NOT_SIGNED}"))?.access_key;
    visit.signature_holds(key).map_err(from_visit)?;
    for (name, value) in headers {
        let is_done_anyway =
            name == "x-amz-server-side-encryption" && shared.settings.encryption.is_some_and(|how| value == how);
        let rule = NOT_IMPLEMENTED.iter().find(|(prefix, _)| name.as_str().starts_with(prefix));
        if rule.is_some_and(|(_, harmless)| !is_done_anyway && !harmless.iter().any(|harmless| value == harmless)) {
            return Err(s3_error!(NotImplemented, "Varve does not implement the header {name}"));
        }
    }
    Ok(())
}

pub struct Keys;

#[async_trait::async_trait]
impl S3Auth for Keys {
    async fn get_secret_key(&self, access_key_id: &str) -> S3Result<SecretKey> {
        VISIT.get().claim_key(access_key_id).await.map(Into::into).map_err(from_visit)
    }
}

pub struct Implemented(pub Arc<Shared>);

#[async_trait::async_trait]
impl S3Access for Implemented {
    async fn check(&self, context: &mut S3AccessContext<'_>) -> S3Result<()> {
        let (visit, operation) = (visit(context.extensions_mut())?, context.s3_op().name());
        visit.name_operation(operation);
        check_caller(&self.0, &visit, context.credentials(), context.headers())?;
        if context.uri().path().starts_with("/api/v1/")
            && context.s3_path().get_bucket_name() == Some("api")
            && let Err(Error::RepositoryNotFound) = self.0.engine.repository(&repository("api")?).await
        {
            return Err(s3_error!(
                NoSuchBucket,
                "The specified bucket does not exist: leave /api/v1 out of the endpoint"
            ));
        }
        if operation == "CreateBucket" {
            check_document_length(context.headers())?;
        }
        let known =
            query_keys(operation).ok_or_else(|| s3_error!(NotImplemented, "Varve does not implement {operation}"))?;
        // s3s takes an unknown sub-resource for a plain PUT or DELETE of the object.
        if let Some(name) = unknown_key(&Query::of(context.uri()).map_err(invalid)?, context.headers(), known) {
            return Err(s3_error!(NotImplemented, "Varve does not implement the query parameter {name:?}"));
        }
        Ok(())
    }
}
