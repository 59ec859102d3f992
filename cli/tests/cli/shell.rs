//! A shell beside a `varve serve` of its own, which records what it is told and what it prints.

use std::collections::HashMap;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use regex::{Captures, Regex};
use tempfile::TempDir;

const VARVE: &str = env!("CARGO_BIN_EXE_varve");
const KEY: [&str; 2] = ["AKIAEXAMPLE", "an-example-of-a-secret-0123456789"];

struct Shell {
    home: TempDir,
    server: Child,
    endpoint: String,
}

impl Shell {
    fn start() -> Self {
        let home = tempfile::tempdir().unwrap();
        let mut server = Command::new(VARVE)
            .args(["serve", "--listen", "127.0.0.1:0", "--data-dir", ".server"])
            .env_clear()
            .envs([("VARVE_ADMIN_ACCESS_KEY_ID", KEY[0]), ("VARVE_ADMIN_SECRET_ACCESS_KEY", KEY[1])])
            .env("VARVE_ALLOWED_LOCATIONS", format!("file://{}/bucket", home.path().display()))
            .env("VARVE_LOG", "error")
            .current_dir(&home)
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut banner = BufReader::new(server.stdout.take().unwrap()).lines().map(Result::unwrap);
        let endpoint = banner.find_map(|line| Some(line[line.find("http://")?..].to_owned()));
        Self { home, server, endpoint: endpoint.expect("the server starts") }
    }

    fn run(&self, line: &str) -> String {
        let path = format!("{}:{}", Path::new(VARVE).parent().unwrap().display(), std::env::var("PATH").unwrap());
        let output = Command::new("sh")
            .args(["-c", &format!("exec 2>&1; {line}")])
            .env_clear()
            .envs([("PATH", &*path), ("VARVE_ENDPOINT", &self.endpoint), ("HOME", self.home.path().to_str().unwrap())])
            .envs([("VARVE_ACCESS_KEY_ID", KEY[0]), ("VARVE_SECRET_ACCESS_KEY", KEY[1]), ("LC_ALL", "C")])
            .current_dir(&self.home)
            .output()
            .unwrap();
        let code = output.status.code().filter(|&code| code != 0).map(|code| format!("[exit {code}]\n"));
        format!("$ {line}\n{}{}", String::from_utf8_lossy(&output.stdout), code.unwrap_or_default())
    }

    /// What differs between runs becomes something of the same width, so that columns can be seen to line up.
    fn steadied(&self, text: &str) -> String {
        let text =
            text.replace(&self.endpoint, "http://127.0.0.1:8000").replace(self.home.path().to_str().unwrap(), "~");
        let replace = |text: &str, pattern: &str, with: &mut dyn FnMut(&Captures<'_>) -> String| {
            Regex::new(pattern).unwrap().replace_all(text, with).into_owned()
        };
        let text = replace(&text, r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d{3})?Z", &mut |it| {
            format!("2026-01-01T00:00:00{}Z", if it.get(1).is_some() { ".000" } else { "" })
        });
        let text = replace(&text, r#"("(creation_date|mtime|timestamp)": ?)\d+"#, &mut |it| format!("{}0", &it[1]));
        let text = replace(&text, r#"local://[^\s"]+"#, &mut |_| "local://…".into());
        let text = replace(&text, r"VARVE[A-Z0-9]{15}", &mut |_| "VARVE000000000000000".into());
        let text = replace(&text, r"SECRET_ACCESS_KEY=\S{40}", &mut |_| "SECRET_ACCESS_KEY=…".into());
        // Each id becomes a number, the same for its short and its long form. An ETag has 32 digits, and stays.
        let mut ids = HashMap::new();
        replace(&text, r"(?:\b|(\[33m))([0-9a-f]{64}|[0-9a-f]{20,28}|[0-9a-f]{12})\b", &mut |it| {
            let (next, id) = (ids.len() + 1, &it[2]);
            let number = *ids.entry(id[..12].to_owned()).or_insert(next);
            let steady = format!("{:x<width$}", format!("id{number}"), width = id.len());
            // The names in a Delta log look like ids.
            [it.get(1).map_or("", |it| it.as_str()), if id.starts_with("0000000000") { id } else { &steady }].concat()
        })
    }
}

impl Drop for Shell {
    fn drop(&mut self) {
        let _ = self.server.kill();
        let _ = self.server.wait();
    }
}

/// Each line is a command. One that starts with `:` only sets the scene: it must succeed, and is not recorded.
pub fn transcript(script: &str) -> String {
    let shell = Shell::start();
    let run = |line: &str| match line.strip_prefix(": ") {
        None => Some(shell.run(line)),
        Some(line) => {
            let said = shell.run(line);
            assert!(!said.contains("\n[exit "), "{said}");
            None
        }
    };
    let lines = script.lines().map(str::trim).filter(|line| !line.is_empty());
    shell.steadied(&Vec::from_iter(lines.filter_map(run)).join("\n"))
}
