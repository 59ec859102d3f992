//! Nodes in this process, talking gRPC on loopback. Crashes of real processes are in `compat-tests`.

use std::sync::Arc;
use std::time::Duration;

use openraft::storage::RaftStateMachine;
use tempfile::TempDir;
use tokio::net::TcpListener;
use tonic::{Code, Request, Status};
use varve_node::{ClusterOptions, DataDir, Error, Node, Options};
use varve_proto::admin_client::AdminClient;
use varve_proto::metadata_client::MetadataClient;
use varve_proto::peer_client::PeerClient;
use varve_proto::rpc::{self, Address, ClusterCredentials, Connection};
use varve_proto::{self as pb, Empty};
use varve_raft_store::StateMachine;
use varve_raft_store::types::encode_log_id;

const OPTIONS: Options = Options { raft_log_entries: 100, verify_interval: None };

fn secret() -> ClusterCredentials {
    ClusterCredentials::new("secret")
}

struct Member {
    node: Node,
    address: Address,
    data: Arc<DataDir>,
    directory: TempDir,
}

async fn cluster() -> Vec<Member> {
    let mut listeners = Vec::new();
    for _ in 0..3 {
        listeners.push(TcpListener::bind("127.0.0.1:0").await.unwrap());
    }
    let peers: Vec<Address> =
        listeners.iter().map(|listener| listener.local_addr().unwrap().to_string().parse().unwrap()).collect();
    let mut members = Vec::new();
    for (listener, address) in listeners.into_iter().zip(peers.clone()) {
        let directory = tempfile::tempdir().unwrap();
        let data = Arc::new(DataDir::open(directory.path()).unwrap());
        // With no address of their own, as when they listen on 0.0.0.0.
        let options = ClusterOptions { advertise: None, peers: peers.clone(), secret: secret() };
        let node = Node::start_in_cluster(data.clone(), listener, options, OPTIONS).await.unwrap();
        members.push(Member { node, address, data, directory });
    }
    members
}

/// A node that knows its address.
async fn start(
    directory: TempDir,
    data: Arc<DataDir>,
    listener: TcpListener,
    peers: Vec<Address>,
    options: Options,
) -> Member {
    let address: Address = listener.local_addr().unwrap().to_string().parse().unwrap();
    let cluster = ClusterOptions { advertise: Some(address.clone()), peers, secret: secret() };
    Member {
        node: Node::start_in_cluster(data.clone(), listener, cluster, options).await.unwrap(),
        address,
        data,
        directory,
    }
}

/// This process may still hold the databases of a node that has stopped.
fn copy_of(directory: &TempDir) -> TempDir {
    let (copy, mut cp) = (tempfile::tempdir().unwrap(), std::process::Command::new("cp"));
    assert!(cp.arg("-R").arg(directory.path().join(".")).arg(copy.path()).status().unwrap().success());
    copy
}

fn admin(member: &Member) -> AdminClient<Connection> {
    AdminClient::new(secret().connect(&member.address))
}

async fn status(member: &Member) -> pb::ClusterStatus {
    admin(member).status(pb::StatusRequest {}).await.unwrap().into_inner()
}

async fn read(member: &Member) -> Result<pb::Answers, Status> {
    let queries = vec![pb::Query { kind: Some(pb::query::Kind::Installation(Empty {})) }];
    Ok(MetadataClient::new(secret().connect(&member.address))
        .read(pb::Queries { queries, level: 0 })
        .await?
        .into_inner())
}

