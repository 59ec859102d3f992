//! `x-amz-checksum-*`: whatever is sent is verified, in a header or a trailer, and nothing is required.
//! An object keeps one, for readers that ask.

use std::collections::BTreeMap;
use std::io;

use aws_lc_rs::digest;
use base64::prelude::{BASE64_STANDARD, Engine as _};
use crc_fast::CrcAlgorithm;
use futures::{StreamExt, TryStreamExt, stream};
use http::HeaderMap;
use s3s::dto::{ChecksumAlgorithm, ChecksumType, StreamingBlob};
use s3s::{S3Request, S3Result, s3_error};
use tokio::sync::oneshot;
use varve_engine::{Content, Error, Part};
use varve_model::Checksum;

use super::error::from_engine;
use crate::headers::{self, set_header, text};

const WHOLE: &str = "FULL_OBJECT";
const COMPOSITE: &str = "COMPOSITE";

/// Raw digests by algorithm name.
pub type Digests = BTreeMap<String, Vec<u8>>;

#[derive(Clone, Copy)]
pub struct Algorithm {
    pub name: &'static str,
    header: &'static str,
    kind: Kind,
}

#[derive(Clone, Copy)]
enum Kind {
    /// With its width in bytes.
    Crc(CrcAlgorithm, usize),
    Sha(&'static digest::Algorithm),
}

pub static ALGORITHMS: [Algorithm; 5] = [
    Algorithm { name: "CRC32", header: "x-amz-checksum-crc32", kind: Kind::Crc(CrcAlgorithm::Crc32IsoHdlc, 4) },
    Algorithm { name: "CRC32C", header: "x-amz-checksum-crc32c", kind: Kind::Crc(CrcAlgorithm::Crc32Iscsi, 4) },
    Algorithm { name: "CRC64NVME", header: "x-amz-checksum-crc64nvme", kind: Kind::Crc(CrcAlgorithm::Crc64Nvme, 8) },
    Algorithm { name: "SHA1", header: "x-amz-checksum-sha1", kind: Kind::Sha(&digest::SHA1_FOR_LEGACY_USE_ONLY) },
    Algorithm { name: "SHA256", header: "x-amz-checksum-sha256", kind: Kind::Sha(&digest::SHA256) },
];

enum Hasher {
    Crc(Box<crc_fast::Digest>, usize),
    Sha(digest::Context),
}

impl Hasher {
    fn update(&mut self, bytes: &[u8]) {
        match self {
            Self::Crc(crc, _) => crc.update(bytes),
            Self::Sha(sha) => sha.update(bytes),
        }
    }

    fn finish(self) -> Vec<u8> {
        match self {
            Self::Crc(crc, width) => crc.finalize().to_be_bytes()[8 - width..].to_vec(),
            Self::Sha(sha) => sha.finish().as_ref().to_vec(),
        }
    }
}

impl Algorithm {
    pub fn named(name: &str) -> S3Result<Self> {
        let found = ALGORITHMS.into_iter().find(|algorithm| algorithm.name.eq_ignore_ascii_case(name));
        found.ok_or_else(|| s3_error!(NotImplemented, "Varve does not implement the checksum {name:?}"))
    }

    /// Whether a multipart object's checksum is of its bytes, given the type that its writer asks for.
    pub fn is_of_whole(self, asked: Option<&str>) -> S3Result<bool> {
        let (can_be_whole, must_be_whole) = (matches!(self.kind, Kind::Crc(..)), self.name == "CRC64NVME");
        match asked {
            None => Ok(must_be_whole),
            Some(WHOLE) if can_be_whole => Ok(true),
            Some(COMPOSITE) if !must_be_whole => Ok(false),
            Some(other) => Err(s3_error!(InvalidRequest, "a {} checksum cannot have the type {other:?}", self.name)),
        }
    }

    /// The checksum of these parts' bytes, which only a CRC can give, or else of their checksums.
    pub fn of_parts(self, parts: &[Part], of_whole: bool) -> S3Result<Checksum> {
        let digests =
            parts.iter().map(|part| part.checksums.get(self.name).map(Vec::as_slice)).collect::<Option<Vec<_>>>();
        let digests =
            digests.ok_or_else(|| s3_error!(InvalidRequest, "not every part has a {} checksum", self.name))?;
        let value = match self.kind {
            Kind::Crc(crc, width) if of_whole => {
                let values =
                    digests.iter().map(|digest| digest.iter().fold(0, |value, &byte| value << 8 | u64::from(byte)));
                let join = |(left, _), (right, size)| (crc_fast::checksum_combine(crc, left, right, size), size);
                let whole = values.zip(parts.iter().map(|part| part.size)).filter(|(_, size)| *size > 0).reduce(join);
                BASE64_STANDARD.encode(&whole.map_or(0, |(whole, _)| whole).to_be_bytes()[8 - width..])
            }
            _ => format!("{}-{}", BASE64_STANDARD.encode(self.digest(&digests.concat())), parts.len()),
        };
        Ok(Checksum { algorithm: self.name.to_owned(), value })
    }

