//! The faults. Each begins on a whole cluster, does its harm for a few seconds, undoes it, and says whether it
//! *fired*: whether there is evidence that it had the effect that it is there for.

mod blockstore;
mod clocks;
pub mod collector;
mod disks;
mod membership;
mod partitions;
mod processes;
pub mod schedule;
mod snapshots;
pub mod steps;

use std::fmt;
use std::time::Duration;

use anyhow::Result;
use clap::ValueEnum;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde::{Deserialize, Serialize};

use crate::findings::Findings;
use crate::rig::admin::Status;
use crate::rig::cluster::Cluster;
use crate::rig::network::{Filter, GATEWAYS, Host};
use crate::rig::proxy::Trouble;

/// Long enough for an election, and for work to be done under the new leader.
const HOLD_MS: std::ops::Range<u64> = 2500..4000;
/// Now and then a fault outlasts the gateways' `--request-timeout`, which leaves outcomes unknown.
const LONG_HOLD: Duration = Duration::from_millis(6500);
const LONG_HOLD_SHARE: f64 = 0.1;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Fault {
    /// SIGKILL a follower
    KillNode,
    /// SIGKILL the leader
    KillLeader,
    /// SIGKILL every node and gateway
    KillAll,
    /// SIGTERM a node, and start it again
    RestartNode,
    /// SIGSTOP a follower
    PauseNode,
    /// SIGSTOP the leader
    PauseLeader,
    /// Add and promote the spare node, move the leadership, and remove a member
    Membership,
    /// Start a node on an empty disk
    WipeDisk,
    /// Fill a node's disk
    FullDisk,
    /// Flip bytes in one of a node's RocksDB files
    CorruptFile,
    /// Make a node catch up by snapshot
    Snapshot,
    /// Kill a node, or cut its power, as it receives a snapshot
    CrashReceiving,
    /// Kill a node, or cut its power, as it installs a snapshot
    CrashInstalling,
    /// Kill everything, and drop what the nodes and the directory blockstore have not synced
    PowerLoss,

    /// Cut a node off, dropping its packets
    PartitionDrop,
    /// Cut a node off, resetting its connections
    PartitionReset,
    /// Cut the leader off together with one gateway
    IsolateLeader,
    /// Cut a node off in one direction
    OneWay,
    /// Cut two nodes from each other, and not from the third
    Bridge,
    /// Drop some of the packets that go to nodes
    PacketLoss,
    /// Reset connections at random as nodes answer gateways
    LostAnswers,
    /// Cut gateways from every node
    CutGateways,

    /// SIGTERM a gateway, and start it again
    RestartGateway,
    /// SIGSTOP a gateway
    PauseGateway,
    /// SIGSTOP a gateway that is about to land a commit, until another has landed one
    PauseAtBuilt,
    /// SIGKILL a gateway whose commit has the branch's turn
    KillAtTurn,
    /// SIGKILL a gateway whose commit has sealed
    KillAtSealed,
    /// SIGKILL a gateway whose commit has stored its tree
    KillAtBuilt,
    /// SIGKILL a gateway whose commit has landed, before it answers
    KillAtLanded,
    /// SIGKILL a gateway at a step of a garbage collection
    KillCollector,
    /// SIGSTOP a gateway at a step of a garbage collection, until another has taken the run over
    PauseCollector,
    /// Step the nodes' clocks by up to weeks, and the gateways' by minutes
    ClockSkew,
    /// Fail requests to S3, before and after they take effect
    BlockstoreErrors,
    /// Delay requests to S3, and their answers
    BlockstoreDelays,
    /// Fill the directory blockstore's disk
    FullBlockstore,
}

/// Faults in different lanes can run together. With one at a time in the first, at most one node's data is destroyed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Lane {
    Nodes,
    Network,
    Gateways,
}

impl Lane {
    pub const ALL: [Self; 3] = [Self::Nodes, Self::Network, Self::Gateways];
}

