use std::time::Duration;

use proptest::prelude::*;
use serde_json::json;

use super::*;
use crate::event::Subject;

const FILE: &str = "\
name: Good files
description: déjà vu
on:
  pre-merge:
    branches: [main, 'release/*', 1.10, 'v[^0]']
  post-commit:
hooks:
  - id: notify
    type: webhook
    if: true
    properties: &call
      url: http://hooks.example/a
      timeout: 1m30.5s
      query_params: {list: [no, 010], one: '{{ ENV.X }}'}
  - id: again
    type: webhook
    properties:
      <<: *call
      timeout: 2s
  - id: check
    type: lua
    properties:
      script: |
        print(1)
        print(2)
      args: {on: yes, limit: 3, none: null}
";

fn remarks(text: &str) -> String {
    match validate(text.as_bytes()) {
        Ok(warnings) => Vec::from_iter(warnings.iter().map(|warning| format!("warning: {warning}"))).join("\n"),
        Err(fault) => fault.to_string(),
    }
}

#[test]
fn a_file_means_the_same_however_it_was_saved() {
    let crlf = FILE.replace('\n', "\r\n");
    let utf16 = Vec::from_iter(format!("\u{FEFF}{crlf}").encode_utf16().flat_map(u16::to_le_bytes));
    let texts = [
        FILE.into(),
        format!("\u{FEFF}{crlf}"),
        FILE.replace('\n', "\r"),
        format!("---\n{FILE}...\n"),
        format!("{FILE}---\n"),
        crlf,
    ];
    for bytes in texts.map(String::into_bytes).into_iter().chain([utf16]) {
        let (action, warnings) = Action::parse(&bytes).unwrap();
        assert_eq!((action.name.as_str(), &warnings[..]), ("Good files", &[][..]));
        let merges = |branch| action.is_for(Event::Pre(Subject::Merge), branch);
        assert!(
            ["main", "release/1/2", "1.10", "v1"].map(merges) == [true; 4] && ["1.1", "v0"].map(merges) == [false; 2]
        );
        assert!(action.is_for(Event::Post(Subject::Commit), "any") && !action.is_for(Event::PrepareCommit, "main"));

        let [Kind::Webhook(first), Kind::Webhook(again), Kind::Lua(script)] =
            [0, 1, 2].map(|at| &action.hooks[at].kind)
        else {
            panic!()
        };
        assert_eq!((first.timeout, again.timeout), (Duration::from_millis(90_500), Duration::from_secs(2)));
        assert_eq!(
            json!(Vec::from_iter(again.query.iter().map(|(name, value)| [name, &**value]))),
            json!([["list", "no"], ["list", "010"], ["one", "{{ ENV.X }}"]])
        );
        assert!(matches!(&script.source, Source::Inline { text, .. } if text == "print(1)\nprint(2)\n"));
        assert_eq!(script.args, json!({ "on": "yes", "limit": 3, "none": null }));
        assert_eq!([0, 1].map(|at| action.hooks[at].condition.holds(true)), [true, false]);
    }
}

