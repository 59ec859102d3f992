use http::Method;

use super::{Result, exchange};
use crate::file::Webhook;
use crate::outbound::{Call, parse_url};
use crate::output::Output;
use crate::run::Context;

pub async fn run(context: Context<'_>, hook: &Webhook, output: &mut Output) -> Result {
    let mut expand = |text| context.actions.settings.secrets.expand(text, output);
    let (mut url, mut headers) = (parse_url(&expand(&hook.url)?)?, Vec::new());
    for (name, value) in &hook.query {
        url.query_pairs_mut().append_pair(name, &expand(value)?);
    }
    for (name, value) in &hook.headers {
        headers.push((name.to_string(), expand(value)?));
    }
    let call =
        Call { method: Method::POST, url, headers, body: context.event().to_string().into(), timeout: hook.timeout };
    let answer = exchange::logged(&context.actions.outbound, call, output).await?;
    if answer.status.is_success() { Ok(()) } else { Err(format!("webhook request failed {}", answer.summary()).into()) }
}
