//! Iceberg's files name each other by URL. Those URLs must lead into the table store, where they mean the same for every
//! branch, for ever.

use uuid::Uuid;
use varve_model::{Invalid, ObjectPath, RepositoryName, TABLE_STORE, TABLES_FOLDER, TableName, random_name};

use crate::iceberg::Update;

/// No S3 client could reach a longer one.
const URL_BYTES: usize = 1100;
const SCHEMES: [&str; 3] = ["s3", "s3a", "s3n"];
/// The properties that make engines write somewhere else than under the table's location.
pub const ELSEWHERE: [&str; 4] =
    ["write.data.path", "write.metadata.path", "write.object-storage.path", "write.folder-storage.path"];

#[derive(Clone)]
pub struct Store(pub RepositoryName);

impl Store {
    pub fn url(&self, path: &str) -> String {
        format!("s3://{}/{TABLE_STORE}/{path}", self.0)
    }

    pub fn home(&self, name: &TableName, id: Uuid) -> String {
        self.url(&name.home(&id.simple().to_string()))
    }

    /// It is under the name that the table has now, so a policy about that name covers it.
    pub fn metadata_file(name: &TableName, id: Uuid, previous: Option<&str>) -> Result<ObjectPath, Invalid> {
        let number = |url: &str| url.rsplit('/').next()?.split_once('-')?.0.parse::<u32>().ok()?.checked_add(1);
        let (home, number) = (name.home(&id.simple().to_string()), previous.and_then(number).unwrap_or(0));
        format!("{home}/metadata/{number:05}-{}.metadata.json", random_name()).parse()
    }

    /// `<ref>/<path>`, if the URL leads into this repository.
    pub fn key<'a>(&self, url: &'a str) -> Option<&'a str> {
        let (_, rest) = url.split_once("://").filter(|(scheme, _)| SCHEMES.contains(scheme))?;
        rest.strip_prefix(self.0.as_str())?.strip_prefix('/')
    }

    pub fn holds(&self, url: &str) -> bool {
        let inside = || self.key(url)?.strip_prefix(TABLE_STORE)?.strip_prefix('/')?.strip_prefix(TABLES_FOLDER);
        let is_plain = |part: &str| !["", ".", ".."].contains(&part) && !part.chars().any(char::is_control);
        url.len() <= URL_BYTES && inside().is_some_and(|path| path.trim_end_matches('/').split('/').all(is_plain))
    }

    pub fn check(&self, update: &Update) -> Result<(), Invalid> {
        let check = |what, url: &String| match self.holds(url) {
            true => Ok(()),
            false if url.len() > URL_BYTES => {
                Err(Invalid::value(what, url, format_args!("it may have at most {URL_BYTES} bytes")))
            }
            false => {
                let rule =
                    format!("a table's files must be under {}, which every branch shares", self.url(TABLES_FOLDER));
                Err(Invalid::value(what, url, rule + "; give no location, and the catalog chooses one"))
            }
        };
        match update {
            Update::SetLocation { location } => check("location", location),
            Update::AddSnapshot { snapshot } => {
                snapshot.manifest_list.iter().try_for_each(|it| check("manifest list", it))
            }
            Update::SetStatistics { statistics }
            | Update::SetPartitionStatistics { partition_statistics: statistics } => {
                check("statistics file", &statistics.statistics_path)
            }
            Update::SetProperties { updates } => {
                ELSEWHERE.iter().try_for_each(|name| updates.get(*name).map_or(Ok(()), |url| check(name, url)))
            }
            _ => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_the_store_holds() {
        let store = Store("lake".parse().unwrap());
        assert!(store.holds("s3://lake/_varve/_varve_tables/a") && store.holds("s3a://lake/_varve/_varve_tables/a/b"));
        for outside in [
            "s3://lake/main/_varve_tables/a",
            "s3://lake2/_varve/_varve_tables/a",
            "s3://lake/_varve2/_varve_tables/a",
            "s3://lake/_varve/a",
            "s3://lake/_varve/_varve_tables/",
            "s3://lake/_varve/_varve_tables//",
            "s3://lake/_varve/_varve_tables/../../main/a",
            "gs://lake/_varve/_varve_tables/a",
            "/lake/_varve/_varve_tables/a",
        ] {
            assert!(!store.holds(outside), "{outside}");
        }
    }
}
