//! `varve policy`.

use anyhow::Context;
use reqwest::Method;
use serde_json::{Value, json};

use super::Session;
use crate::args::{Attachment, Document, PolicyCommand};
use crate::input;
use crate::output::{BOLD, DIM, GREEN, RED, number, paint, plain, table};
use crate::remote::Record;

/// Well above what the server takes, so that it is the one to state the limit.
const FILE_BYTES: u64 = 1 << 20;

impl Document {
    /// It takes what `policy show --json` prints, under any name.
    fn read(&self) -> anyhow::Result<Value> {
        let parse = || {
            let bytes = input::read(&self.file, FILE_BYTES + 1)?;
            anyhow::ensure!(bytes.len() as u64 <= FILE_BYTES, "it is larger than 1 MiB");
            // As Windows saves it, it starts with the mark of its encoding.
            match serde_json::from_str(&encoding_rs::UTF_8.decode(&bytes).0)? {
                list @ Value::Array(_) => Ok(json!({ "statement": list })),
                object @ Value::Object(_) => Ok(object),
                _ => anyhow::bail!("it must be a list of statements, or an object that has one as \"statement\""),
            }
        };
        let mut policy = Record(parse().with_context(|| format!("cannot read a policy from {:?}", self.file))?);
        policy.set("id", &self.named.name);
        Ok(policy.0)
    }
}

fn statements(policy: &Record) -> String {
    let row = |it: &Record| {
        let effect = paint(if it.text("effect") == "allow" { GREEN } else { RED }, it.text("effect"));
        let condition = paint(DIM, it.0.get("condition").map(Value::to_string).unwrap_or_default());
        [effect, plain(it.texts("action").join(", ")), plain(it.text("resource")), condition]
    };
    table(["EFFECT", "ACTIONS", "RESOURCE", "CONDITION"], policy.records("statement").iter().map(row))
}

pub async fn run(session: &Session, command: PolicyCommand) -> anyhow::Result<()> {
    let server = &session.server;
    let attach = async |method, Attachment { named, bearer }, now| {
        let (kind, name) = bearer.user.map_or(("group", bearer.group.unwrap_or_default()), |user| ("user", user));
        server.change(method, &["auth", &format!("{kind}s"), &name, "policies", &named.name], &json!({})).await?;
        let text = format!("{} {now} to the {kind} {}", plain(&named.name), plain(&name));
        session.done(json!({ "policy": named.name, kind: name }), text)
    };
    match command {
        PolicyCommand::Create(document) => {
            let policy = server.change(Method::POST, &["auth", "policies"], &document.read()?).await?;
            let name = paint(BOLD, document.named.name);
            session.done(policy.0, format!("Created the policy {name}. `varve policy attach` puts it to work"))
        }
        PolicyCommand::Update(document) => {
            let policy =
                server.change(Method::PUT, &["auth", "policies", &document.named.name], &document.read()?).await?;
            session.done(policy.0, format!("Updated the policy {}", paint(BOLD, document.named.name)))
        }
        PolicyCommand::List(names) => {
            let row = |it: &Record| {
                [paint(BOLD, it.text("id")), plain(it.time("creation_date")), number(it.records("statement").len())]
            };
            let none = "No such policies. `varve policy create` makes one.";
            session
                .table(session.identities("policies", &names), (["POLICY", "CREATED", "STATEMENTS"], none), row)
                .await
        }
        PolicyCommand::Show(named) => {
            session.output.show(&server.get(&["auth", "policies", &named.name], &[]).await?, statements)
        }
        PolicyCommand::Attach(attachment) => attach(Method::PUT, attachment, "now applies").await,
        PolicyCommand::Detach(attachment) => attach(Method::DELETE, attachment, "no longer applies").await,
        PolicyCommand::Delete(doomed) => session.delete_identity("policies", "policy", doomed).await,
    }
}
