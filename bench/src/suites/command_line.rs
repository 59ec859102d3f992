//! `varve cp -r` of many small files, beside `aws s3 cp --recursive` to the same server. Both have their default settings.

use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use tokio::process::Command;

use crate::check;
use crate::client::{PAGE, REGION};
use crate::fixtures::MAIN;
use crate::lake::{Object, md5, noise};
use crate::server::unique;
use crate::sizes::SMALL_OBJECT_BYTES;
use crate::trial::{Rows, Trial};

const FILES_IN_A_FOLDER: usize = 100;

fn path(number: usize) -> String {
    format!("day={:04}/part-{number:06}.bin", number / FILES_IN_A_FOLDER)
}

/// With nothing of this user's configuration, and no way to any other server.
fn command(trial: &Trial<'_>, client: &str, home: &Path) -> Result<Command> {
    let (keys, endpoint) = (&trial.server.keys, format!("http://{}", trial.server.addresses[0]));
    let binary = if client == "aws" { &trial.options.aws_binary } else { &trial.options.varve };
    let mut command = Command::new(std::path::absolute(binary.as_ref().context("give --aws-binary, or --skip cp")?)?);
    command.env_clear().env("HOME", home).envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
    let prefix = if client == "aws" { "AWS" } else { "VARVE" };
    command
        .envs([(format!("{prefix}_ACCESS_KEY_ID"), &keys.id), (format!("{prefix}_SECRET_ACCESS_KEY"), &keys.secret)]);
    match client {
        "aws" => command.envs([("AWS_REGION", REGION), ("AWS_EC2_METADATA_DISABLED", "true")]).args([
            "--endpoint-url",
            &endpoint,
            "s3",
            "cp",
            "--recursive",
            "--only-show-errors",
        ]),
        _ => command.args(["cp", "--endpoint", &endpoint, "-r"]),
    };
    command.stdin(Stdio::null()).kill_on_drop(true);
    Ok(command)
}

pub async fn copy(trial: &Trial<'_>) -> Result<Rows> {
    let (home, count) = (tempfile::tempdir_in(trial.work_dir)?, trial.sizes.copied_files);
    let (source, content) = (home.path().join("source"), |number| noise(trial.version(number), SMALL_OBJECT_BYTES));
    for number in 0..count {
        let file = source.join(path(number));
        std::fs::create_dir_all(file.parent().context("it has a folder")?)?;
        std::fs::write(file, content(number))?;
    }
    let mut rows = Vec::new();
    for (client, scheme) in [("varve", "varve"), ("aws", "s3")] {
        let (name, back) = (unique("copies"), home.path().join(client));
        let (mut api, remote) =
            (trial.server.create_repository(&name).await?, PathBuf::from(format!("{scheme}://{name}/{MAIN}/")));
        for (way, from, to) in [("up", &source, &remote), ("down", &remote, &back)] {
            trial.settle().await?;
            let (mut meter, mut command) = (trial.server.meter(), command(trial, client, home.path())?);
            let ended = meter.time(async { Ok(command.arg(from).arg(to).output().await?) }).await?;
            ensure!(ended.status.success(), "{client} failed: {}", String::from_utf8_lossy(&ended.stderr));
            rows.push((format!("cp-{way}-{client}"), meter.median_time().with("files", count as f64)));
        }
        let object =
            |number| Object { path: path(number), size: SMALL_OBJECT_BYTES as u64, checksum: md5(&content(number)) };
        for first in (0..count).step_by(PAGE) {
            let after = first.checked_sub(1).map(path).unwrap_or_default();
            check::page(&api.list(MAIN, "", &after).await?, first..count, object)?;
        }
        for number in 0..count {
            ensure!(std::fs::read(back.join(path(number)))? == content(number), "{client} got {} wrong", path(number));
        }
        api.delete_repository().await?;
    }
    Ok(rows)
}
