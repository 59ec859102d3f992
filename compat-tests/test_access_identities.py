"""Users, groups, keys and policies, through lakeFS's SDK and as bad input."""

from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import lakefs_sdk
import pytest
from lakefs_sdk.exceptions import ApiException, NotFoundException, UnauthorizedException

from harness.rest import Rest
from harness.serve import Serve
from harness.users import Users, allow, assert_denied


def sdk(lake):
    configuration = lakefs_sdk.Configuration(f"{lake.url}/api/v1", username=lake.keys.id, password=lake.keys.secret)
    return lakefs_sdk.AuthApi(lakefs_sdk.ApiClient(configuration))


def ids(page):
    return [one.id for one in page.results]


def test_the_first_groups(lake):
    levels = {"Viewers": "Read", "Developers": "Write", "SuperUsers": "Super", "Admins": "Admin"}
    assert {group: sdk(lake).get_group_acl(group).permission for group in levels} == levels
    assert "admin" in ids(sdk(lake).list_group_members("Admins"))
    assert "*" not in [group["id"] for group in lake.rest.results("/auth/groups")]


def test_the_sdks_auth_api(lake):
    auth, (user, group, policy) = sdk(lake), (f"{lake.new_name()} 한글@example.com" for _ in range(3))
    assert auth.create_user(lakefs_sdk.UserCreation(id=user)) == auth.get_user(user)
    assert auth.create_group(lakefs_sdk.GroupCreation(id=group, description="text")) == auth.get_group(group)
    statement = lakefs_sdk.Statement(effect="allow", action=["fs:ReadConfig"], resource="*")
    assert auth.create_policy(lakefs_sdk.Policy(id=policy, statement=[statement])) == auth.get_policy(policy)
    assert [
        ids(auth.list_users(prefix=user)),
        ids(auth.list_groups(prefix=group)),
        ids(auth.list_policies(prefix=policy)),
    ] == [[user], [group], [policy]]
    statement.condition = {"IpAddress": {"SourceIp": ["127.0.0.1"]}}
    assert auth.update_policy(policy, lakefs_sdk.Policy(id=policy, statement=[statement])).statement == [statement]

    auth.add_group_membership(group, user)
    auth.attach_policy_to_group(group, policy)
    auth.set_group_acl(group, lakefs_sdk.ACL(permission="Read"))
    assert (ids(auth.list_group_members(group)), ids(auth.list_user_groups(user))) == ([user], [group])
    assert ids(auth.list_group_policies(group)) == [f"ACL(_-_){group}", policy]
    assert ids(auth.list_user_policies(user, effective=True)) == [f"ACL(_-_){group}", policy]
    assert ids(auth.list_user_policies(user)) == []
    auth.attach_policy_to_user(user, policy)
    assert ids(auth.list_user_policies(user)) == [policy]

    key = auth.create_credentials(user)
    assert [one.access_key_id for one in auth.list_user_credentials(user).results] == [key.access_key_id]
    assert auth.get_credentials(user, key.access_key_id).creation_date == key.creation_date
    token = auth.login(
        lakefs_sdk.LoginInformation(access_key_id=key.access_key_id, secret_access_key=key.secret_access_key)
    )
    theirs = lakefs_sdk.AuthApi(
        lakefs_sdk.ApiClient(lakefs_sdk.Configuration(f"{lake.url}/api/v1", access_token=token.token))
    )
    assert theirs.get_current_user().user.id == user
    with pytest.raises(UnauthorizedException, match="auth:ListUsers"):
        theirs.list_users()

    auth.detach_policy_from_user(user, policy)
    auth.detach_policy_from_group(group, policy)
    auth.delete_group_membership(group, user)
    auth.delete_credentials(user, key.access_key_id)
    assert ids(auth.list_user_policies(user, effective=True)) == auth.list_user_credentials(user).results == []
    with pytest.raises(ApiException, match="Already exists"):
        auth.create_user(lakefs_sdk.UserCreation(id=user))
    for delete, name in [(auth.delete_user, user), (auth.delete_group, group), (auth.delete_policy, policy)]:
        delete(name)
        with pytest.raises(NotFoundException):
            delete(name)


def test_an_acl_keeps_its_scope_and_shows_as_a_policy(lake):
    users = Users(lake)
    group = users.group()
    assert lake.rest.call("GET", f"/auth/groups/{group}/acl", 404)["no_acl"]
    users.set_acl(group, "Write", "one", "two")
    assert lake.rest.call("GET", f"/auth/groups/{group}/acl") == {"permission": "Write", "repositories": ["one", "two"]}
    assert "repository/two/*" in lake.rest.call("GET", f"/auth/policies/ACL(_-_){group}")["statement"][0]["resource"]
    for bad in [
        {"permission": "Admin", "repositories": ["one"]},
        {"permission": "Read", "repositories": []},
        {"permission": "Read", "repositories": ["*"]},
        {"permission": "Read", "repository": ["one"]},
        {"permission": "Owner"},
    ]:
        lake.rest.call("POST", f"/auth/groups/{group}/acl", 400, json=bad)
    lake.rest.call("DELETE", f"/auth/groups/{group}/policies/ACL(_-_){group}", 204)
    lake.rest.call("GET", f"/auth/groups/{group}/acl", 404)


