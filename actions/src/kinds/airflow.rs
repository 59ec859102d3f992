//! Starts a DAG through Airflow's stable REST API, and may wait for it.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use http::{Method, StatusCode};
use serde_json::{Value as Json, json};

use super::{Result, exchange};
use crate::file::Airflow;
use crate::outbound::{Call, Outbound, parse_url};
use crate::output::Output;
use crate::run::Context;

/// `timeout` is for the wait, and each call has at least this.
const CALL_TIMEOUT: Duration = Duration::from_secs(5);
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

pub async fn run(context: Context<'_>, hook: &Airflow, output: &mut Output) -> Result {
    let (outbound, mut expand) =
        (&context.actions.outbound, |text| context.actions.settings.secrets.expand(text, output));
    let (root, login) = (parse_url(&expand(&hook.url)?)?, [expand(&hook.username)?, expand(&hook.password)?].join(":"));
    output.hide(&login);
    let call = |method, last: Option<&str>, body: String| {
        let (mut url, path) = (root.clone(), ["api", "v1", "dags", &hook.dag, "dagRuns"].into_iter().chain(last));
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(path);
        }
        let headers = vec![("Authorization".to_owned(), format!("Basic {}", BASE64_STANDARD.encode(&login)))];
        Call { method, url, headers, body: body.into(), timeout: hook.timeout.max(CALL_TIMEOUT) }
    };
    let (id, mut conf) = (format!("lakeFS_hook_{}_{}", context.hook.id, context.order.id), hook.conf.clone());
    conf["lakeFS_event"] = context.event();
    let start = call(Method::POST, None, json!({ "dag_run_id": id, "conf": conf }).to_string());
    let started = exchange::logged(outbound, start, output).await?;
    let ask = || call(Method::GET, Some(&id), String::new());
    // An earlier try at this run may have started it. Airflow has other conflicts too, so it is asked.
    let was_started = started.status == StatusCode::CONFLICT
        && exchange::quietly(outbound, ask(), output).await.is_ok_and(|answer| answer.status.is_success());
    if !started.status.is_success() && !was_started {
        return Err(format!("airflow hook request failed {}", started.summary()).into());
    }
    if !hook.waits {
        return Ok(());
    }
    output.line("Waiting for the DAG to complete");
    let waited = tokio::time::timeout(hook.timeout, wait(outbound, ask, output)).await;
    waited.map_err(|_| format!("the DAG did not end within {}", humantime::format_duration(hook.timeout)))?
}

/// A restart of Airflow's web server does not fail it.
async fn wait(outbound: &Outbound, ask: impl Fn() -> Call, output: &mut Output) -> Result {
    let (mut pause, mut told) = (FIRST_PAUSE, String::new());
    loop {
        tokio::time::sleep(pause).await;
        pause = LONGEST_PAUSE.min(2 * pause);
        let state = match exchange::quietly(outbound, ask(), output).await {
            Ok(answer) if answer.status.is_success() => {
                let run: Json = serde_json::from_slice(&answer.body).unwrap_or_default();
                run["state"]
                    .as_str()
                    .filter(|state| state.len() < 64)
                    .ok_or("Airflow's answer has no state")?
                    .to_owned()
            }
            Ok(answer) if answer.status.is_server_error() => format!("unknown: Airflow answers {}", answer.status),
            Ok(answer) => return Err(format!("airflow hook request failed {}", answer.summary()).into()),
            Err(cause) => format!("unknown: {cause}"),
        };
        if state != told {
            output.line(format_args!("The DAG's state is {state}"));
        }
        match state.as_str() {
            "success" => return Ok(()),
            "failed" => return Err("airflow hook DAG failed".into()),
            _ => told = state,
        }
    }
}
