//! The keys that `varve login` has saved. Each is sent only to the endpoint that it was saved for.

use std::collections::BTreeMap;
use std::io::{ErrorKind, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;

use anyhow::Context;
use serde::{Deserialize, Serialize};
use url::Url;

use crate::args;
use crate::exit::Exit;

const FILE: &str = "logins.toml";

#[derive(Default, Serialize, Deserialize)]
pub struct Logins {
    /// The endpoint of the latest login.
    pub default: Option<String>,
    #[serde(default)]
    pub endpoints: BTreeMap<String, Login>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Login {
    pub access_key_id: String,
    pub secret_access_key: String,
    pub ca_cert: Option<PathBuf>,
}

pub fn name_of(endpoint: &Url) -> String {
    endpoint.origin().ascii_serialization()
}

fn directory() -> Option<PathBuf> {
    let variable = |name| std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    Some(variable("XDG_CONFIG_HOME").or_else(|| Some(variable("HOME")?.join(".config")))?.join("varve"))
}

impl Logins {
    pub fn read() -> anyhow::Result<Self> {
        let Some(path) = directory().map(|directory| directory.join(FILE)) else { return Ok(Self::default()) };
        let text = match std::fs::read_to_string(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Self::default()),
            other => other.with_context(|| format!("cannot read {path:?}"))?,
        };
        // The library's message would quote a line, which may hold a secret.
        toml::from_str(&text)
            .map_err(|_| Exit::Failed.error(format!("{path:?} is damaged"), "delete it, and run `varve login`"))
    }

    /// Only its owner can read the file, whose path is returned.
    pub fn write(&self) -> anyhow::Result<PathBuf> {
        let directory = directory().context("there is nowhere to keep a login: set HOME or XDG_CONFIG_HOME")?;
        let path = directory.join(FILE);
        let write = || {
            std::fs::DirBuilder::new().recursive(true).mode(0o700).create(&directory)?;
            let mut unfinished = tempfile::NamedTempFile::new_in(&directory)?;
            unfinished.write_all(toml::to_string(self)?.as_bytes())?;
            unfinished.as_file().sync_all()?;
            anyhow::Ok(unfinished.persist(&path)?)
        };
        write().with_context(|| format!("cannot write {path:?}"))?;
        Ok(path)
    }

    pub fn endpoint(&self, args: &args::Client) -> Option<Url> {
        args.endpoint.clone().or_else(|| args::endpoint(self.default.as_ref()?).ok())
    }
}

impl args::Client {
    /// Where to call and as whom: what the settings say, and for the rest, what was saved.
    pub fn login(&self) -> anyhow::Result<(Url, Login)> {
        let lacking = |what: &str| {
            let hint = "run `varve login`, or set VARVE_ENDPOINT, VARVE_ACCESS_KEY_ID and VARVE_SECRET_ACCESS_KEY";
            Exit::Denied.error(what, hint)
        };
        let given = match (&self.access_key_id, &self.secret_access_key) {
            (Some(id), Some(secret)) => {
                Some(Login { access_key_id: id.trim().to_owned(), secret_access_key: secret.0.clone(), ca_cert: None })
            }
            (None, None) => None,
            _ => return Err(lacking("only half of an access key is given")),
        };
        // A key that is given may be another server's than the last login's.
        let mut saved = if given.is_some() { Logins::default() } else { Logins::read()? };
        let endpoint = saved.endpoint(self).ok_or_else(|| lacking("no server is named"))?;
        let login = given.or_else(|| saved.endpoints.remove(&name_of(&endpoint)));
        let login = login.ok_or_else(|| lacking(&format!("there is no access key for {}", name_of(&endpoint))))?;
        Ok((endpoint, Login { ca_cert: self.ca_cert.clone().or(login.ca_cert), ..login }))
    }
}
