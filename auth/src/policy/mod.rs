//! Judging a need by statements. Nothing here does I/O.

pub mod acl;
mod condition;
mod resource;

use std::net::IpAddr;

use varve_engine::{Principal, Statement};
use varve_model::Invalid;

use self::condition::Condition;
pub use self::resource::STORAGE_ARN;
use self::resource::{Pattern, Resource};
use crate::action::Actions;
use crate::{Action, Need};

/// Whom statements are compiled for.
pub struct Subject<'a> {
    pub user: &'a str,
    pub groups: Vec<&'a str>,
}

struct Rule {
    deny: bool,
    actions: Actions,
    resources: Vec<Pattern>,
    conditions: Vec<Condition>,
}

impl Rule {
    fn new(statement: &Statement, subject: &Subject<'_>) -> Result<Self, Invalid> {
        let matching = |action: &String| {
            Actions::matching(action).ok_or_else(|| Invalid::value("action", action, "no action has such a name"))
        };
        let actions = statement.actions.iter().map(matching).reduce(|all, more| Ok(all?.union(more?)));
        Ok(Self {
            deny: statement.deny,
            actions: actions.ok_or_else(|| Invalid("a statement needs an action".into()))??,
            resources: Pattern::all(&statement.resource, subject.user)?,
            conditions: statement
                .conditions
                .iter()
                .map(|one| Condition::new(one, subject))
                .collect::<Result<_, _>>()?,
        })
    }

    /// A deny of listing on a path looks as if it hid names.
    fn require_effect(self) -> Result<(), Invalid> {
        let on_objects = [Action::ReadObject, Action::WriteObject, Action::DeleteObject];
        let is_idle = self.resources.iter().all(Pattern::is_about_objects)
            && !on_objects.into_iter().any(|action| self.actions.contains(action));
        let cause = "on an object, only fs:ReadObject, fs:WriteObject and fs:DeleteObject can be denied";
        if self.deny && is_idle { Err(Invalid(cause.into())) } else { Ok(()) }
    }

    fn applies(&self, action: Action, source: IpAddr) -> bool {
        self.actions.contains(action) && self.conditions.iter().all(|condition| condition.holds(source))
    }
}

/// Such a deny would look as if it guarded tables.
fn refuse_catalog_deny(statement: &Statement) -> Result<(), Invalid> {
    let named = statement.actions.iter().find(|action| statement.deny && action.starts_with("catalog:"));
    let rule = "a table is guarded as the objects under _varve_tables/, so deny fs: actions on those";
    named.map_or(Ok(()), |action| Err(Invalid::value("action", action, rule)))
}

/// Refuses a policy that could not mean what its author thinks.
pub fn check(statements: &[Statement]) -> Result<(), Invalid> {
    if statements.is_empty() {
        return Err(Invalid("a policy needs a statement".into()));
    }
    let anyone = Subject { user: "user", groups: Vec::new() };
    statements.iter().zip(1..).try_for_each(|(statement, number)| {
        Rule::new(statement, &anyone)
            .and_then(Rule::require_effect)
            .and_then(|()| refuse_catalog_deny(statement))
            .map_err(|cause| Invalid(format!("statement {number}: {cause}")))
    })
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    Allowed,
    NotAllowed,
    Denied,
}

/// All the statements that bear on one user.
pub struct Rights {
    rules: Vec<Rule>,
    recovers: bool,
}

impl Rights {
    pub fn of(principal: &Principal) -> Result<Self, Invalid> {
        let user = principal.user.as_ref().map_or("", |user| &user.name);
        let subject = Subject { user, groups: principal.groups.iter().map(|group| group.name.as_str()).collect() };
        let acls = principal.groups.iter().filter_map(|group| group.group()?.acl.as_ref());
        let granted = Vec::from_iter(acls.flat_map(acl::statements).chain([acl::own_keys()]));
        let written =
            principal.policies.iter().filter_map(|policy| policy.policy()).flat_map(|policy| &policy.statements);
        let recovers = principal.key.as_ref().and_then(|key| key.key()).is_some_and(|key| key.recovery);
        Ok(Self { recovers, ..Self::new(granted.iter().chain(written), &subject)? })
    }

    fn new<'a>(statements: impl IntoIterator<Item = &'a Statement>, subject: &Subject<'_>) -> Result<Self, Invalid> {
        let rules = statements.into_iter().map(|statement| Rule::new(statement, subject));
        let mut rules = rules.collect::<Result<Vec<_>, _>>()?;
        rules.retain(|rule| rule.conditions.iter().all(|condition| condition.known() != Some(false)));
        rules.iter_mut().for_each(|rule| rule.conditions.retain(|condition| condition.known().is_none()));
        Ok(Self { rules, recovers: false })
    }

    /// For a prefix it errs only towards refusing: one pattern must allow all of it, and none may deny any.
    pub fn judge(&self, need: &Need, source: IpAddr) -> Verdict {
        let (resource, mut allowed) = (Resource::new(&need.resource, need.is_prefix), need.is_implied);
        for rule in self.rules.iter().filter(|rule| rule.applies(need.action, source)) {
            let mut patterns = rule.resources.iter();
            if !rule.deny {
                allowed = allowed || patterns.any(|pattern| pattern.covers(&resource));
            } else if patterns.any(|pattern| pattern.touches(&resource))
                && !(self.recovers && need.action.manages_identities())
            {
                return Verdict::Denied;
            }
        }
        if allowed { Verdict::Allowed } else { Verdict::NotAllowed }
    }

    /// Whether some resource might be allowed.
    pub fn allows_somewhere(&self, action: Action, source: IpAddr) -> bool {
        self.rules.iter().any(|rule| !rule.deny && rule.applies(action, source))
    }
}

#[cfg(test)]
mod tests;
