//! One invocation: starts the servers, has them take turns at each workload, and files the results.

use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::catalog::{self, Kind, Workload};
use crate::client::Keys;
use crate::lake::{Lake, mix};
use crate::measure::usage::{self, Watched};
use crate::options::{Options, Store};
use crate::report;
use crate::results::{self, Conditions, ETCD, PEER, Results, Series};
use crate::rig::minio::{BUCKET, Minio};
use crate::rig::{Blockstore, Etcd, Varve};
use crate::server::Server;
use crate::sizes::Sizes;
use crate::suites::baselines;
use crate::trial::{Rows, Trial};

pub async fn run(options: &Options) -> Result<()> {
    let mut workloads = catalog::select(&options.only, &options.skip)?;
    let is_misplaced = |kind| matches!(kind, Kind::Restarting(store, _) if store != options.blockstore);
    for workload in workloads.extract_if(.., |workload| is_misplaced(workload.kind)) {
        eprintln!("leaving out {}, which needs the other --blockstore", workload.name);
    }
    ensure!(!workloads.is_empty(), "there is nothing to run");
    let any = |wanted: fn(&Kind) -> bool| workloads.iter().any(|workload| wanted(&workload.kind));
    ensure!(
        options.etcd_binary.is_some() || !any(|kind| matches!(kind, Kind::Etcd)),
        "give --etcd-binary or --skip etcd"
    );

    let temporary = tempfile::Builder::new().prefix("varve-bench-").tempdir()?;
    let work_dir = options.work_dir.as_deref().unwrap_or(temporary.path());
    std::fs::create_dir_all(work_dir)?;
    let work_dir = &work_dir.canonicalize()?;
    if let Some(out) = &options.out {
        // Fails now if it would fail after the first workload.
        Results::default().merge_into(out)?;
    }
    let needs_minio = options.blockstore == Store::Minio || any(|kind| matches!(kind, Kind::Transfer(_)));
    let minio = if needs_minio { Some(Minio::open(options, work_dir).await?) } else { None };
    let minio = minio.as_ref().map(|minio| &minio.server);

    let mut runner = Runner::start(options, work_dir, minio).await?;
    let mut failed = Vec::new();
    for workload in workloads {
        if let Err(error) = runner.measure(workload).await {
            eprintln!("{} FAILED: {error:#}", workload.name);
            failed.push(workload.name);
        }
    }
    print!("{}", report::markdown(&runner.results));
    runner.varve.stop().await?;
    ensure!(failed.is_empty(), "these failed: {}", failed.join(", "));
    Ok(())
}

async fn peer(options: &Options) -> Result<Option<Server>> {
    let (false, Some(id), Some(secret)) = (options.peer.is_empty(), &options.peer_key_id, &options.peer_secret) else {
        return Ok(None);
    };
    let watch = |(index, pid): (usize, &u32)| {
        let name = std::fs::read_to_string(format!("/proc/{pid}/comm")).with_context(|| format!("no process {pid}"))?;
        Ok(Watched { name: format!("{}-{}", name.trim(), index + 1), pid: *pid })
    };
    let usual = if options.blockstore == Store::Minio { format!("s3://{BUCKET}/{PEER}/") } else { "local://".into() };
    let mut server = Server {
        side: PEER,
        version: String::new(),
        addresses: options.peer.clone(),
        keys: Keys::new(id, secret),
        namespaces: options.peer_namespaces.clone().unwrap_or(usual),
        processes: options.peer_pids.iter().enumerate().map(watch).collect::<Result<_>>()?,
        timeout: options.timeout,
    };
    server.version = server.api("").version().await.context("cannot use --peer")?;
    Ok(Some(server))
}

struct Runner<'a> {
    options: &'a Options,
    work_dir: &'a Path,
    conditions: Conditions,
    sizes: Sizes,
    lake: Lake,
    blockstore: Blockstore,
    varve: Varve,
    peer: Option<Server>,
    minio: Option<&'a Server>,
    results: Results,
}

