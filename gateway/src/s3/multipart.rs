use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use s3s::dto::{
    self, AbortMultipartUploadInput, AbortMultipartUploadOutput, CompleteMultipartUploadInput,
    CompleteMultipartUploadOutput, CompletedPart, CopyPartResult, CreateMultipartUploadInput,
    CreateMultipartUploadOutput, ETag, ListPartsInput, ListPartsOutput, UploadPartCopyInput, UploadPartCopyOutput,
    UploadPartInput, UploadPartOutput,
};
use s3s::{S3Request, S3Response, S3Result, s3_error};
use tokio::sync::oneshot;
use varve_engine::{Content, Engine, Part, Upload};

use super::checksum::{self, Algorithm, Digests};
use super::error::{from_engine, invalid};
use super::{attributes, list, repository, timestamp, write};
use crate::{conditions, download};

/// A completion that takes longer answers 200 and keeps the connection alive, as S3 does, lest the client give up.
const QUICK_COMPLETION: Duration = Duration::from_secs(20);

async fn find(engine: &Engine, bucket: &str, key: &str, id: &str) -> S3Result<Upload> {
    engine.upload(&repository(bucket)?, key, id).await.map_err(from_engine)
}

fn etag(part: &Part) -> Option<ETag> {
    Some(ETag::Strong(hex::encode(&part.md5)))
}

pub async fn create(
    engine: &Engine,
    request: S3Request<CreateMultipartUploadInput>,
) -> S3Result<CreateMultipartUploadOutput> {
    let CreateMultipartUploadInput { bucket, key, metadata, checksum_algorithm, checksum_type, .. } = request.input;
    let attributes = attributes::from_request(&request.headers, metadata)?;
    let algorithm = checksum_algorithm.as_ref().map(|name| Algorithm::named(name.as_str())).transpose()?;
    let target = write::target(engine, &bucket, &key).await?;
    let id = engine.open_upload(&target, attributes, algorithm.map_or("", |algorithm| algorithm.name)).await;
    let upload_id = Some(id.map_err(from_engine)?);
    Ok(CreateMultipartUploadOutput {
        bucket: Some(bucket),
        key: Some(key),
        upload_id,
        checksum_algorithm,
        checksum_type,
        ..Default::default()
    })
}

async fn add_part(
    engine: &Engine,
    upload: &Upload,
    number: i32,
    (content, digests): (Content, oneshot::Receiver<Digests>),
) -> S3Result<Part> {
    if content.length.is_none() {
        return Err(s3_error!(MissingContentLength, "a part's length must be given"));
    }
    let mut part = engine.store_part(upload, number.try_into().unwrap_or(0), content).await.map_err(from_engine)?;
    part.checksums = digests.await.unwrap_or_default();
    engine.record_part(upload, part.clone()).await.map_err(from_engine)?;
    Ok(part)
}

pub async fn upload_part(
    engine: &Engine,
    mut request: S3Request<UploadPartInput>,
) -> S3Result<S3Response<UploadPartOutput>> {
    let (body, input) = (request.input.body.take(), &request.input);
    let upload = find(engine, &input.bucket, &input.key, &input.upload_id).await?;
    let content = checksum::verified(&request, body, upload.checksum_algorithm())?;
    let part = add_part(engine, &upload, input.part_number, content).await?;
    let output = UploadPartOutput { e_tag: etag(&part), ..Default::default() };
    Ok(S3Response::with_headers(output, checksum::response_headers(&part.checksums)))
}

pub async fn copy_part(engine: &Engine, request: S3Request<UploadPartCopyInput>) -> S3Result<UploadPartCopyOutput> {
    let input = request.input;
    let upload = find(engine, &input.bucket, &input.key, &input.upload_id).await?;
    let source = write::copy_source(engine, &input.copy_source, &request.headers).await?;
    let size = source.entry.size;
    let range = match &input.copy_source_range {
        None => 0..size,
        // Unlike a read's, this range must give both ends, and lie inside the object.
        Some(header) => download::parse_range(header, u64::MAX)
            .filter(|range| !range.is_empty() && range.end <= size)
            .ok_or_else(|| s3_error!(InvalidArgument, "{header:?} is not a range of a source of {size} bytes"))?,
    };
    let content = source.content(range).await.map_err(from_engine)?;
    let content = checksum::hashed(content, Vec::new(), upload.checksum_algorithm(), || None)?;
    let part = add_part(engine, &upload, input.part_number, content).await?;
    let [checksum_crc32, checksum_crc32c, checksum_crc64nvme, checksum_sha1, checksum_sha256] =
        checksum::encoded(&part.checksums);
    let (e_tag, last_modified) = (etag(&part), Some(timestamp(part.modified_ms)));
    let result = CopyPartResult {
        checksum_crc32,
        checksum_crc32c,
        checksum_crc64nvme,
        checksum_sha1,
        checksum_sha256,
        e_tag,
        last_modified,
    };
    Ok(UploadPartCopyOutput { copy_part_result: Some(result), ..Default::default() })
}