#[test]
fn a_mistake_is_named_with_its_line() {
    let changes = [
        ("name: Good files\n", ""),
        ("Good files", "Good/files"),
        ("pre-merge", "pre-marge"),
        ("pre-merge", "pre-create-tag"),
        ("[main, 'release/*', 1.10, 'v[^0]']", "main"),
        ("'release/*'", "'release/[a'"),
        ("branches", "branch"),
        ("hooks:", "hook:"),
        ("id: again", "id: notify"),
        ("id: again", "id: 9 lives"),
        ("  - id: check\n", "  - description: x\n"),
        ("type: lua", "type: python"),
        ("if: true", "if: always()"),
        ("http://hooks.example/a", "hooks.example/a"),
        ("      url: http://hooks.example/a\n", ""),
        ("2s", "soon"),
        ("2s", "2"),
        ("2s", "0s"),
        ("timeout: 2s", "headers: {a b: c}"),
        ("timeout: 2s", "headers: {a: \"b\\nc\"}"),
        ("script: |", "scripts: |"),
        ("print(2)", "print(2"),
        ("{on: yes, limit: 3, none: null}", "[1]"),
        ("    type: lua", "\ttype: lua"),
        ("description: déjà vu", "name: twice"),
        ("'{{ ENV.X }}'", "{{ ENV.X }}"),
        ("name: Good", "name:\u{A0}Good"),
        ("*call", "*other"),
        ("1.10", &format!("&p '{}', *p", "{a,b}".repeat(6) + &"c".repeat(30))),
        ("list: [no, 010]", &format!("{}: [{}]", "k".repeat(1000), "1,".repeat(70))),
    ];
    let said = changes.map(|(from, to)| remarks(&FILE.replacen(from, to, 1)));
    insta::assert_snapshot!(said.join("\n"), @r#"
    line 1: the file must have 'name'
    line 1: 'name' is 'Good/files', and must be 2 to 256 ASCII letters, digits, spaces, '.', '-' and '_', and start with no space, '.' or '-'
    line 4: 'pre-marge' is not an event: use prepare-commit, or pre- or post- and one of commit, merge, revert, cherry-pick, create-branch, delete-branch, create-tag, delete-tag
    line 5: pre-create-tag has no branch, so it takes no 'branches'
    line 5: 'branches' must be a list
    line 5: invalid branch pattern "release/[a": a '[' needs characters and a ']'
    warning: line 5: 'branch' is not a known key
    line 7: 'hook' is not a known key, and the file must have 'hooks'
    line 15: 'id' is 'notify', as an earlier hook's is
    line 15: 'id' is '9 lives', and must be 2 to 256 ASCII letters, digits, '-' and '_', and start with a letter or '_'
    line 20: a hook must have 'id'
    line 21: 'type' is 'python', and must be lua, webhook or airflow
    line 10: 'if' must be success(), failure(), true or false, which !, && and || can combine
    line 12: 'url' is invalid: a URL must start with http:// or https://, and name a host
    line 12: 'properties' must have 'url'
    line 19: 'timeout' must be a duration such as 30s or 1m30s
    warning: line 19: 'timeout' has no unit, as in 30s, so it is ignored and one minute applies
    warning: line 19: 'timeout' is taken as 12h, which is the longest
    line 19: 'a b' is not a name that a header can have
    line 19: 'a' has a line break or a control character, which a header cannot
    line 23: 'properties' must have 'script' or 'script_path'
    line 24: in the script check:3: ')' expected (to close '(' at line 2) near <eof>
    line 26: 'args' must be a map of keys and values
    line 21: invalid YAML: indent with spaces, and not with tabs
    line 2: invalid YAML: duplicate mapping key `name` is not allowed here
    line 14: invalid YAML: text that starts with {{ needs quotes
    line 1: invalid YAML: there is a no-break space where a plain one belongs
    line 18: invalid YAML: reference to unknown value
    line 5: an item of 'branches' takes the file's patterns past 4096 characters
    line 14: 'kkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkk' takes the names and values past 64 KiB
    "#);
}

#[test]
fn what_is_no_document_is_refused() {
    let level = |n: usize| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(10));
    let many = format!("a0: &a0 x\n{}", String::from_iter((1..12).map(level)));
    let long = format!("a: &a {}\nb: [{}]", "x".repeat(100_000), "*a,".repeat(5000));
    let texts =
        ["", "# nothing", "[1]", &format!("{FILE}---\n{FILE}"), &many, &long, &"[".repeat(9999), &"#".repeat(300_000)];
    let latin1 = Action::parse(b"name: a\ndescription: caf\xE9\n").err().unwrap().to_string();
    insta::assert_snapshot!(texts.map(remarks).join("\n") + "\n" + &latin1, @r#"
    line 1: the file is empty
    line 1: the file is empty
    line 1: the file must be a map of keys and values
    line 28: a second document: give each action its own file
    line 6: invalid YAML: it is too large, with its aliases written out
    line 2: invalid YAML: it is too large, with its aliases written out
    line 1: invalid YAML: recursion limit exceeded
    an action file may have at most 256 KiB
    line 2: the text is not UTF-8: save it as UTF-8
    "#);
}

#[test]
fn a_file_with_another_ending_is_an_action_if_it_looks_like_one() {
    let names = ["a/b.YML", "a/README.md", "a/b.lua", "a/b", "a/b.yaml.txt"];
    assert_eq!(names.map(is_action_by_name), [Some(true), Some(false), Some(false), None, None]);
    let texts =
        [FILE, "\u{FEFF}on: [broken", r#"{"name": "a", "hooks": []}"#, "{name: a, on: {}}", "Notes on: hooks", ""];
    assert_eq!(texts.map(|text| looks_like_action(text.as_bytes())), [true, true, true, true, false, false]);
    assert!(looks_like_action(&Vec::from_iter("\u{FEFF}on:".encode_utf16().flat_map(u16::to_le_bytes))));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), cases: 500, ..ProptestConfig::default() })]

    #[test]
    fn a_damaged_file_is_accepted_or_gets_one_line_of_text(at in 0..FILE.len(), gone in 0..9usize, text in "[-:&*!|>{}\\[\\]'\"#%\\n\\t é0\\x00]{0,4}") {
        let damaged = [&FILE[..FILE.floor_char_boundary(at)], &text, &FILE[FILE.floor_char_boundary(at + gone)..]].concat();
        if let Err(Remark { line, text }) = Action::parse(damaged.as_bytes()) {
            prop_assert!(!text.contains(char::is_control), "{text:?}");
            prop_assert!(line.is_some_and(|line| line as usize <= damaged.lines().count() + 1), "{line:?}: {text}");
        }
    }
}

#[test]
fn damaged_files_are_refused_or_can_be_used() {
    let airflow = "name: ab\non: {post-merge: }\nhooks:\n- id: ab\n  type: airflow\n  if: failure() || !(success() && true)\n  \
        properties: {url: 'http://a.example', dag_id: d, username: u, password: '{{ ENV.P }}', dag_conf: {a: [1]}}\n";
    let wide = Vec::from_iter("\u{FEFF}".encode_utf16().chain(airflow.encode_utf16()).flat_map(u16::to_le_bytes));
    let trial = varve_mutation::Trial { cases: 5000, memory_bytes: 32 << 20 };
    trial.bytes(&[FILE.as_bytes(), airflow.as_bytes(), &wide], |bytes| {
        looks_like_action(bytes);
        Action::parse(bytes).map(|(file, _)| file.is_for(Event::named("pre-merge").unwrap(), "release/1")).is_ok()
    });
}

#[test]
fn nesting_is_bounded_even_through_aliases() {
    let nested = |depth, inside: &str| format!("{}{inside}{}", "[".repeat(depth), "]".repeat(depth));
    let chain = String::from_iter((1..40).map(|n| format!("a{n}: &a{n} {}\n", nested(20, &format!("*a{}", n - 1)))));
    assert!(remarks(&format!("{FILE}extra: {}", nested(31, "1"))).starts_with("warning"));
    for extra in [format!("extra: {}", nested(32, "1")), format!("a0: &a0 1\n{chain}")] {
        assert!(remarks(&format!("{FILE}{extra}")).contains("more than 32 deep"));
    }
}
