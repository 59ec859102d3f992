use sha2::{Digest, Sha256};

use crate::entry::text_bytes;
use crate::limits::COMMIT_TEXT_BYTES;
use crate::{CommitId, Invalid, Metadata, Outline, TreeId};

/// Everything that a commit's id covers.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct CommitContent {
    pub tree: TreeId,
    pub parents: Vec<CommitId>,
    pub committer: String,
    pub message: String,
    pub time_ms: i64,
    pub metadata: Metadata,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Commit {
    pub id: CommitId,
    /// One more than the highest of its parents', so an ancestor's is always lower. A root commit has 1.
    pub generation: u64,
    pub content: CommitContent,
    /// Where it differs from its parent, if it has just one and that is known.
    pub outline: Option<Outline>,
    /// Its tree has a path that [`is_action_path`](crate::is_action_path).
    pub has_actions: bool,
    /// Hooks are judging it. It can be read, and nothing can derive from it.
    pub is_candidate: bool,
}

impl CommitContent {
    /// Hashes the encoding that `docs/architecture.md` specifies.
    pub fn id(&self) -> CommitId {
        fn count(hash: &mut Sha256, count: usize) {
            hash.update((count as u64).to_be_bytes());
        }
        fn text(hash: &mut Sha256, text: &str) {
            count(hash, text.len());
            hash.update(text);
        }

        let mut hash = Sha256::new_with_prefix(b"varve commit 1\n");
        hash.update(self.tree.0);
        count(&mut hash, self.parents.len());
        for parent in &self.parents {
            hash.update(parent.0);
        }
        text(&mut hash, &self.committer);
        text(&mut hash, &self.message);
        hash.update(self.time_ms.to_be_bytes());
        count(&mut hash, self.metadata.len());
        for (key, value) in &self.metadata {
            text(&mut hash, key);
            text(&mut hash, value);
        }
        CommitId(hash.finalize().into())
    }
}

pub fn check_commit_text(message: &str, metadata: &Metadata) -> Result<(), Invalid> {
    match message.len() + text_bytes(metadata) {
        ..=COMMIT_TEXT_BYTES => Ok(()),
        bytes => {
            Err(Invalid(format!("commit message and metadata have {bytes} bytes; the limit is {COMMIT_TEXT_BYTES}")))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_id_encoding_is_pinned() {
        let content = CommitContent {
            tree: TreeId([1; 32]),
            parents: vec![CommitId([2; 32]), CommitId([3; 32])],
            committer: "admin".into(),
            message: "Load día 1".into(),
            time_ms: 1_700_000_000_123,
            metadata: [("b".into(), "2".into()), ("a".into(), "1".into())].into(),
        };
        assert_eq!(content.id().to_string(), "6303783e091f9e81085b8181e0fc36b92b1aae32110690303697bf282cfbf7e2");
    }
}
