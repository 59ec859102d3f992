"""Logging in at an OpenID Connect provider, which runs on loopback."""

import secrets
import time
from urllib.parse import urlsplit

import jwt
import lakefs.client
import pytest

from harness.operator import assert_refused
from harness.provider import CLIENT_SECRET, Provider, new_key
from harness.rest import bearer, http
from harness.serve import ADMIN_ENV, Serve
from harness.users import User, Users


@pytest.fixture
def provider():
    with Provider() as running:
        running.claims = {"sub": "1", "email": "analyst@example.com", "name": "An Analyst", "groups": ["Viewers"]}
        yield running


@pytest.fixture
def lake(sandbox, provider):
    server = Serve(sandbox, env=ADMIN_ENV | provider.env)
    yield server.lake
    assert CLIENT_SECRET not in server.process.log()


@pytest.fixture(autouse=True)
def _quiet_shared_logs():
    """`lake` is not the shared one here."""


def visit_provider(lake):
    """What a browser does until it is sent back. Returns where to, and its cookie."""
    login_url = lake.rest.call("GET", "/setup_lakefs")["login_config"]["login_url"]
    departure = http.request("GET", lake.url + login_url, redirect=False)
    assert departure.status == 302, departure.data
    cookie, *attributes = departure.headers["Set-Cookie"].split("; ")
    assert {"HttpOnly", "SameSite=Lax"} <= set(attributes)
    return http.request("GET", departure.headers["Location"], redirect=False).headers["Location"], {"Cookie": cookie}


def sign_in(lake, status=200):
    url, cookie = visit_provider(lake)
    response = http.request("GET", url, headers=cookie)
    assert response.status == status, response.data
    return bearer(response.json()["token"]) if status == 200 else response.json()["detail"]


def groups(lake, user="analyst@example.com"):
    return [group["id"] for group in lake.rest.results(f"/auth/users/{user}/groups")]


def test_a_first_login_creates_the_user_and_each_sets_the_groups(lake, provider):
    repo, token = lake.new_repository(), sign_in(lake)
    user = lake.rest.call("GET", "/user", headers=token)["user"]
    assert (user["id"], user["email"], user["friendly_name"]) == (
        "analyst@example.com",
        "analyst@example.com",
        "An Analyst",
    )
    repo.call("GET", "", headers=token)
    repo.call("POST", "/tags", 401, json={"id": "v1", "ref": "main"}, headers=token)

    by_hand = Users(lake).group()
    lake.rest.call("PUT", f"/auth/groups/{by_hand}/members/{user['id']}", 201)
    provider.claims |= {"groups": ["Developers", "unknown here", "*", 7]}
    sign_in(lake)
    assert groups(lake) == ["Developers", by_hand]
    repo.call("POST", "/tags", 201, json={"id": "v1", "ref": "main"}, headers=token)
    key = lake.rest.call("POST", f"/auth/users/{user['id']}/credentials", 201, headers=token)
    assert key["secret_access_key"]

    provider.claims |= {"groups": None}
    sign_in(lake)
    assert groups(lake) == [by_hand]
    logins = lake.rest.results("/audit", user=user["id"], action="auth:Authenticate")
    assert [one["detail"] for one in logins if one["operation"] == "oauthCallback"][::2] == [
        "groups []",
        'groups ["Viewers"]',
    ]

    lake.rest.call("DELETE", f"/auth/users/{user['id']}", 204)
    sign_in(lake)
    lake.rest.call("GET", "/user", 401, headers=token)


def test_claims_and_groups_can_be_mapped(sandbox, provider):
    flags = ["--oidc-user-claim", "preferred_username", "--oidc-groups-claim", "realm_access.roles"]
    flags += ["--oidc-group-map", "cn=data=Developers,other=SuperUsers", "--oidc-default-groups", "Viewers"]
    lake = Serve(sandbox, *flags, env=ADMIN_ENV | provider.env).lake
    provider.claims = {"sub": "1", "preferred_username": "etl", "realm_access": {"roles": ["cn=data", "Admins"]}}
    sign_in(lake)
    assert groups(lake, "etl") == ["Developers", "Viewers"]


