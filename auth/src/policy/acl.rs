//! The policy that an ACL stands for.

use varve_engine::{Acl, AclLevel, REPOSITORY_ARN, Statement};

const READ: &[&str] = &["fs:List*", "fs:Read*", "pr:List*", "pr:Read*"];
const WRITE: &[&str] = &[
    "fs:WriteObject",
    "fs:DeleteObject",
    "fs:CreateCommit",
    "fs:CreateBranch",
    "fs:DeleteBranch",
    "fs:RevertBranch",
    "fs:CreateTag",
    "fs:DeleteTag",
    "pr:*",
    "branches:Get*",
    "ci:Read*",
    "retention:Get*",
];
const SUPER: &[&str] = &["fs:*"];

fn allow(actions: &[&str], resource: String) -> Statement {
    Statement { actions: actions.iter().map(|&action| action.into()).collect(), resource, ..Statement::default() }
}

/// What every user has, with no group or policy at all.
pub fn own_keys() -> Statement {
    allow(&["auth:*Credentials"], "arn:lakefs:auth:::user/${user}".into())
}

pub fn statements(acl: &Acl) -> Vec<Statement> {
    // A level that a later version has added grants nothing here.
    let Ok(level) = AclLevel::try_from(acl.level) else { return Vec::new() };
    let actions = match level {
        AclLevel::Read => READ.to_vec(),
        AclLevel::Write => [READ, WRITE].concat(),
        AclLevel::Super => [READ, WRITE, SUPER].concat(),
        AclLevel::Admin => vec!["*"],
    };
    if acl.repositories.is_empty() {
        return vec![allow(&actions, "*".into())];
    }
    // No place in the blockstore is among these, so a scoped group cannot import its way into other data.
    let scope =
        acl.repositories.iter().flat_map(|name| ["", "/*"].map(|inside| [REPOSITORY_ARN, name, inside].concat()));
    vec![allow(&actions, serde_json::Value::from_iter(scope).to_string()), allow(&["fs:ReadConfig"], "*".into())]
}