    fn hasher(self) -> Hasher {
        match self.kind {
            Kind::Crc(crc, width) => Hasher::Crc(Box::new(crc_fast::Digest::new(crc)), width),
            Kind::Sha(sha) => Hasher::Sha(digest::Context::new(sha)),
        }
    }

    fn digest(self, bytes: &[u8]) -> Vec<u8> {
        let mut hasher = self.hasher();
        hasher.update(bytes);
        hasher.finish()
    }

    fn check(self, expected: &str, digest: &[u8]) -> Result<(), Error> {
        if BASE64_STANDARD.encode(digest) == expected.trim() { Ok(()) } else { Err(Error::BadDigest(self.name)) }
    }
}

/// The checksums that a request gives or promises. One of an unknown kind is refused, as it cannot be verified.
fn declared(headers: &HeaderMap) -> S3Result<Vec<Algorithm>> {
    let trailers = text(headers, "x-amz-trailer").unwrap_or_default().to_ascii_lowercase();
    let names = headers.keys().map(|name| name.as_str()).chain(trailers.split(',').map(str::trim));
    let kinds = names.filter_map(|name| name.strip_prefix("x-amz-checksum-"));
    kinds.filter(|kind| !["algorithm", "mode", "type"].contains(kind)).map(Algorithm::named).collect()
}

pub fn verify_document(headers: &HeaderMap, document: &[u8]) -> S3Result<()> {
    declared(headers)?.into_iter().try_for_each(|algorithm| {
        algorithm
            .check(text(headers, algorithm.header).unwrap_or_default(), &algorithm.digest(document))
            .map_err(from_engine)
    })
}

/// A request's body, which fails at its end if a checksum does. The receiver then gets the digests.
pub fn verified<T>(
    request: &S3Request<T>,
    body: Option<StreamingBlob>,
    also: &str,
) -> S3Result<(Content, oneshot::Receiver<Digests>)> {
    let headers = &request.headers;
    // s3s has replaced the first with the second, if both were sent.
    let decoded = text(headers, "x-amz-decoded-content-length").filter(|_| request.trailing_headers.is_some());
    let length = text(headers, "content-length").or(decoded).and_then(|length| length.parse().ok());
    let md5 = headers::content_md5(headers).map_err(|error| s3_error!(InvalidDigest, "{error}"))?;
    let body = body.map_or_else(|| stream::empty().boxed(), |body| body.map_err(io::Error::other).boxed());
    let expected =
        declared(headers)?.into_iter().map(|algorithm| (algorithm, text(headers, algorithm.header).map(str::to_owned)));
    let trailers = request.trailing_headers.clone();
    hashed(Content { md5, ..Content::new(body, length) }, expected.collect(), also, move || trailers?.take())
}

/// Computes the checksum `also`, unless that is empty, and verifies those in `expected`. One with no value
/// there must be among the trailers.
pub fn hashed(
    content: Content,
    expected: Vec<(Algorithm, Option<String>)>,
    also: &str,
    trailers: impl FnOnce() -> Option<HeaderMap> + Send + 'static,
) -> S3Result<(Content, oneshot::Receiver<Digests>)> {
    let also = Some(also).filter(|name| !name.is_empty()).map(Algorithm::named).transpose()?;
    let algorithms = expected.iter().map(|(algorithm, _)| *algorithm).chain(also);
    let mut hashers: BTreeMap<_, _> = algorithms.map(|algorithm| (algorithm.name, algorithm.hasher())).collect();
    let (Content { mut body, length, md5, checksum }, (report, digests)) = (content, oneshot::channel());
    let kept = checksum.clone();
    let body = async_stream::try_stream! {
        while let Some(chunk) = body.try_next().await? {
            hashers.values_mut().for_each(|hasher| hasher.update(&chunk));
            yield chunk;
        }
        let digests: Digests = hashers.into_iter().map(|(name, hasher)| (name.to_owned(), hasher.finish())).collect();
        let trailers = trailers().unwrap_or_default();
        for (algorithm, value) in expected {
            let value = value.as_deref().or_else(|| text(&trailers, algorithm.header));
            let value = value.ok_or_else(|| io::Error::other(format!("its trailer {} is missing", algorithm.header)))?;
            algorithm.check(value, &digests[algorithm.name]).map_err(io::Error::other)?;
        }
        if let Some((algorithm, digest)) = digests.last_key_value() {
            kept.get_or_init(|| Checksum { algorithm: algorithm.clone(), value: BASE64_STANDARD.encode(digest) });
        }
        let _ = report.send(digests);
    };
    Ok((Content { body: Box::pin(body), length, md5, checksum }, digests))
}

/// In the order of [`ALGORITHMS`].
pub fn encoded(digests: &Digests) -> [Option<String>; 5] {
    ALGORITHMS.map(|algorithm| digests.get(algorithm.name).map(|digest| BASE64_STANDARD.encode(digest)))
}

pub fn response_headers(digests: &Digests) -> HeaderMap {
    let mut headers = HeaderMap::new();
    for (algorithm, value) in ALGORITHMS.iter().zip(encoded(digests)) {
        value.map(|value| set_header(&mut headers, algorithm.header, &value));
    }
    headers
}

/// The algorithm and type of the checksum that an upload was opened with, if any.
pub fn of_upload(algorithm: &str, of_whole: bool) -> (Option<ChecksumAlgorithm>, Option<ChecksumType>) {
    let kind = ChecksumType::from_static(if of_whole { WHOLE } else { COMPOSITE });
    (!algorithm.is_empty()).then(|| (algorithm.to_owned().into(), kind)).unzip()
}

/// An object's checksum in its algorithm's place, and its type.
pub fn of_object(checksum: Option<&Checksum>) -> ([Option<String>; 5], Option<&'static str>) {
    let value =
        |algorithm: Algorithm| checksum.filter(|kept| kept.algorithm == algorithm.name).map(|kept| kept.value.clone());
    (ALGORITHMS.map(value), checksum.map(|kept| if kept.value.contains('-') { COMPOSITE } else { WHOLE }))
}

pub fn add_to_read(headers: &mut HeaderMap, checksum: Option<&Checksum>) {
    let (values, kind) = of_object(checksum);
    for (algorithm, value) in ALGORITHMS.iter().zip(values) {
        value.map(|value| set_header(headers, algorithm.header, &value));
    }
    kind.map(|kind| set_header(headers, "x-amz-checksum-type", kind));
}

/// Verifies a checksum of a whole multipart object, which is of the parts' digests or, for a CRC, of the bytes.
pub fn verify_completion(headers: &HeaderMap, parts: &[Part]) -> S3Result<()> {
    for algorithm in declared(headers)? {
        let expected = text(headers, algorithm.header).unwrap_or_default().trim();
        let [whole, composite] = [algorithm.of_parts(parts, true)?.value, algorithm.of_parts(parts, false)?.value];
        if ![&whole, &composite, composite.split('-').next().unwrap_or_default()].contains(&expected) {
            return Err(from_engine(Error::BadDigest(algorithm.name)));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_standard_check_values() {
        let digests = ALGORITHMS.map(|algorithm| hex::encode(&algorithm.digest(b"123456789")[..4]));
        assert_eq!(digests, ["cbf43926", "e3069283", "ae8b1486", "f7c3bc1d", "15e2b0d3"]);
    }

    #[test]
    fn a_completion_is_checked_against_its_parts() {
        for algorithm in ALGORITHMS {
            let part = |bytes: &[u8]| Part {
                size: bytes.len() as u64,
                checksums: [(algorithm.name.into(), algorithm.digest(bytes))].into(),
                ..Part::default()
            };
            let passes = |bytes: &[u8], suffix: &str| {
                let mut headers = HeaderMap::new();
                set_header(&mut headers, algorithm.header, &(BASE64_STANDARD.encode(algorithm.digest(bytes)) + suffix));
                verify_completion(&headers, &[part(b"first"), part(b"second")]).is_ok()
            };
            assert!(passes(&[algorithm.digest(b"first"), algorithm.digest(b"second")].concat(), "-2"));
            assert_eq!(passes(b"firstsecond", ""), matches!(algorithm.kind, Kind::Crc(..)));
            assert!(!passes(b"secondfirst", ""));
        }
    }
}
