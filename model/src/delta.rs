//! The names of the files in a Delta table's log.

/// Inside the table's folder.
pub const DELTA_LOG: &str = "_delta_log/";
const VERSION_DIGITS: usize = 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LogFile {
    Commit(u64),
    /// One part of the table's whole state at a version. The parts count from 1.
    Checkpoint {
        version: u64,
        part: u64,
        parts: u64,
    },
}

/// The folder of the table whose log holds this path. It is empty for the root, and otherwise ends with a slash.
pub fn delta_table_of(path: &str) -> Option<&str> {
    let mut folders = path.match_indices(DELTA_LOG).map(|(at, _)| &path[..at]);
    folders.find(|folder| folder.is_empty() || folder.ends_with('/'))
}

fn number(text: &str) -> Option<u64> {
    text.parse().ok().filter(|&number| text.bytes().all(|byte| byte.is_ascii_digit()) && number <= i64::MAX as u64)
}

impl LogFile {
    /// `None` for the files that a reader can do without, such as checksums.
    pub fn named(name: &str) -> Option<Self> {
        let (version, ending) = name.split_at_checked(VERSION_DIGITS).filter(|_| !name.contains('/'))?;
        let version = number(version)?;
        let (part, parts) = match ending.split('.').collect::<Vec<_>>()[..] {
            ["", "json"] => return Some(Self::Commit(version)),
            ["", "checkpoint", "parquet"] | ["", "checkpoint", _, "parquet" | "json"] => (1, 1),
            ["", "checkpoint", part, parts, "parquet"] => (number(part)?, number(parts)?),
            _ => return None,
        };
        (1..=parts).contains(&part).then_some(Self::Checkpoint { version, part, parts })
    }

    pub fn commit_name(version: u64) -> String {
        format!("{version:0VERSION_DIGITS$}.json")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names() {
        let named = |ending: &str| LogFile::named(&format!("00000000000000000012{ending}"));
        let checkpoint = |part, parts| Some(LogFile::Checkpoint { version: 12, part, parts });
        assert_eq!(LogFile::named(&LogFile::commit_name(12)), Some(LogFile::Commit(12)));
        assert_eq!(named(".checkpoint.parquet"), checkpoint(1, 1));
        assert_eq!(named(".checkpoint.80a083e8-7026-4e79-81be-64bd76c43a11.json"), checkpoint(1, 1));
        assert_eq!(named(".checkpoint.0000000002.0000000003.parquet"), checkpoint(2, 3));
        for other in
            ["", ".crc", "0.json", ".json.tmp", ".00000000000000000014.compacted.json", ".checkpoint.4.3.parquet"]
        {
            assert_eq!(named(other), None, "{other}");
        }
        assert_eq!(LogFile::named("+0000000000000000012.json").or(LogFile::named("_last_checkpoint")), None);
    }
}
