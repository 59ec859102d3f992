//! Symlink files, as Hive, Presto and Athena read them: for each folder, the URLs of the objects directly in it.

use std::io;
use std::sync::Arc;

use futures::{Stream, StreamExt, TryStreamExt, stream};
use varve_model::{Entry, Invalid, RefExpr, RepositoryName};

use crate::paging::RECORDS_AT_A_TIME;
use crate::{Engine, Error, Listed, PageQuery, Repository, Result};

const FOLDER: &str = "symlinks";

pub(crate) fn folder(repository: &Repository) -> String {
    format!("{FOLDER}/{}", repository.name())
}

impl Engine {
    /// Writes a file for each folder under the prefix, in the namespace. Returns the URL that they are under.
    pub async fn write_symlinks(
        self: &Arc<Self>,
        name: &RepositoryName,
        reference: &RefExpr,
        prefix: &str,
    ) -> Result<String> {
        let repository = self.open_repository(name).await?;
        // Depth first, each listing where it left off, so that memory follows the depth and not the size.
        let mut open = Vec::new();
        let mut entered = Some(prefix.to_owned());
        loop {
            if let Some(prefix) = entered.take() {
                self.write_symlink(&repository, reference, &prefix).await?;
                open.push(self.children(name, reference, prefix).boxed());
            }
            let Some(deepest) = open.last_mut() else { return Ok(repository.url_of(FOLDER)) };
            match deepest.try_next().await? {
                Some(Listed::CommonPrefix(folder)) => entered = Some(folder),
                Some(Listed::Key(..)) => {}
                None => drop(open.pop()),
            }
        }
    }

    fn children(
        self: &Arc<Self>,
        repository: &RepositoryName,
        reference: &RefExpr,
        prefix: String,
    ) -> impl Stream<Item = Result<Listed<Entry>>> + Send + use<> {
        let (engine, repository, reference) = (self.clone(), repository.clone(), reference.clone());
        let mut query =
            PageQuery { prefix, delimiter: "/".into(), limit: RECORDS_AT_A_TIME as usize / 4, ..PageQuery::default() };
        async_stream::try_stream! {
            loop {
                let (_, page) = engine.list(&repository, &reference, &query).await?;
                for listed in page.items {
                    query.after = listed.key().to_owned();
                    yield listed;
                }
                if !page.more {
                    break;
                }
            }
        }
    }

    async fn write_symlink(self: &Arc<Self>, repository: &Repository, reference: &RefExpr, prefix: &str) -> Result<()> {
        // All of the folder, even if the prefix ends inside a name, or its readers would lose rows.
        let folder = &prefix[..prefix.rfind('/').map_or(0, |slash| slash + 1)];
        let (engine, holder) = (self.clone(), repository.clone());
        let urls = self.children(&repository.info.name, reference, folder.to_owned()).try_filter_map(move |listed| {
            let url = if let Listed::Key(_, entry) = listed {
                Some(engine.physical_address(&holder, &entry.address))
            } else {
                None
            };
            std::future::ready(Ok(url))
        });
        let mut urls = urls.boxed();
        let Some(first) = urls.try_next().await? else { return Ok(()) };
        let lines = stream::iter([Ok(first)]).chain(urls.map_ok(|url| format!("\n{url}")));
        // The one place where a user's path becomes part of an address, which the blockstore refuses unless it is plain.
        let address = format!("{}/{reference}/{folder}symlink.txt", self::folder(repository));
        let body = lines.map_ok(Into::into).map_err(io::Error::other).boxed();
        repository.namespace.upload(&address, body, None).await.map_err(|error| match error {
            varve_blockstore::Error::Invalid(_) | varve_blockstore::Error::Refused(_) => {
                Invalid::value("folder", folder, format_args!("it cannot have a symlink file: {error}")).into()
            }
            other => Error::from(other),
        })
    }
}
