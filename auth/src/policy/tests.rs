use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use varve_engine::{Acl, AclLevel, IdentityKind, REPOSITORY_ARN, StatementCondition};
use varve_model::RepositoryName;

use super::Verdict::{Allowed, Denied, NotAllowed};
use super::*;

const HERE: IpAddr = IpAddr::V4(std::net::Ipv4Addr::new(10, 1, 2, 3));

fn lake() -> RepositoryName {
    "lake".parse().unwrap()
}

fn statement(deny: bool, action: &str, resource: &str) -> Statement {
    let resource = resource.replace("R:", REPOSITORY_ARN);
    Statement { deny, actions: vec![action.into()], resource, conditions: Vec::new() }
}

fn when(statement: Statement, operator: &str, key: &str, value: &str) -> Statement {
    let condition = StatementCondition { operator: operator.into(), key: key.into(), values: vec![value.into()] };
    Statement { conditions: vec![condition], ..statement }
}

fn rights(statements: &[Statement]) -> Rights {
    Rights::new(statements, &Subject { user: "reader", groups: vec!["*", "finance"] }).unwrap()
}

fn read(path: &str) -> Need {
    Action::ReadObject.on_object(&lake(), path)
}

#[test]
fn nothing_is_allowed_unless_said_and_a_deny_wins_in_any_order() {
    let mut statements = [statement(false, "fs:Read*", "R:la?e/*"), statement(true, "*", "R:lake/object/private/*")];
    for _ in 0..2 {
        let needs = [read("a"), read("private/a"), read("private"), Action::WriteObject.on_object(&lake(), "a")];
        assert_eq!(needs.map(|need| rights(&statements).judge(&need, HERE)), [Allowed, Denied, Allowed, NotAllowed]);
        statements.reverse();
    }
    assert_eq!(rights(&[]).judge(&read("a").unless_denied(), HERE), Allowed);
    assert_eq!(rights(&statements).judge(&read("").as_prefix(true).unless_denied(), HERE), Denied);
}

#[test]
fn a_star_for_the_repository_does_not_reach_into_the_path() {
    let public = rights(&[statement(false, "fs:*", "R:*/object/public/*")]);
    assert_eq!(public.judge(&read("public/a"), HERE), Allowed);
    assert_eq!(public.judge(&read("private/object/public/a"), HERE), NotAllowed);
    let private = rights(&[statement(false, "*", "*"), statement(true, "*", "R:*/object/private/*")]);
    let under = |prefix| private.judge(&read(prefix).as_prefix(true), HERE);
    assert_eq!(["public/", "priv", "private/a/", ""].map(under), [Allowed, Denied, Denied, Denied]);
}

