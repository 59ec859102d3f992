use std::io;

use varve_model::Invalid;
use varve_model::limits::REPOSITORY_METADATA_BYTES;
use varve_proto::refusal::Reason;
use varve_proto::{Refusal, WAITING_RUNS};

pub type Result<T> = std::result::Result<T, Error>;

/// lakeFS's clients, our own and the web UI match some of these texts: see `docs/compatibility.md` before rewording one.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Invalid(#[from] Invalid),
    #[error("repository not found")]
    RepositoryNotFound,
    #[error("branch not found: {0:?}")]
    BranchNotFound(String),
    #[error("tag not found: {0:?}")]
    TagNotFound(String),
    #[error("commit not found: {0:?}")]
    CommitNotFound(String),
    #[error("ref not found: {0:?} names no branch, tag or commit")]
    RefNotFound(String),
    #[error("object not found: {0:?}")]
    ObjectNotFound(String),
    #[error("no such multipart upload: it may have been completed or aborted")]
    UploadNotFound,
    #[error("{0} not found")]
    NotFound(String),
    #[error("error creating repository: not unique")]
    RepositoryExists,
    #[error("{kind} already exists: {name:?} is not unique")]
    Exists { kind: &'static str, name: String },
    #[error("{0} already exists")]
    IdentityExists(String),
    #[error("this would leave no admin: some user with an access key must stay in a group whose ACL is Admin")]
    LastAdmin,
    #[error("the name clashes with {0:?}, and no branch or tag may be a directory of another: not unique")]
    NameClash(String),
    #[error("cannot delete repository default branch {0:?}")]
    DefaultBranch(String),
    #[error("{0:?} is not a branch, so it is read-only")]
    NotABranch(String),
    #[error("read-only repository")]
    ReadOnly,
    #[error("cannot write to protected branch")]
    WriteToProtected,
    #[error("cannot commit to protected branch")]
    CommitToProtected,
    /// The path or the ref is the catalog's.
    #[error("{0}")]
    Reserved(String),
    #[error("the signed URL {0}")]
    BadGrant(&'static str),
    #[error("precondition failed: the rules have changed since they were read")]
    RulesChanged,
    #[error("the repository has objects, history or refs, so only the REST API can delete it")]
    RepositoryNotEmpty,
    #[error("conflict found: {0:?} already exists")]
    WouldOverwrite(String),
    #[error("conflict found: the paths were being written to meanwhile")]
    Contended,
    #[error("conflict found: it has already ended")]
    ActivityDone,
    #[error("precondition failed: {path:?} {}", if *exists { "already exists, or has changed" } else { "does not exist" })]
    PreconditionFailed { path: String, exists: bool },
    /// A pre-hook has refused the change, or an action file is invalid.
    #[error("{0}")]
    HookFailed(String),
    /// It names the commit. The engine then runs the hooks, so no caller sees this.
    #[error("hooks have yet to judge the change")]
    Unjudged(String),
    #[error("commit: no changes")]
    NothingToCommit,
    #[error("no changes")]
    NoChanges,
    #[error("{0}: uncommitted changes (dirty branch)")]
    DirtyBranch(String),
    /// Each of the tables is among the paths too, as its folder or its entry.
    #[error("conflict found: both sides changed {paths:?}{}{}", if *more { " and more" } else { "" }, naming(tables))]
    Conflict { paths: Vec<String>, tables: Vec<String>, more: bool },
    #[error("must specify 1-based parent number for reverting merge commit")]
    RevertNeedsParent,
    #[error("{0}")]
    BadPart(String),
    #[error("the parts must be listed in ascending order")]
    PartOrder,
    #[error("part {0} is smaller than 5 MiB, which only the last may be")]
    PartTooSmall(u32),
    #[error("the {0} checksum does not match the data")]
    BadDigest(&'static str),
    #[error("the upload is larger than the limit of {0} bytes")]
    TooLarge(u64),
    /// The error that an upload's own body gave, or its ending early.
    #[error("the upload is incomplete: {0}")]
    Body(io::Error),
    #[error("the object's data is gone: {0}")]
    DataGone(String),
    #[error("commit {0} has expired under the repository's retention rules, so nothing can be made from it")]
    Expired(String),
    /// The source is then looked up again, so callers seldom see this.
    #[error("garbage collection kept beginning while the source was read: try again")]
    EarlierEpoch,
    #[error("garbage collection has overtaken the upload, which took longer than its minimum age: send it again")]
    Overtaken,
    #[error("garbage collection is already under way in this repository, as the run {0}")]
    CollectionUnderWay(String),
    #[error("{0:?} has been made or changed here since it was last migrated")]
    ChangedSinceMigration(String),
    #[error("the page does not follow the last one that was loaded")]
    DraftMoved,
    #[error("the branch kept changing under this operation: try again")]
    Stale,
    #[error("another gateway has this job")]
    JobTaken,
    /// The caller has lost a right since the request was allowed.
    #[error("{0}")]
    Revoked(String),
    #[error("too much work is waiting: slow down and try again")]
    Overloaded,
    #[error("{0}")]
    Unavailable(String),
    /// The operator's settings do not fit this cluster.
    #[error("{0}")]
    Misconfigured(String),
    #[error("{0}")]
    Internal(String),
}

fn naming(tables: &[String]) -> String {
    match tables {
        [] => String::new(),
        [table] => format!(": the table {table:?} can only be taken whole from one side"),
        _ => format!(": the tables {tables:?} can only be taken whole from one side"),
    }
}

impl Error {
    /// Whether a command that failed with this error might nevertheless be applied.
    pub fn outcome_is_unknown(&self) -> bool {
        matches!(self, Self::Unavailable(_) | Self::Overloaded | Self::Misconfigured(_) | Self::Internal(_))
    }

    /// A copy, if the cause is one that any other operation would meet as well.
    pub(crate) fn for_all(&self) -> Option<Self> {
        match self {
            Self::Unavailable(cause) => Some(Self::Unavailable(cause.clone())),
            Self::Overloaded => Some(Self::Overloaded),
            _ => None,
        }
    }

    pub(crate) fn bad_answer(cause: impl std::fmt::Display) -> Self {
        Self::Internal(format!("the nodes gave an answer that this gateway cannot use: {cause}"))
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        let (reason, name) = (refusal.reason(), refusal.subject);
        match reason {
            Reason::Malformed => Self::Internal(format!("the nodes refused a malformed request: {name}")),
            Reason::RepositoryNotFound => Self::RepositoryNotFound,
            Reason::RepositoryExists => Self::RepositoryExists,
            Reason::BranchExists => Self::Exists { kind: "branch", name },
            Reason::TagExists => Self::Exists { kind: "tag", name },
            Reason::IdentityExists => Self::IdentityExists(name),
            Reason::IdentityNotFound => Self::NotFound(name),
            Reason::IdentityLimit => Invalid(name).into(),
            Reason::LastAdmin => Self::LastAdmin,
            Reason::NamespaceInUse => {
                Invalid::value("storage namespace", &name, "already in use: it overlaps another repository's").into()
            }
            Reason::BranchNotFound => Self::BranchNotFound(name),
            Reason::DefaultBranch => Self::DefaultBranch(name),
            Reason::TagNotFound => Self::TagNotFound(name),
            Reason::NameClash => Self::NameClash(name),
            Reason::CommitNotFound => Self::CommitNotFound(name),
            Reason::RefNotFound => Self::RefNotFound(name),
            Reason::AmbiguousPrefix => Self::CommitNotFound(format!("{name} starts more than one id")),
            Reason::ConditionFailed => Self::PreconditionFailed { path: name, exists: true },
            Reason::ConditionFailedAbsent => Self::PreconditionFailed { path: name, exists: false },
            Reason::Stale => Self::Stale,
            Reason::DirtyBranch => Self::DirtyBranch(name),
            Reason::UploadNotFound => Self::UploadNotFound,
            Reason::ClusterInUse => Self::bad_answer("a refusal that is meant for a restore"),
            Reason::JobTaken => Self::JobTaken,
            Reason::ReadOnly => Self::ReadOnly,
            Reason::WriteToProtected => Self::WriteToProtected,
            Reason::CommitToProtected => Self::CommitToProtected,
            Reason::RulesChanged => Self::RulesChanged,
            Reason::MetadataTooLarge => {
                Invalid(format!("a repository's metadata may have at most {REPOSITORY_METADATA_BYTES} bytes")).into()
            }
            Reason::RepositoryNotEmpty => Self::RepositoryNotEmpty,
            Reason::RepositoryNotBare => {
                Invalid("can only restore into a bare repository, once at a time".into()).into()
            }
            Reason::SourceInNamespace => {
                Invalid::value("import source", &name, "it overlaps a repository's storage namespace").into()
            }
            Reason::NoHeadAtTime => {
                Self::CommitNotFound(format!("{name}: the branch did not exist then, or its reflog has expired"))
            }
            Reason::Contended => Self::Contended,
            Reason::PullRequestNotFound => Self::NotFound(format!("pull request {name:?}")),
            Reason::PullRequestNotOpen => Invalid(format!("bad pull request status: it is {name}")).into(),
            Reason::ActivityNotFound => Self::NotFound(format!("task {name:?}")),
            Reason::ActivityDone => Self::ActivityDone,
            Reason::TooManyActivities => Self::Unavailable(format!(
                "{name} imports, dumps and restores are unfinished: try again when some have ended"
            )),
            Reason::Unjudged => Self::Unjudged(name),
            Reason::RunNotFound => Self::NotFound(format!("run {name:?}")),
            Reason::Expired => Self::Expired(name),
            Reason::EarlierEpoch => Self::EarlierEpoch,
            Reason::BelowFloor => Self::Overtaken,
            Reason::CollectionUnderWay => Self::CollectionUnderWay(name),
            Reason::RepositoryBare => {
                Invalid("the repository is bare, so nothing tells which of its files are garbage".into()).into()
            }
            Reason::RetentionNotFound => Self::NotFound("retention rules".into()),
            Reason::ChangedSinceMigration => Self::ChangedSinceMigration(name),
            Reason::Reserved => Self::Reserved(name),
            Reason::DraftMoved => Self::DraftMoved,
            Reason::TooManyRuns => Self::Unavailable(format!(
                "{WAITING_RUNS} runs of this repository's post-hooks are waiting, so nothing was changed: try again later"
            )),
        }
    }
}

impl From<varve_blockstore::Error> for Error {
    fn from(error: varve_blockstore::Error) -> Self {
        use varve_blockstore::Error as E;
        match error {
            E::Invalid(invalid) => Self::Invalid(invalid),
            E::Body(error) => error.downcast().unwrap_or_else(Self::Body),
            E::NotFound(_) => Self::Unavailable(format!("{error}: does its bucket or directory still exist?")),
            E::UploadGone => Self::UploadNotFound,
            E::WrongPart => Self::BadPart(error.to_string()),
            E::NotOurs(_) => Self::Misconfigured(format!("cannot use the blockstore: {error}")),
            E::Busy => Self::Overloaded,
            E::Refused(_) | E::Unavailable(_) => Self::Unavailable(error.to_string()),
        }
    }
}

impl From<varve_ranges::Error> for Error {
    fn from(error: varve_ranges::Error) -> Self {
        match error {
            varve_ranges::Error::Blockstore(error) => error.into(),
            other => Self::Internal(other.to_string()),
        }
    }
}
