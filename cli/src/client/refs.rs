//! `varve branch` and `varve tag`.

use reqwest::Method;
use serde_json::json;

use super::Session;
use crate::args::{BranchCommand, NewRef, Pattern, TagCommand};
use crate::output::{BOLD, paint, plain, short};
use crate::remote::{Record, Repository, with_json};

const RULES: [&str; 1] = ["branch_protection"];

impl NewRef {
    async fn start(&self, repository: &Repository) -> anyhow::Result<String> {
        match &self.from {
            Some(from) => from.within(repository).map(String::from),
            None => repository.default_branch().await,
        }
    }
}

fn row(it: &Record) -> [crate::output::Cell; 2] {
    [paint(BOLD, it.text("id")), short(it.text("commit_id"))]
}

fn now_at(session: &Session, did: &str, reference: Record) -> anyhow::Result<()> {
    let [name, commit] = row(&reference);
    session.done(reference.0, format!("{did} {name} at {commit}"))
}

pub async fn branch(session: &Session, command: BranchCommand) -> anyhow::Result<()> {
    let server = &session.server;
    match command {
        BranchCommand::Create(new) => {
            let (repository, name) = (new.address.repository(server), new.address.name()?);
            let body = json!({ "name": name, "source": new.start(&repository).await? });
            let create = with_json(server.slow(Method::POST, &repository.route(&["branches"]), &[]), &body)?;
            let commit = String::from_utf8_lossy(&server.once(create).await?).into_owned();
            now_at(session, "Created the branch", Record(json!({ "id": name.replace("..", "/"), "commit_id": commit })))
        }
        BranchCommand::List { repo, deleted: false, names } => {
            let pages = session.repository(&repo).list(&["branches"], &[("prefix", &names.prefix)], names.limit.limit);
            session.table(pages, (["BRANCH", "COMMIT"], "No branches."), row).await
        }
        BranchCommand::List { repo, deleted: true, names } => {
            let query = [("prefix", names.prefix.as_str())];
            let pages = session.repository(&repo).list(&["deleted_branches"], &query, names.limit.limit);
            let row = |it: &Record| {
                let (name, commit) = (paint(BOLD, it.text("id")), short(it.text("commit_id")));
                [name, commit, plain(it.time("time")), plain(it.text("user"))]
            };
            session.table(pages, (["BRANCH", "COMMIT", "DELETED", "BY"], "No branch can be restored."), row).await
        }
        BranchCommand::Delete { on, consent } => {
            let (repository, name) = (on.branch.repository(server), on.branch.reference()?);
            consent.ask(&format!("Delete the branch {name} of {}, and its uncommitted changes?", repository.name))?;
            repository.change(Method::DELETE, &["branches", name], &json!({})).await?;
            let text = format!("Deleted the branch {name}. `varve branch restore` brings back its commits");
            session.done(json!({ "id": name }), text)
        }
        BranchCommand::Restore(on) => {
            let route = ["branches", on.branch.reference()?, "restore"];
            let restored = on.branch.repository(server).change(Method::POST, &route, &json!({})).await?;
            now_at(session, "Restored the branch", restored)
        }
        BranchCommand::Protect(pattern) => protect(session, pattern, true).await,
        BranchCommand::Unprotect(pattern) => protect(session, pattern, false).await,
        BranchCommand::Protected(repo) => {
            let repository = session.repository(&repo);
            let none = "No branch is protected. `varve branch protect` adds a rule.";
            let rules = futures::stream::once(repository.get(&RULES, &[]));
            session.table(rules, (["PATTERN"], none), |it| [plain(it.text("pattern"))]).await
        }
    }
}

async fn protect(session: &Session, Pattern { address }: Pattern, is_protected: bool) -> anyhow::Result<()> {
    let (repository, pattern) = (address.repository(&session.server), address.name()?);
    let (method, text) = match is_protected {
        true => (Method::POST, format!("Only merges can now change {}", plain(pattern))),
        false => (Method::DELETE, format!("Removed the rule {}", plain(pattern))),
    };
    let rule = json!({ "pattern": pattern });
    repository.change(method, &RULES, &rule).await?;
    session.done(rule, text)
}

pub async fn tag(session: &Session, command: TagCommand) -> anyhow::Result<()> {
    match command {
        TagCommand::Create(new) => {
            let repository = new.address.repository(&session.server);
            let body = json!({ "id": new.address.name()?, "ref": new.start(&repository).await? });
            now_at(session, "Created the tag", repository.change(Method::POST, &["tags"], &body).await?)
        }
        TagCommand::List { repo, names } => {
            let pages = session.repository(&repo).list(&["tags"], &[("prefix", &names.prefix)], names.limit.limit);
            session.table(pages, (["TAG", "COMMIT"], "No tags. `varve tag create` makes one."), row).await
        }
        TagCommand::Delete { tag, consent } => {
            let (repository, name) = (tag.repository(&session.server), tag.reference()?);
            consent.ask(&format!("Delete the tag {} of {}?", plain(name), repository.name))?;
            repository.change(Method::DELETE, &["tags", name], &json!({})).await?;
            session.done(json!({ "id": name }), format!("Deleted the tag {}", plain(name)))
        }
    }
}
