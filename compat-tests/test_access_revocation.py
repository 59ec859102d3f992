"""What is revoked stops working within two seconds on every gateway, and what is granted works at once.

The deadline is judged by when a request was sent, so a slow machine cannot fail these tests.
"""

import json
import time
from contextlib import ExitStack

import pytest

from harness.cluster import ENCRYPTION_ENV
from harness.lake import Lake
from harness.multipart import Upload
from harness.nodes import Nodes
from harness.polling import wait_for
from harness.relay import Relay
from harness.repository import BINARY
from harness.rest import basic_auth, bearer, http, log_in
from harness.s3 import s3_client
from harness.serve import ADMIN, ADMIN_ENV, Serve
from harness.signing import Signer, crc32
from harness.users import Users, allow, deny
from harness.wire import Exchange

LAG_SECONDS = 2


@pytest.fixture
def parted(sandbox):
    """A lake with three gateways, and the relay through which the last reaches the nodes."""
    group = Nodes(sandbox, count=1)
    (node,) = group.nodes
    with Relay(node) as relay:
        for _ in range(3):
            last = group.add_gateway(
                f"file://{sandbox.directory}/store", ENCRYPTION_ENV | ADMIN_ENV, ["--request-timeout", "1s"]
            )
        command = group.gateways[last].command
        command[command.index("--nodes") + 1] = relay.address
        group.start()
        yield Lake(list(group.gateways), ADMIN, "local://"), relay
        relay.passes.set()
        group.gateways[last].stop()


class Reader:
    """A user who reads at a commit, which a gateway can serve without the nodes."""

    def __init__(self, lake, repo, commit):
        users = Users(lake)
        self.group, self.policy = users.group(), users.policy(allow("fs:ReadObject", "*"))
        lake.rest.call("PUT", f"/auth/groups/{self.group}/policies/{self.policy}", 201)
        self.user = users.user(self.group)
        token = bearer(log_in(lake.address, self.user.keys)["token"])
        self._requests = []
        for address in lake.gateways:
            view, s3 = self.user.view(repo).through(address), s3_client(address, self.user.keys)
            urls = [view.read_url(commit, "a"), s3.generate_presigned_url("get_object", repo.at(f"{commit}/a"))]
            self._requests += [lambda url=url: http.request("GET", url) for url in urls]
            self._requests += [
                lambda v=view, h=headers: v.send("GET", f"/refs/{commit}/objects", path="a", headers=h)
                for headers in [{}, token]
            ]

    def statuses(self, first=0):
        """By a signed URL, S3, a key and a token, through each gateway."""
        return [request().status for request in self._requests[first:]]


def revocations(lake, reader):
    user, group = f"/auth/users/{reader.user.name}", f"/auth/groups/{reader.group}"
    return [
        ("DELETE", f"{user}/credentials/{reader.user.keys.id}", None),
        ("DELETE", user, None),
        ("DELETE", f"{group}/members/{reader.user.name}", None),
        ("DELETE", f"{group}/policies/{reader.policy}", None),
        ("DELETE", group, None),
        ("DELETE", f"/auth/policies/{reader.policy}", None),
        ("PUT", f"/auth/policies/{reader.policy}", {"id": reader.policy, "statement": [allow("fs:List*", "*")]}),
        ("PUT", f"{user}/policies/{Users(lake).policy(deny('*', '*'))}", None),
    ]


def test_each_kind_of_revocation_reaches_every_gateway(parted):
    lake, _ = parted
    repo = lake.new_repository()
    commit = repo.commit("main", {"a": b"1"})
    for kind in range(8):
        reader = Reader(lake, repo, commit)
        method, route, body = revocations(lake, reader)[kind]
        assert set(reader.statuses()) == {200}
        assert lake.rest.send(method, route, json=body).status < 300
        deadline = time.monotonic() + LAG_SECONDS
        assert set(reader.statuses()[:4]) <= {401, 403}, "the gateway that made the change lags"
        # Only the others are polled: with more failures, the first would begin to answer 429.
        while True:
            sent, statuses = time.monotonic(), set(reader.statuses(first=4))
            if statuses <= {401, 403, 429}:
                break
            assert sent < deadline, (route, statuses)


def test_a_gateway_that_is_cut_off_stops_trusting_what_it_knows(parted):
    lake, relay = parted
    repo = lake.new_repository()
    reader = Reader(lake, repo, repo.commit("main", {"a": b"1"}))

    def serves_while_cut_off():
        relay.passes.set()
        warm = set(reader.statuses()) == {200}
        relay.passes.clear()
        # A signed URL always takes a call to the nodes.
        return warm and reader.statuses(-3) == [200] * 3

    wait_for("the gateway to serve from its cache", serves_while_cut_off)
    lake.rest.call("DELETE", f"/auth/users/{reader.user.name}/credentials/{reader.user.keys.id}", 204)
    time.sleep(LAG_SECONDS)
    assert reader.statuses() == [403, 403, 401, 401] * 2 + [503] * 4
    relay.passes.set()
    wait_for("the gateway to refuse the key itself", lambda: reader.statuses(-4) == [403, 403, 401, 401])


