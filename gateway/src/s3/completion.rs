//! CompleteMultipartUpload.

use std::time::Duration;

use futures::FutureExt;
use s3s::dto::{ChecksumType, CompleteMultipartUploadInput, CompleteMultipartUploadOutput, CompletedPart, ETag};
use s3s::{S3Request, S3Result, s3_error};
use varve_auth::NO_ANSWER;
use varve_engine::{Chosen, Completion, Part};
use varve_model::Entry;

use super::checksum::{self, Algorithm};
use super::error::from_engine;
use super::gate::Gate;
use super::precondition;

/// A completion that takes longer answers 200 and keeps the connection alive, as S3 does, lest the client give up.
const QUICK_COMPLETION: Duration = Duration::from_secs(20);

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

fn output(bucket: String, key: String, location: String, entry: Entry) -> CompleteMultipartUploadOutput {
    let ([checksum_crc32, checksum_crc32c, checksum_crc64nvme, checksum_sha1, checksum_sha256], kind) =
        checksum::of_object(entry.checksum.as_ref());
    CompleteMultipartUploadOutput {
        bucket: Some(bucket),
        key: Some(key),
        location: Some(location),
        e_tag: Some(ETag::Strong(entry.etag)),
        checksum_crc32,
        checksum_crc32c,
        checksum_crc64nvme,
        checksum_sha1,
        checksum_sha256,
        checksum_type: kind.map(ChecksumType::from_static),
        ..Default::default()
    }
}

pub async fn complete(
    gate: &Gate,
    request: S3Request<CompleteMultipartUploadInput>,
) -> S3Result<CompleteMultipartUploadOutput> {
    let (engine, actor, precondition, location) =
        (&gate.engine, gate.actor(), precondition(&request.headers)?, request.uri.path().to_owned());
    let CompleteMultipartUploadInput { bucket, key, upload_id, multipart_upload, mpu_object_size, .. } = request.input;
    let upload = gate.upload(&bucket, &key, &upload_id).await?;
    let listed = multipart_upload.and_then(|upload| upload.parts).unwrap_or_default();
    let wanted =
        listed.iter().map(|part| Some((part.part_number?.try_into().ok()?, part.e_tag.as_ref()?.value().to_owned())));
    let wanted = wanted.collect::<Option<Vec<_>>>().filter(|wanted| !wanted.is_empty());
    let wanted = wanted
        .ok_or_else(|| s3_error!(MalformedXML, "a completion must list its parts, each with its number and ETag"))?;
    let parts = match engine.choose_parts(&upload, &wanted).await.map_err(from_engine)? {
        Chosen::Parts(parts) => parts,
        Chosen::Repeat(entry) => return Ok(output(bucket, key, location, *entry)),
    };
    listed.iter().zip(&parts).try_for_each(|(listed, part)| check_listed_checksums(listed, part))?;
    checksum::verify_completion(&request.headers, &parts)?;
    let size: u64 = parts.iter().map(|part| part.size).sum();
    if mpu_object_size.is_some_and(|expected| expected != size as i64) {
        return Err(s3_error!(InvalidRequest, "x-amz-mp-object-size is not the {size} bytes that the parts have"));
    }
    let algorithm = Algorithm::named(&upload.record.checksum_algorithm).ok();
    let checksum =
        algorithm.map(|algorithm| algorithm.of_parts(&parts, upload.record.checksum_of_whole)).transpose()?;
    let completion =
        engine.clone().complete_upload(actor, upload, Completion { parts, precondition, attributes: None, checksum });
    let mut completion = completion.map(|entry| Ok(output(bucket, key, location, entry.map_err(from_engine)?))).boxed();
    match tokio::time::timeout(QUICK_COMPLETION, &mut completion).await {
        Ok(output) => output,
        Err(_) => {
            // The status will be 200, whatever becomes of it.
            let visit = gate.visit.clone();
            visit.settle_all(NO_ANSWER);
            let settle = move |result: &S3Result<_>| {
                visit.settle_all(result.as_ref().map_or_else(|error| error.code().as_str(), |_| ""))
            };
            Ok(CompleteMultipartUploadOutput { future: Some(completion.inspect(settle).boxed()), ..Default::default() })
        }
    }
}
