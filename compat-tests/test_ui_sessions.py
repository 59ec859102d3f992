"""The web UI's logins and cookies, and what keeps other sites and stored objects from using them."""

import re
import ssl

import pytest
import trustme
import urllib3

from harness.browser import logged_in
from harness.certificates import Certificates
from harness.pages import SESSION, Answer, Visitor, visitor_of, within
from harness.ports import free_address
from harness.provider import Provider
from harness.rest import basic_auth, http
from harness.s3 import Keys
from harness.serve import ADMIN, ADMIN_ENV, Serve
from harness.users import Users

OTHER_SITE = "https://other.test"
FROM_ELSEWHERE = [
    {"Origin": OTHER_SITE},
    {"Origin": "null"},
    {"Origin": "http://127.0.0.1:1"},
    {"Sec-Fetch-Site": "cross-site"},
    {"Sec-Fetch-Site": "same-site"},
]
SCRIPT = "document.documentElement.setAttribute('data-ran', 'yes')"
ACTIVE = {
    "page.html": ("text/html", f"<p>stored</p><script>{SCRIPT}</script>"),
    "drawing.svg": ("image/svg+xml", f'<svg xmlns="http://www.w3.org/2000/svg"><script>{SCRIPT}</script></svg>'),
    "code.js": ("text/javascript", SCRIPT),
}


def attributes(answer):
    return {attribute for attribute in answer.cookies[SESSION][1] if not attribute.startswith("Max-Age")}


def is_logged_in(visitor):
    return {200: True, 303: False}[visitor.get("/account", None).status]


def test_a_login_sets_a_cookie_that_scripts_cannot_read_and_logging_out_clears_it(lake):
    visitor = Visitor(lake.url)
    assert attributes(visitor.log_in(lake.keys)) == {"Path=/ui", "HttpOnly", "SameSite=Lax"}
    page = visitor.get("/account")
    assert visitor.cookies[SESSION].encode() not in page.data
    assert page.headers["Cache-Control"] == "no-store"
    assert visitor.act("", "log-out", {}).headers["Location"] == "/ui/login"
    assert not is_logged_in(visitor)


def test_a_wrong_secret_gives_no_cookie_and_is_not_shown_again(lake):
    answer = Visitor(lake.url).log_in(Keys(lake.keys.id, "not-the-secret"), 401)
    assert answer.alert
    assert not answer.cookies
    assert answer.html.all("input", name="key")[0]["value"] == lake.keys.id
    assert b"not-the-secret" not in answer.data


def test_the_cookie_is_secure_behind_a_proxy_that_ends_tls(lake):
    assert "Secure" in attributes(Visitor(lake.url, {"X-Forwarded-Proto": "https"}).log_in(lake.keys))


def test_the_cookie_is_secure_over_tls(sandbox):
    address, authority = free_address(), trustme.CA()
    files = Certificates(sandbox.directory / "tls", authority)
    process = sandbox.add_varve("serve", ["serve", "--listen", address], ADMIN_ENV | files.https_env)
    process.start()
    process.wait_until("to be ready", lambda: f"https://{address}" in process.stdout())
    context = ssl.create_default_context(cadata=authority.cert_pem.bytes().decode())
    with urllib3.PoolManager(ssl_context=context, retries=False) as pool:
        visitor = Visitor(f"https://{address}", {"Origin": f"https://{address}"}, pool)
        assert "Secure" in attributes(visitor.log_in(ADMIN))
        assert is_logged_in(visitor)


def test_the_public_url_is_the_own_origin_and_one_allowed_by_cors_is_not(sandbox):
    lake = Serve(sandbox, "--public-url", "https://varve.test", "--cors-origins", OTHER_SITE).lake
    visitor = Visitor(lake.url, {"Origin": "https://varve.test"})
    assert "Secure" in attributes(visitor.log_in(lake.keys))
    visitor.act("/admin/users", "create-user", {"name": "stranger"}, 403, headers={"Origin": OTHER_SITE})
    lake.rest.call("GET", "/auth/users/stranger", 404)
    for method in ["GET", "OPTIONS"]:
        headers = {"Origin": OTHER_SITE, "Access-Control-Request-Method": "PUT"}
        assert "Access-Control-Allow-Credentials" not in visitor.send(method, "/ui/account", None, headers).headers


