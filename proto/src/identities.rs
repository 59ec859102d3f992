//! Naming and taking apart the records of users, groups, policies and keys.

use std::fmt;

use varve_model::limits::{GROUPS_OF_A_USER, KEYS_OF_A_USER, POLICIES_ATTACHED};

use crate::identity::Kind as Record;
use crate::identity_name::Kind;
use crate::{Group, Identity, IdentityName, Key, Policy, User};

/// The group that every user is in. No other name may hold this character.
pub const EVERYONE: &str = "*";

impl Kind {
    pub fn named(self, name: impl Into<String>) -> IdentityName {
        IdentityName { kind: self.into(), name: name.into() }
    }

    pub fn plural(self) -> &'static str {
        match self {
            Self::User => "users",
            Self::Group => "groups",
            Self::Policy => "policies",
            Self::Key => "keys",
        }
    }

    /// How many of these a user or a group may have.
    pub fn most_for_one_owner(self) -> usize {
        match self {
            Self::User => usize::MAX,
            Self::Group => GROUPS_OF_A_USER,
            Self::Policy => POLICIES_ATTACHED,
            Self::Key => KEYS_OF_A_USER,
        }
    }
}

impl fmt::Display for IdentityName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {:?}", self.kind().as_str_name().to_lowercase(), self.name)
    }
}

impl Identity {
    /// The state machine gives it its number and time.
    pub fn new(name: impl Into<String>, kind: Record) -> Self {
        Self { name: name.into(), kind: Some(kind), ..Self::default() }
    }

    pub fn full_name(&self) -> Option<IdentityName> {
        let kind = match self.kind.as_ref()? {
            Record::User(_) => Kind::User,
            Record::Group(_) => Kind::Group,
            Record::Policy(_) => Kind::Policy,
            Record::Key(_) => Kind::Key,
        };
        Some(kind.named(&self.name))
    }

    pub fn user(&self) -> Option<&User> {
        if let Some(Record::User(user)) = &self.kind { Some(user) } else { None }
    }

    pub fn group(&self) -> Option<&Group> {
        if let Some(Record::Group(group)) = &self.kind { Some(group) } else { None }
    }

    pub fn policy(&self) -> Option<&Policy> {
        if let Some(Record::Policy(policy)) = &self.kind { Some(policy) } else { None }
    }

    pub fn key(&self) -> Option<&Key> {
        if let Some(Record::Key(key)) = &self.kind { Some(key) } else { None }
    }
}
