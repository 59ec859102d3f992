//! `varve gateway`, and the gateway inside `varve serve`.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use varve_actions::Actions;
use varve_auth::{Auth, KeyPair, Provider};
use varve_blockstore::{Blockstore, Encryption};
use varve_engine::{
    BackupSchedule, CollectionSchedule, DiskCache, EncryptionSecrets, Engine, Nodes, Presigning, patiently,
};
use varve_gateway::{Gateway, Settings};
use varve_tables::Differs;
use varve_tls::Acceptor;

use crate::args::{self, ApiSettings};
use crate::process;

const FIRST_ADMIN: &str = "admin";

pub async fn run(args: args::Gateway) -> anyhow::Result<()> {
    let nodes = Nodes::Remote { secret: args.access.credentials()?, seeds: args.nodes };
    let secrets = args.api.secrets.secrets(missing_secret)?;
    let (admin, stop) = (configured_admin(&args.api)?, process::stop_on_signal()?);
    let blockstore = args.api.open_blockstore(&args.blockstore)?;
    let api = Api::new(nodes, blockstore, disk_cache(&args.api)?, secrets, Entrances::of(&args.api)?, &args.api);
    let listener = process::listen(&args.listen).await?;
    args.telemetry.monitor().await?.watch(vec![api.gateway.clone()]);
    let address = listener.local_addr()?;
    let on_ready = |has_admin: bool, _| {
        tracing::info!(listen = %address, "gateway ready");
        if !has_admin {
            tracing::warn!(
                "nobody can log in, and whoever calls /api/v1/setup_lakefs first will be the admin: \
                 set VARVE_ADMIN_ACCESS_KEY_ID and VARVE_ADMIN_SECRET_ACCESS_KEY once"
            );
        }
    };
    api.run(listener, admin.as_ref(), on_ready, stop).await
}

pub fn missing_secret() -> anyhow::Result<String> {
    bail!("VARVE_ENCRYPTION_SECRET is missing: set it to the same random text for every gateway, and keep it safe")
}

/// The ways in whose settings can be refused.
pub struct Entrances {
    pub tls: Option<Acceptor>,
    provider: Option<Provider>,
}

impl Entrances {
    pub fn of(settings: &ApiSettings) -> anyhow::Result<Self> {
        Ok(Self { tls: settings.listener.tls()?, provider: settings.logins.provider()? })
    }
}

pub fn configured_admin(settings: &ApiSettings) -> anyhow::Result<Option<KeyPair>> {
    match (&settings.admin_access_key_id, &settings.admin_secret_access_key) {
        (Some(id), Some(secret)) => Ok(Some(KeyPair::new(id.trim().to_owned(), secret.0.clone())?)),
        (None, None) => Ok(None),
        _ => bail!("VARVE_ADMIN_ACCESS_KEY_ID and VARVE_ADMIN_SECRET_ACCESS_KEY must be set together"),
    }
}

pub fn disk_cache(settings: &ApiSettings) -> anyhow::Result<Option<DiskCache>> {
    let Some(directory) = &settings.tree_cache_dir else { return Ok(None) };
    let opened = DiskCache::open(directory, settings.tree_cache_disk_mib << 20);
    opened.map(Some).with_context(|| format!("cannot use {directory:?} as --tree-cache-dir"))
}

pub struct Api {
    engine: Arc<Engine>,
    auth: Arc<Auth>,
    pub gateway: Arc<Gateway>,
    shutdown_delay: Duration,
    shutdown_timeout: Duration,
}

impl Api {
    pub fn new(
        nodes: Nodes,
        blockstore: Blockstore,
        disk_cache: Option<DiskCache>,
        secrets: EncryptionSecrets,
        Entrances { tls, provider }: Entrances,
        settings: &ApiSettings,
    ) -> Self {
        let options = varve_engine::Options {
            request_timeout: settings.request_timeout,
            tree_cache_bytes: settings.tree_cache_mib << 20,
            disk_cache,
            backups: settings
                .backup_interval
                .0
                .map(|interval| BackupSchedule { interval, keep: settings.backup_keep.into() }),
            reflog_retention: settings.reflog_retention,
            presigning: Presigning { mode: settings.presign, lifetime: settings.presign_lifetime },
            audit: settings.audit.schedule(),
            collections: CollectionSchedule { interval: settings.gc_interval.0, min_age: settings.gc_min_age },
            run_retention: settings.hooks.hook_run_retention,
            secrets: secrets.clone(),
            ..Default::default()
        };
        let engine = Engine::new(nodes, blockstore, &options);
        let logins = varve_auth::Options { secrets, login_lifetime: settings.logins.login_lifetime, provider };
        let http = Settings {
            tls,
            trusted_proxies: settings.listener.trusted_proxies.clone(),
            s3_domains: settings.s3_domains.clone(),
            cors_origins: settings.cors_origins.clone(),
            max_requests: settings.max_requests.map(Into::into),
            log_requests: settings.log_requests,
            public_url: settings.public_url.clone(),
            encryption: settings.encryption.s3_encryption.as_ref().map(|encryption| match encryption {
                Encryption::S3 => "AES256",
                Encryption::Kms(_) => "aws:kms",
            }),
        };
        let auth = Arc::new(Auth::new(engine.clone(), logins));
        let gateway = Gateway::new(engine.clone(), auth.clone(), Differs::new(settings.tables.settings()), http);
        engine.use_hooks(Arc::new(Actions::new(settings.hooks.settings(), gateway.hook_calls())));
        Self {
            gateway,
            auth,
            engine,
            shutdown_delay: settings.shutdown_delay,
            shutdown_timeout: settings.shutdown_timeout,
        }
    }

    /// Answers health checks from the start, and everything else once the nodes and the blockstore have
    /// answered. `on_ready` is told whether there is an admin, and whether this call created it.
    pub async fn run(
        self,
        listener: TcpListener,
        admin: Option<&KeyPair>,
        on_ready: impl FnOnce(bool, bool),
        stop: CancellationToken,
    ) -> anyhow::Result<()> {
        let (gateway, closing) = (&self.gateway, CancellationToken::new());
        let serving =
            tokio::spawn(gateway.clone().serve(listener, process::open_files(), closing.clone().cancelled_owned()));
        let start = async {
            // This fails with the wrong encryption secret, and so comes before the blockstore is taken over.
            let has_admin = async || patiently(async || self.auth.has_admin().await).await;
            let had_admin = has_admin().await?;
            self.engine.start().await?;
            let created = match admin {
                Some(keys) if !had_admin => {
                    patiently(async || self.auth.create_first_admin(FIRST_ADMIN, keys).await).await?
                }
                _ => false,
            };
            let has_admin = had_admin || created || has_admin().await?;
            gateway.open();
            on_ready(has_admin, created);
            anyhow::Ok(())
        };
        let run = async {
            start.await?;
            std::future::pending().await
        };
        let leave = async {
            stop.cancelled().await;
            gateway.begin_leaving();
            tokio::time::sleep(self.shutdown_delay).await;
        };
        tokio::select! {
            result = run => return result,
            error = self.engine.failed() => return Err(error.into()),
            () = leave => closing.cancel(),
        }
        let drain = async {
            let _ = serving.await;
            self.engine.stop().await;
        };
        if tokio::time::timeout(self.shutdown_timeout, drain).await.is_err() {
            tracing::warn!("stopping with requests unfinished, after --shutdown-timeout");
        }
        Ok(())
    }
}
