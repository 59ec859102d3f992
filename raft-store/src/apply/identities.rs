//! Users, groups, policies and keys, and the links between them. No change may leave the cluster without an admin.

use varve_proto::acl::Level;
use varve_proto::change_identities::{Kind as Change, MakeAdmin, Pair, SetAcl, SignIn};
use varve_proto::identity::Kind as Record;
use varve_proto::identity_name::Kind;
use varve_proto::refusal::Reason;
use varve_proto::{Acl, ChangeIdentities, EVERYONE, Group, Identity, IdentityName, Installation, Key, Link, User};

use super::installation;
use crate::keys;
use crate::query::identities::{find, linked};
use crate::records::{Records, Result, decode, refusal, required};
use crate::transaction::Transaction;

const ADMINS: &str = "Admins";
const FIRST_GROUPS: [(&str, Level); 4] =
    [("Viewers", Level::Read), ("Developers", Level::Write), ("SuperUsers", Level::Super), (ADMINS, Level::Admin)];

/// Returns what was created or changed, if that is one record.
pub fn change(txn: &mut Transaction<'_>, command: ChangeIdentities) -> Result<Identity> {
    let nothing = |()| Identity::default();
    let changed = match required(command.kind, "change")? {
        Change::Create(identity) => create(txn, identity),
        Change::UpdatePolicy(policy) => {
            let policy = Identity { kind: policy.kind, ..find(txn, &Kind::Policy.named(policy.name))? };
            save(txn, policy)
        }
        Change::Delete(name) => delete(txn, &name).and_then(|()| require_admin(txn)).map(nothing),
        Change::Link(pair) => ends(txn, pair).and_then(|(owner, item)| link(txn, &owner, &item, false)).map(nothing),
        Change::Unlink(pair) => {
            let (owner, item) = ends(txn, pair)?;
            if !txn.has(&keys::link(&owner, &item))? {
                return Err(refusal(Reason::IdentityNotFound, format!("{item} in {owner}")));
            }
            unlink(txn, &owner, &item);
            require_admin(txn).map(nothing)
        }
        Change::SetAcl(SetAcl { group, acl }) => {
            set_acl(txn, &group, acl).and_then(|()| require_admin(txn)).map(nothing)
        }
        Change::SignIn(command) => return sign_in(txn, command),
        Change::MakeAdmin(command) => make_admin(txn, command),
        Change::Reencrypt(command) => command.keys.into_iter().try_for_each(|key| reencrypt(txn, key)).map(nothing),
        Change::SwitchEncryption(key_id) => switch_encryption(txn, key_id).map(nothing),
    }?;
    installation::outdate_caches(txn)?;
    Ok(changed)
}

fn save(txn: &mut Transaction<'_>, identity: Identity) -> Result<Identity> {
    txn.put(keys::identity(&required(identity.full_name(), "kind")?), &identity);
    Ok(identity)
}

fn create(txn: &mut Transaction<'_>, identity: Identity) -> Result<Identity> {
    let name = required(identity.full_name(), "kind")?;
    if txn.has(&keys::identity(&name))? {
        return Err(refusal(Reason::IdentityExists, name.to_string()));
    }
    if let Some(key) = identity.key() {
        if key_id(key) != installation::load(txn)?.encryption_key_id {
            return Err(refusal(Reason::Stale, ""));
        }
        let user = Kind::User.named(&key.user);
        find(txn, &user)?;
        link(txn, &user, &name, false)?;
    }
    let identity = Identity { number: txn.next_number(keys::COUNTER)?, created_ms: txn.now_ms, ..identity };
    save(txn, identity)
}

fn create_unless_present(txn: &mut Transaction<'_>, name: &str, kind: Record) -> Result<()> {
    let identity = Identity::new(name, kind);
    if !txn.has(&keys::identity(&required(identity.full_name(), "kind")?))? {
        create(txn, identity)?;
    }
    Ok(())
}

fn delete(txn: &mut Transaction<'_>, name: &IdentityName) -> Result<()> {
    find(txn, name)?;
    txn.delete(keys::identity(name));
    for kind in [Kind::User, Kind::Group, Kind::Policy, Kind::Key] {
        for (other, _) in linked(txn, name, kind).collect::<Result<Vec<_>>>()? {
            unlink(txn, name, &other);
            if kind == Kind::Key {
                txn.delete(keys::identity(&other));
            }
        }
    }
    Ok(())
}

fn ends(txn: &Transaction<'_>, pair: Pair) -> Result<(IdentityName, IdentityName)> {
    let (owner, item) = required(pair.owner.zip(pair.item), "pair")?;
    let may_link =
        matches!((owner.kind(), item.kind()), (Kind::User, Kind::Group | Kind::Policy) | (Kind::Group, Kind::Policy));
    required(may_link.then_some(()), "pair")?;
    find(txn, &owner).and(find(txn, &item))?;
    Ok((owner, item))
}

fn link(txn: &mut Transaction<'_>, owner: &IdentityName, item: &IdentityName, provided: bool) -> Result<()> {
    let most = item.kind().most_for_one_owner();
    if !txn.has(&keys::link(owner, item))? && linked(txn, owner, item.kind()).nth(most - 1).transpose()?.is_some() {
        return Err(refusal(
            Reason::IdentityLimit,
            format!("{owner} may have at most {most} {}", item.kind().plural()),
        ));
    }
    txn.put(keys::link(owner, item), &Link { provided });
    txn.put(keys::link(item, owner), &Link { provided });
    Ok(())
}