impl Fault {
    pub fn all() -> &'static [Self] {
        Self::value_variants()
    }

    pub fn lane(self) -> Lane {
        use Fault::*;
        match self {
            KillNode | KillLeader | KillAll | RestartNode | PauseNode | PauseLeader | Membership => Lane::Nodes,
            WipeDisk | FullDisk | CorruptFile | Snapshot | CrashReceiving | CrashInstalling | PowerLoss => Lane::Nodes,
            PartitionDrop | PartitionReset | IsolateLeader | OneWay | Bridge => Lane::Network,
            PacketLoss | LostAnswers | CutGateways => Lane::Network,
            RestartGateway | PauseGateway | PauseAtBuilt | KillAtTurn | KillAtSealed | KillAtBuilt => Lane::Gateways,
            KillAtLanded | ClockSkew | BlockstoreErrors | BlockstoreDelays | FullBlockstore => Lane::Gateways,
            KillCollector | PauseCollector => Lane::Gateways,
        }
    }

    fn occupies(self, lane: Lane) -> bool {
        lane == self.lane() || (lane == Lane::Gateways && matches!(self, Self::KillAll | Self::PowerLoss))
    }

    pub async fn inject(self, mut scene: Scene<'_>) -> Result<Effect> {
        let (leader, follower, node, gateway) = (scene.leader, scene.follower(), scene.node(), scene.gateway());
        let scene = &mut scene;
        match self {
            Self::KillNode => processes::kill(scene, &[follower]).await,
            Self::KillLeader => processes::kill(scene, &[leader]).await,
            Self::KillAll => processes::kill(scene, &scene.cluster.servers()).await,
            Self::RestartNode => processes::restart(scene, node).await,
            Self::PauseNode => processes::pause(scene, follower).await,
            Self::PauseLeader => processes::pause(scene, leader).await,
            Self::Membership => membership::replace(scene, node).await,
            Self::WipeDisk => disks::wipe(scene, node).await,
            Self::FullDisk => disks::fill(scene, node).await,
            Self::CorruptFile => disks::corrupt(scene, node).await,
            Self::Snapshot => snapshots::force(scene, follower).await,
            Self::CrashReceiving => snapshots::crash(scene, follower, snapshots::RECEIVING).await,
            Self::CrashInstalling => snapshots::crash(scene, follower, snapshots::INSTALLING).await,
            Self::PowerLoss => disks::lose_power(scene).await,
            Self::PartitionDrop => partitions::isolate(scene, node, Filter::Drop).await,
            Self::PartitionReset => partitions::isolate(scene, node, Filter::Reset).await,
            Self::IsolateLeader => partitions::isolate_leader_with(scene, gateway).await,
            Self::OneWay => partitions::one_way(scene, node).await,
            Self::Bridge => partitions::bridge(scene, follower).await,
            Self::PacketLoss => partitions::lose_packets(scene).await,
            Self::LostAnswers => partitions::lose_answers(scene).await,
            Self::CutGateways => partitions::cut_gateways(scene, gateway).await,
            Self::RestartGateway => processes::restart(scene, gateway).await,
            Self::PauseGateway => processes::pause(scene, gateway).await,
            Self::PauseAtBuilt => steps::pause_at_built(scene, gateway).await,
            Self::KillAtTurn => steps::kill_at(scene, "turn").await,
            Self::KillAtSealed => steps::kill_at(scene, "sealed").await,
            Self::KillAtBuilt => steps::kill_at(scene, "built").await,
            Self::KillAtLanded => steps::kill_at(scene, "landed").await,
            Self::KillCollector => collector::kill(scene).await,
            Self::PauseCollector => collector::pause(scene).await,
            Self::ClockSkew => clocks::skew(scene).await,
            Self::BlockstoreErrors => blockstore::spoil(scene, Trouble::Errors).await,
            Self::BlockstoreDelays => blockstore::spoil(scene, Trouble::Delays).await,
            Self::FullBlockstore => blockstore::fill(scene).await,
        }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.to_possible_value().ok_or(fmt::Error)?.get_name())
    }
}

pub struct Effect {
    pub fired: bool,
    /// What was done, and to whom.
    pub detail: String,
}

/// What one fault has to work with.
pub struct Scene<'a> {
    cluster: &'a Cluster,
    findings: &'a Findings,
    /// As of the round's start, like `leader` and `members`.
    status: &'a Status,
    leader: Host,
    members: Vec<Host>,
    rng: StdRng,
    hold: Duration,
}

impl<'a> Scene<'a> {
    pub fn new(cluster: &'a Cluster, findings: &'a Findings, status: &'a Status, mut rng: StdRng) -> Result<Self> {
        let usual = Duration::from_millis(rng.random_range(HOLD_MS));
        let hold = if rng.random_bool(LONG_HOLD_SHARE) { LONG_HOLD } else { usual };
        Ok(Self { cluster, findings, status, leader: status.leader()?, members: cluster.members(), rng, hold })
    }

    fn follower(&mut self) -> Host {
        let followers: Vec<_> = self.members.iter().copied().filter(|&host| host != self.leader).collect();
        followers[self.rng.random_range(0..followers.len())]
    }

    /// The leader, half of the time.
    fn node(&mut self) -> Host {
        let follower = self.follower();
        if self.rng.random_bool(0.5) { self.leader } else { follower }
    }

    fn gateway(&mut self) -> Host {
        Host::Gateway(self.rng.random_range(0..GATEWAYS))
    }

    fn fork_rng(&mut self) -> StdRng {
        StdRng::from_rng(&mut self.rng)
    }

    fn name(&self, host: Host) -> String {
        if host == self.leader { format!("{host} (leader)") } else { host.to_string() }
    }

    async fn hold(&self) {
        tokio::time::sleep(self.hold).await;
    }
}
