//! Reading and changing users, groups, policies and keys.

use prost::Message;
use varve_engine::change_identities::{Kind as Change, Pair, SetAcl};
use varve_engine::{
    Acl, AclLevel, Actor, EVERYONE, Error, Group, Identity, IdentityKind as Kind, IdentityName,
    IdentityRecord as Record, Key, Page, PageQuery, Policy, Result, Statement, User,
};
use varve_model::limits::{ACL_REPOSITORIES, DESCRIPTION_BYTES, IDENTITY_NAME_BYTES, POLICY_BYTES};
use varve_model::{Invalid, RepositoryName};

use crate::policy::{self, acl};
use crate::{Auth, KeyPair};

/// With a group's name after it, this names the policy that its ACL stands for, as in lakeFS.
pub const ACL_POLICY: &str = "ACL(_-_)";

/// What a policy can be attached to.
#[derive(Debug, Clone, Copy)]
pub enum Owner<'a> {
    User(&'a str),
    Group(&'a str),
}

impl Owner<'_> {
    fn name(self) -> IdentityName {
        match self {
            Self::User(name) => Kind::User.named(name),
            Self::Group(name) => Kind::Group.named(name),
        }
    }
}

/// A name goes in URLs and in ARNs, where `${user}` must not bring a wildcard.
pub(crate) fn check_name(kind: Kind, name: &str) -> std::result::Result<(), Invalid> {
    let what = format!("{} name", kind.as_str_name().to_lowercase());
    let is_plain = !name.contains(|c: char| c.is_control() || "/*?".contains(c)) && name.trim() == name;
    if !(1..=IDENTITY_NAME_BYTES).contains(&name.len()) || !is_plain || [".", ".."].contains(&name) {
        let rule =
            format!("use 1 to {IDENTITY_NAME_BYTES} bytes, with no '/', '*', '?', control character or outer space");
        return Err(Invalid::value(&what, name, rule));
    }
    if kind == Kind::Policy && name.starts_with(ACL_POLICY) {
        return Err(Invalid::value(&what, name, "it stands for a group's ACL, so set that instead"));
    }
    Ok(())
}

fn refuse_everyone(group: &str) -> Result<()> {
    let rule = "it stands for every user, so it cannot be deleted, be Admin, or have its members changed";
    if group == EVERYONE { Err(Invalid::value("group", group, rule).into()) } else { Ok(()) }
}

fn checked_policy(name: &str, statements: Vec<Statement>) -> Result<Identity> {
    check_name(Kind::Policy, name)?;
    let policy = Policy { statements };
    if policy.encoded_len() > POLICY_BYTES {
        return Err(Invalid(format!("a policy may have at most {POLICY_BYTES} bytes: split it")).into());
    }
    policy::check(&policy.statements)?;
    Ok(Identity::new(name, Record::Policy(policy)))
}

fn acl_policy(group: &Identity) -> Option<Identity> {
    let policy = Policy { statements: acl::statements(group.group()?.acl.as_ref()?) };
    Some(Identity {
        created_ms: group.created_ms,
        ..Identity::new([ACL_POLICY, &group.name].concat(), Record::Policy(policy))
    })
}

impl Auth {
    async fn change(&self, actor: &Actor, change: Change) -> Result<()> {
        self.engine.change_identities(actor, change).await.map(drop)
    }

    pub async fn create_user(&self, actor: &Actor, name: &str) -> Result<Identity> {
        check_name(Kind::User, name)?;
        self.engine.change_identities(actor, Change::Create(Identity::new(name, Record::User(User::default())))).await
    }

    pub async fn create_group(&self, actor: &Actor, name: &str, description: String) -> Result<Identity> {
        check_name(Kind::Group, name)?;
        if description.len() > DESCRIPTION_BYTES {
            return Err(Invalid(format!("a group's description may have at most {DESCRIPTION_BYTES} bytes")).into());
        }
        let group = Identity::new(name, Record::Group(Group { description, acl: None }));
        self.engine.change_identities(actor, Change::Create(group)).await
    }

    pub async fn create_policy(&self, actor: &Actor, name: &str, statements: Vec<Statement>) -> Result<Identity> {
        self.engine.change_identities(actor, Change::Create(checked_policy(name, statements)?)).await
    }

    pub async fn update_policy(&self, actor: &Actor, name: &str, statements: Vec<Statement>) -> Result<Identity> {
        self.engine.change_identities(actor, Change::UpdatePolicy(checked_policy(name, statements)?)).await
    }

    /// Its memberships and attachments go with it, and so do a user's keys.
    pub async fn delete(&self, actor: &Actor, name: IdentityName) -> Result<()> {
        match (name.kind(), name.name.strip_prefix(ACL_POLICY)) {
            (Kind::Policy, Some(group)) => return self.detach(actor, Owner::Group(group), &name.name).await,
            (Kind::Group, _) => refuse_everyone(&name.name)?,
            _ => {}
        }
        self.change(actor, Change::Delete(name)).await
    }