def test_a_token_that_is_not_right_logs_nobody_in(lake, provider):
    good = provider.claims
    for change, cause in [
        ({"iss": "https://elsewhere.example"}, "InvalidIssuer"),
        ({"aud": "another client"}, "InvalidAudience"),
        ({"aud": ["varve", "another"], "azp": "another"}, "another client"),
        ({"exp": int(time.time()) - 3600}, "Expired"),
        ({"exp": None}, "exp"),
        ({"nonce": "another"}, "another login"),
        ({"nonce": None}, "another login"),
        ({"email": None}, 'no claim "email"'),
        ({"email_verified": False}, "not verified"),
        ({"email": "*"}, "invalid user name"),
        ({"email": "admin"}, "is not this account"),
    ]:
        provider.claims = good | change
        assert cause in sign_in(lake, 401)
    provider.claims = good
    for key, algorithm in [(new_key(), "RS256"), (None, "none"), (CLIENT_SECRET * 2, "HS256")]:
        provider.sign = lambda claims, key=key, algorithm=algorithm: jwt.encode(
            claims, key, algorithm, {"kid": "first"}
        )
        assert "not valid" in sign_in(lake, 401)
    assert [user["id"] for user in lake.rest.results("/auth/users")] == ["admin"]


def test_an_address_that_passes_to_another_account_does_not_bring_its_user(lake, provider):
    sign_in(lake)
    provider.claims |= {"sub": "2"}
    assert "is not this account" in sign_in(lake, 401)


def test_an_answer_counts_once_and_only_for_the_browser_that_asked(lake):
    (url, cookie), (_, other_cookie) = visit_provider(lake), visit_provider(lake)
    for headers in [{}, other_cookie]:
        assert "begin again" in http.request("GET", url, headers=headers).json()["detail"]
    lake.rest.call("GET", "/user", 401, headers=bearer(cookie["Cookie"].partition("=")[2]))
    refusal = http.request("GET", url.replace("code=", "error=access_denied&x="), headers=cookie)
    assert (refusal.status, "access_denied" in refusal.json()["detail"]) == (401, True)
    assert [http.request("GET", url, headers=cookie).status for _ in range(2)] == [200, 401]


def test_made_up_answers_from_an_address_do_not_shut_its_other_users_out(lake):
    url, cookie = visit_provider(lake)
    for headers, status in [({}, 401), (cookie, 429)]:
        wrong = url.replace("code=", "code=wrong")
        assert status in [http.request("GET", wrong, headers=headers).status for _ in range(60)]
    sign_in(lake)


def test_a_login_may_end_at_another_gateway(sandbox, provider):
    secret = {"VARVE_ENCRYPTION_SECRET": secrets.token_hex()}
    one, two = (Serve(sandbox, env=ADMIN_ENV | provider.env | secret, name=name).lake for name in ["one", "two"])
    url, cookie = visit_provider(one)
    assert http.request("GET", urlsplit(url)._replace(netloc=two.address).geturl(), headers=cookie).status == 200


def test_the_provider_may_change_its_key_and_may_be_down(lake, provider):
    token = sign_in(lake)
    provider.key, provider.key_id = new_key(), "second"
    sign_in(lake)
    url, cookie = visit_provider(lake)
    provider.is_down = True
    response = http.request("GET", url, headers=cookie)
    assert (response.status, "provider cannot be used" in response.json()["message"]) == (503, True)
    lake.rest.call("GET", "/user", headers=token)


def test_the_lakefs_package_logs_in_with_a_code(lake, provider):
    back = "http://127.0.0.1:1/done"
    lake.new_repository("visible")
    client = lakefs.client.from_web_identity(provider.code(redirect_uri=back), "state", back, 600, host=lake.url)
    assert [repository.id for repository in lakefs.repositories(client)] == ["visible"]
    lake.rest.call("POST", "/sts/login", 401, json={"code": "guessed", "state": "", "redirect_uri": back})


def test_an_admin_whom_the_provider_names_does_not_count_as_the_last(lake, provider):
    provider.claims |= {"groups": "Admins"}
    sign_in(lake)
    admin = User(lake, "", Users(lake).key("analyst@example.com"))
    admin.rest.call("DELETE", "/auth/users/admin", 409)


def test_settings_that_cannot_work_are_refused(sandbox):
    assert_refused(sandbox.run_varve(["serve", "--oidc-client-id", "varve"], {}), "--oidc-issuer")
    result = sandbox.run_varve(["serve", "--oidc-issuer", "http://provider.invalid"], {})
    assert result.returncode == 2
    assert "https://" in result.stderr
