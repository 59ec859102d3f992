//! What a client asks first: how to reach a warehouse, and its files.

use axum::Json;
use axum::response::{IntoResponse, Response};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::json;
use varve_auth::Action;
use varve_model::{Invalid, RefExpr, RepositoryName};
use varve_tables::Catalog;

use super::call::Call;
use super::{OPERATIONS, Result};
use crate::query::percent_decode;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
/// Any would do, but S3 clients need one, and look for a metadata service if they have none.
const REGION: &str = "us-east-1";

pub struct Warehouse {
    pub repository: RepositoryName,
    pub reference: RefExpr,
}

impl Warehouse {
    /// Some clients encode a prefix and some do not, so it has no character that either would change.
    fn prefix(&self) -> String {
        let reference = utf8_percent_encode(&self.reference.to_string(), ESCAPED).to_string();
        format!("{}.{}", self.repository, reference.replace('%', "~"))
    }

    pub fn of_prefix(prefix: &str) -> std::result::Result<Self, Invalid> {
        let refuse = || Invalid::value("prefix", prefix, "it must be as /iceberg/v1/config gives it for a warehouse");
        let (repository, reference) = prefix.split_once('.').ok_or_else(refuse)?;
        Ok(Self { repository: repository.parse()?, reference: percent_decode(&reference.replace('~', "%"))?.parse()? })
    }
}

pub async fn get(call: Call<'_>) -> Result<Response> {
    let given = call.query.get("warehouse").unwrap_or_default().trim_end_matches('/');
    let (repository, reference) = given.split_once('/').map_or((given, None), |(name, at)| (name, Some(at)));
    let refuse = |cause| Invalid::value("warehouse", given, format_args!("it must be <repository>/<ref>: {cause}"));
    let repository: RepositoryName = repository.parse().map_err(refuse)?;
    let reference: Option<RefExpr> = reference.map(str::parse).transpose().map_err(refuse)?;
    call.visit.allow(Action::ReadRepository.on_repository(&repository)).await?;
    let engine = &call.shared.engine;
    let reference = match reference {
        Some(reference) => reference,
        None => (&engine.open_repository(&repository).await?.info().default_branch).into(),
    };
    Catalog::open(engine.clone(), &repository, reference.clone()).await?.require_ref().await?;
    // A client that is not offered the route for metrics sends none.
    let offered = OPERATIONS.iter().filter(|(_, route, name)| route.starts_with('{') && *name != "reportMetrics");
    let config = json!({
        "defaults": {
            "s3.endpoint": call.shared.settings.origin(&call.headers)?.0,
            "s3.path-style-access": "true",
            "s3.region": REGION,
            "client.region": REGION,
        },
        "overrides": { "prefix": Warehouse { repository, reference }.prefix() },
        "endpoints": Vec::from_iter(offered.map(|(method, route, _)| format!("{method} /v1/{route}"))),
    });
    Ok(Json(config).into_response())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_prefix_gives_its_ref_back() {
        for (reference, prefix) in
            [("main", "lake.main"), ("a/b.c~2", "lake.a~2Fb.c~7E2"), ("é%@", "lake.~C3~A9~25~40")]
        {
            let warehouse = Warehouse { repository: "lake".parse().unwrap(), reference: reference.parse().unwrap() };
            assert_eq!(warehouse.prefix(), prefix);
            assert_eq!(Warehouse::of_prefix(prefix).unwrap().reference, warehouse.reference);
        }
    }
}
