//! Limits on names and on the text that users attach to objects and commits.

pub const REF_NAME_BYTES: usize = 255;
/// Each level of a name is one more place where an S3 key might split.
pub const REF_NAME_LEVELS: usize = 16;
pub const REF_EXPRESSION_BYTES: usize = 1024;
pub const PATH_BYTES: usize = 4096;
/// The content type and each other stored header.
pub const HEADER_BYTES: usize = 2048;
/// Keys and values together.
pub const OBJECT_METADATA_BYTES: usize = 16 * 1024;
/// Message, metadata keys and metadata values together.
pub const COMMIT_TEXT_BYTES: usize = 256 * 1024;
/// An ETag that a client states.
pub const ETAG_BYTES: usize = 256;
/// Keys and values together.
pub const REPOSITORY_METADATA_BYTES: usize = 256 * 1024;
pub const PROTECTION_RULES: usize = 256;
/// All of a repository's patterns together, with their braces written out. Every write is matched against them.
pub const PROTECTION_CHARACTERS: usize = 4096;
/// What the braces of one branch pattern may stand for.
pub const PATTERN_ALTERNATIVES: usize = 64;
/// Title and description, each.
pub const PULL_REQUEST_TEXT_BYTES: usize = 64 * 1024;
/// A user's, a group's or a policy's.
pub const IDENTITY_NAME_BYTES: usize = 255;
/// A group's description, and each thing that a provider says about a user.
pub const DESCRIPTION_BYTES: usize = 1024;
pub const GROUPS_OF_A_USER: usize = 256;
pub const KEYS_OF_A_USER: usize = 100;
/// To one user or group.
pub const POLICIES_ATTACHED: usize = 64;
pub const POLICY_BYTES: usize = 32 * 1024;
pub const ACL_REPOSITORIES: usize = 1000;
/// All of a user's groups and policies together. It is above what a user, `Admins` and everyone can have attached.
pub const PRINCIPAL_BYTES: usize = 8 << 20;
/// Files and folders directly under `_lakefs_actions/`.
pub const ACTION_FILES: usize = 256;
/// A change that a hook makes may set off hooks, and so on, but those of this depth can set off no more.
pub const HOOK_DEPTH: u32 = 3;

/// Branches with a retention of their own, in one repository.
pub const RETENTION_RULES: usize = 1000;
pub const RETENTION_DAYS: u32 = 36_500;
/// In one page of a migration.
pub const MIGRATED_CHANGES: usize = 1000;

pub const NAMESPACE_LEVELS: usize = 16;
/// With its namespace, and escaped. It leaves half of an S3 key for the names of the table's files.
pub const TABLE_NAME_BYTES: usize = 512;