#[test]
fn lists_and_the_users_name() {
    let own = rights(&[statement(false, "fs:*", r#"["R:lake/object/home/${user}/*", "R:lake/object/shared"]"#)]);
    let verdicts = ["home/reader/a", "home/other/a", "shared", "shared/a"].map(|path| own.judge(&read(path), HERE));
    assert_eq!(verdicts, [Allowed, NotAllowed, Allowed, NotAllowed]);
}

#[test]
fn conditions() {
    for (operator, key, value, holds) in [
        ("IpAddress", "SourceIp", "10.0.0.0/8", true),
        ("IpAddress", "SourceIp", "10.1.2.4", false),
        ("NotIpAddress", "SourceIp", "10.0.0.0/8", false),
        ("NotIpAddress", "SourceIp", "::/0", true),
        ("StringLike", "SourceIp", "10.1.*", true),
        ("StringLike", "User", "read*", true),
        ("StringNotLike", "Groups", "finance", false),
        ("StringNotLike", "Groups", "sales", true),
        ("StringLike", "Groups", "?", false),
    ] {
        let verdict = rights(&[when(statement(false, "*", "*"), operator, key, value)]).judge(&read("a"), HERE);
        assert_eq!(verdict == Allowed, holds, "{operator} {key} {value}");
    }
}

#[test]
fn a_policy_that_cannot_mean_what_it_says_is_refused() {
    let good = || statement(true, "fs:ReadObject", "*");
    for (bad, cause) in [
        (statement(true, "fs:ReadObjects", "*"), "invalid action"),
        (statement(true, "*", "lake/private/*"), "invalid resource"),
        (statement(true, "*", "arn:aws:s3:::lake"), "invalid resource"),
        (statement(true, "*", "arn:lakefs:fs::account:repository/lake"), "invalid resource"),
        (statement(true, "*", "arn:lakefs:fs:::repositories/lake"), "repository/ or namespace/"),
        (statement(true, "*", "R:lake/objects/private/*"), "object/, branch/ or tag/"),
        (statement(true, "*", "arn:lakefs:fs:::namespace/local://lake/*"), "must be spelt"),
        (statement(true, "fs:List*", "R:lake/object/private/*"), "on an object, only"),
        (statement(true, "*", "[]"), "no JSON list"),
        (statement(true, "*", "R:${group}/*"), "only variable"),
        (Statement { actions: Vec::new(), ..good() }, "needs an action"),
        (when(good(), "StringEquals", "User", "a"), "condition operator"),
        (when(good(), "StringLike", "Group", "a"), "condition key"),
        (when(good(), "IpAddress", "SourceIp", "10.0.0.0/33"), "invalid network"),
    ] {
        let error = check(&[good(), bad]).unwrap_err().to_string();
        assert!(error.starts_with("statement 2: ") && error.contains(cause), "{error}");
    }
    assert!(check(&[]).is_err());
    assert!(check(&[statement(false, "retention:*", "*")]).is_ok());
}

#[test]
fn a_scoped_acl_reaches_only_its_repositories_and_a_recovery_key_only_identities() {
    let acl = Acl { level: AclLevel::Super.into(), repositories: vec!["lake".into()] };
    let scoped = rights(&acl::statements(&acl));
    let needs = [
        Action::DeleteRepository.on_repository(&lake()),
        Action::ReadConfig.on_everything(),
        Action::ReadObject.on_object(&"lake-2".parse().unwrap(), "a"),
        Action::ImportFromStorage.on_storage("s3://bucket/repository/lake/a"),
    ];
    assert_eq!(needs.map(|need| scoped.judge(&need, HERE)), [Allowed, Allowed, NotAllowed, NotAllowed]);
    let locked = Rights { recovers: true, ..rights(&[statement(false, "*", "*"), statement(true, "*", "*")]) };
    let needs = [Action::DetachPolicy.on_identity(IdentityKind::Group, "*"), read("a")];
    assert_eq!(needs.map(|need| locked.judge(&need, HERE)), [Allowed, Denied]);
}

fn matches(pattern: &[char], text: &[char]) -> bool {
    match (pattern, text) {
        (['*', rest @ ..], _) => (0..=text.len()).any(|skipped| matches(rest, &text[skipped..])),
        ([wanted, rest @ ..], [given, more @ ..]) => (wanted == given || *wanted == '?') && matches(rest, more),
        _ => pattern.is_empty() && text.is_empty(),
    }
}

proptest! {
    #![proptest_config(Config { cases: 3000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn paths_match_as_by_brute_force_and_an_allowed_prefix_holds_no_refused_path(
        globs in prop::collection::vec((any::<bool>(), "[aé/*?]{0,4}"), 1..4),
        prefix in "[aé/]{0,3}",
        rests in prop::collection::vec("[aé/*]{0,3}", 8),
    ) {
        let statements = globs.iter().map(|(deny, glob)| statement(*deny, "*", &format!("R:*/object/{glob}")));
        let rights = rights(&Vec::from_iter(statements));
        let all_allowed = rights.judge(&read(&prefix).as_prefix(true), HERE) == Allowed;
        for path in rests.iter().map(|rest| format!("{prefix}{rest}")) {
            let chars = |text: &str| Vec::from_iter(text.chars());
            let any = |deny| globs.iter().any(|(is, glob)| *is == deny && matches(&chars(glob), &chars(&path)));
            let expected = if any(true) { Denied } else if any(false) { Allowed } else { NotAllowed };
            prop_assert_eq!(rights.judge(&read(&path), HERE), expected);
            prop_assert!(!all_allowed || expected == Allowed);
        }
    }
}

#[test]
fn damaged_statements_are_refused_or_can_be_judged() {
    let samples = [
        "fs:Read* R:la?e/object/${user}/* IpAddress SourceIp 10.0.0.0/8",
        r#"fs:* ["R:*/object/a*b","R:lake/branch/*"] NotIpAddress SourceIp ::1"#,
    ];
    varve_mutation::text(&samples, |text| {
        let [action, resource, operator, key, value] = Vec::from_iter(text.splitn(5, ' '))[..] else { return false };
        let statements = [false, true].map(|deny| when(statement(deny, action, resource), operator, key, value));
        let judge = |()| [false, true].map(|whole| rights(&statements).judge(&read("a/b").as_prefix(whole), HERE));
        check(&statements).map(judge).is_ok()
    });
}

#[test]
fn what_this_version_does_not_judge_neither_guards_nor_grants() {
    assert!(check(&[statement(false, "catalog:*", "*")]).is_ok());
    assert!(check(&[statement(true, "catalog:DeleteTable", "*")]).unwrap_err().0.contains("_varve_tables/"));
    assert!(acl::statements(&Acl { level: 4, repositories: Vec::new() }).is_empty());
}
