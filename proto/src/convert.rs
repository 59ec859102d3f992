use varve_model as model;
use varve_model::{CommitId, Invalid};

use crate::{Attributes, Checksum, Commit, Entry, KeyRange, Outline, PartRun};

impl From<model::Attributes> for Attributes {
    fn from(model::Attributes { content_type, headers, metadata }: model::Attributes) -> Self {
        Self { content_type, headers, metadata }
    }
}

impl From<Attributes> for model::Attributes {
    fn from(Attributes { content_type, headers, metadata }: Attributes) -> Self {
        Self { content_type, headers, metadata }
    }
}

impl From<model::Entry> for Entry {
    fn from(entry: model::Entry) -> Self {
        let model::Entry { address, size, etag, modified_ms, attributes, parts, checksum, unseen } = entry;
        let parts = parts.into_iter().map(|model::PartRun { size, count }| PartRun { size, count }).collect();
        let checksum = checksum.map(|model::Checksum { algorithm, value }| Checksum { algorithm, value });
        Self { address, size, etag, modified_ms, attributes: Some(attributes.into()), parts, checksum, unseen }
    }
}

impl From<Entry> for model::Entry {
    fn from(Entry { address, size, etag, modified_ms, attributes, parts, checksum, unseen }: Entry) -> Self {
        let parts = parts.into_iter().map(|PartRun { size, count }| model::PartRun { size, count }).collect();
        let checksum = checksum.map(|Checksum { algorithm, value }| model::Checksum { algorithm, value });
        let attributes = attributes.unwrap_or_default().into();
        Self { address, size, etag, modified_ms, attributes, parts, checksum, unseen }
    }
}

impl From<model::KeyRange> for KeyRange {
    fn from(model::KeyRange { start, end }: model::KeyRange) -> Self {
        Self { start, end }
    }
}

impl From<model::Outline> for Outline {
    fn from(outline: model::Outline) -> Self {
        match outline {
            model::Outline::Paths(paths) => Self { paths, ranges: Vec::new() },
            model::Outline::Ranges(ranges) => {
                Self { paths: Vec::new(), ranges: ranges.into_iter().map(Into::into).collect() }
            }
        }
    }
}

impl From<Outline> for model::Outline {
    fn from(Outline { paths, ranges }: Outline) -> Self {
        if ranges.is_empty() {
            return Self::Paths(paths);
        }
        Self::Ranges(ranges.into_iter().map(|KeyRange { start, end }| model::KeyRange { start, end }).collect())
    }
}

impl From<model::Commit> for Commit {
    fn from(model::Commit { id, generation, content, outline, has_actions, is_candidate }: model::Commit) -> Self {
        Self {
            id: id.to_vec(),
            generation,
            tree: content.tree.to_vec(),
            parents: content.parents.into_iter().map(CommitId::to_vec).collect(),
            committer: content.committer,
            message: content.message,
            time_ms: content.time_ms,
            metadata: content.metadata,
            outline: outline.map(Into::into),
            has_actions,
            is_candidate,
            ..Self::default()
        }
    }
}

impl TryFrom<Commit> for model::Commit {
    type Error = Invalid;

    fn try_from(commit: Commit) -> Result<Self, Invalid> {
        let outline = commit.outline.map(Into::into);
        let content = model::CommitContent {
            tree: commit.tree[..].try_into()?,
            parents: commit.parents.iter().map(|id| id[..].try_into()).collect::<Result<_, _>>()?,
            committer: commit.committer,
            message: commit.message,
            time_ms: commit.time_ms,
            metadata: commit.metadata,
        };
        let Commit { generation, has_actions, is_candidate, .. } = commit;
        Ok(Self { id: commit.id[..].try_into()?, generation, content, outline, has_actions, is_candidate })
    }
}