fn unlink(txn: &mut Transaction<'_>, one: &IdentityName, other: &IdentityName) {
    txn.delete(keys::link(one, other));
    txn.delete(keys::link(other, one));
}

fn set_acl(txn: &mut Transaction<'_>, name: &str, acl: Option<Acl>) -> Result<()> {
    let found = find(txn, &Kind::Group.named(name))?;
    let group = Group { acl, ..found.group().cloned().unwrap_or_default() };
    save(txn, Identity { kind: Some(Record::Group(group)), ..found }).map(drop)
}

/// An admin counts only with a key, and only if no provider can take the membership away.
fn require_admin(txn: &Transaction<'_>) -> Result<()> {
    for record in txn.scan(keys::identities(Kind::Group).all()) {
        let group: Identity = decode(&record?.1)?;
        if group.group().and_then(|group| group.acl.as_ref()).is_some_and(|acl| acl.level() == Level::Admin) {
            for member in linked(txn, &Kind::Group.named(group.name), Kind::User) {
                let (user, link) = member?;
                if !link.provided && linked(txn, &user, Kind::Key).next().transpose()?.is_some() {
                    return Ok(());
                }
            }
        }
    }
    Err(refusal(Reason::LastAdmin, ""))
}

/// Most sign-ins change nothing, and those leave the gateways' caches alone.
fn sign_in(txn: &mut Transaction<'_>, SignIn { user, groups }: SignIn) -> Result<Identity> {
    let given = required(user, "user")?;
    let name = Kind::User.named(&given.name);
    let account = |identity: &Identity| identity.user().map(|user| (user.issuer.clone(), user.subject.clone()));
    let (user, mut changed) = match txn.get::<Identity>(&keys::identity(&name))? {
        None => (create(txn, given)?, true),
        Some(known) if account(&known) != account(&given) => {
            return Err(refusal(Reason::IdentityExists, name.to_string()));
        }
        Some(known) if known.kind == given.kind => (known, false),
        Some(known) => (save(txn, Identity { kind: given.kind, ..known })?, true),
    };
    for (group, link) in linked(txn, &name, Kind::Group).collect::<Result<Vec<_>>>()? {
        if link.provided && !groups.contains(&group.name) {
            unlink(txn, &name, &group);
            changed = true;
        }
    }
    for group in groups.into_iter().filter(|group| group != EVERYONE).map(|group| Kind::Group.named(group)) {
        if txn.has(&keys::identity(&group))? && !txn.has(&keys::link(&name, &group))? {
            link(txn, &name, &group, true)?;
            changed = true;
        }
    }
    if changed {
        installation::outdate_caches(txn)?;
    }
    Ok(user)
}

fn make_admin(txn: &mut Transaction<'_>, MakeAdmin { key, first, revoke_all_keys }: MakeAdmin) -> Result<Identity> {
    let identity = required(key, "key")?;
    let (key, is_new) = (required(identity.key(), "key")?, installation::load(txn)?.encryption_key_id.is_empty());
    if first && !is_new {
        return Err(refusal(Reason::IdentityExists, "an admin"));
    }
    if revoke_all_keys {
        for old in all_keys(txn)? {
            delete(txn, &Kind::Key.named(old.name))?;
        }
    }
    if is_new || revoke_all_keys {
        switch_encryption(txn, key_id(key).to_owned())?;
    }
    create_unless_present(txn, EVERYONE, Record::Group(Group::default()))?;
    for (name, level) in FIRST_GROUPS.into_iter().filter(|(name, _)| is_new || *name == ADMINS) {
        create_unless_present(txn, name, Record::Group(Group::default()))?;
        set_acl(txn, name, Some(Acl { level: level.into(), repositories: Vec::new() }))?;
    }
    create_unless_present(txn, &key.user, Record::User(User::default()))?;
    link(txn, &Kind::User.named(&key.user), &Kind::Group.named(ADMINS), false)?;
    create(txn, identity)
}

fn key_id(key: &Key) -> &str {
    key.secret.as_ref().map_or("", |secret| &secret.key_id)
}

fn all_keys(txn: &Transaction<'_>) -> Result<Vec<Identity>> {
    txn.scan(keys::identities(Kind::Key).all()).map(|record| Ok(decode(&record?.1)?)).collect()
}

fn reencrypt(txn: &mut Transaction<'_>, key: Identity) -> Result<()> {
    let stored = txn.get::<Identity>(&keys::identity(&Kind::Key.named(&key.name)))?;
    if stored.is_some_and(|stored| stored.number == key.number) { save(txn, key).map(drop) } else { Ok(()) }
}

fn switch_encryption(txn: &mut Transaction<'_>, encryption_key_id: String) -> Result<()> {
    if all_keys(txn)?.iter().filter_map(Identity::key).any(|key| key_id(key) != encryption_key_id) {
        return Err(refusal(Reason::Stale, ""));
    }
    let installation = Installation { encryption_key_id, ..installation::load(txn)? };
    txn.put(keys::INSTALLATION, &installation);
    Ok(())
}