/// Waits until one member serves reads, and every other names it. That one is moved to the front.
async fn settle(members: &mut [Member]) {
    for _ in 0..600 {
        let mut seen = Vec::new();
        for member in members.iter() {
            seen.push(
                read(member).await.map_or_else(|status| rpc::leader_hint(&status), |_| Some(member.address.clone())),
            );
        }
        if let Some(leader) =
            members.iter().position(|member| seen.iter().all(|named| named.as_ref() == Some(&member.address)))
        {
            return members.swap(0, leader);
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    panic!("the members never agreed on a leader");
}

#[tokio::test(flavor = "multi_thread")]
async fn calls_need_the_secret_and_the_right_addressee() {
    let mut members = cluster().await;
    settle(&mut members).await;
    let leader = &members[0];
    let stranger = || ClusterCredentials::new("guess").connect(&leader.address);
    assert_eq!(
        MetadataClient::new(stranger()).write(pb::Batch::default()).await.unwrap_err().code(),
        Code::Unauthenticated
    );
    assert_eq!(
        AdminClient::new(stranger()).status(pb::StatusRequest {}).await.unwrap_err().code(),
        Code::Unauthenticated
    );
    assert_eq!(PeerClient::new(stranger()).identify(Empty {}).await.unwrap_err().code(), Code::Unauthenticated);

    let (cluster_id, node_id) = (leader.data.cluster_id().unwrap(), leader.data.node_id());
    for (cluster, node) in [("another", node_id), (cluster_id, node_id + 1)] {
        let vote = Some(pb::Vote { term: 1000, leader: 1, committed: true });
        let mut request = Request::new(pb::AppendRequest { vote, ..Default::default() });
        request.metadata_mut().insert("varve-cluster", cluster.parse().unwrap());
        request.metadata_mut().insert("varve-node", node.into());
        let refused = PeerClient::new(secret().connect(&leader.address)).heartbeat(request).await.unwrap_err();
        assert_eq!(refused.code(), Code::FailedPrecondition);
    }
    assert!(status(leader).await.term < 1000);

    let unknown = pb::Batch { level: 0, session: 1, sequence: 1, commands: vec![pb::Command::default()] };
    assert_eq!(leader.node.metadata().write(Request::new(unknown)).await.unwrap_err().code(), Code::InvalidArgument);
    let (metadata, level) = (leader.node.metadata(), pb::LEVEL + 1);
    let write = metadata.write(Request::new(pb::Batch { level, ..Default::default() })).await.unwrap_err();
    let read = metadata.read(Request::new(pb::Queries { level, ..Default::default() })).await.unwrap_err();
    assert!([write, read].iter().all(|it| it.code() == Code::Unavailable && it.message().contains("older")));

    let back_up = async || metadata.backup(Request::new(pb::BackupRequest {})).await;
    let unread = futures::future::try_join_all((0..4).map(|_| back_up())).await.unwrap();
    assert!(back_up().await.is_err_and(|status| status.message().contains("too many backups")));
    drop(unread);
    assert!(back_up().await.is_ok());
    settle(&mut members).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_leader_that_has_lost_its_quorum_serves_no_read() {
    let mut members = cluster().await;
    settle(&mut members).await;
    for follower in members.split_off(1) {
        follower.node.stop().await;
    }
    assert_eq!(read(&members[0]).await.unwrap_err().code(), Code::Unavailable);
    let write = members[0].node.metadata().write(Request::new(pb::Batch::default())).await;
    assert_eq!(write.unwrap_err().code(), Code::Unavailable);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_others_go_on_when_a_member_stops_and_it_cannot_run_alone() {
    let mut members = cluster().await;
    settle(&mut members).await;
    let Member { node, directory, .. } = members.remove(0);
    node.stop().await;
    settle(&mut members).await;
    assert_eq!(status(&members[0]).await.members.len(), 3);

    let copy = copy_of(&directory);
    let alone = Node::start_alone(Arc::new(DataDir::open(copy.path()).unwrap()), OPTIONS).await;
    assert!(matches!(alone, Err(Error::NotAlone(3))));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_wiped_member_that_is_its_own_only_peer_founds_no_second_cluster() {
    let mut members = cluster().await;
    settle(&mut members).await;
    let Member { node, address, data, .. } = members.remove(0);
    node.stop().await;
    let (directory, listener) = (tempfile::tempdir().unwrap(), TcpListener::bind(address.to_string()).await.unwrap());
    let empty = Arc::new(DataDir::open(directory.path()).unwrap());
    let new = start(directory, empty, listener, vec![address], OPTIONS).await;
    let votes = |status: pb::ClusterStatus| status.members.iter().any(|it| it.id == status.node_id && it.voter);
    eventually("it voted", async || votes(status(&new).await)).await;
    assert_eq!(new.data.cluster_id(), data.cluster_id());
}

#[tokio::test(flavor = "multi_thread")]
async fn looking_into_an_empty_directory_founds_no_cluster() {
    let directory = tempfile::tempdir().unwrap();
    let data = Arc::new(DataDir::open(directory.path()).unwrap());
    assert!(matches!(Node::resume_alone(data.clone(), OPTIONS).await, Err(Error::Empty)));
    assert_eq!(data.cluster_id(), None);
}

/// Restarts a member with a write in its state that was never in the log.
async fn tamper_with(Member { node, address, directory, .. }: Member, options: Options) -> Member {
    node.stop().await;
    let directory = copy_of(&directory);
    let data = Arc::new(DataDir::open(directory.path()).unwrap());
    let (_, state) = data.stores().unwrap();
    let id = StateMachine(state.clone()).applied_state().await.unwrap().0.map(encode_log_id);
    let proposal = pb::Proposal { kind: Some(pb::proposal::Kind::Batch(pb::Batch::default())), ..Default::default() };
    state.apply(vec![pb::LogEntry { id, payload: Some(pb::log_entry::Payload::Proposal(proposal)) }]).unwrap();
    drop(state);
    start(directory, data, TcpListener::bind("127.0.0.1:0").await.unwrap(), vec![address], options).await
}

async fn eventually(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    for _ in 0..1200 {
        if holds().await {
            return;
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    panic!("it never happened that {what}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_replica_that_differs_raises_an_alarm_and_serves_nothing_until_it_is_replaced() {
    let mut members = cluster().await;
    settle(&mut members).await;
    let last = status(&members[0]).await.last_log_index;
    eventually("all had applied", async || status(&members[2]).await.applied_index >= last).await;

    // Only this member verifies on a schedule, so it is the leader when it finds that it is the odd one.
    let scheduled = Options { verify_interval: Some(Duration::from_millis(1)), ..OPTIONS };
    let odd = tamper_with(members.pop().unwrap(), scheduled).await;
    let to_odd = || pb::MemberRequest { member: odd.data.node_id().to_string() };
    eventually("the alarm was raised", async || {
        for member in &members {
            let _ = admin(member).transfer_leadership(to_odd()).await;
        }
        !status(&members[0]).await.alarms.is_empty()
    })
    .await;
    settle(&mut members).await;
    assert!(status(&members[0]).await.alarms[0].starts_with(&format!("{} differs", odd.address)));
    assert_eq!(read(&odd).await.unwrap_err().code(), Code::Unavailable);
    assert_eq!(admin(&members[0]).transfer_leadership(to_odd()).await.unwrap_err().code(), Code::FailedPrecondition);
    let verified = admin(&members[0]).verify(pb::VerifyRequest {}).await.unwrap().into_inner();
    assert_eq!((verified.diverged, verified.undecided), (vec![odd.data.node_id()], false));

    let forced = admin(&odd).force_new_cluster(pb::ForceNewClusterRequest { accept_data_loss: true }).await;
    assert!(forced.unwrap_err().message().contains("differ"));

    odd.node.stop().await;
    let peers = members.iter().map(|member| member.address.clone()).collect();
    let (directory, listener) = (tempfile::tempdir().unwrap(), TcpListener::bind(odd.address.to_string()).await);
    let data = Arc::new(DataDir::open(directory.path()).unwrap());
    members.push(start(directory, data, listener.unwrap(), peers, OPTIONS).await);
    eventually("the alarm ended", async || {
        status(&members[2]).await.members.iter().filter(|member| member.voter).count() == 3
            && status(&members[0]).await.alarms.is_empty()
    })
    .await;
    settle(&mut members).await;
    let verified = admin(&members[0]).verify(pb::VerifyRequest {}).await.unwrap().into_inner();
    assert!(
        verified.replicas.iter().all(|replica| replica.hash.len() == 32 && replica.hash == verified.replicas[0].hash)
    );
}
