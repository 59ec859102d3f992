//! `varve cp`, `sync` and `mv`.
//!
//! A `source` is walked in the order of its keys, beside the destination's listing, and each key is one job. A job
//! skips an object that is there already, and otherwise is an `upload`, a `download` or a `copy`. Bytes are checked
//! against their MD5 whichever way they go, and a destination gets a whole file or none. A job that fails is named and
//! the others go on, unless all would fail alike.

mod copy;
mod digest;
mod download;
mod folder;
mod job;
mod multipart;
mod prune;
mod rename;
mod source;
mod tally;
mod upload;

use std::collections::HashSet;
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::Arc;

use anyhow::Context;
use futures::TryStreamExt;
use tokio::task::JoinSet;
use varve_model::Invalid;

pub use self::download::read_through;
use self::folder::Folder;
use self::job::{Job, Target, Transfer};
use self::source::{Item, Source};
use crate::args::{Copying, Cp, Mirror, Mv};
use crate::client::Session;
use crate::exit::Exit;
use crate::output::{emit, plain};
use crate::process;
use crate::remote::{self, Address, Lookup};

/// How far the walk may get ahead of the work, which is how the progress bar learns its length.
const JOBS_AHEAD: usize = 100_000;

#[derive(Clone)]
pub enum Location {
    Local(PathBuf),
    /// Standard input or output.
    Stream,
    Remote(Address),
}

impl FromStr for Location {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        match text.split_once("://") {
            Some(("varve" | "lakefs", _)) => text.parse().map(Self::Remote),
            Some((scheme, _)) if scheme.bytes().all(|byte| byte.is_ascii_alphanumeric()) => {
                Err(Invalid("it must be a local path, or start with varve://. See `varve import` and `export`".into()))
            }
            _ if text == "-" => Ok(Self::Stream),
            _ if text.is_empty() => Err(Invalid("it is empty".into())),
            _ => Ok(Self::Local(text.into())),
        }
    }
}

impl std::fmt::Display for Location {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Local(path) => plain(path.display()).fmt(f),
            Self::Stream => f.write_str("-"),
            Self::Remote(address) => address.fmt(f),
        }
    }
}

#[derive(Default, Clone, Copy)]
struct Manner {
    recursive: bool,
    /// Each source goes once it has arrived.
    moves: bool,
    keeps_existing: bool,
    /// What no source has goes from the destination.
    prunes: bool,
}

pub async fn cp(session: &Session, Cp { sources, destination, recursive, copying }: Cp) -> anyhow::Result<()> {
    run(session, &sources, &destination, Manner { recursive, ..Manner::default() }, copying).await
}

pub async fn mv(session: &Session, Mv { cp, overwrite }: Mv) -> anyhow::Result<()> {
    let manner = Manner { recursive: cp.recursive, moves: true, keeps_existing: !overwrite, prunes: false };
    run(session, &cp.sources, &cp.destination, manner, cp.copying).await
}

pub async fn sync(session: &Session, args: Mirror) -> anyhow::Result<()> {
    if args.delete && !args.copying.dry_run {
        args.consent.ask(&format!("Delete what {} has and {} lacks?", args.destination, args.source))?;
    }
    let manner = Manner { recursive: true, prunes: args.delete, ..Manner::default() };
    run(session, &[args.source], &args.destination, manner, args.copying).await
}

fn misuse(message: impl std::fmt::Display, hint: &str) -> anyhow::Error {
    Exit::Usage.error(message, hint)
}

