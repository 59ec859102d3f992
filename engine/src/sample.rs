//! What a sample repository holds: a few small files, made up, to try things on.

use std::fmt::Write;

use futures::stream;
use md5::{Digest, Md5};
use varve_model::{Attributes, Entry, Metadata, TreeId, now_ms};
use varve_ranges::Change;

use crate::{Error, Repository, Result};

pub const MESSAGE: &str = "Add sample data";
const CORES: [(&str, &str, u32); 3] = [("C1", "north basin", 24), ("C2", "south basin", 31), ("C3", "inlet", 9)];

fn cores() -> String {
    let rows = CORES.map(|(core, site, depth)| format!("{core},{site},{depth}\n"));
    format!("core,site,water_depth_m\n{}", rows.concat())
}

fn layers(core: &str, depth: u32) -> String {
    (1901..=2000u32).fold("core,year,thickness_mm,organic_percent\n".to_owned(), |mut csv, year| {
        let wobble = (year * year + depth * 37) % 23;
        let _ = writeln!(csv, "{core},{year},{:.1},{}", f64::from(60 - depth + wobble) / 10.0, 30 - wobble);
        csv
    })
}

/// Stores the files, and returns their tree.
pub async fn store(repository: &Repository) -> Result<TreeId> {
    let readme = include_str!("sample.md").replace("{repository}", repository.info.name.as_str());
    let readme = readme.replace("{branch}", repository.info.default_branch.as_str());
    let mut files =
        vec![("README.md".to_owned(), "text/markdown", readme), ("cores.csv".to_owned(), "text/csv", cores())];
    files.extend(CORES.map(|(core, _, depth)| (format!("layers/{core}.csv"), "text/csv", layers(core, depth))));
    let mut changes = Vec::new();
    for (path, content_type, content) in files {
        let (address, size, etag) =
            (repository.namespace.new_address(), content.len() as u64, hex::encode(Md5::digest(&content)));
        repository.namespace.write(&address, content.into()).await?;
        let attributes = Attributes::new(Some(content_type), Metadata::new());
        let entry = Entry { address, size, etag, modified_ms: now_ms(), attributes, ..Entry::default() };
        changes.push(Ok::<_, Error>(Change { path, entry: Some(entry) }));
    }
    repository.trees.apply(TreeId::EMPTY, stream::iter(changes)).await
}