@pytest.mark.parametrize("deleted", ["key", "user"])
def test_a_session_ends_with_its_key_or_its_user(lake, repo, deleted):
    user = Users(lake).user("Developers")
    visitor = visitor_of(user)
    csrf, cookies = visitor.csrf, dict(visitor.cookies)
    below = f"/credentials/{user.keys.id}" if deleted == "key" else ""
    lake.rest.call("DELETE", f"/auth/users/{user.name}{below}", 204)
    assert visitor.upload(repo, "main", "a", b"1", {"X-CSRF-Token": csrf}).status == 401
    assert not is_logged_in(visitor)
    assert SESSION not in visitor.cookies
    visitor.cookies = cookies
    answer = visitor.act(within(repo, "tags"), "create-tag", {"name": "v1", "from": "main"})
    assert answer.headers["Location"].startswith("/ui/login?")
    assert repo.paths() == repo.results("/tags") == []


def test_a_change_needs_the_token_of_its_own_session(lake, unchanged_repo):
    visitor, page = visitor_of(lake), within(unchanged_repo, "tags")
    for token in ["", "0" * 64, visitor_of(Users(lake).user()).csrf]:
        answer = visitor.post(page, {"csrf": token, "do": "create-tag", "name": "planted", "from": "main"}, 403)
        assert "nothing was changed" in answer.alert
        assert b"planted" not in answer.data
        assert visitor.upload(unchanged_repo, "main", "file", b"", {"X-CSRF-Token": token}).status == 403
    assert visitor.upload(unchanged_repo, "main", "file", b"", {}).status == 403
    visitor.get(page, csrf=visitor.csrf, do="delete-tag", name="v1")
    visitor.post("", {"do": "log-out"}, 403)
    assert is_logged_in(visitor)


def test_a_change_or_a_login_from_another_origin_is_refused_even_with_the_token(lake, unchanged_repo):
    visitor = visitor_of(lake)
    for headers in FROM_ELSEWHERE:
        answer = visitor.act(within(unchanged_repo, "tags"), "delete-tag", {"name": "v1"}, 403, headers=headers)
        assert "another site" in answer.alert
        assert (
            visitor.upload(unchanged_repo, "main", "file", b"", headers | {"X-CSRF-Token": visitor.csrf}).status == 403
        )
        assert not Visitor(lake.url, headers).log_in(lake.keys, 403).cookies
    for headers in [{"Origin": lake.url}, {"Sec-Fetch-Site": "same-origin"}]:
        Visitor(lake.url, headers).log_in(lake.keys)


def test_the_apis_take_no_cookie(lake, unchanged_repo):
    visitor, name = visitor_of(lake), unchanged_repo.name
    for method, target, status in [
        ("GET", "/api/v1/user", 401),
        ("DELETE", f"/api/v1/repositories/{name}/tags/v1", 401),
        ("GET", f"/iceberg/v1/config?warehouse={name}/main", 401),
        ("GET", f"/{name}/main/file", 403),
        ("DELETE", f"/{name}/main/file", 403),
    ]:
        assert visitor.send(method, target, None, {"X-CSRF-Token": visitor.csrf}).status == status, target


def test_a_login_leads_back_to_the_page_that_was_asked_for_and_to_no_other_site(lake, repo):
    visitor, asked = Visitor(lake.url), f"/ui{within(repo, 'objects')}?path=a%20b/"
    form = visitor.send("GET", visitor.send("GET", asked).headers["Location"]).html.all("main form")[0]
    login = visitor.post(form["action"].removeprefix("/ui"), {"key": lake.keys.id, "secret": lake.keys.secret})
    assert login.headers["Location"] == asked
    for other in [OTHER_SITE, "//other.test", "/\\other.test", "/ui/../a/main/b", "/ui/%2e%2e/a", "/ui\r\nA: b"]:
        assert Visitor(lake.url).log_in(lake.keys, next=other).headers["Location"] == "/ui"
        assert visitor.get("/login", 303, next=other).headers["Location"] == "/ui"