async fn run(
    session: &Session,
    locations: &[Location],
    destination: &Location,
    manner: Manner,
    copying: Copying,
) -> anyhow::Result<()> {
    let is_remote = |location: &Location| matches!(location, Location::Remote(_));
    if !is_remote(destination) && !locations.iter().all(is_remote) {
        return Err(misuse("neither side is in a repository", "start one of them with varve://"));
    }
    if locations.iter().any(is_remote) && (copying.content_type.is_some() || !copying.meta.is_empty()) {
        return Err(misuse("--content-type and --meta are only for uploads: an object keeps its own", ""));
    }
    let mut sources = Vec::new();
    for location in locations {
        sources.push(Source::open(&session.server, location, manner).await?);
    }
    if manner.prunes && !sources.iter().all(Source::is_folder) {
        return Err(misuse("--delete needs a folder as the source", ""));
    }
    // One source is given the destination's own name, unless that is a folder and the source is not.
    let is_alone = sources.len() == 1;
    let is_one_object = is_alone && !sources[0].is_folder();
    let (target, name) = match destination {
        Location::Remote(address) => {
            let place = address.locate_on_branch(&session.server).await?;
            match place.path.rfind('/').map_or(0, |slash| slash + 1) {
                at if is_one_object && at < place.path.len() => {
                    (Target::Branch(place.at(&place.path[..at])), Some(place.path[at..].to_owned()))
                }
                _ => (Target::Branch(place.at(place.folder())), None),
            }
        }
        Location::Local(path) if !path.metadata().is_ok_and(|found| !found.is_file() && !found.is_dir()) => {
            Folder::for_destination(path, is_one_object).map(|(folder, name)| (Target::Folder(folder), name))?
        }
        stream => return write_out(&sources, stream, manner, copying.dry_run).await,
    };
    let mut keyed = Vec::new();
    for source in sources {
        let key = match &name {
            Some(name) => name.clone(),
            None if is_alone && source.is_folder() => String::new(),
            None => source.name()?,
        };
        source.refuse_overlap(&target, &key)?;
        keyed.push((source, key));
    }
    let mut keys = HashSet::new();
    if let Some((_, key)) = keyed.iter().find(|(_, key)| !keys.insert(key.as_str())) {
        return Err(misuse(format_args!("two sources are called {key:?}"), ""));
    }
    keyed.sort_by(|a, b| a.1.cmp(&b.1));
    if let (Target::Branch(to), true) = (&target, manner.moves && !copying.dry_run)
        && keyed.iter().all(|(source, _)| source.place().is_some_and(|from| from.is_beside(to)))
    {
        return rename::rename(&keyed, to, !manner.keeps_existing, session.output).await;
    }
    let transfer = Arc::new(Transfer::new(target, manner, copying, session.output));
    let (mut jobs, interruption) = (JoinSet::new(), process::interruption()?);
    let result = tokio::select! {
        result = work(&transfer, keyed, &mut jobs) => result,
        () = interruption => Err(Exit::Interrupted.error("interrupted", "run it again to go on from here")),
    };
    jobs.shutdown().await;
    transfer.tally.finish();
    transfer.open_uploads.abort_all().await;
    transfer.tally.report(result)
}

async fn work(
    transfer: &Arc<Transfer>,
    sources: Vec<(Source, String)>,
    jobs: &mut JoinSet<anyhow::Result<()>>,
) -> anyhow::Result<()> {
    let (queue, mut waiting) = tokio::sync::mpsc::channel(JOBS_AHEAD);
    let walk = async move {
        let (mut lookup, mut keys) = (transfer.target.place().map(|place| (place, Lookup::new(place))), HashSet::new());
        for (source, key) in sources {
            let mut items = source.items(key, !transfer.manner.moves);
            while let Some((key, item)) = items.try_next().await? {
                let found = match lookup.as_mut().filter(|_| !matches!(item, Item::Unfit(..))) {
                    Some((place, lookup)) => remote::if_allowed(lookup.find(&[&*place.path, &key].concat()).await)?,
                    None => Some(None),
                };
                // One who may write and not list sends everything.
                lookup.take_if(|_| found.is_none());
                let existing = found.flatten();
                let is_below_a_key = key.match_indices('/').any(|(at, _)| keys.contains(&key[..at]));
                let clears_way = transfer.manner.prunes && !is_below_a_key;
                keys.extend(transfer.manner.prunes.then(|| key.clone()));
                transfer.tally.expect(item.size());
                queue.send(Job { key, item, existing, clears_way }).await.ok().context("the work has stopped")?;
            }
        }
        anyhow::Ok(keys)
    };
    let run = async {
        loop {
            tokio::select! {
                Some(job) = waiting.recv(), if jobs.len() < transfer.parallel => {
                    jobs.spawn(transfer.clone().run(job));
                }
                Some(ended) = jobs.join_next() => ended??,
                else => return anyhow::Ok(()),
            }
        }
    };
    let (keys, ()) = futures::try_join!(walk, run)?;
    // What could not be read may be what the destination has.
    if transfer.manner.prunes && !transfer.tally.has_failures() { prune::prune(transfer, &keys).await } else { Ok(()) }
}

/// To standard output, a pipe or a device.
async fn write_out(sources: &[Source], stream: &Location, manner: Manner, dry_run: bool) -> anyhow::Result<()> {
    let ([Source::Object(place, object)], false) = (sources, manner.moves || dry_run) else {
        return Err(misuse("only a copy of one object can go to a stream", ""));
    };
    let Location::Local(path) = stream else { return read_through(place, object, |bytes| emit(bytes)).await };
    let mut file = std::fs::File::options().write(true).open(path).with_context(|| format!("cannot write {path:?}"))?;
    read_through(place, object, |bytes| Ok(std::io::Write::write_all(&mut file, bytes)?)).await
}
