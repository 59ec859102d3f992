//! The gRPC server. Everything on it needs the cluster secret, except the health service: Kubernetes' probes
//! cannot send one.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::future::abortable;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::Server;
use tonic::transport::server::TcpIncoming;
use tonic_health::ServingStatus;
use tonic_health::server::{HealthReporter, health_reporter};
use varve_proto::admin_server::{self, AdminServer};
use varve_proto::metadata_server::{self, MetadataServer};
use varve_proto::peer_server::PeerServer;
use varve_proto::rpc::{ClusterCredentials, MESSAGE_BYTES};

use crate::Error;
use crate::admin::AdminService;
use crate::context::Context;
use crate::metadata::MetadataService;
use crate::peer::PeerService;

const PING_INTERVAL: Duration = Duration::from_secs(5);
/// Above what one gateway can have waiting for turns.
const CALLS_ON_A_CONNECTION: u32 = 16_384;
/// A handshake is given up once so many newer ones have begun, so that silent sockets cannot keep peers out.
const NEWER_HANDSHAKES: usize = 512;
const HEALTH_REQUEST_BYTES: usize = 1024;
const HEALTH_INTERVAL: Duration = Duration::from_millis(100);

pub struct Services {
    pub metadata: Arc<MetadataService>,
    pub admin: AdminService,
    /// A node that runs alone has none.
    pub peer: Option<PeerService>,
}

pub async fn serve(
    Services { metadata, admin, peer }: Services,
    listener: TcpListener,
    secret: ClusterCredentials,
    stopping: CancellationToken,
) -> Result<(), Error> {
    let (context, (reporter, health)) = (admin.context.clone(), health_reporter());
    reporter.set_service_status("", ServingStatus::NotServing).await;
    let tls = secret.tls.clone();
    let check = move |request| secret.check(request);
    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(varve_proto::DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    let peer = peer.map(|peer| PeerServer::new(peer).max_decoding_message_size(MESSAGE_BYTES));
    let metadata = MetadataServer::from_arc(metadata).max_decoding_message_size(MESSAGE_BYTES);
    let admin = AdminServer::new(admin).max_decoding_message_size(MESSAGE_BYTES);
    let server = Server::builder()
        .http2_keepalive_interval(Some(PING_INTERVAL))
        .max_concurrent_streams(CALLS_ON_A_CONNECTION)
        .add_service(health.max_decoding_message_size(HEALTH_REQUEST_BYTES))
        .add_optional_service(peer.map(|peer| InterceptedService::new(peer, check.clone())))
        .add_service(InterceptedService::new(metadata, check.clone()))
        .add_service(InterceptedService::new(admin, check.clone()))
        .add_service(InterceptedService::new(reflection().build_v1().map_err(Error::stopped)?, check.clone()))
        // Many clients still know only this version.
        .add_service(InterceptedService::new(reflection().build_v1alpha().map_err(Error::stopped)?, check));
    let incoming = TcpIncoming::from(listener).with_nodelay(Some(true));
    let serve = async {
        let Some(tls) = &tls else { return server.serve_with_incoming_shutdown(incoming, stopping.cancelled()).await };
        let mut latest = VecDeque::new();
        let handshakes = incoming.map(|socket| {
            let (handshake, handle) = abortable(async move { Ok::<_, std::io::Error>(tls.accept(socket?).await) });
            latest.push_front(handle);
            latest.drain(latest.len().min(NEWER_HANDSHAKES)..).for_each(|oldest| oldest.abort());
            handshake
        });
        let secured = handshakes
            .buffer_unordered(2 * NEWER_HANDSHAKES)
            .filter_map(|stream| std::future::ready(stream.ok().and_then(Result::transpose)));
        server.serve_with_incoming_shutdown(secured, stopping.cancelled()).await
    };
    tokio::select! {
        served = serve => served.map_err(Error::stopped),
        never = report_health(&context, &reporter) => never,
    }
}

async fn report_health<T>(context: &Context, reporter: &HealthReporter) -> T {
    let mut reported = [None; 3];
    loop {
        let sound = !context.is_diverged();
        let services = [
            ("", sound && context.leader().is_some()),
            (admin_server::SERVICE_NAME, true),
            (metadata_server::SERVICE_NAME, sound && context.is_leading()),
        ];
        for ((service, serving), reported) in services.into_iter().zip(&mut reported) {
            // Every report wakes those who watch, so only changes are made.
            if reported.replace(serving) != Some(serving) {
                let status = if serving { ServingStatus::Serving } else { ServingStatus::NotServing };
                reporter.set_service_status(service, status).await;
            }
        }
        tokio::time::sleep(HEALTH_INTERVAL).await;
    }
}