def test_a_login_at_the_provider_gives_a_session_or_says_why_not(sandbox):
    with Provider() as provider:
        provider.claims = {"sub": "1", "email": "analyst@example.com", "groups": ["Viewers"]}
        lake = Serve(sandbox, env=ADMIN_ENV | provider.env).lake

        def way_back(visitor, next_page):
            (link,) = visitor.get("/login", next=next_page).html.all("main a")
            departure = visitor.send("GET", link["href"]).headers["Location"]
            return http.request("GET", departure, redirect=False).headers["Location"].removeprefix(lake.url)

        for next_page, reached in [("/ui/account?a=b", "/ui/account?a=b"), (OTHER_SITE, "/ui")]:
            visitor = Visitor(lake.url)
            arrival = visitor.send("GET", way_back(visitor, next_page))
            assert (arrival.status, arrival.headers["Location"]) == (303, reached)
            assert attributes(arrival) == {"Path=/ui", "HttpOnly", "SameSite=Lax"}
            assert list(visitor.cookies) == [SESSION]
            assert visitor.get().html.texts("header bdi") == ["analyst@example.com"]

        for old, new, reason in [("state=", "state=x", "The login failed: "), ("code=", "error=denied&x=", "denied")]:
            visitor = Visitor(lake.url)
            arrival = visitor.send("GET", way_back(visitor, "/ui/account").replace(old, new))
            assert arrival.headers["Location"] == "/ui/login?next=/ui/account"
            assert reason in visitor.get("/login").html.texts("p", role="status")[0]
            assert not is_logged_in(visitor)

        other_browser = Visitor(lake.url)
        assert other_browser.send("GET", way_back(Visitor(lake.url), "/ui")).status == 401
        assert not is_logged_in(other_browser)


def test_a_page_runs_only_what_has_its_own_fresh_nonce(lake, repo):
    visitor = visitor_of(lake)
    answers = [Visitor(lake.url).get("/login"), visitor.get(), visitor.get(), visitor.get(within(repo, "none"), 404)]
    nonces = set()
    for answer in answers:
        policy = dict(part.split(" ", 1) for part in answer.headers["Content-Security-Policy"].split("; "))
        (script,) = answer.html.all("script")
        assert re.fullmatch("[0-9a-f]{32}", script["nonce"])
        nonces.add(script["nonce"])
        assert policy == (
            dict.fromkeys(["script-src", "style-src"], f"'nonce-{script['nonce']}'")
            | dict.fromkeys(["default-src", "base-uri", "frame-ancestors"], "'none'")
            | dict.fromkeys(["img-src", "connect-src", "form-action"], "'self'")
        )
        assert answer.headers["X-Content-Type-Options"] == "nosniff"
    assert len(nonces) == len(answers)


def presigned(lake, repo, path, **overrides):
    return lake.s3.generate_presigned_url("get_object", repo.at(f"main/{path}") | overrides)


def test_a_stored_object_is_sandboxed_on_every_route(lake, repo, deployment):
    visitor = visitor_of(lake)
    for path, (content_type, content) in ACTIVE.items():
        lake.s3.put_object(
            **repo.at(f"main/{path}"), Body=content, ContentType=content_type, ContentDisposition="inline"
        )
        in_the_ui = f"{lake.url}/ui{within(repo, 'raw')}?ref=main&path={path}"
        routes = {
            in_the_ui: {"Cookie": f"{SESSION}={visitor.cookies[SESSION]}"},
            f"{lake.url}{repo.base}/refs/main/objects?path={path}": basic_auth(lake.keys),
            presigned(lake, repo, path): {},
            presigned(lake, repo, path, ResponseContentType="text/html"): {},
        }
        # On a cluster, that URL is the store's own.
        routes |= {repo.read_url("main", path): {}} if deployment == "serve" else {}
        for url, proof in routes.items():
            for headers, status, data in [({}, 200, content), ({"Range": "bytes=1-"}, 206, content[1:])]:
                answer = Answer(http.request("GET", url, headers=proof | headers))
                assert (answer.status, answer.data.decode()) == (status, data), url
                assert "sandbox" in answer.headers["Content-Security-Policy"].split("; "), url
                assert answer.headers["X-Content-Type-Options"] == "nosniff", url
                assert url != in_the_ui or answer.headers["Content-Disposition"].startswith("attachment;")


def test_a_browser_runs_no_script_of_a_stored_page_or_drawing(browser, lake, repo):
    with logged_in(browser, lake) as tab:
        # Not the tab's own page, to which a blocked script is a fault.
        page = tab.context.new_page()
        for path in ["page.html", "drawing.svg"]:
            content_type, content = ACTIVE[path]
            lake.s3.put_object(**repo.at(f"main/{path}"), Body=content, ContentType=content_type)
            page.goto(presigned(lake, repo, path))
            shown = page.evaluate("[document.contentType, origin, document.documentElement.getAttribute('data-ran')]")
            assert shown == [content_type, "null", None]