    pub async fn set_member(&self, actor: &Actor, group: &str, user: &str, is_member: bool) -> Result<()> {
        refuse_everyone(group)?;
        let pair = Pair { owner: Some(Kind::User.named(user)), item: Some(Kind::Group.named(group)) };
        self.change(actor, if is_member { Change::Link(pair) } else { Change::Unlink(pair) }).await
    }

    pub async fn attach(&self, actor: &Actor, owner: Owner<'_>, policy: &str) -> Result<()> {
        check_name(Kind::Policy, policy)?;
        self.change(actor, Change::Link(Pair { owner: Some(owner.name()), item: Some(Kind::Policy.named(policy)) }))
            .await
    }

    /// Detaching the policy that a group's ACL stands for removes the ACL.
    pub async fn detach(&self, actor: &Actor, owner: Owner<'_>, policy: &str) -> Result<()> {
        let change = match owner {
            Owner::Group(group) if policy.strip_prefix(ACL_POLICY) == Some(group) => {
                Change::SetAcl(SetAcl { group: group.to_owned(), acl: None })
            }
            _ => Change::Unlink(Pair { owner: Some(owner.name()), item: Some(Kind::Policy.named(policy)) }),
        };
        self.change(actor, change).await
    }

    /// With no scope, it is for all repositories.
    pub async fn set_acl(
        &self,
        actor: &Actor,
        group: &str,
        level: AclLevel,
        scope: Option<Vec<RepositoryName>>,
    ) -> Result<()> {
        if level == AclLevel::Admin {
            refuse_everyone(group)?;
        }
        match &scope {
            Some(_) if level == AclLevel::Admin => Err(Invalid("Admin cannot be scoped to repositories".into()))?,
            Some(names) if !(1..=ACL_REPOSITORIES).contains(&names.len()) => {
                Err(Invalid(format!("list 1 to {ACL_REPOSITORIES} repositories, or leave the list out to mean all")))?
            }
            _ => {}
        }
        let acl = Acl { level: level.into(), repositories: scope.iter().flatten().map(ToString::to_string).collect() };
        self.change(actor, Change::SetAcl(SetAcl { group: group.to_owned(), acl: Some(acl) })).await
    }

    pub async fn policy(&self, name: &str) -> Result<Identity> {
        let Some(group) = name.strip_prefix(ACL_POLICY) else {
            return self.engine.identity(Kind::Policy.named(name)).await;
        };
        let group = self.engine.identity(Kind::Group.named(group)).await?;
        acl_policy(&group).ok_or_else(|| Error::NotFound(Kind::Policy.named(name).to_string()))
    }

    /// A group's policies, its ACL among them.
    pub async fn policies_of_group(&self, name: &str, query: &PageQuery) -> Result<Page<Identity>> {
        let (name, all) = (Kind::Group.named(name), PageQuery { limit: usize::MAX, ..PageQuery::default() });
        let attached = self.engine.identities(Kind::Policy, Some(&name), &all).await?.items;
        Ok(page(attached.into_iter().chain(acl_policy(&self.engine.identity(name).await?)), query))
    }

    /// A user's policies and those of their groups, the ACLs among them.
    pub async fn effective_policies(&self, user: &str, query: &PageQuery) -> Result<Page<Identity>> {
        let principal = self.engine.principal(Kind::User.named(user)).await?;
        Ok(page(principal.policies.into_iter().chain(principal.groups.iter().filter_map(acl_policy)), query))
    }

    pub(crate) fn stored_key(&self, key_id: &str, user: &str, pair: &KeyPair, recovery: bool) -> Result<Identity> {
        let secret = Some(self.keyring.encrypt(key_id, pair.secret(), pair.id())?);
        Ok(Identity::new(pair.id(), Record::Key(Key { user: user.to_owned(), secret, recovery })))
    }

    /// The cluster says which secret encrypts, so that during a rotation every gateway can read what any has stored.
    pub async fn create_key(&self, actor: &Actor, user: &str, pair: &KeyPair) -> Result<Identity> {
        let create = async || {
            let key_id = self.engine.encryption_key_id().await?.unwrap_or_default();
            self.engine.change_identities(actor, Change::Create(self.stored_key(&key_id, user, pair, false)?)).await
        };
        match create().await {
            Err(Error::Stale) => create().await,
            other => other,
        }
    }

    /// Another user's key is not found.
    pub async fn key_of(&self, user: &str, id: &str) -> Result<Identity> {
        let key = self.engine.identity(Kind::Key.named(id)).await?;
        let is_theirs = key.key().is_some_and(|key| key.user == user);
        if is_theirs { Ok(key) } else { Err(Error::NotFound(Kind::Key.named(id).to_string())) }
    }
}

fn page(all: impl Iterator<Item = Identity>, query: &PageQuery) -> Page<Identity> {
    let mut found = Vec::from_iter(all.filter(|one| one.name.starts_with(&query.prefix) && one.name > query.after));
    found.sort_by(|one, other| one.name.cmp(&other.name));
    Page::cut(found, query.limit)
}
