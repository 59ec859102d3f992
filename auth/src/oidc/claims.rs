//! From an ID token's claims to a user and their groups.

use std::collections::BTreeSet;
use std::str::FromStr;

use serde_json::Value;
use varve_engine::change_identities::SignIn;
use varve_engine::{Identity, IdentityKind, IdentityRecord, User};
use varve_model::Invalid;
use varve_model::limits::DESCRIPTION_BYTES;

use super::ProviderSettings;
use crate::directory::check_name;

/// `THEIRS=OURS`: a value of the groups claim, and a group that it puts a user in.
#[derive(Debug, Clone)]
pub struct GroupMapping {
    theirs: String,
    ours: String,
}

impl FromStr for GroupMapping {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let pair = text.rsplit_once('=').map(|(theirs, ours)| (theirs.trim(), ours.trim()));
        let pair = pair.filter(|(theirs, _)| !theirs.is_empty());
        let (theirs, ours) = pair.ok_or_else(|| Invalid::value("group mapping", text, "it must be THEIRS=OURS"))?;
        check_name(IdentityKind::Group, ours).map(|()| Self { theirs: theirs.into(), ours: ours.into() })
    }
}

/// A name may have dots of its own, as a URL has, or else they lead into objects.
fn claim<'a>(claims: &'a Value, name: &str) -> &'a Value {
    claims.get(name).unwrap_or_else(|| name.split('.').fold(claims, |inside, part| &inside[part]))
}

pub fn account(claims: &Value, settings: &ProviderSettings) -> Result<SignIn, String> {
    let text = |name: &str| claim(claims, name).as_str().filter(|text| (1..=DESCRIPTION_BYTES).contains(&text.len()));
    let required = |name: &str| text(name).ok_or_else(|| format!("the provider's token has no claim {name:?}"));
    let name = required(&settings.user_claim)?;
    if settings.user_claim == "email" && [Value::from(false), "false".into()].contains(&claims["email_verified"]) {
        return Err("the provider has not verified this email address".into());
    }
    check_name(IdentityKind::User, name).map_err(|invalid| invalid.0)?;
    let [friendly_name, email] = ["name", "email"].map(|name| text(name).unwrap_or_default().to_owned());
    let user = User { issuer: settings.issuer.to_string(), subject: required("sub")?.to_owned(), friendly_name, email };

    let theirs = match claim(claims, &settings.groups_claim) {
        Value::Array(values) => values.iter().filter_map(Value::as_str).collect(),
        other => BTreeSet::from_iter(other.as_str()),
    };
    let mapped = settings.group_map.iter().filter(|mapping| theirs.contains(mapping.theirs.as_str()));
    let same = theirs.iter().copied().filter(|_| settings.group_map.is_empty());
    let ours = mapped
        .map(|mapping| mapping.ours.as_str())
        .chain(same)
        .chain(settings.default_groups.iter().map(|name| name.trim()));
    let groups = BTreeSet::from_iter(ours.filter(|name| check_name(IdentityKind::Group, name).is_ok()));
    Ok(SignIn {
        user: Some(Identity::new(name, IdentityRecord::User(user))),
        groups: groups.into_iter().map(Into::into).collect(),
    })
}
