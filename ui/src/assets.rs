//! The files that pages load. Their URLs change with their contents, so a browser may keep them for ever.

use std::sync::LazyLock;

use axum::response::{IntoResponse, Response};
use http::header::{CACHE_CONTROL, CONTENT_TYPE};
use sha2::{Digest, Sha256};

const STYLE: &str = concat!(
    include_str!("../assets/base.css"),
    include_str!("../assets/controls.css"),
    include_str!("../assets/content.css"),
);
const FILES: [(&str, &str, &str); 3] = [
    ("varve.css", "text/css; charset=utf-8", STYLE),
    ("varve.js", "text/javascript; charset=utf-8", include_str!("../assets/varve.js")),
    ("logo.svg", "image/svg+xml", include_str!("../assets/logo.svg")),
];

pub static VERSION: LazyLock<String> = LazyLock::new(|| {
    hex::encode(&FILES.iter().fold(Sha256::new(), |hash, file| hash.chain_update(file.2)).finalize()[..6])
});

pub fn serve(name: &str, version: &str) -> Option<Response> {
    let (_, content_type, content) = FILES.into_iter().find(|file| file.0 == name)?;
    // During an upgrade, a page may come from one version and its files from another.
    let keeping = if version == *VERSION { "public, max-age=31536000, immutable" } else { "no-store" };
    Some(([(CONTENT_TYPE, content_type), (CACHE_CONTROL, keeping)], content).into_response())
}
