//! Generates `docs/cli-reference.md`, and checks that the manual lists every setting.

use std::collections::BTreeSet;
use std::fmt::Write;

use clap::{Arg, Command};

use super::{CONNECTION, command};

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/cli-reference.md");
/// Their flags are settings, which `docs/running.md` has.
const OF_OPERATORS: [&str; 5] = ["serve", "node", "gateway", "cluster", "fsck"];

fn built() -> Command {
    let mut command = command();
    command.build();
    command
}

/// Those that can be run.
fn leaves(command: &Command) -> Vec<&Command> {
    let below = command.get_subcommands().filter(|command| command.get_name() != "help");
    if command.has_subcommands() { below.flat_map(leaves).collect() } else { vec![command] }
}

fn flags(command: &Command) -> impl Iterator<Item = &Arg> {
    command.get_arguments().filter(|arg| !["help", "version"].contains(&arg.get_id().as_str()))
}

fn is_shared(arg: &Arg) -> bool {
    arg.get_help_heading() == Some(CONNECTION) || ["json", "config"].contains(&arg.get_id().as_str())
}

fn rows<'a>(args: impl Iterator<Item = &'a Arg>) -> String {
    let row = |arg: &Arg| {
        let short = arg.get_short().map(|short| format!("-{short}, ")).unwrap_or_default();
        let mut meaning = arg.get_help().expect("every argument has help").to_string().replace('*', "\\*");
        if arg.get_action().takes_values() {
            let values = Vec::from_iter(arg.get_possible_values().iter().map(|it| format!("`{}`", it.get_name())));
            meaning.extend((!values.is_empty()).then(|| format!(" [{}]", values.join(", "))));
            let defaults = arg.get_default_values().iter().filter(|default| !default.is_empty());
            meaning.extend(defaults.map(|default| format!(" [default: {}]", default.display())));
        }
        format!("| `{short}{arg}` | {meaning} |\n")
    };
    let rows: String = args.map(row).collect();
    if rows.is_empty() { rows } else { format!("\n| Argument | Meaning |\n|---|---|\n{rows}") }
}

fn page() -> String {
    let root = built();
    let shared = rows(flags(root.find_subcommand("whoami").unwrap()).filter(|arg| is_shared(arg)));
    let mut page = format!(
        "# Command reference\n\n\
         This page is generated from the commands' own help by `make test-rust`. [The command line](cli.md) shows how they\n\
         work together, and [Running Varve](running.md#settings) has the settings of the servers and of `cluster` and `fsck`.\n\n\
         ```text\n{}\n```\n\n\
         Every command that calls a gateway takes these. They are [settings](running.md#settings), as are `--parallel` and\n\
         the `--from` flags of `migrate`. No other flag here is read from a variable or a file.\n{shared}",
        crate::exit::CODES
    );
    for family in root.get_subcommands().filter(|it| !OF_OPERATORS.contains(&it.get_name()) && it.get_name() != "help")
    {
        for command in leaves(family) {
            let (name, about) = (command.get_bin_name().unwrap(), command.get_about().expect("every command has help"));
            let usage = command.clone().render_usage().to_string().replace("Usage: ", "");
            let own = rows(flags(command).filter(|arg| !is_shared(arg)));
            write!(page, "\n## {name}\n\n{about}.\n\n```text\n{usage}\n```\n{own}").unwrap();
        }
    }
    page
}

#[test]
fn the_reference_is_what_the_help_says() {
    let page = page();
    if std::fs::read_to_string(PAGE).ok().as_ref() != Some(&page) {
        std::fs::write(PAGE, page).unwrap();
        panic!("docs/cli-reference.md was out of date, and has been written again: commit it");
    }
}

#[test]
fn only_settings_have_variables_and_each_is_in_the_manual() {
    let root = built();
    let commands = OF_OPERATORS.iter().flat_map(|name| leaves(root.find_subcommand(name).unwrap()));
    let settings = Vec::from_iter(commands.flat_map(flags).filter(|arg| arg.get_long().is_some()));
    assert!(settings.iter().all(|arg| arg.get_env().is_some()));
    let settings = BTreeSet::from_iter(settings.into_iter().filter_map(Arg::get_long));
    let mut others = BTreeSet::new();
    for arg in leaves(&root).into_iter().flat_map(flags).filter(|arg| arg.get_env().is_some()) {
        let flag = arg.get_long().unwrap();
        assert_eq!(arg.get_env().unwrap(), &*format!("VARVE_{}", flag.replace('-', "_").to_uppercase()));
        others.extend((!is_shared(arg) && !settings.contains(flag)).then_some(flag));
    }
    assert_eq!(Vec::from_iter(others), ["from", "from-access-key-id", "from-secret-access-key", "parallel"]);
    let rows = include_str!("../../../docs/running.md").split("\n| `--").skip(1);
    assert_eq!(settings, rows.filter_map(|row| row.split('`').next()).collect());
}
