//! Users, groups and keys, where gateways race each other or an operator.

use insta::assert_snapshot;
use varve_proto as pb;
use varve_proto::change_identities::{Kind as Change, MakeAdmin, Pair, Reencrypt, SignIn};
use varve_proto::command::Kind as C;
use varve_proto::identity::Kind as Record;
use varve_proto::identity_name::Kind;
use varve_proto::query::Kind as Q;

use crate::script::Script;

impl Script {
    fn change(&mut self, what: &str, change: Change) -> pb::Identity {
        match self.run(what, C::ChangeIdentities(pb::ChangeIdentities { kind: Some(change) })) {
            pb::outcome::Kind::Identity(identity) => identity,
            _ => pb::Identity::default(),
        }
    }

    fn cache_version(&self) -> u64 {
        let pb::answer::Kind::Installation(installation) = self.ask(Q::Installation(pb::Empty {})) else { panic!() };
        installation.cache_version
    }
}

/// `secret` is the id of what encrypted it.
fn key(id: &str, user: &str, secret: &str) -> pb::Identity {
    let secret = Some(pb::Ciphertext { key_id: secret.into(), ..Default::default() });
    pb::Identity::new(id, Record::Key(pb::Key { user: user.into(), secret, recovery: false }))
}

fn admin(key: pb::Identity, first: bool) -> Change {
    Change::MakeAdmin(MakeAdmin { key: Some(key), first, revoke_all_keys: false })
}

fn with_admin() -> (Script, pb::Identity) {
    let mut s = Script::new();
    let first = s.change("first admin", admin(key("a", "root", "old"), true));
    (s, first)
}

#[test]
fn a_refused_change_leaves_nothing_behind() {
    let (mut s, _) = with_admin();
    let version = s.cache_version();
    s.change("another first", admin(key("b", "other", "old"), true));
    s.change("recover with a key that exists", admin(key("a", "other", "old"), false));
    s.change("delete the admin", Change::Delete(Kind::User.named("root")));
    s.change("key of nobody", Change::Create(key("c", "other", "old")));
    s.note(Q::Principal(Kind::Key.named("a")));
    s.note(Q::Principal(Kind::User.named("other")));
    assert_eq!(s.cache_version(), version);
    assert_snapshot!(s.transcript, @r#"
    first admin: ok
    another first: IdentityExists an admin
    recover with a key that exists: IdentityExists key "a"
    delete the admin: LastAdmin
    key of nobody: IdentityNotFound user "other"
      -> root in ["*", "Admins"] with []
      -> IdentityNotFound user "other"
    "#);
}

#[test]
fn no_key_is_left_under_the_old_secret_and_none_comes_back() {
    let (mut s, first) = with_admin();
    let again = |read: &pb::Identity| {
        Change::Reencrypt(Reencrypt { keys: vec![pb::Identity { kind: key("", "root", "new").kind, ..read.clone() }] })
    };
    s.change("too early for the new", Change::Create(key("b", "root", "new")));
    s.change("reencrypt a", again(&first));
    let late = s.change("create b meanwhile", Change::Create(key("b", "root", "old")));
    s.change("switch", Change::SwitchEncryption("new".into()));
    s.change("delete b", Change::Delete(Kind::Key.named("b")));
    s.change("reencrypt b", again(&late));
    s.change("switch", Change::SwitchEncryption("new".into()));
    s.change("too late for the old", Change::Create(key("c", "root", "old")));
    s.note(Q::Principal(Kind::Key.named("b")));
    assert_snapshot!(s.transcript, @r#"
    first admin: ok
    too early for the new: Stale
    reencrypt a: ok
    create b meanwhile: ok
    switch: Stale
    delete b: ok
    reencrypt b: ok
    switch: ok
    too late for the old: Stale
      -> IdentityNotFound key "b"
    "#);
}

#[test]
fn a_provider_changes_only_its_own_memberships_and_a_repeated_login_changes_nothing() {
    let (mut s, _) = with_admin();
    let sign_in = |groups: &[&str]| {
        let user = pb::User { issuer: "provider".into(), subject: "1".into(), ..Default::default() };
        let groups = groups.iter().map(|&group| group.into()).collect();
        Change::SignIn(SignIn { user: Some(pb::Identity::new("guest", Record::User(user))), groups })
    };
    s.change("sign in", sign_in(&["Viewers", "Developers", "absent"]));
    let version = s.cache_version();
    s.change("again", sign_in(&["Viewers", "Developers"]));
    assert_eq!(s.cache_version(), version);
    let pair = Pair { owner: Some(Kind::User.named("guest")), item: Some(Kind::Group.named("Viewers")) };
    s.change("an admin confirms Viewers", Change::Link(pair));
    s.change("with no groups", sign_in(&[]));
    assert_eq!(s.cache_version(), version + 2);
    s.note(Q::Principal(Kind::User.named("guest")));
    assert_snapshot!(s.transcript, @r#"
    first admin: ok
    sign in: ok
    again: ok
    an admin confirms Viewers: ok
    with no groups: ok
      -> guest in ["*", "Viewers"] with []
    "#);
}