def test_everyone_manages_their_own_keys_and_no_others(lake):
    user, other = Users(lake).user(), Users(lake).user()
    second, route = Users(user).key(user.name), f"/auth/users/{user.name}/credentials"
    assert {key["access_key_id"] for key in user.rest.results(route)} == {user.keys.id, second.id}
    assert "secret" not in str(user.rest.call("GET", f"{route}/{second.id}"))
    for method in ["GET", "DELETE"]:
        user.rest.call(method, f"{route}/{other.keys.id}", 404)
    assert_denied(user.rest.call("POST", f"/auth/users/{other.name}/credentials", 401), "auth:CreateCredentials")
    Rest(lake.address, second).call("DELETE", f"{route}/{user.keys.id}", 204)
    assert [key["access_key_id"] for key in lake.rest.results(route)] == [second.id]


def test_a_name_that_is_used_again_inherits_nothing(lake):
    users = Users(lake)
    group, policy = users.group("Read"), users.policy(allow("*", "*"))
    user = users.user(group)
    lake.rest.call("PUT", f"/auth/groups/{group}/policies/{policy}", 201)
    lake.rest.call("DELETE", f"/auth/policies/{policy}", 204)
    lake.rest.call("POST", "/auth/policies", 201, json={"id": policy, "statement": [allow("*", "*")]})
    user.rest.call("GET", "/auth/users", 401)
    lake.rest.call("DELETE", f"/auth/users/{user.name}", 204)
    lake.rest.call("POST", "/auth/users", 201, json={"id": user.name})
    assert [lake.rest.results(f"/auth/users/{user.name}/{part}") for part in ["groups", "credentials"]] == [[], []]
    assert lake.rest.results(f"/auth/groups/{group}/members") == []


def test_the_last_admin_cannot_be_removed(sandbox):
    lake = Serve(sandbox).lake
    lake.rest.call("POST", "/auth/users", 201, json={"id": "keyless"})
    lake.rest.call("PUT", "/auth/groups/Admins/members/keyless", 201)
    for method, route, body in [
        ("DELETE", "/auth/users/admin", None),
        ("DELETE", f"/auth/users/admin/credentials/{lake.keys.id}", None),
        ("DELETE", "/auth/groups/Admins/members/admin", None),
        ("DELETE", "/auth/groups/Admins", None),
        ("DELETE", "/auth/policies/ACL(_-_)Admins", None),
        ("POST", "/auth/groups/Admins/acl", {"permission": "Super"}),
    ]:
        assert "no admin" in lake.rest.call(method, route, 409, json=body)["message"]

    admins = [Users(lake).user("Admins") for _ in range(8)]
    lake.rest.call("DELETE", "/auth/users/admin", 204)
    with ThreadPoolExecutor(len(admins)) as pool:
        statuses = pool.map(lambda admin: admin.rest.send("DELETE", f"/auth/users/{admin.name}").status, admins)
    assert sorted(statuses) == [204] * 7 + [409]


@pytest.mark.parametrize("kind", ["users", "groups", "policies"])
def test_bad_names(lake, kind):
    for name in ["", "*", "a/b", "a?", " a", "a\n", "a\0b", "..", "x" * 256]:
        body = {"id": name, "statement": [allow("*", "*")]}
        assert "invalid" in lake.rest.call("POST", f"/auth/{kind}", 400, json=body)["message"]
    for name in ["a\0b", "x" * 5000]:
        lake.rest.call("GET", f"/auth/{kind}/{quote(name)}", 404)


def test_a_policy_with_a_mistake_is_refused_with_its_place(lake):
    good = allow("fs:ReadObject", "*")
    for statement, cause in [
        (good | {"effect": "Deny"}, "allow"),
        (good | {"conditions": {}}, "conditions"),
        (good | {"action": ["fs:GetObject"]}, "statement 2: invalid action"),
        (good | {"resource": "lake/private/*"}, "statement 2: invalid resource"),
        (good | {"condition": {"IpAddress": {"SourceIp": ["office"]}}}, "statement 2: invalid network"),
        (good | {"condition": {"IpAddress": {}}}, "IpAddress"),
        (good | {"resource": "arn:lakefs:fs:::" + "x" * 40_000}, "32768 bytes"),
    ]:
        body = {"id": "mistaken", "statement": [good, statement]}
        assert cause in lake.rest.call("POST", "/auth/policies", 400, json=body)["message"]
    body = {"id": "mistaken", "statement": [good], "condition": {}}
    assert "condition" in lake.rest.call("POST", "/auth/policies", 400, json=body)["message"]


def test_pages_and_the_limit_on_keys(lake):
    user = Users(lake).user()
    keys = sorted([user.keys.id, *(Users(lake).key(user.name).id for _ in range(99))])
    route = f"/auth/users/{user.name}/credentials"
    assert "at most 100 keys" in lake.rest.call("POST", route, 400)["message"]
    assert [[key["access_key_id"] for key in page] for page in lake.rest.pages(route, amount=60)] == [
        keys[:60],
        keys[60:],
    ]
