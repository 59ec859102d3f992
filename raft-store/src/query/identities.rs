use std::collections::BTreeSet;

use prost::Message;
use varve_model::limits::PRINCIPAL_BYTES;
use varve_proto::identity_name::Kind;
use varve_proto::refusal::Reason;
use varve_proto::{EVERYONE, Identities, Identity, IdentityName, KeyRange, Link, ListIdentities, Principal};

use crate::keys;
use crate::records::{Budget, Records, Result, View, decode, refusal, text};

pub fn find(records: &impl Records, name: &IdentityName) -> Result<Identity> {
    records.get(&keys::identity(name))?.ok_or_else(|| refusal(Reason::IdentityNotFound, name.to_string()))
}

/// Those of one kind that are linked to `name`.
pub fn linked<'a, R: Records>(
    records: &'a R,
    name: &IdentityName,
    kind: Kind,
) -> impl Iterator<Item = Result<(IdentityName, Link)>> + use<'a, R> {
    let links = keys::links(name, kind);
    records.scan(links.all()).map(move |record| {
        let (key, link) = record?;
        Ok((kind.named(text(links.suffix(&key))?), decode(&link)?))
    })
}

pub fn list(view: &View<'_>, query: ListIdentities) -> Result<Identities> {
    let kind = query.kind();
    let table = match &query.of {
        Some(owner) => find(view, owner).map(|_| keys::links(owner, kind))?,
        None => keys::identities(kind),
    };
    let (mut identities, mut budget) = (Vec::new(), Budget::new(query.limit));
    for record in view.scan(table.range(&KeyRange { start: query.start, end: query.end })) {
        let name = text(table.suffix(&record?.0))?;
        let identity = find(view, &kind.named(&name))?;
        if !budget.admit(identity.encoded_len()) {
            return Ok(Identities { identities, resume: Some(name.into()) });
        }
        identities.push(identity);
    }
    Ok(Identities { identities, resume: None })
}

/// `name` is a user's or a key's.
pub fn principal(view: &View<'_>, name: IdentityName) -> Result<Principal> {
    let key = (name.kind() == Kind::Key).then(|| find(view, &name)).transpose()?;
    let name = Kind::User.named(key.as_ref().and_then(Identity::key).map_or(&name.name, |key| &key.user));
    let user = find(view, &name)?;
    let names = |owner: &IdentityName, kind| linked(view, owner, kind).map(|found| Ok(found?.0.name));
    let groups = names(&name, Kind::Group).chain([Ok(EVERYONE.to_owned())]).collect::<Result<BTreeSet<_>>>()?;
    let owners = groups.iter().map(|group| Kind::Group.named(group)).chain([name.clone()]);
    let policies = owners.flat_map(|owner| names(&owner, Kind::Policy)).collect::<Result<BTreeSet<_>>>()?;
    let mut bytes = 0;
    let mut load = |kind: Kind, names: BTreeSet<String>| {
        let found = names.into_iter().map(|other| {
            let identity = find(view, &kind.named(other))?;
            bytes += identity.encoded_len();
            let limit = || format!("{name} has over {PRINCIPAL_BYTES} bytes of groups and policies: detach some");
            if bytes > PRINCIPAL_BYTES { Err(refusal(Reason::IdentityLimit, limit())) } else { Ok(identity) }
        });
        found.collect::<Result<_>>()
    };
    Ok(Principal { user: Some(user), key, groups: load(Kind::Group, groups)?, policies: load(Kind::Policy, policies)? })
}
