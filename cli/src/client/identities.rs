//! `varve user`, `group` and `key`.

use futures::TryStreamExt;
use reqwest::{Method, StatusCode};
use serde_json::json;

use super::Session;
use super::login::user_of;
use crate::args::{Doomed, GroupCommand, KeyCommand, Membership, Names, UserCommand, Whose};
use crate::output::{BOLD, Cell, fields, paint, plain};
use crate::remote::{Pages, Record, if_allowed, unless};

impl Session {
    /// `kind` is a part of a route: `users`, `groups` or `policies`.
    pub(super) fn identities(&self, kind: &str, names: &Names) -> Pages<Record> {
        self.server.list(&["auth", kind], &[("prefix", &names.prefix)], names.limit.limit)
    }

    pub(super) async fn delete_identity(&self, kind: &str, noun: &str, doomed: Doomed) -> anyhow::Result<()> {
        let name = &doomed.named.name;
        doomed.consent.ask(&format!("Delete the {noun} {}?", plain(name)))?;
        self.server.change(Method::DELETE, &["auth", kind, name], &json!({})).await?;
        self.done(json!({ "id": name }), format!("Deleted the {noun} {}", plain(name)))
    }

    /// With the names of those that it is linked to, as far as the caller may see them.
    async fn identity(&self, kind: &str, name: &str, links: &[&str]) -> anyhow::Result<Record> {
        let mut identity: Record = self.server.get(&["auth", kind, name], &[]).await?;
        for &link in links {
            let field = if link == "credentials" { "access_key_id" } else { "id" };
            let linked = if_allowed(self.server.list(&["auth", kind, name, link], &[], None).try_concat().await)?;
            identity.set(link, linked.as_ref().map(|all| Vec::from_iter(all.iter().map(|it| it.text(field)))));
        }
        Ok(identity)
    }
}

fn linked(identity: &Record, link: &str) -> Cell {
    plain(identity.texts(link).join(", "))
}

pub async fn user(session: &Session, command: UserCommand) -> anyhow::Result<()> {
    match command {
        UserCommand::Create(named) => {
            let user = session.server.change(Method::POST, &["auth", "users"], &json!({ "id": named.name })).await?;
            let next = "`varve group add` gives them rights, and `varve key create` a key";
            session.done(user.0, format!("Created the user {}. {next}", paint(BOLD, named.name)))
        }
        UserCommand::List(names) => {
            let row = |it: &Record| {
                [paint(BOLD, it.text("id")), plain(it.time("creation_date")), plain(it.text("friendly_name"))]
            };
            session
                .table(session.identities("users", &names), (["USER", "CREATED", "NAME"], "No such users."), row)
                .await
        }
        UserCommand::Show(named) => {
            let user = session.identity("users", &named.name, &["groups", "policies", "credentials"]).await?;
            session.output.show(&user, |it| {
                fields([
                    ("User", paint(BOLD, it.text("id"))),
                    ("Name", plain(it.text("friendly_name"))),
                    ("Email", plain(it.text("email"))),
                    ("Created", plain(it.time("creation_date"))),
                    ("Groups", linked(it, "groups")),
                    ("Policies", linked(it, "policies")),
                    ("Keys", linked(it, "credentials")),
                ])
            })
        }
        UserCommand::Delete(doomed) => session.delete_identity("users", "user", doomed).await,
    }
}

fn acl_text(acl: &Record) -> String {
    match (acl.text("permission"), acl.texts("repositories").join(", ")) {
        ("", _) => String::new(),
        (level, scope) if scope.is_empty() => format!("{level} in every repository"),
        (level, scope) => format!("{level} in {scope}"),
    }
}

