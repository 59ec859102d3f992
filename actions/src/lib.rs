//! Action files, and the hooks that they name. The engine says when a change meets such files; this crate says which
//! runs are then due, and carries them out.
//!
//! - `file` parses and checks one file, with no I/O. `choice` picks the actions for a change, and tells them its facts.
//! - `run` takes the hooks of each action in turn. The `kinds` are webhooks, Airflow DAGs and Lua scripts, each of
//!   which has a process of its own.
//! - Every call to another server goes through `outbound`, and every text that is kept or shown through `output`, which
//!   hides the secrets.
//!
//! A hook that fails is a result. An outage of Varve's own is an error, so that the client or the job tries again.

mod choice;
mod event;
mod file;
mod kinds;
mod outbound;
mod output;
mod payload;
mod run;
mod secrets;
mod shelf;

use std::io;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::BoxStream;
use varve_engine::{Due, Hooks, Occasion, Repository, Result, Run, RunOrder};

pub use crate::file::{FILE_BYTES, Remark, validate};
use crate::kinds::Slots;
pub use crate::outbound::AllowedHost;
use crate::outbound::Outbound;
pub use crate::secrets::{EnvPrefix, Secrets};
use crate::shelf::Shelf;

pub struct Settings {
    pub allowed_hosts: Vec<AllowedHost>,
    pub secrets: Secrets,
    /// For all the pre-hooks of one event, which keep a branch waiting.
    pub pre_hook_timeout: Duration,
    /// For one script.
    pub timeout: Duration,
    pub memory_bytes: usize,
    pub output_bytes: usize,
    /// How many scripts run at once.
    pub processes: usize,
    /// As in lakeFS, a pre-hook's `source_ref` names the branch, and not the commit that would land on it.
    pub branch_as_source_ref: bool,
    /// For a script's S3 client that names none.
    pub s3_endpoint: Option<String>,
    /// Changes through this gateway set off no hooks. It is the way out of a gate that can never pass.
    pub skip: bool,
}

pub type Body = BoxStream<'static, io::Result<Bytes>>;

/// Varve's REST API, called in process.
#[async_trait]
pub trait Api: Send + Sync {
    /// As the user whose change the run is for. The request's path leaves out `/api/v1`.
    async fn call(&self, order: &RunOrder, request: http::Request<Bytes>) -> http::Response<Body>;
}

pub struct Actions {
    settings: Settings,
    api: Box<dyn Api>,
    shelf: Shelf,
    outbound: Outbound,
    slots: Slots,
}

impl Actions {
    pub fn new(settings: Settings, api: impl Api + 'static) -> Self {
        let (outbound, slots) = (Outbound::new(&settings.allowed_hosts), Slots::new(settings.processes));
        Self { settings, api: Box::new(api), shelf: Shelf::new(), outbound, slots }
    }
}

#[async_trait]
impl Hooks for Actions {
    async fn choose(&self, occasion: &Occasion<'_>) -> Result<Due> {
        if self.settings.skip {
            let (repository, RunOrder { branch, tag, .. }) = (occasion.repository.name().as_str(), &occasion.facts);
            tracing::warn!(repository, branch, tag, change = ?occasion.change, "hooks are skipped, by --skip-hooks");
            return Ok(Due::default());
        }
        choice::choose(self, occasion).await
    }

    async fn run(&self, repository: &Repository, order: &RunOrder, is_last_try: bool) -> Result<Run> {
        run::run(self, repository, order, is_last_try).await
    }
}
