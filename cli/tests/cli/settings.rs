//! Settings, as far as they can be tested without a server. The rest is in `compat-tests`.

use std::process::Command;

/// Returns what the command printed, on either stream.
fn varve(args: &[&str], config: &str) -> String {
    let directory = tempfile::tempdir().unwrap();
    std::fs::write(directory.path().join("varve.toml"), config).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_varve"));
    let output =
        command.args(args).env_clear().env("VARVE_CONFIG", "varve.toml").current_dir(&directory).output().unwrap();
    assert_eq!(std::fs::read_dir(&directory).unwrap().count(), 1, "a refused command must create nothing");
    String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
}

#[test]
fn a_file_can_give_required_flags_and_lists_however_it_was_saved() {
    let plain =
        "cluster_secret = \"hidden\"\nnodes = [\"127.0.0.1:1\", \"127.0.0.1:2\"]\ndata-dir = \"for another command\"\n";
    for config in [plain.to_owned(), format!("\u{FEFF}{}", plain.replace('\n', "\r\n"))] {
        let said = varve(&["cluster", "status"], &config);
        assert!(
            said.starts_with("error: no node answered") && said.contains(":1: ") && said.contains(":2: "),
            "{said}"
        );
        assert!(!varve(&["cluster", "status", "--help"], &config).contains("hidden"));
    }
}

#[test]
fn a_file_can_set_a_switch_but_cannot_consent() {
    assert!(varve(&["gateway", "--help"], "log-requests = true\njson = 1").contains("--log-requests"));
    assert!(varve(&["repo", "delete", "lake"], "yes = true").contains("unknown key \"yes\""));
}

#[test]
fn bad_settings_are_named() {
    let first_line =
        |args: &str, config: &str| varve(&Vec::from_iter(args.split(' ')), config).lines().next().unwrap().to_owned();
    let said = [
        first_line("serve", "\nencryption-secret = hidden"),
        first_line("serve", "[serve]\nlisten = \"127.0.0.1:1\"").split(';').next().unwrap().to_owned(),
        first_line("serve", "data-dir = \"a\"\ndata_dir = \"b\""),
        first_line("serve", "listen = 8000"),
        first_line("serve", "request-timeout = 15"),
        first_line("serve --blockstore /tmp/lake", ""),
        first_line("serve --backup-interval 0s", ""),
        first_line("serve --admin-listen 127.0.0.1:0", "").split(':').take(2).collect::<Vec<_>>().join(":"),
        first_line("cluster verify", ""),
        first_line("fsck --data-dir absent --blockstore file:///absent", ""),
        first_line("cluster backup --nodes 127.0.0.1:1", ""),
        first_line("cluster restore --data-dir new --file absent", ""),
        first_line("serve --admin-access-key-id only", ""),
        first_line("serve", "trace-sample-ratio = 1.5"),
        first_line("serve --otlp-endpoint collector:4318", ""),
        first_line("serve --log-format xml", ""),
        first_line("node --data-dir d --listen 127.0.0.1:1 --peers 127.0.0.1:1", ""),
        first_line("serve --gc-min-age 24", ""),
        first_line("gc set-rules lake --branch-days main", ""),
        first_line("inventory s3://lake/main", ""),
    ];
    insta::assert_snapshot!(said.join("\n"), @r#"
    error: in the config file "varve.toml": line 2 is not valid TOML: string values must be quoted, expected literal string
    error: in the config file "varve.toml": unknown key "serve"
    error: in the config file "varve.toml": "data_dir" is given twice, with '-' and with '_'
    error: invalid value '8000' for '--listen <HOST:PORT>': invalid address "8000": it must be HOST:PORT
    error: invalid value '15' for '--request-timeout <DURATION>': it must be a duration from 100ms to 10m, such as 15s
    error: cannot open the blockstore: invalid location "/tmp/lake": it must be file:///directory, s3://bucket/prefix, gs://bucket/prefix, az://container/prefix or https://account.blob.core.windows.net/container/prefix
    error: invalid value '0s' for '--backup-interval <DURATION>': it must be "off", or a duration from 1s to 365d, such as 15m
    error: the cluster secret is missing
    error: no cluster is named: give --nodes, or the --data-dir of a `varve serve` that is not running
    error: "absent" is not a Varve data directory
    error: say where the backup is to go: give --file or --blockstore
    error: cannot read "absent": No such file or directory (os error 2)
    error: VARVE_ADMIN_ACCESS_KEY_ID and VARVE_ADMIN_SECRET_ACCESS_KEY must be set together
    error: invalid value '1.5' for '--trace-sample-ratio <RATIO>': it must be a number from 0 to 1
    error: invalid value 'collector:4318' for '--otlp-endpoint <URL>': it must be a URL such as http://collector:4318
    error: invalid value 'xml' for '--log-format <FORMAT>': it must be text or json
    error: the cluster secret is missing: set VARVE_CLUSTER_SECRET to the same random text for every node and gateway
    error: invalid value '24' for '--gc-min-age <DURATION>': it must be a duration from 0s to 36500d, such as 24h
    error: invalid value 'main' for '--branch-days <BRANCH=DAYS,…>': it must be a branch and its days, such as main=30
    error: invalid value 's3://lake/main' for '<REF>': it must be varve://REPOSITORY/REF/PATH
    "#);
}