impl<'a> Runner<'a> {
    async fn start(options: &'a Options, work_dir: &'a Path, minio: Option<&'a Server>) -> Result<Self> {
        let peer = peer(options).await?;
        let sizes = Sizes::scaled(options.scale);
        let store = minio.filter(|_| options.blockstore == Store::Minio).cloned();
        let blockstore = Blockstore::new(work_dir, store, sizes.source_files, options.seed);
        let varve = Varve::start(options, work_dir, &blockstore).await?;
        for Watched { name, pid } in varve.server().processes {
            eprintln!("{name} is process {pid}");
        }
        let conditions = Conditions {
            started: chrono::Utc::now().format("%Y-%m-%d %H:%M:%S UTC").to_string(),
            machine: results::describe_machine(),
            scale: options.scale,
            seed: options.seed,
            duration_s: options.duration.as_secs_f64(),
            timeout_s: options.timeout.as_secs_f64(),
        };
        let (lake, results) = (Lake::new(options.seed, sizes.source_files), Results::default());
        Ok(Self { options, work_dir, conditions, sizes, lake, blockstore, varve, peer, minio, results })
    }

    /// Nothing is kept of a workload in which any run failed.
    async fn measure(&mut self, workload: &Workload) -> Result<()> {
        let mut measured = Vec::new();
        for _ in 0..self.options.runs {
            let draw = mix(self.options.seed, chrono::Utc::now().timestamp_micros().unsigned_abs());
            let mut servers = vec![self.varve.server()];
            match workload.kind {
                Kind::Compared(_) => servers.extend(self.peer.clone()),
                Kind::Transfer(_) => servers.extend(self.peer.iter().chain(self.minio).cloned()),
                Kind::Varve(_) | Kind::Restarting(..) | Kind::Etcd => {}
            }
            for server in servers {
                let ran = self.run_once(workload.kind, server.clone(), draw).await;
                let (server, rows) = ran.with_context(|| format!("on {}", server.side))?;
                self.file(&mut measured, &server, rows);
            }
        }
        self.results.merge(measured);
        self.options.out.as_ref().map_or(Ok(()), |out| self.results.merge_into(out))
    }

    /// Also returns the server that the rows are about.
    async fn run_once(&mut self, kind: Kind, mut server: Server, draw: u64) -> Result<(Server, Rows)> {
        let others = [Some(self.varve.server()), self.peer.clone()].into_iter().flatten();
        let others = others.filter(|other| other.side != server.side);
        let bystanders: Vec<_> = others.flat_map(|other| other.processes).collect();
        let trial = Trial {
            server: &server,
            options: self.options,
            lake: &self.lake,
            sizes: &self.sizes,
            blockstore: &self.blockstore,
            work_dir: self.work_dir,
            bystanders: &bystanders,
            duration: self.options.duration,
            settle_timeout: self.options.settle,
            seed: self.options.seed,
            draw,
        };
        trial.settle().await?;
        let mut rows = match kind {
            Kind::Compared(work) | Kind::Transfer(work) | Kind::Varve(work) => work(&trial).await?,
            Kind::Restarting(_, work) => {
                let rows = work(&trial, &mut self.varve).await?;
                return Ok((server, rows));
            }
            Kind::Etcd => {
                let binary = self.options.etcd_binary.as_ref().context("give --etcd-binary")?;
                let etcd = Etcd::start(binary, self.work_dir).await?;
                let rows = baselines::etcd_puts(&trial, &etcd).await?;
                (server.side, server.version) = (ETCD, etcd.version.clone());
                return Ok((server, rows));
            }
        };
        let peaks = usage::take_peaks_mib(&server.processes)?;
        rows.iter_mut().for_each(|(_, run)| run.peak_mib = peaks.clone());
        Ok((server, rows))
    }

    fn file(&self, measured: &mut Vec<Series>, server: &Server, rows: Rows) {
        for (row, run) in rows {
            eprintln!("{row:<26} {:<6} {}", server.side, report::summary(&run));
            match measured.iter_mut().find(|series| series.row == row && series.side == server.side) {
                Some(series) => series.runs.push(run),
                None => measured.push(Series {
                    setup: self.options.setup_name(),
                    row,
                    side: server.side.into(),
                    version: server.version.clone(),
                    conditions: self.conditions.clone(),
                    runs: vec![run],
                }),
            }
        }
    }
}
