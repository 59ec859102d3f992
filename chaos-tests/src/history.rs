//! The record of every request that a client made: what it asked, when, and what came of it.

use std::fmt;
use std::sync::Arc;

use md5::{Digest, Md5};
use parking_lot::Mutex;
use serde::{Serialize, Serializer};

use crate::time::{Stopwatch, seconds};

pub const MAIN: &str = "main";

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Workload {
    Registers,
    Ledger,
    Bank,
    Gate,
    Garbage,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Store {
    Directory,
    S3,
}

/// Each workload has one on each kind of blockstore.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Repository {
    pub workload: Workload,
    pub store: Store,
}

impl Repository {
    pub fn of(workload: Workload) -> [Self; 2] {
        [Store::Directory, Store::S3].map(|store| Self { workload, store })
    }

    pub fn all() -> impl Iterator<Item = Self> {
        use Workload::*;
        [Registers, Ledger, Bank, Gate, Garbage].into_iter().flat_map(Self::of)
    }
}

impl fmt::Display for Repository {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{:?}-{:?}", self.workload, self.store).to_lowercase())
    }
}

impl Serialize for Repository {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Protocol {
    S3,
    Rest,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Condition {
    Always,
    /// `If-None-Match: *`
    IfAbsent,
    /// `If-Match`, with the ETag of this value.
    IfValue(String),
}

/// An object's ETag and checksum.
pub fn etag(value: &str) -> String {
    hex::encode(Md5::digest(value))
}

/// A way to make a ref hold what a commit does.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Derivation {
    Branch,
    Tag,
    HardReset,
    Rollback,
    Merge,
    Revert,
    CherryPick,
}

/// Names and values need no escaping in a URL.
#[derive(Debug, Clone, Serialize)]
#[serde(tag = "call", rename_all = "snake_case")]
pub enum Call {
    Get {
        reference: String,
        path: String,
    },
    Put {
        branch: String,
        path: String,
        value: String,
        condition: Condition,
    },
    Delete {
        branch: String,
        path: String,
        condition: Condition,
    },
    /// Deletes paths that nobody reads or writes, to leave tombstones.
    DeleteUnused {
        branch: String,
        first: usize,
        count: usize,
    },
    Commit {
        branch: String,
        message: String,
    },
    /// Of one path, or of the whole branch.
    Reset {
        branch: String,
        path: Option<String>,
    },
    /// From main.
    CreateBranch {
        branch: String,
    },
    DeleteBranch {
        branch: String,
    },
    /// Into main, with the branch's name as the message.
    Merge {
        branch: String,
    },
    /// Of main.
    ReadHead,
    /// To main, from main or a commit.
    Copy {
        source: String,
        from: String,
        to: String,
    },
    /// On main: of a prefix if it ends with `/`, and otherwise of one path.
    Rename {
        from: String,
        to: String,
    },
    /// A multipart upload to main.
    OpenUpload {
        path: String,
    },
    /// Its only part.
    PutPart {
        path: String,
        upload: String,
        value: String,
    },
    CompleteUpload {
        path: String,
        upload: String,
        part_etag: String,
    },
    /// Makes the branch or tag `name`, or changes that branch.
    Derive {
        how: Derivation,
        name: String,
        commit: String,
    },
    DeleteTag {
        tag: String,
    },
    /// Starts a run of the garbage collector.
    Collect {
        min_age_ms: u64,
    },
    /// Finds the id of the run that is under way.
    ReadCollection,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(tag = "outcome", content = "text", rename_all = "snake_case")]
pub enum Outcome {
    /// With the value that was read, or the id of the commit, upload or run that was made or found, if there is one.
    Ok(String),
    /// It found the ref and nothing at the path, or no run under way.
    Absent,
    /// A condition did not hold, a change met a conflict, a hook refused a commit, or the collector was in the way.
    Refused,
    /// 410: the commit that it derives from has expired.
    Expired,
    /// No connection could be made.
    NotSent,
    /// 503.
    Unavailable(String),
    /// A timeout, or a broken connection.
    NoAnswer(String),
    /// An answer that this call should never get.
    Unexpected(String),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Certainty {
    Succeeded,
    /// It had no effect, and never will.
    Failed,
    /// It may take effect at any later time, or never.
    Unknown,
}

impl Outcome {
    pub fn certainty(&self) -> Certainty {
        match self {
            Self::Ok(_) | Self::Absent => Certainty::Succeeded,
            Self::Refused | Self::Expired | Self::NotSent => Certainty::Failed,
            Self::Unavailable(_) | Self::NoAnswer(_) | Self::Unexpected(_) => Certainty::Unknown,
        }
    }

    pub fn ok(&self) -> Option<&str> {
        if let Self::Ok(text) = self { Some(text) } else { None }
    }

    /// What a read found, if it was answered.
    pub fn found(&self) -> Option<Option<&str>> {
        (self.certainty() == Certainty::Succeeded).then(|| self.ok())
    }
}

#[derive(Debug, Clone, Serialize)]
pub struct Record {
    /// Before the request was sent.
    pub start_us: u64,
    /// After its answer was read.
    pub end_us: u64,
    pub repository: Repository,
    pub client: u32,
    pub gateway: usize,
    pub protocol: Protocol,
    #[serde(flatten)]
    pub call: Call,
    #[serde(flatten)]
    pub outcome: Outcome,
}

impl Record {
    pub fn latency_s(&self) -> f64 {
        seconds(self.end_us - self.start_us)
    }

    /// Enough to find it in the history and the logs.
    pub fn when(&self) -> String {
        format!("{:.3}–{:.3} s, gateway-{}", seconds(self.start_us), seconds(self.end_us), self.gateway)
    }
}

#[derive(Clone)]
pub struct History {
    pub stopwatch: Stopwatch,
    records: Arc<Mutex<Vec<Record>>>,
}

impl History {
    pub fn new(stopwatch: Stopwatch) -> Self {
        Self { stopwatch, records: Arc::default() }
    }

    pub fn add(&self, record: Record) {
        self.records.lock().push(record);
    }

    /// Looks at the records so far, in the order that they ended. Clients wait meanwhile.
    pub fn inspect<T>(&self, look: impl FnOnce(&[Record]) -> T) -> T {
        look(&self.records.lock())
    }

    /// Takes all the records, in the order that they began.
    pub fn take(&self) -> Vec<Record> {
        let mut records = std::mem::take(&mut *self.records.lock());
        records.sort_by_key(|record| record.start_us);
        records
    }
}
