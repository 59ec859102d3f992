//! PutObject, CopyObject, DeleteObject and DeleteObjects.

use futures::{StreamExt, TryStreamExt, stream};
use http::HeaderMap;
use s3s::dto::{
    ChecksumType, CopyObjectInput, CopyObjectOutput, CopyObjectResult, CopySource, DeleteObjectInput,
    DeleteObjectOutput, DeleteObjectsInput, DeleteObjectsOutput, DeletedObject, ETag, ObjectIdentifier, PutObjectInput,
    PutObjectOutput,
};
use s3s::{S3ErrorCode, S3Request, S3Response, S3Result, s3_error};
use varve_auth::Action;
use varve_engine::{Engine, Error, Object, Place, Precondition, Target};
use varve_model::Entry;

use super::error::from_engine;
use super::gate::Gate;
use super::{attributes, checksum, precondition, repository, timestamp};
use crate::conditions::{self, Verdict};

const KEYS_IN_ONE_DELETE: usize = 1000;
/// These share batches on their way to the nodes.
const DELETES_AT_ONCE: usize = 128;
const EMPTY_MD5: &str = "d41d8cd98f00b204e9800998ecf8427e";

pub async fn put(gate: &Gate, mut request: S3Request<PutObjectInput>) -> S3Result<S3Response<PutObjectOutput>> {
    let body = request.input.body.take();
    let (content, digests) = checksum::verified(&request, body, "")?;
    let (engine, precondition) = (&gate.engine, precondition(&request.headers)?);
    let PutObjectInput { bucket, key, metadata, .. } = request.input;
    let attributes = attributes::from_request(&request.headers, metadata)?;
    let etag = match gate.write(&bucket, &key).await?.map_err(from_engine) {
        Ok(target) => engine.put(&target, content, attributes, &precondition).await.map_err(from_engine)?.entry.etag,
        // File systems make a marker for every folder above a file, the branch's own too.
        Err(error)
            if content.length == Some(0)
                && key.ends_with('/')
                && error.status_code().is_some_and(|code| code.is_client_error()) =>
        {
            let is_folder = engine.is_branch_folder(&repository(&bucket)?, &key).await.map_err(from_engine)?;
            content.body.try_for_each(async |_| Ok(())).await.map_err(|cause| from_engine(Error::Body(cause)))?;
            is_folder.then(|| EMPTY_MD5.to_owned()).ok_or(error)?
        }
        Err(error) => return Err(error),
    };
    let output = PutObjectOutput { e_tag: Some(ETag::Strong(etag)), ..Default::default() };
    Ok(S3Response::with_headers(output, checksum::response_headers(&digests.await.unwrap_or_default())))
}

fn source_key(source: &CopySource) -> S3Result<(&str, &str)> {
    match source {
        CopySource::Bucket { bucket, key, version_id: None } => Ok((bucket, key)),
        _ => Err(s3_error!(NotImplemented, "a copy's source must be a bucket and a key, with no version")),
    }
}

pub fn check_source(headers: &HeaderMap, entry: &Entry) -> Result<(), Error> {
    match conditions::judge_read(headers, "x-amz-copy-source-", entry) {
        Verdict::Proceed => Ok(()),
        _ => Err(Error::PreconditionFailed { path: "the copy's source".into(), exists: true }),
    }
}

/// Its conditions are judged where it is used, since it may be looked up again.
pub async fn copy_source(gate: &Gate, source: &CopySource) -> S3Result<Object> {
    let (bucket, key) = source_key(source)?;
    Ok(gate.read(bucket, key).await?.map_err(from_engine)?.0)
}

pub async fn copy(gate: &Gate, request: S3Request<CopyObjectInput>) -> S3Result<CopyObjectOutput> {
    let (engine, precondition) = (&gate.engine, precondition(&request.headers)?);
    let (headers, input) = (request.headers, request.input);
    let replacement = match input.metadata_directive.as_ref().map(|directive| directive.as_str()) {
        None | Some("COPY") => None,
        Some("REPLACE") => Some(attributes::from_request(&headers, input.metadata)?),
        Some(other) => {
            return Err(s3_error!(InvalidArgument, "the metadata directive {other:?} is neither COPY nor REPLACE"));
        }
    };
    let attributes = |entry: &Entry| replacement.clone().unwrap_or_else(|| entry.attributes.clone());
    let target = gate.write(&input.bucket, &input.key).await?.map_err(from_engine)?;
    let onto_itself = source_key(&input.copy_source)? == (&input.bucket, &input.key);
    let copy = match input.checksum_algorithm {
        None if onto_itself && matches!(precondition, Precondition::None) => {
            gate.allow(Action::ReadObject.on_object(&repository(&input.bucket)?, target.path().as_str())).await?;
            engine.update_attributes(target, |entry| check_source(&headers, entry).map(|()| attributes(entry))).await
        }
        algorithm if source_key(&input.copy_source)?.0 != input.bucket => {
            // The bytes pass through here, and the copy has no parts, so its checksum is computed afresh.
            let whole = |entry: &Entry| check_source(&headers, entry).map(|()| 0..entry.size);
            let source = copy_source(gate, &input.copy_source).await?;
            let (source, content) = engine.open_source(source, whole).await.map_err(from_engine)?;
            let kept = source.entry.checksum.as_ref().map_or("", |kept| &kept.algorithm);
            let (content, _) =
                checksum::hashed(content, Vec::new(), algorithm.as_ref().map_or(kept, |name| name.as_str()), || None)?;
            engine.put(&target, content, attributes(&source.entry), &precondition).await
        }
        algorithm => {
            let mut source = copy_source(gate, &input.copy_source).await?;
            loop {
                let mut stored = source.entry.clone();
                if let Some(algorithm) = &algorithm {
                    (source, stored) = with_checksum(engine, source, algorithm.as_str()).await?;
                }
                check_source(&headers, &stored).map_err(from_engine)?;
                // Reading takes time, and what is written to the key meanwhile must not be replaced by its old bytes.
                let unchanged = Precondition::Entry(stored);
                let precondition =
                    if onto_itself && matches!(precondition, Precondition::None) { &unchanged } else { &precondition };
                match engine.copy(&source, &target, attributes(&source.entry), precondition).await {
                    Err(error) => source = engine.find_again(&source, error).await.map_err(from_engine)?,
                    copied => break copied,
                }
            }
        }
    };
    let entry = copy.map_err(from_engine)?.entry;
    let ([checksum_crc32, checksum_crc32c, checksum_crc64nvme, checksum_sha1, checksum_sha256], kind) =
        checksum::of_object(entry.checksum.as_ref());
    let result = CopyObjectResult {
        e_tag: Some(ETag::Strong(entry.etag)),
        last_modified: Some(timestamp(entry.modified_ms)),
        checksum_crc32,
        checksum_crc32c,
        checksum_crc64nvme,
        checksum_sha1,
        checksum_sha256,
        checksum_type: kind.map(ChecksumType::from_static),
    };
    Ok(CopyObjectOutput { copy_object_result: Some(result), ..Default::default() })
}