pub async fn list_parts(engine: &Engine, input: ListPartsInput) -> S3Result<ListPartsOutput> {
    let upload = find(engine, &input.bucket, &input.key, &input.upload_id).await?;
    let (limit, after) = (list::page_size(input.max_parts)?, input.part_number_marker.unwrap_or(0));
    let mut page = engine.parts(&upload, after.max(0) as u32, limit as u32).await.map_err(from_engine)?;
    page.items.truncate(limit);
    let parts = page.items.iter().map(|part| {
        let [checksum_crc32, checksum_crc32c, checksum_crc64nvme, checksum_sha1, checksum_sha256] =
            checksum::encoded(&part.checksums);
        dto::Part {
            checksum_crc32,
            checksum_crc32c,
            checksum_crc64nvme,
            checksum_sha1,
            checksum_sha256,
            e_tag: etag(part),
            last_modified: Some(timestamp(part.modified_ms)),
            part_number: Some(part.number as i32),
            size: Some(part.size as i64),
        }
    });
    Ok(ListPartsOutput {
        bucket: Some(input.bucket),
        key: Some(input.key),
        upload_id: Some(input.upload_id),
        max_parts: Some(limit as i32),
        part_number_marker: Some(after),
        next_part_number_marker: page.items.last().map(|part| part.number as i32),
        is_truncated: Some(page.more && limit > 0),
        parts: Some(parts.collect()),
        ..Default::default()
    })
}

fn check_listed_checksums(listed: &CompletedPart, part: &Part) -> S3Result<()> {
    let given = [
        &listed.checksum_crc32,
        &listed.checksum_crc32c,
        &listed.checksum_crc64nvme,
        &listed.checksum_sha1,
        &listed.checksum_sha256,
    ];
    let differs = |(given, recorded): (&Option<String>, Option<String>)| {
        given.as_ref().is_some_and(|given| !given.is_empty()) && *given != recorded
    };
    if given.into_iter().zip(checksum::encoded(&part.checksums)).any(differs) {
        return Err(s3_error!(InvalidPart, "part {} was not uploaded with that checksum", part.number));
    }
    Ok(())
}

pub async fn complete(
    engine: &Arc<Engine>,
    request: S3Request<CompleteMultipartUploadInput>,
) -> S3Result<CompleteMultipartUploadOutput> {
    let CompleteMultipartUploadInput { bucket, key, upload_id, multipart_upload, mpu_object_size, .. } = request.input;
    let precondition = conditions::for_write(&request.headers).map_err(invalid)?;
    let upload = find(engine, &bucket, &key, &upload_id).await?;
    let listed = multipart_upload.and_then(|upload| upload.parts).unwrap_or_default();
    let wanted =
        listed.iter().map(|part| Some((part.part_number?.try_into().ok()?, part.e_tag.as_ref()?.value().to_owned())));
    let wanted = wanted.collect::<Option<Vec<_>>>().filter(|wanted| !wanted.is_empty());
    let wanted = wanted
        .ok_or_else(|| s3_error!(MalformedXML, "a completion must list its parts, each with its number and ETag"))?;
    let parts = engine.choose_parts(&upload, &wanted).await.map_err(from_engine)?;
    listed.iter().zip(&parts).try_for_each(|(listed, part)| check_listed_checksums(listed, part))?;
    checksum::verify_completion(&request.headers, &parts)?;
    let size: u64 = parts.iter().map(|part| part.size).sum();
    if mpu_object_size.is_some_and(|expected| expected != size as i64) {
        return Err(s3_error!(InvalidRequest, "x-amz-mp-object-size is not the {size} bytes that the parts have"));
    }
    let location = Some(request.uri.path().to_owned());
    let completion = engine.clone().complete_upload(upload, parts, precondition).map(|entry| {
        let e_tag = Some(ETag::Strong(entry.map_err(from_engine)?.etag));
        Ok(CompleteMultipartUploadOutput {
            bucket: Some(bucket),
            key: Some(key),
            e_tag,
            location,
            ..Default::default()
        })
    });
    let mut completion = completion.boxed();
    match tokio::time::timeout(QUICK_COMPLETION, &mut completion).await {
        Ok(output) => output,
        Err(_) => Ok(CompleteMultipartUploadOutput { future: Some(completion), ..Default::default() }),
    }
}

pub async fn abort(engine: &Engine, input: AbortMultipartUploadInput) -> S3Result<AbortMultipartUploadOutput> {
    let upload = find(engine, &input.bucket, &input.key, &input.upload_id).await?;
    engine.abort_upload(&upload).await.map_err(from_engine)?;
    Ok(AbortMultipartUploadOutput::default())
}
