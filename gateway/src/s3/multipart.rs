use s3s::dto::{
    self, AbortMultipartUploadInput, AbortMultipartUploadOutput, CopyPartResult, CreateMultipartUploadInput,
    CreateMultipartUploadOutput, ETag, ListPartsInput, ListPartsOutput, UploadPartCopyInput, UploadPartCopyOutput,
    UploadPartInput, UploadPartOutput,
};
use s3s::{S3Request, S3Response, S3Result, s3_error};
use tokio::sync::oneshot;
use varve_engine::{Content, NewUpload, Part, Upload};

use super::checksum::{self, Algorithm, Digests};
use super::error::from_engine;
use super::gate::Gate;
use super::{attributes, list, timestamp, write};
use crate::download;

async fn find(gate: &Gate, bucket: &str, key: &str, id: &str) -> S3Result<Upload> {
    gate.upload(bucket, key, id).await?.still_open().map_err(from_engine)
}

fn etag(part: &Part) -> Option<ETag> {
    Some(ETag::Strong(hex::encode(&part.md5)))
}

pub async fn create(
    gate: &Gate,
    request: S3Request<CreateMultipartUploadInput>,
) -> S3Result<CreateMultipartUploadOutput> {
    let CreateMultipartUploadInput { bucket, key, metadata, checksum_algorithm, checksum_type, .. } = request.input;
    let attributes = attributes::from_request(&request.headers, metadata)?;
    let algorithm = checksum_algorithm.as_ref().map(|name| Algorithm::named(name.as_str())).transpose()?;
    let of_whole = algorithm.map(|algorithm| algorithm.is_of_whole(checksum_type.as_ref().map(|kind| kind.as_str())));
    let new = NewUpload {
        attributes,
        checksum_algorithm: algorithm.map_or("", |algorithm| algorithm.name).to_owned(),
        checksum_of_whole: of_whole.transpose()? == Some(true),
        presigned: false,
    };
    let target = gate.write(&bucket, &key).await?.map_err(from_engine)?;
    let upload_id = Some(gate.engine.open_upload(&target, new).await.map_err(from_engine)?.record.id);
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
    gate: &Gate,
    upload: &Upload,
    number: i32,
    (content, digests): (Content, oneshot::Receiver<Digests>),
) -> S3Result<Part> {
    if content.length.is_none() {
        return Err(s3_error!(MissingContentLength, "a part's length must be given"));
    }
    let (engine, content) = (&gate.engine, content.confirmed_for(gate.actor()));
    let mut part = engine.store_part(upload, number.try_into().unwrap_or(0), content).await.map_err(from_engine)?;
    part.checksums = digests.await.unwrap_or_default();
    engine.record_part(upload, part.clone()).await.map_err(from_engine)?;
    Ok(part)
}

pub async fn upload_part(
    gate: &Gate,
    mut request: S3Request<UploadPartInput>,
) -> S3Result<S3Response<UploadPartOutput>> {
    let (body, input) = (request.input.body.take(), &request.input);
    let upload = find(gate, &input.bucket, &input.key, &input.upload_id).await?;
    let content = checksum::verified(&request, body, &upload.record.checksum_algorithm)?;
    let part = add_part(gate, &upload, input.part_number, content).await?;
    let output = UploadPartOutput { e_tag: etag(&part), ..Default::default() };
    Ok(S3Response::with_headers(output, checksum::response_headers(&part.checksums)))
}

pub async fn copy_part(gate: &Gate, request: S3Request<UploadPartCopyInput>) -> S3Result<UploadPartCopyOutput> {
    let input = request.input;
    let upload = find(gate, &input.bucket, &input.key, &input.upload_id).await?;
    let source = write::copy_source(gate, &input.copy_source).await?;
    let opened = gate.engine.open_source(source, |entry| {
        write::check_source(&request.headers, entry)?;
        Ok(download::copy_range(input.copy_source_range.as_deref(), entry.size)?)
    });
    let (_, content) = opened.await.map_err(from_engine)?;
    let content = checksum::hashed(content, Vec::new(), &upload.record.checksum_algorithm, || None)?;
    let part = add_part(gate, &upload, input.part_number, content).await?;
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

pub async fn list_parts(gate: &Gate, input: ListPartsInput) -> S3Result<ListPartsOutput> {
    let upload = find(gate, &input.bucket, &input.key, &input.upload_id).await?;
    let (limit, after) = (list::page_size(input.max_parts)?, input.part_number_marker.unwrap_or(0));
    let mut page = gate.engine.parts(&upload, after.max(0) as u32, limit as u32).await.map_err(from_engine)?;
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
    let (checksum_algorithm, checksum_type) =
        checksum::of_upload(&upload.record.checksum_algorithm, upload.record.checksum_of_whole);
    Ok(ListPartsOutput {
        checksum_algorithm,
        checksum_type,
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

pub async fn abort(gate: &Gate, input: AbortMultipartUploadInput) -> S3Result<AbortMultipartUploadOutput> {
    let upload = find(gate, &input.bucket, &input.key, &input.upload_id).await?;
    gate.engine.abort_upload(&upload).await.map_err(from_engine)?;
    Ok(AbortMultipartUploadOutput::default())
}
