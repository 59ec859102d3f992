"""Tokens, the limit on failed logins, and keeping secrets out of logs."""

import time
from contextlib import ExitStack

import jwt
import pytest
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from harness.polling import wait_for
from harness.rest import Rest, basic_auth, bearer, http, log_in
from harness.s3 import Keys, s3_client, s3_error
from harness.serve import ADMIN, ADMIN_ENV, Serve
from harness.users import Users
from harness.wire import Exchange

BURST = 20


def test_a_token_works_on_every_gateway(lake):
    user = Users(lake).user()
    token = log_in(lake.address, user.keys)["token"]
    for address in lake.gateways:
        assert Rest(address, ADMIN).call("GET", "/user", headers=bearer(token))["user"]["id"] == user.name


def test_a_token_expires(sandbox):
    lake = Serve(sandbox, "--login-lifetime", "1s").lake
    before, answer = time.time(), log_in(lake.address, ADMIN)
    assert int(before) + 1 <= answer["token_expiration"] <= time.time() + 1
    wait_for(
        "the token to expire", lambda: lake.rest.send("GET", "/user", headers=bearer(answer["token"])).status == 401
    )
    assert time.time() >= answer["token_expiration"]
    assert "expired" in lake.rest.call("GET", "/user", 401, headers=bearer(answer["token"]))["detail"]


def test_a_changed_token_is_refused_and_none_outlives_its_key(sandbox):
    lake = Serve(sandbox).lake
    user = Users(lake).user()
    token, admins = (log_in(lake.address, keys)["token"] for keys in [user.keys, ADMIN])
    claims = jwt.decode(admins, options={"verify_signature": False})
    spliced = f"{admins.rpartition('.')[0]}.{token.rpartition('.')[2]}"
    for bad in [spliced, jwt.encode(claims, None, "none"), jwt.encode(claims, "x" * 32), token[:-2]]:
        lake.rest.call("GET", "/user", 401, headers=bearer(bad))
    lake.rest.call("GET", "/user", headers=bearer(token))
    lake.rest.call("DELETE", f"/auth/users/{user.name}/credentials/{user.keys.id}", 204)
    lake.rest.call("GET", "/user", 401, headers=bearer(token))


def statuses_until_throttled(attempt):
    """Failures are forgiven as time passes, so a slow machine sees more of them."""
    statuses = []
    while 429 not in statuses and len(statuses) < 10 * BURST:
        statuses.append(attempt())
    assert len(statuses) > BURST
    assert statuses[-1] == 429, statuses
    return set(statuses[:-1])


@pytest.mark.parametrize("wrong", [Keys(ADMIN.id, "wrong"), Keys("AKIAUNKNOWN", "wrong")], ids=["secret", "id"])
def test_failed_logins_are_limited_for_each_address(sandbox, wrong):
    lake = Serve(sandbox, "--trusted-proxies", "127.0.0.1").lake
    rest, body = Rest(lake.address, wrong), {"access_key_id": wrong.id, "secret_access_key": wrong.secret}
    one, two = ({"X-Forwarded-For": f"192.0.2.{number}"} for number in [1, 2])
    assert statuses_until_throttled(lambda: rest.send("GET", "/user", headers=one).status) == {401}
    assert statuses_until_throttled(lambda: rest.send("POST", "/auth/login", json=body, headers=two).status) == {401}
    url = s3_client(lake.address, wrong, signature_version="s3v4").generate_presigned_url("list_buckets")
    assert statuses_until_throttled(lambda: http.request("GET", url).status) == {403}
    # A secret that cannot be guessed is not locked out by those who try.
    lake.rest.call("GET", "/user", headers=one)
    lake.s3.list_buckets()
    denials = lake.rest.results("/audit", outcome="denied", amount=1000)
    assert {record["source_address"] for record in denials} == {"192.0.2.1", "192.0.2.2", "127.0.0.1"}


def test_a_short_secret_cannot_be_guessed_past_the_limit(sandbox):
    lake = Serve(sandbox, env=ADMIN_ENV | {"VARVE_ADMIN_SECRET_ACCESS_KEY": "short"}).lake
    right, wrong = (Rest(lake.address, Keys(ADMIN.id, secret)) for secret in ["short", "wrong"])

    def refused_right_after_a_failure():
        statuses_until = [wrong.send("GET", "/user").status for _ in range(BURST + 1)]
        response = right.send("GET", "/user")
        return statuses_until[-1] == response.status == 429 and response

    refusal = wait_for("the right secret to be refused too", refused_right_after_a_failure)
    assert 1 <= int(refusal.headers["Retry-After"]) <= 4
    wait_for("the failures to be forgiven", lambda: right.send("GET", "/user").status == 200)


def test_nor_by_guesses_that_are_begun_together_and_finished_later(sandbox):
    lake = Serve(sandbox, env=ADMIN_ENV | {"VARVE_ADMIN_SECRET_ACCESS_KEY": "short"}).lake

    def begin(secret):
        # For this service, the signature is checked only after the body.
        request = AWSRequest("PUT", f"{lake.url}/lake", data=b"x")
        SigV4Auth(Credentials(ADMIN.id, secret), "sts", "us-east-1").add_auth(request)
        headers = dict(request.headers) | {"content-length": "1", "expect": "100-continue"}
        exchange = stack.enter_context(Exchange(lake.address, "PUT", "/lake", headers))
        exchange.wait_for_continue()
        return exchange

    def finish(exchange):
        exchange.send(b"x")
        return exchange.reply().status

    with ExitStack() as stack:
        wrong, right = [begin("wrong") for _ in range(3 * BURST)], begin("short")
        # The first failure is forgiven after three seconds, and one more try is then due.
        started = time.monotonic()
        assert 429 in map(finish, wrong)
        assert finish(right) == 429 or time.monotonic() - started >= 3


def test_no_secret_reaches_a_log_a_record_or_the_disk(sandbox):
    server = Serve(sandbox, env=ADMIN_ENV | {"VARVE_LOG": "trace"})
    # At this level, libraries call a client's mistakes errors.
    server.process.errors_expected = True
    lake, user = server.lake, Users(server.lake).user("Developers")
    repo, token = lake.new_repository(), log_in(lake.address, user.keys)["token"]
    lake.rest.call("GET", "/user", headers=bearer(token))
    user.s3.put_object(**repo.at("main/a"), Body=b"a")
    user.view(repo).commit("main")
    swapped = Keys(user.keys.secret, user.keys.id)
    Rest(lake.address, swapped).call("GET", "/user", 401)
    with s3_error(403):
        s3_client(lake.address, swapped).list_buckets()
    records = lake.rest.send("GET", "/audit", format="csv").data
    server.process.stop()

    stored = b"".join(path.read_bytes() for path in server.data_dir.rglob("*") if path.is_file())
    assert user.keys.id.encode() in stored
    assert " DEBUG " in server.process.log()
    written = records + stored + (server.process.log() + server.process.stdout()).encode()
    for secret in [ADMIN.secret, user.keys.secret, token, basic_auth(user.keys)["Authorization"].split()[1]]:
        assert secret.encode() not in written
    assert server.encryption_env()["VARVE_ENCRYPTION_SECRET"].strip() not in server.process.log()
