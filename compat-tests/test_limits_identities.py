"""The limits on users, groups, policies and keys."""

import pytest

from harness.cluster import ENCRYPTION_ENV
from harness.nodes import Nodes
from harness.rest import http
from harness.serve import Serve
from harness.users import Users, allow

READ = allow("fs:ReadConfig", "*")


def refusal(lake, method, route, **request):
    return lake.rest.call(method, route, 400, **request)["message"]


def statement_of(size):
    return allow("fs:ReadObject", "arn:lakefs:fs:::repository/".ljust(size, "x"))


@pytest.mark.parametrize(("kind", "fields"), [("users", {}), ("groups", {}), ("policies", {"statement": [READ]})])
def test_a_name(lake, kind, fields):
    route, longest = f"/auth/{kind}", lake.new_name().ljust(255, "x")
    for name in [longest + "x", longest[:-1] + "é", "a/b", "a*", "a?", "a\tb"]:
        assert "1 to 255 bytes, with no '/'" in refusal(lake, "POST", route, json={"id": name} | fields)
    lake.rest.call("POST", route, 201, json={"id": longest} | fields)
    lake.rest.call("DELETE", f"{route}/{longest}", 204)


def test_the_description_of_a_group(lake):
    group = {"id": lake.new_name()}
    assert "1024 bytes" in refusal(lake, "POST", "/auth/groups", json=group | {"description": "d" * 1025})
    lake.rest.call("POST", "/auth/groups", 201, json=group | {"description": "d" * 1024})


def test_the_size_of_a_policy(lake):
    policy = {"id": lake.new_name(), "statement": [statement_of(1024)] * 32}
    assert "32768 bytes" in refusal(lake, "POST", "/auth/policies", json=policy)
    Users(lake).policy(*[statement_of(1024)] * 31)


def test_the_scope_of_an_acl(lake):
    users, names = Users(lake), [f"repo-{number}" for number in range(1001)]
    group = users.group("Read", *names[:1000])
    acl = {"permission": "Read", "repositories": names}
    assert "1 to 1000 repositories" in refusal(lake, "POST", f"/auth/groups/{group}/acl", json=acl)


@pytest.mark.long
def test_the_groups_of_a_user(lake):
    users = Users(lake)
    *groups, last = (users.group() for _ in range(257))
    user = users.user(*groups)
    assert "at most 256 groups" in refusal(lake, "PUT", f"/auth/groups/{last}/members/{user.name}")
    for group in groups:
        lake.rest.call("DELETE", f"/auth/groups/{group}", 204)
    lake.rest.call("PUT", f"/auth/groups/{last}/members/{user.name}", 201)


def test_the_policies_of_a_user_and_of_a_group(lake):
    users = Users(lake)
    *policies, last = (users.policy(READ) for _ in range(65))
    for owner in [f"/auth/users/{users.user().name}", f"/auth/groups/{users.group()}"]:
        for policy in policies:
            lake.rest.call("PUT", f"{owner}/policies/{policy}", 201)
        assert "at most 64 policies" in refusal(lake, "PUT", f"{owner}/policies/{last}")


@pytest.mark.long
def test_a_user_with_too_much_in_all_is_told_so_and_can_be_mended(sandbox):
    lake = Serve(sandbox).lake
    users = Users(lake)
    groups = [users.group() for _ in range(5)]
    for group in groups:
        for _ in range(54):
            lake.rest.call("PUT", f"/auth/groups/{group}/policies/{users.policy(*[statement_of(1024)] * 31)}", 201)
    user = users.user(*groups)
    assert "over 8388608 bytes of groups and policies" in refusal(user, "GET", "/user")
    lake.rest.call("DELETE", f"/auth/groups/{groups[0]}/members/{user.name}", 204)
    user.rest.call("GET", "/user")


def test_a_chosen_key(sandbox):
    nodes = Nodes(sandbox, count=1)
    address = nodes.add_gateway(f"file://{sandbox.directory}/blockstore", ENCRYPTION_ENV)
    nodes.start()

    def setup(id_bytes, secret_bytes):
        key = {"access_key_id": "I" * id_bytes, "secret_access_key": "s" * secret_bytes}
        answer = http.request("POST", f"http://{address}/api/v1/setup_lakefs", json={"username": "admin", "key": key})
        return answer.status, answer.json().get("message", "")

    for (status, message), cause in [(setup(129, 256), "1 to 128"), (setup(128, 257), "1 to 256")]:
        assert (status, cause in message) == (400, True), message
    assert setup(128, 256) == (200, "")
