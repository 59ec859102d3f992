//! Another Varve's table store. It is added to the gateway's, which may have the files of other tables too.

use std::future::ready;

use futures::{StreamExt, TryStreamExt, stream};
use serde_json::json;
use varve_model::TABLE_STORE;

use super::Migration;
use super::bytes::Loading;
use super::changes::{self, Pages};
use super::load::Draft;
use crate::remote::Repository;

async fn has_store(repository: &Repository) -> anyhow::Result<bool> {
    let found = repository.refs("branches", &[("show_hidden", "true"), ("prefix", TABLE_STORE)]).await?;
    Ok(found.iter().any(|branch| branch.id == TABLE_STORE))
}

impl Migration<'_> {
    /// Those that the gateway lacks.
    async fn missing_table_files(&self) -> anyhow::Result<Pages> {
        let ours = match has_store(&self.target).await? {
            true => self.target.objects(TABLE_STORE, "", ""),
            false => stream::empty().boxed(),
        };
        let pages = changes::of_listings(self.source.objects(TABLE_STORE, "", ""), ours, self.args.copy);
        let additions = pages.map_ok(|page| Vec::from_iter(page.into_iter().filter(|(_, object)| object.is_some())));
        Ok(additions.try_filter(|page| ready(!page.is_empty())).boxed())
    }

    pub(super) async fn migrate_table_store(&self) -> anyhow::Result<()> {
        let load = async {
            if !has_store(&self.source).await? {
                return Ok(());
            }
            let loading = Loading { reference: TABLE_STORE.into(), is_commit: false, alike: &[] };
            let (route, end) = (["migration", "branches", TABLE_STORE], ("branch", json!({})));
            let show = || self.show("loading the files of tables", String::new);
            self.load_pages(
                Draft { route, base: None, after: None, end },
                &loading,
                self.missing_table_files().await?,
                &show,
            )
            .await
        };
        load.await.map_err(|error| error.context(format!("cannot load the table store, the branch {TABLE_STORE:?}")))
    }
}
