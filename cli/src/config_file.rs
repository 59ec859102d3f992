//! The optional config file, whose values become the flags' defaults.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use clap::{Arg, Command, FromArgMatches};
use toml::Value;

use crate::args::{self, Varve};

pub fn parse_args() -> anyhow::Result<Varve> {
    let mut command = args::command();
    // A first, forgiving pass, because the file may hold a flag that is required.
    let found = command.clone().ignore_errors(true).try_get_matches().ok();
    if let Some(path) = found.as_ref().and_then(|found| found.get_one::<PathBuf>("config")) {
        let settings = read(path, &command).with_context(|| format!("in the config file {path:?}"))?;
        command = with_defaults(command, &settings);
    }
    Ok(Varve::from_arg_matches(&command.get_matches())?)
}

fn setting(arg: &Arg) -> Option<&str> {
    arg.get_env().and(arg.get_long())
}

/// Commands can share a file, so a key is known if any of them has the setting.
fn flags(command: &Command) -> BTreeSet<&str> {
    let own = command.get_arguments().filter_map(setting).filter(|&flag| flag != "config");
    own.chain(command.get_subcommands().flat_map(flags)).collect()
}

fn read(path: &Path, command: &Command) -> anyhow::Result<BTreeMap<String, String>> {
    let text = std::fs::read_to_string(path)?;
    let table = text.parse::<toml::Table>().map_err(|error| {
        // The library's own message would quote the line, which may hold a secret.
        let line =
            1 + text.bytes().take(error.span().map_or(0, |span| span.start)).filter(|&byte| byte == b'\n').count();
        anyhow::anyhow!("line {line} is not valid TOML: {}", error.message())
    })?;
    let (known, mut settings) = (flags(command), BTreeMap::new());
    for (key, value) in table {
        let flag = key.replace('_', "-");
        if !known.contains(flag.as_str()) {
            bail!("unknown key {key:?}; the keys are {}", Vec::from_iter(known).join(", "));
        }
        let value =
            as_flag_value(value).with_context(|| format!("{key:?} must be text, a number, a boolean or a list"))?;
        if settings.insert(flag, value).is_some() {
            bail!("{key:?} is given twice, with '-' and with '_'");
        }
    }
    Ok(settings)
}

fn as_flag_value(value: Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text),
        Value::Integer(number) => Some(number.to_string()),
        Value::Float(number) => Some(number.to_string()),
        Value::Boolean(flag) => Some(flag.to_string()),
        Value::Array(items) => Some(items.into_iter().map(as_flag_value).collect::<Option<Vec<_>>>()?.join(",")),
        Value::Datetime(_) | Value::Table(_) => None,
    }
}

fn with_defaults(command: Command, settings: &BTreeMap<String, String>) -> Command {
    let command = command.mut_args(|arg| match setting(&arg).and_then(|flag| settings.get(flag)) {
        Some(value) if !arg.get_action().takes_values() => arg.default_value(value.clone()),
        Some(value) => arg.required(false).default_value(value.clone()).hide_default_value(true),
        None => arg,
    });
    command.mut_subcommands(|command| with_defaults(command, settings))
}
