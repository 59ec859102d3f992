//! The clients. All five workloads run at once, on both blockstores, with clients of every role on every gateway,
//! so that a gateway that is stuck or cut off holds up only its own.

pub mod bank;
pub mod collector;
pub mod garbage;
pub mod gate;
pub mod ledger;
mod registers;

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::checkers::log::Logged;
use crate::client::{Client, Clients};
use crate::history::{Call, MAIN, Outcome, Protocol, Repository, Workload};
use crate::rig::cluster::Cluster;
use crate::rig::network::GATEWAYS;
use crate::time::eventually;

const SETUP_TIMEOUT: Duration = Duration::from_secs(90);
/// While calls are slow a client rests longer, so that a debug build on a busy machine is not swamped. It goes by
/// the quicker of its last two, since one stall is only a fault at work.
const QUICK_CALL: Duration = Duration::from_millis(100);
const LONGEST_BACKOFF: Duration = Duration::from_millis(400);
/// A gateway that is down or starting refuses at once.
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(200);
const FINAL_READS_AT_ONCE: usize = 8;

/// Waits for the cluster to come up, and creates the repositories.
pub async fn prepare(clients: &Clients) -> Result<()> {
    for repository in Repository::all() {
        let (client, namespace) = (clients.client(repository, 0), Cluster::storage_namespace(repository));
        eventually(SETUP_TIMEOUT, async || client.create_repository(&namespace).await).await?;
        match repository.workload {
            Workload::Bank => eventually(SETUP_TIMEOUT, async || bank::open(&client).await).await?,
            Workload::Gate => eventually(SETUP_TIMEOUT, async || gate::open(&client).await).await?,
            Workload::Garbage => eventually(SETUP_TIMEOUT, async || client.retain_nothing().await).await?,
            Workload::Registers | Workload::Ledger => {}
        }
    }
    Ok(())
}

pub struct Workloads {
    clients: Clients,
    rng: StdRng,
    stop: CancellationToken,
    tasks: JoinSet<()>,
}

impl Workloads {
    pub fn start(clients: &Clients, rng: StdRng) -> Self {
        let mut all = Self { clients: clients.clone(), rng, stop: CancellationToken::new(), tasks: JoinSet::new() };
        for repository in Repository::all() {
            match repository.workload {
                Workload::Registers => registers::start(&mut all, repository),
                Workload::Ledger => ledger::start(&mut all, repository),
                Workload::Bank => bank::start(&mut all, repository),
                Workload::Gate => gate::start(&mut all, repository),
                Workload::Garbage => garbage::start(&mut all, repository),
            }
        }
        all
    }

    /// Starts one client in a role on each gateway.
    fn on_each_gateway<F>(&mut self, repository: Repository, pause: Duration, role: impl Fn(Actor) -> F)
    where
        F: Future<Output = ()> + Send + 'static,
    {
        for gateway in 0..GATEWAYS {
            let (client, rng) = (self.clients.client(repository, gateway), StdRng::from_rng(&mut self.rng));
            self.tasks.spawn(role(Actor {
                client,
                rng,
                pause,
                stop: self.stop.clone(),
                latencies: Default::default(),
            }));
        }
    }

    /// Lets every request finish, so that the history lacks none that was sent.
    pub async fn stop(mut self) -> Result<()> {
        self.stop.cancel();
        while let Some(ended) = self.tasks.join_next().await {
            ended.context("a client failed")?;
        }
        Ok(())
    }
}

/// A client with a pace and choices of its own.
struct Actor {
    client: Client,
    rng: StdRng,
    /// The mean time between steps.
    pause: Duration,
    stop: CancellationToken,
    /// Of its last two calls.
    latencies: [Duration; 2],
}

impl Actor {
    /// Rests, and returns whether to take another step.
    async fn rested(&mut self) -> bool {
        let slowness = self.latencies[0].min(self.latencies[1]).saturating_sub(QUICK_CALL);
        let mean = self.pause + LONGEST_BACKOFF.min(slowness);
        let rest = mean.mul_f64(self.rng.random_range(0.0..2.0));
        self.stop.run_until_cancelled(tokio::time::sleep(rest)).await.is_some()
    }

    /// Through either protocol.
    async fn call(&mut self, call: Call) -> Outcome {
        let protocol = if self.rng.random_bool(0.5) { Protocol::S3 } else { Protocol::Rest };
        let began = Instant::now();
        let outcome = self.client.call(protocol, call).await;
        self.latencies = [self.latencies[1], began.elapsed()];
        if matches!(outcome, Outcome::NotSent | Outcome::Unavailable(_)) {
            tokio::time::sleep(PAUSE_AFTER_ERROR).await;
        }
        outcome
    }

    async fn get(&mut self, reference: &str, path: &str) -> Outcome {
        self.call(Call::Get { reference: reference.into(), path: path.into() }).await
    }
}

/// Main's first-parent log, from the repository's first commit on.
async fn log_of_main(client: &Client) -> Result<Vec<Logged>> {
    let mut log = client.look_at_all(&format!("/refs/{MAIN}/commits?first_parent=true&")).await?;
    log.reverse();
    Ok(log)
}