pub async fn group(session: &Session, command: GroupCommand) -> anyhow::Result<()> {
    let server = &session.server;
    let set_member = async |method, Membership { group, user }, now| {
        server.change(method, &["auth", "groups", &group, "members", &user], &json!({})).await?;
        session.done(json!({ "group": group, "user": user }), format!("{} is {now} {}", plain(&user), plain(&group)))
    };
    match command {
        GroupCommand::Create { named, description } => {
            let body = json!({ "id": named.name, "description": description });
            let group = server.change(Method::POST, &["auth", "groups"], &body).await?;
            let next = "`varve group set-acl` gives it rights";
            session.done(group.0, format!("Created the group {}. {next}", paint(BOLD, named.name)))
        }
        GroupCommand::List(names) => {
            let row = |it: &Record| {
                [paint(BOLD, it.text("id")), plain(it.time("creation_date")), plain(it.text("description"))]
            };
            let heads = ["GROUP", "CREATED", "DESCRIPTION"];
            session.table(session.identities("groups", &names), (heads, "No such groups."), row).await
        }
        GroupCommand::Show(named) => {
            let mut group = session.identity("groups", &named.name, &["members", "policies"]).await?;
            let acl =
                unless(StatusCode::NOT_FOUND, server.get::<Record>(&["auth", "groups", &named.name, "acl"], &[]).await);
            let acl = if_allowed(acl)?.flatten().unwrap_or_default();
            group.set("acl", &acl);
            session.output.show(&group, |it| {
                fields([
                    ("Group", paint(BOLD, it.text("id"))),
                    ("Description", plain(it.text("description"))),
                    ("Created", plain(it.time("creation_date"))),
                    ("ACL", plain(acl_text(&acl))),
                    ("Members", linked(it, "members")),
                    ("Policies", linked(it, "policies")),
                ])
            })
        }
        GroupCommand::Add(membership) => set_member(Method::PUT, membership, "now in").await,
        GroupCommand::Remove(membership) => set_member(Method::DELETE, membership, "no longer in").await,
        GroupCommand::SetAcl { named, level, repositories } => {
            let mut acl = Record(json!({ "permission": format!("{level:?}") }));
            if !repositories.is_empty() {
                acl.set("repositories", Vec::from_iter(repositories.iter().map(|name| name.as_str())));
            }
            server.change(Method::POST, &["auth", "groups", &named.name, "acl"], &acl.0).await?;
            let text = format!("{} now has {}", plain(&named.name), acl_text(&acl));
            session.done(acl.0, text)
        }
        GroupCommand::Delete(doomed) => session.delete_identity("groups", "group", doomed).await,
    }
}

pub async fn key(session: &Session, command: KeyCommand) -> anyhow::Result<()> {
    let server = &session.server;
    let (KeyCommand::Create(whose) | KeyCommand::List(whose) | KeyCommand::Delete { whose, .. }) = &command;
    let user = match whose {
        Whose { user: Some(user) } => user.clone(),
        Whose { user: None } => user_of(server).await?,
    };
    let route = ["auth", "users", &user, "credentials"];
    match &command {
        KeyCommand::Create(_) => {
            let key = server.change(Method::POST, &route, &json!({})).await?;
            session.remark(&format!("Created a key for {}. Its secret is shown only this once.", plain(&user)));
            let [id, secret] = ["access_key_id", "secret_access_key"].map(|field| plain(key.text(field)));
            session.done(key.0, {
                let variables =
                    [("ENDPOINT", plain(server.name())), ("ACCESS_KEY_ID", id), ("SECRET_ACCESS_KEY", secret)];
                variables.map(|(name, value)| format!("export VARVE_{name}={value}")).join("\n")
            })
        }
        KeyCommand::List(_) => {
            let row = |it: &Record| [paint(BOLD, it.text("access_key_id")), plain(it.time("creation_date"))];
            let none = "No keys. `varve key create` makes one.";
            session.table(server.list(&route, &[], None), (["ACCESS KEY", "CREATED"], none), row).await
        }
        KeyCommand::Delete { id, consent, .. } => {
            consent.ask(&format!("Delete the key {} of {}?", plain(id), plain(&user)))?;
            server.change(Method::DELETE, &[&route[..], &[id]].concat(), &json!({})).await?;
            session.done(json!({ "access_key_id": id }), format!("Deleted the key {}", plain(id)))
        }
    }
}