@pytest.mark.parametrize("revoked", ["credentials", "groups"])
def test_a_body_that_is_held_back_does_not_outlive_the_right_to_send_it(lake, repo, revoked):
    repo.upload("main", "a", b"1")
    user, rest, before = Users(lake).user("Admins"), f"/api/v1/repositories/{repo.name}", repo.state()
    group, keys = Users(lake).group(), b"<Delete><Object><Key>main/a</Key></Object></Delete>"
    requests = [
        ("POST", f"/api/v1/auth/groups/{group}/acl", b'{"permission": "Admin"}'),
        ("POST", f"{rest}/branches/main/objects/copy?dest_path=b", b'{"src_path": "a"}'),
        ("POST", f"{rest}/branches/main/commits", b'{"message": "late"}'),
        ("POST", f"{rest}/branches/main/objects?path=c", b"late"),
        ("PUT", f"/{repo.name}/main/d", b"late"),
        ("POST", f"/{repo.name}?delete", keys),
    ]
    with ExitStack() as stack:
        held = []
        for method, target, body in requests:
            headers = BINARY | {"expect": "100-continue", "content-length": str(len(body))}
            signed = Signer(lake.address, user.keys).headers(method, target, {"x-amz-checksum-crc32": crc32(body)})
            headers |= basic_auth(user.keys) if target.startswith("/api/") else signed
            held.append(stack.enter_context(Exchange(lake.address, method, target, headers)))
            held[-1].wait_for_continue()
        route = {
            "credentials": f"users/{user.name}/credentials/{user.keys.id}",
            "groups": f"groups/Admins/members/{user.name}",
        }
        lake.rest.call("DELETE", f"/auth/{route[revoked]}", 204)
        for exchange, (_, target, body) in zip(held, requests, strict=True):
            exchange.send(body)
            reply = exchange.reply()
            assert reply.status in (401, 403) or reply.outcome == (200, "AccessDenied"), (target, reply.body)
    lake.rest.call("GET", f"/auth/groups/{group}/acl", 404)
    assert repo.state() == before


def test_nor_do_a_part_a_signed_upload_and_an_abort(sandbox):
    lake = Serve(sandbox).lake
    repo, user = lake.new_repository(), Users(lake).user("Developers")
    view, upload = user.view(repo), Upload(lake, repo.at("main/a"))
    lake.s3.upload_part(**upload.at, PartNumber=1, Body=b"mine")
    signed, presigned = (
        view.backing("main", "b", presign=True),
        view.call("POST", "/branches/main/staging/pmpu", 201, path="c", parts=1),
    )
    part = f"/{repo.name}/main/a?partNumber=1&uploadId={upload.at['UploadId']}"
    route, address = (
        f"/branches/main/staging/pmpu/{presigned['upload_id']}",
        {"physical_address": presigned["physical_address"]},
    )
    requests = [
        ("PUT", part, Signer(lake.address, user.keys).headers("PUT", part), b"late"),
        ("PUT", signed["presigned_url"].removeprefix(lake.url), {}, b"late"),
        ("PUT", presigned["presigned_urls"][0].removeprefix(lake.url), {}, b"late"),
        (
            "DELETE",
            f"/api/v1/repositories/{repo.name}{route}?path=c",
            basic_auth(user.keys),
            json.dumps(address).encode(),
        ),
    ]
    with ExitStack() as stack:
        held = []
        for method, target, headers, body in requests:
            expecting = {"expect": "100-continue", "content-length": str(len(body))}
            held.append(stack.enter_context(Exchange(lake.address, method, target, headers | expecting)))
            held[-1].wait_for_continue()
        lake.rest.call("DELETE", f"/auth/groups/Developers/members/{user.name}", 204)
        for exchange, (*_, body) in zip(held, requests, strict=True):
            exchange.send(body)
        assert [exchange.reply().status for exchange in held] == [403, 401, 401, 401]
    (kept,) = lake.s3.list_parts(**upload.at)["Parts"]
    lake.s3.complete_multipart_upload(**upload.at, MultipartUpload={"Parts": [{"PartNumber": 1, "ETag": kept["ETag"]}]})
    assert repo.contents() == {"a": b"mine"}
    repo.call("DELETE", route, 204, path="c", json=address)


def test_a_grant_works_at_once_on_every_gateway(lake, repo):
    user = Users(lake).user()
    views = [user.view(repo).through(address) for address in lake.gateways]
    assert {view.send("GET", "").status for view in views} == {401}
    lake.rest.call("PUT", f"/auth/groups/Viewers/members/{user.name}", 201)
    assert {view.send("GET", "").status for view in views} == {200}
