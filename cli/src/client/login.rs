//! `varve login`, `logout` and `whoami`.

use std::io::{self, IsTerminal};

use anyhow::Context;
use serde_json::json;

use super::Session;
use crate::args::{self, Calling};
use crate::exit::Exit;
use crate::logins::{self, Login, Logins};
use crate::output::{BOLD, paint, remark};
use crate::remote::{Record, Server};
use crate::terminal::prompt;

const USUAL_ENDPOINT: &str = "http://127.0.0.1:8000";

pub async fn user_of(server: &Server) -> anyhow::Result<String> {
    let answer: Record = server.get(&["user"], &[]).await?;
    Ok(Record(answer.0["user"].clone()).text("id").to_owned())
}

fn ask(flag: &str, ask: impl FnOnce() -> io::Result<String>) -> anyhow::Result<String> {
    if !io::stdin().is_terminal() {
        let hint = "set VARVE_ENDPOINT, VARVE_ACCESS_KEY_ID and VARVE_SECRET_ACCESS_KEY for this one command";
        return Err(Exit::Usage.error(format_args!("{flag} is not given, and there is no terminal to ask at"), hint));
    }
    Ok(ask()?.trim().to_owned())
}

pub async fn log_in(Calling { output, client }: Calling) -> anyhow::Result<()> {
    let mut saved = Logins::read()?;
    let endpoint = match &client.endpoint {
        Some(endpoint) => endpoint.clone(),
        None => {
            let usual = saved.default.as_deref().unwrap_or(USUAL_ENDPOINT);
            let typed = ask("--endpoint", || prompt(&format!("Endpoint [{usual}]: ")))?;
            args::endpoint(if typed.is_empty() { usual } else { &typed })
                .map_err(|rule| Exit::Usage.error(format_args!("invalid endpoint: {rule}"), ""))?
        }
    };
    let ask_id = || ask("--access-key-id", || prompt("Access key id: "));
    let ask_secret = || ask("--secret-access-key", || rpassword::prompt_password("Secret access key: "));
    let login = Login {
        access_key_id: client.access_key_id.as_deref().map_or_else(ask_id, |id| Ok(id.trim().to_owned()))?,
        secret_access_key: client.secret_access_key.clone().map_or_else(ask_secret, |secret| Ok(secret.0))?,
        ca_cert: client.ca_cert.as_deref().map(std::path::absolute).transpose()?,
    };
    let name = logins::name_of(&endpoint);
    let server = Server::logging_in(endpoint, login.clone(), &client).await?;
    let user = user_of(&server).await.with_context(|| format!("cannot log in to {name}"))?;
    saved.endpoints.insert(name.clone(), login);
    saved.default = Some(name.clone());
    let file = saved.write()?;
    output.show(&json!({ "endpoint": name, "user": user, "file": file.to_string_lossy() }), |_| {
        format!("Logged in to {name} as {}. The key is saved in {}", paint(BOLD, &user), file.display())
    })
}

pub fn log_out(Calling { output, client }: Calling) -> anyhow::Result<()> {
    let mut saved = Logins::read()?;
    let name = saved.endpoint(&client).as_ref().map(logins::name_of);
    let name = name.filter(|name| saved.endpoints.remove(name).is_some());
    let name = name.ok_or_else(|| Exit::NotFound.error("no key is saved for that endpoint", ""))?;
    saved.default.take_if(|default| *default == name);
    saved.write()?;
    if client.access_key_id.is_some() && !output.json {
        remark("Commands will still use the key in VARVE_ACCESS_KEY_ID, or in the config file.");
    }
    output.show(&json!({ "endpoint": name }), |_| format!("Forgot the key for {name}"))
}

pub async fn who_am_i(session: &Session) -> anyhow::Result<()> {
    let (endpoint, user) = (session.server.name(), user_of(&session.server).await?);
    session.done(json!({ "endpoint": endpoint, "user": user }), format!("{} at {endpoint}", paint(BOLD, &user)))
}
