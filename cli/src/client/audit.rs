//! `varve audit`.

use reqwest::Method;

use super::Session;
use crate::args::AuditSearch;
use crate::output::{DIM, RED, emit, outcome, paint, plain};
use crate::remote::{self, Record};

const USUAL_RECORDS: u32 = 100;

pub async fn run(session: &Session, args: AuditSearch) -> anyhow::Result<()> {
    let repository = args.repository.map(|name| name.to_string());
    let filters = [
        ("user", &args.user),
        ("repository", &repository),
        ("action", &args.action),
        ("resource", &args.resource),
        ("outcome", &args.outcome),
        ("request_id", &args.request_id),
        ("since", &args.since),
        ("until", &args.until),
    ];
    let mut query = Vec::from_iter(filters.into_iter().filter_map(|(name, value)| Some((name, value.as_deref()?))));
    let server = &session.server;
    if args.csv {
        query.push(("format", "csv"));
        let mut file = server.patiently(|| remote::send(server.request(Method::GET, &["audit"], &query))).await?;
        while let Some(bytes) = file.chunk().await? {
            emit(bytes)?;
        }
        return Ok(());
    }
    let row = |it: &Record| {
        let failed = it.text("outcome") == "allowed" && !it.text("error").is_empty();
        let ended = if failed { paint(RED, it.text("error")) } else { outcome(it.text("outcome")) };
        [
            paint(DIM, it.time("time")),
            plain(it.text("user")),
            ended,
            plain(it.text("action")),
            plain(it.text("resource")),
        ]
    };
    let pages = server.list(&["audit"], &query, args.limit.limit.or(args.since.is_none().then_some(USUAL_RECORDS)));
    session.table(pages, (["TIME", "USER", "OUTCOME", "ACTION", "RESOURCE"], "No records match."), row).await
}
