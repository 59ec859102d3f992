//! Action files as they were parsed. They are cached by what never changes while their bytes do not.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use quick_cache::Weighter;
use quick_cache::sync::Cache;
use varve_engine::{ActionFile, Error, Repository, Result};

use crate::file::{Action, FILE_BYTES, Remark, is_action_by_name, looks_like_action};

const CACHED_FILES: usize = 4096;
const CACHED_BYTES: u64 = 16 << 20;
const ENTRY_BYTES: usize = 1024;
const READS_AT_ONCE: usize = 8;
/// In all the files of one commit.
const HOOKS: usize = 1000;

/// `None` if the file is no action.
type Parsed = Option<std::result::Result<Arc<Action>, Remark>>;
/// The repository, the version of the file, and whether the name says that it is an action.
type Key = (u64, String, bool);

#[derive(Clone)]
pub struct Loaded {
    pub file: ActionFile,
    pub action: Arc<Action>,
}

pub struct Shelf(Cache<Key, Parsed, Bytes>);

#[derive(Clone)]
struct Bytes;

impl Weighter<Key, Parsed> for Bytes {
    fn weight(&self, (_, version, _): &Key, parsed: &Parsed) -> u64 {
        (ENTRY_BYTES + version.len() + parsed.iter().flatten().map(|action| action.bytes).sum::<usize>()) as u64
    }
}

fn invalid(file: &ActionFile, remark: &Remark) -> Error {
    let separator = if remark.line.is_some() { "," } else { ":" };
    Error::HookFailed(format!("invalid action file {}{separator} {remark}", file.path.escape_debug()))
}

impl Shelf {
    pub fn new() -> Self {
        Self(Cache::with_weighter(CACHED_FILES, CACHED_BYTES, Bytes))
    }

    async fn parse(&self, repository: &Repository, file: &ActionFile) -> Result<Parsed> {
        let is_named = match is_action_by_name(&file.path) {
            Some(false) => return Ok(None),
            by_name if file.size > FILE_BYTES => return Ok(by_name.map(|_| Err(Remark::too_large()))),
            by_name => by_name.is_some(),
        };
        let read = async {
            let bytes = repository.read_action_file(file).await?;
            let parse = move || {
                (is_named || looks_like_action(&bytes))
                    .then(|| Action::parse(&bytes).map(|(action, _)| Arc::new(action)))
            };
            tokio::task::spawn_blocking(parse).await.map_err(|error| Error::Internal(error.to_string()))
        };
        match self.0.get_or_insert_async(&(repository.id(), format!("{:?}", file.version()), is_named), read).await {
            Err(error @ Error::DataGone(_)) => Ok(Some(Err(Remark { line: None, text: error.to_string() }))),
            other => other,
        }
    }

    /// Each action, or what is wrong with it.
    pub async fn each(&self, repository: &Repository, files: &[ActionFile]) -> Result<Vec<Result<Loaded>>> {
        let reads: Vec<_> = files.iter().map(|file| self.parse(repository, file)).collect();
        let parsed: Vec<_> = stream::iter(reads).buffered(READS_AT_ONCE).try_collect().await?;
        let loaded = |(file, parsed): (&ActionFile, Parsed)| {
            Some(parsed?.map(|action| Loaded { file: file.clone(), action }).map_err(|remark| invalid(file, &remark)))
        };
        Ok(files.iter().zip(parsed).filter_map(loaded).collect())
    }

    /// The actions of one commit, which must all be valid, and fit together.
    pub async fn all(&self, repository: &Repository, files: &[ActionFile]) -> Result<Vec<Loaded>> {
        let all = self.each(repository, files).await?.into_iter().collect::<Result<Vec<_>>>()?;
        for (index, Loaded { file, action }) in all.iter().enumerate() {
            if let Some(twin) = all[..index].iter().find(|earlier| earlier.action.name == action.name) {
                let text = format_args!("'{}' is already the name of {}", action.name, twin.file.path.escape_debug());
                return Err(invalid(file, &Remark::at(action.name_line, text)));
            }
        }
        check_count(&all).map(|()| all)
    }
}

pub fn check_count(actions: &[Loaded]) -> Result<()> {
    match actions.iter().map(|loaded| loaded.action.hooks.len()).sum() {
        ..=HOOKS => Ok(()),
        count => Err(Error::HookFailed(format!("the action files have {count} hooks, and the limit is {HOOKS}"))),
    }
}
