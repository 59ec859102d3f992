//! What the names and checksums of a log's files tell.

use std::collections::BTreeMap;

use varve_engine::Listed;
use varve_model::{DELTA_LOG, LogFile};

use crate::diff::folder::{File, Folder};
use crate::limits::LOG_FILES;
use crate::{Error, Result};

#[derive(Debug)]
pub struct Log {
    pub version: u64,
    /// Those that lead up to the version with no gap.
    pub commits: BTreeMap<u64, File>,
    /// The last whole one. With none, the commits start from 0.
    pub checkpoint: Option<(u64, Vec<File>)>,
}

#[derive(Default)]
struct Files {
    commits: BTreeMap<u64, File>,
    /// By version and number of parts, and then by part.
    checkpoints: BTreeMap<(u64, u64), BTreeMap<u64, File>>,
}

impl Files {
    fn add(&mut self, file: File) -> bool {
        match LogFile::named(&file.path[DELTA_LOG.len()..]) {
            Some(LogFile::Commit(version)) => self.commits.insert(version, file),
            Some(LogFile::Checkpoint { version, part, parts }) => {
                self.checkpoints.entry((version, parts)).or_default().insert(part, file)
            }
            None => return false,
        };
        true
    }

    /// The error is the last version that is missing.
    fn into_log(self) -> std::result::Result<Option<Log>, u64> {
        let Self { mut commits, checkpoints } = self;
        let whole = checkpoints.into_iter().rfind(|((_, parts), files)| files.len() as u64 == *parts);
        let checkpoint = whole.map(|((version, _), files)| (version, Vec::from_iter(files.into_values())));
        let checkpointed = checkpoint.as_ref().map(|(version, _)| *version);
        let Some(version) = commits.keys().next_back().copied().max(checkpointed) else { return Ok(None) };
        let gap = (0..=version).rev().find(|version| !commits.contains_key(version));
        match gap {
            Some(gap) if checkpointed < Some(gap) => Err(gap),
            _ => Ok(Some(Log { version, commits: commits.split_off(&gap.map_or(0, |gap| gap + 1)), checkpoint })),
        }
    }
}

impl Log {
    /// `None` if the folder has no table.
    pub async fn list(folder: &Folder<'_>) -> Result<Option<Self>> {
        let (mut files, mut count, mut after) = (Files::default(), 0, Some(String::new()));
        while let Some(last) = after {
            let page = folder.list(DELTA_LOG, &last, "/").await?;
            after = page.items.last().filter(|_| page.more).map(|listed| listed.key().to_owned());
            for listed in page.items {
                let Listed::Key(path, entry) = listed else { continue };
                count += usize::from(files.add(File::new(path, entry)));
            }
            if count > LOG_FILES {
                return Err(Error::Unreadable(format!("the Delta log of {folder} has more than {LOG_FILES} files")));
            }
        }
        let missing = |version| format!("version {version} is missing, and no checkpoint replaces it");
        files.into_log().map_err(|version| corrupt(folder, missing(version)))
    }

    fn first_commit(&self) -> u64 {
        self.commits.keys().next().copied().unwrap_or(self.version + 1)
    }

    pub fn ends_as(&self, other: &Self) -> bool {
        match [self, other].map(|log| log.commits.get(&log.version)) {
            [Some(_), Some(_)] => self.last_shared(other) == Some(self.version.max(other.version)),
            _ => self.version == other.version && self.checkpoint == other.checkpoint,
        }
    }

    /// The version up to which they agree, among those that both still have.
    fn last_shared(&self, other: &Self) -> Option<u64> {
        let both =
            self.commits.iter().filter_map(|(version, file)| Some((*version, file, other.commits.get(version)?)));
        both.take_while(|(_, own, others)| own == others).last().map(|(version, ..)| version)
    }

    /// The first version that `left` lacks, and why earlier ones may be missing, if they may. A table that has been
    /// replaced has another id, and may go on with the same log.
    pub fn own_history(&self, left: Option<&Self>, has_same_id: bool) -> (u64, Option<String>) {
        if let Some(shared) = left.and_then(|left| self.last_shared(left)) {
            return (shared + 1, None);
        }
        let firsts =
            [("left", left.filter(|_| has_same_id).map_or(0, Self::first_commit)), ("right", self.first_commit())];
        let (side, first) = firsts.into_iter().max_by_key(|(_, first)| *first).unwrap_or_default();
        let note = format!("The {side}'s history before version {first} has been cleaned away, so it is not compared.");
        (first, (first > 0).then_some(note))
    }
}

pub fn corrupt(folder: &Folder<'_>, cause: impl std::fmt::Display) -> Error {
    Error::Unreadable(format!("the Delta log of {folder} is corrupt: {cause}"))
}

#[cfg(test)]
mod tests {
    use varve_model::Entry;

    use super::*;

    /// Each letter is the content of one version's commit, and a space is a gap.
    fn log(commits: &str, checkpoints: &[&str]) -> std::result::Result<Option<Log>, u64> {
        let commits = commits.chars().zip(0..).filter(|(content, _)| *content != ' ');
        let commits = commits.map(|(content, version)| (LogFile::commit_name(version), content.to_string()));
        let mut files = Files::default();
        for (name, etag) in
            commits.chain(checkpoints.iter().map(|name| (format!("{}{name}", "0".repeat(19)), String::new())))
        {
            assert!(files.add(File::new(format!("{DELTA_LOG}{name}"), Entry { etag, ..Entry::default() })));
        }
        files.into_log()
    }

    #[test]
    fn a_gap_needs_a_whole_checkpoint() {
        assert!(log("", &[]).unwrap().is_none());
        assert_eq!(log("ab d", &[]).unwrap_err(), 2);
        assert_eq!(log("ab d", &["1.checkpoint.parquet"]).unwrap_err(), 2);
        assert_eq!(log("ab d", &["2.checkpoint.1.2.parquet"]).unwrap_err(), 2);
        let found = log("ab d", &["2.checkpoint.1.2.parquet", "2.checkpoint.2.2.parquet", "3.checkpoint.2.2.parquet"]);
        let Log { version, commits, checkpoint } = found.unwrap().unwrap();
        assert_eq!((version, commits.len(), checkpoint.map(|(at, parts)| (at, parts.len()))), (3, 1, Some((2, 2))));
        assert_eq!(log("", &["7.checkpoint.parquet"]).unwrap().unwrap().first_commit(), 8);
    }

    #[test]
    fn where_the_rights_own_history_starts() {
        for (left, right, first, is_cleaned, is_same) in [
            ("abc", "abcde", 3, false, false),
            ("abcde", "abc", 3, false, false),
            ("abc", "abc", 3, false, true),
            ("  c", "abc", 3, false, true),
            ("abXY", "abcde", 2, false, false),
            ("abXd", "abcd", 2, false, false),
            ("  cd", "abcde", 4, false, false),
            ("abc", "  cde", 3, false, false),
            ("ab", "   de", 3, true, false),
            ("  XY", "abcde", 2, true, false),
            ("   de", "ab", 3, true, false),
        ] {
            let open =
                |commits: &str| log(commits, &[&format!("{}.checkpoint.parquet", commits.len() - 1)]).unwrap().unwrap();
            let (own, cleaned) = open(right).own_history(Some(&open(left)), true);
            let found = (own, cleaned.is_some(), open(left).ends_as(&open(right)));
            assert_eq!(found, (first, is_cleaned, is_same), "{left:?} to {right:?}");
        }
    }
}