/// Reads the object, unless it has such a checksum already. Also returns its entry as that is stored.
async fn with_checksum(engine: &Engine, object: Object, algorithm: &str) -> S3Result<(Object, Entry)> {
    if object.entry.checksum.as_ref().is_some_and(|kept| kept.algorithm.eq_ignore_ascii_case(algorithm)) {
        let stored = object.entry.clone();
        return Ok((object, stored));
    }
    let (mut object, content) = engine.open_source(object, |entry| Ok(0..entry.size)).await.map_err(from_engine)?;
    let ((content, _), stored) = (checksum::hashed(content, Vec::new(), algorithm, || None)?, object.entry.clone());
    let read = content.body.try_for_each(async |_| Ok(())).await;
    read.map_err(|cause| from_engine(varve_blockstore::Error::Body(cause).into()))?;
    object.entry.checksum = content.checksum.get().cloned();
    Ok((object, stored))
}

/// The outer error is not about the key.
async fn delete_key(gate: &Gate, bucket: &str, key: &str, precondition: &Precondition) -> S3Result<S3Result<()>> {
    let place = Place::Key(key.to_owned());
    let (permit, located) = match gate.locate(Action::DeleteObject, bucket, &place).await {
        Err(denial) if *denial.code() == S3ErrorCode::AccessDenied => return Ok(Err(denial)),
        other => other?,
    };
    let result = async { gate.engine.delete(&Target::at(&gate.actor(), located)?, precondition).await }.await;
    let error = match result {
        Ok(()) => {
            gate.visit.settle(permit, None);
            return Ok(Ok(()));
        }
        Err(error @ (Error::RepositoryNotFound | Error::Unavailable(_) | Error::Overloaded)) => {
            return Err(from_engine(error));
        }
        Err(error) => error,
    };
    gate.visit.settle(permit, Some(&error.to_string()));
    match error {
        // No object has such a key, so there is nothing to do.
        Error::BranchNotFound(_) | Error::Invalid(_) if matches!(precondition, Precondition::None) => Ok(Ok(())),
        other => Ok(Err(from_engine(other))),
    }
}

pub async fn delete(gate: &Gate, request: S3Request<DeleteObjectInput>) -> S3Result<DeleteObjectOutput> {
    delete_key(gate, &request.input.bucket, &request.input.key, &precondition(&request.headers)?).await??;
    Ok(DeleteObjectOutput::default())
}

pub async fn delete_many(gate: &Gate, request: S3Request<DeleteObjectsInput>) -> S3Result<DeleteObjectsOutput> {
    let input = request.input;
    let (bucket, objects) = (&input.bucket, input.delete.objects);
    if !(1..=KEYS_IN_ONE_DELETE).contains(&objects.len()) {
        return Err(s3_error!(MalformedXML, "a request must list 1 to {KEYS_IN_ONE_DELETE} keys"));
    }
    if objects
        .iter()
        .any(|object| object.version_id.is_some() || object.size.is_some() || object.last_modified_time.is_some())
    {
        return Err(s3_error!(NotImplemented, "Varve does not implement deletes by version, size or time"));
    }
    let deletes = stream::iter(objects).map(|ObjectIdentifier { key, e_tag, .. }| async move {
        let precondition = e_tag.map_or(Precondition::None, |etag| Precondition::Etag(etag.into_value()));
        // Clients retry only a whole request.
        delete_key(gate, bucket, &key, &precondition).await.map(|result| (key, result))
    });
    let (mut deleted, mut errors) = (Vec::new(), Vec::new());
    for (key, result) in deletes.buffered(DELETES_AT_ONCE).try_collect::<Vec<_>>().await? {
        match result {
            Ok(()) if input.delete.quiet == Some(true) => {}
            Ok(()) => deleted.push(DeletedObject { key: Some(key), ..Default::default() }),
            Err(error) => errors.push(s3s::dto::Error {
                code: Some(error.code().as_str().to_owned()),
                key: Some(key),
                message: error.message().map(str::to_owned),
                version_id: None,
            }),
        }
    }
    Ok(DeleteObjectsOutput { deleted: Some(deleted), errors: Some(errors), ..Default::default() })
}
