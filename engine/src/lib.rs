//! Version control over the metadata nodes and the blockstore. It runs inside a gateway, and keeps nothing
//! that it could not fetch again.
//!
//! - A **read** resolves a ref and gets the branch's staged changes in one call (`resolve`), and lays them
//!   over a tree (`changes`).
//! - A **write** stores the object durably, and then stages it in one Raft round trip (`staging`).
//! - **Everything else that changes a branch** takes one path: turn, seal, build, land (`landing`). It runs
//!   in a task of its own, so it finishes even if its caller goes away. Merges that wait together form a `chain`.
//! - Work that must outlive a gateway is a leased job (`jobs`), as scheduled `backups` are, and the
//!   `activities` that users start and ask about: `import`, `dump` and restore, and the `collection` of garbage.
//! - Whatever brings in an address says where that came from, so that the state machine can keep it from a sweep.
//! - `hooks` judge a landing, and the coming and going of refs. Post-hooks are jobs too.
//! - The catalog's `table_entries` are staged by a command of their own, and a merge looks out for `table_conflicts`.
//! - Clients that move bytes themselves get a `presign`ed URL or an address, and `link` what they stored.
//!
//! Whatever changes a repository names its [`Actor`]. The engine stores `identities` and the `audit` log, and judges
//! no permission.
//!
//! `client` makes each command apply exactly once, through elections. The engine knows no HTTP: it takes
//! validated names and returns values and typed errors.

mod activities;
mod actor;
mod audit;
mod backups;
mod chain;
mod changes;
mod client;
mod collection;
mod commit;
mod commits;
mod completion;
mod content;
mod diff;
mod dump;
mod engine;
mod error;
pub mod etag;
mod fsck;
mod history;
mod hooks;
mod identities;
mod import;
mod installation;
mod inventory;
mod jobs;
mod landing;
mod link;
mod listing;
mod merge;
mod metrics;
mod migration;
mod multipart;
mod objects;
mod open_uploads;
mod outliving;
mod paging;
mod parquet_file;
mod presign;
mod pulls;
mod purge;
mod record_cache;
mod reflog;
mod refs;
mod removal;
mod rename;
mod repository;
mod reset;
mod resolve;
mod sample;
mod settings;
mod signing;
mod staging;
mod symlinks;
mod table_conflicts;
mod table_entries;
mod tenancy;
mod writes;

pub use activities::{ActivityKind, ActivityStatus};
pub use actor::{Actor, Warrant};
pub use audit::{AUDIT_TEXTS, AuditFilter, AuditPage, AuditRecord, AuditSchedule, REPOSITORY_ARN, Trail};
pub use backups::{BackupSchedule, list_backups, read_backup};
pub use client::Nodes;
pub use collection::{CollectionRun, CollectionSchedule, NewCollection, Report};
pub use commit::{CommitContents, NewCommit};
pub use completion::{Chosen, Completion};
pub use content::Content;
pub use diff::DiffKind;
pub use dump::RefsDump;
pub use engine::{Engine, Options};
pub use error::{Error, Result};
pub use fsck::{FsckReport, ObjectCheck, Problem};
pub use history::{LogFilter, MergeBase};
pub use hooks::{Change, Due, Hooks, Occasion, RunFilter};
pub use import::{ImportSource, NewImport};
pub use installation::patiently;
pub use inventory::Inventory;
pub use link::Claim;
pub use merge::{Merge, Replay};
pub use migration::{
    Migrated, MigratedBranch, MigratedBytes, MigratedCommit, MigratedObject, MigratedPage, StoredCopy,
};
pub use multipart::{NewUpload, PART_NUMBERS, Upload};
pub use objects::{Located, Object, Place};
pub use paging::{Listed, Page, PageQuery};
pub use presign::{Granted, PresignMode, Presigned, Presigning, SignedLocation};
pub use pulls::{NewPullRequest, PullRequestChange};
pub use record_cache::CacheVersion;
pub use reflog::ReflogPosition;
pub use refs::Ref;
pub use rename::Rename;
pub use repository::{Contents, NewRepository, Repository, RepositoryInfo};
pub use reset::Rollback;
pub use signing::EncryptionSecrets;
pub use staging::{Precondition, Target, check_plain_write};
pub use table_entries::{Outcome, TableEdit};
pub use varve_proto::acl::Level as AclLevel;
pub use varve_proto::audit_event::Step as AuditStep;
pub use varve_proto::collected::Phase as CollectionPhase;
pub use varve_proto::identity::Kind as IdentityRecord;
pub use varve_proto::identity_name::Kind as IdentityKind;
pub use varve_proto::pull_request::Status as PullRequestStatus;
pub use varve_proto::run::{Hook as HookRun, hook::Status as HookStatus};
pub use varve_proto::statement::Condition as StatementCondition;
pub use varve_proto::{
    Acl, ActionFile, AuditEvent, Cause, Ciphertext, Collected, EVERYONE, Grant, Group, Holder, Identity, IdentityName,
    Key, Part, Policy, Principal, Protection, PullRequest, ReflogEntry, Retention, Run, RunOrder, Statement, Trigger,
    User, change_identities,
};
pub use varve_ranges::{Comparison, Difference, DiskCache, Shape, Strategy, Totals};
