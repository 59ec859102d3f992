//! The binary, as a shell runs it. What needs a terminal, MinIO or another client is in `compat-tests`.

mod settings;
mod shell;
mod transcripts;
