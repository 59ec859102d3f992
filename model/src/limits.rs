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
