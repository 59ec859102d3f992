//! The server that hooks call. It is outside the cluster and no fault touches it, so what it heard is evidence.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use axum::Router;
use axum::extract::{Path, State};
use axum::routing::{any, post};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::net::TcpListener;

use super::network::HARNESS_IP;

const PORT: u16 = 9100;
/// It keeps a post-hook under way for long enough that faults catch some half done.
const DAWDLING: Duration = Duration::from_millis(400);

/// The ids of commits, of any repository.
#[derive(Debug, Clone, Default)]
pub struct Heard {
    pub passed: BTreeSet<String>,
    pub refused: BTreeSet<String>,
    /// With its repository.
    pub announced: BTreeSet<(String, String)>,
}

#[derive(Clone, Default)]
pub struct Witness(Arc<Mutex<Heard>>);

impl Witness {
    pub fn address() -> String {
        format!("{HARNESS_IP}:{PORT}")
    }

    pub async fn start() -> Result<Self> {
        let witness = Self::default();
        let routes = Router::new()
            .route("/judged/{verdict}/{commit}", any(judged))
            .route("/dawdle", post(async || tokio::time::sleep(DAWDLING).await))
            .route("/landed", post(landed));
        let listener = TcpListener::bind(Self::address()).await?;
        tokio::spawn(axum::serve(listener, routes.with_state(witness.clone())).into_future());
        Ok(witness)
    }

    pub fn heard(&self) -> Heard {
        self.0.lock().clone()
    }
}

async fn judged(State(witness): State<Witness>, Path((verdict, commit)): Path<(String, String)>) {
    let mut heard = witness.0.lock();
    if verdict == "good" { &mut heard.passed } else { &mut heard.refused }.insert(commit);
}

async fn landed(State(witness): State<Witness>, axum::Json(event): axum::Json<Value>) {
    let [repository, commit] = ["repository_id", "commit_id"].map(|name| event[name].as_str().unwrap_or("").to_owned());
    witness.0.lock().announced.insert((repository, commit));
}
