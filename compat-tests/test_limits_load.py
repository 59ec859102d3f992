"""The limits on how much may be under way at once, and on how long a client or the blockstore may be silent."""

import resource
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial

import pytest

from harness import garbage
from harness.imports import Import, import_request, prefix
from harness.minio import Minio
from harness.nodes import Nodes
from harness.operator import assert_refused
from harness.polling import wait_for
from harness.ports import free_address
from harness.relay import Relay
from harness.repository import BINARY
from harness.rest import basic_auth, status_of
from harness.s3 import aws_env
from harness.serve import ADMIN_ENV, Serve
from harness.store import MinioStore
from harness.wire import Exchange

OVERLOADED = "too much work is waiting"


def connect(address, head=b""):
    """With more patience than the server has."""
    host, port = address.split(":")
    connection = socket.create_connection((host, int(port)), 200)
    connection.sendall(head)
    return connection


def until_closed(connection):
    with connection.makefile("rb") as stream:
        return stream.read()


@pytest.mark.long
def test_silences(sandbox):
    """All at once, because each takes a minute or two."""
    minio = Minio(sandbox)
    serve = Serve(sandbox, "--blockstore", minio.new_blockstore(), env=ADMIN_ENV | minio.env)
    serve.process.errors_expected = True
    repo = serve.lake.new_repository()
    repo.upload("main", "file", b"1")

    def request(method, route, length=0):
        headers = basic_auth(repo.keys) | BINARY | {"host": "varve", "connection": "close", "content-length": length}
        lines = [f"{method} {repo.base}{route} HTTP/1.1", *(f"{name}: {value}" for name, value in headers.items())]
        return connect(serve.address, "\r\n".join([*lines, "", ""]).encode())

    with connect(serve.address) as idle, request("POST", "/branches/main/objects?path=new", 1) as upload:
        with minio.process.frozen(), request("GET", "/refs/main/objects?path=file") as download:
            answer = until_closed(download)
        assert answer.startswith(b"HTTP/1.1 503"), answer
        assert b"blockstore" in answer
        answer = until_closed(upload)
        assert answer.startswith(b"HTTP/1.1 400"), answer
        assert b"nothing arrived for 60s" in answer
        assert until_closed(idle) == b""
    assert repo.contents() == {"file": b"1"}


@pytest.mark.long
def test_requests_in_a_gateway(sandbox):
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    if most_files < 768 + 4 * 4200:
        pytest.skip("the gateway would not accept that many connections")
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    serve = Serve(sandbox, "--max-requests", "4096")
    repo = serve.lake.new_repository()
    headers = basic_auth(repo.keys) | {
        "content-type": "application/json",
        "content-length": "2",
        "expect": "100-continue",
    }
    with ExitStack() as held:
        for _ in range(4096):
            held.enter_context(Exchange(serve.address, "POST", f"{repo.base}/tags", headers)).wait_for_continue()
        assert OVERLOADED in repo.call("GET", "", 503)["message"]
        assert status_of(serve.address, "/_health") == 200
    wait_for("room", lambda: repo.send("GET", "").status == 200)


@pytest.mark.long
def test_unfinished_imports(sandbox):
    minio = Minio(sandbox)
    source = minio.new_blockstore()
    serve = Serve(sandbox, "--allowed-locations", source, env=ADMIN_ENV | minio.env)
    repo, route, request = serve.lake.new_repository(), "/branches/main/import", import_request(prefix(f"{source}/"))
    with minio.process.frozen():
        started = [repo.call("POST", route, 202, json=request)["id"] for _ in range(1024)]
        assert "1024 imports" in repo.call("POST", route, 503, json=request)["message"]
        repo.call("DELETE", route, 204, id=started[-1])
        wait_for("room", lambda: repo.send("POST", route, json=request).status == 202)


@pytest.mark.long
@pytest.mark.parametrize(("kind", "limit"), [("import", 4), ("collection", 2)])
def test_jobs_beyond_the_limit_wait(sandbox, minio, kind, limit):
    """Each is held at its listing."""
    blockstore = minio.new_blockstore()
    with Relay(minio.address) as relay:
        serve = Serve(sandbox, "--blockstore", blockstore, env=ADMIN_ENV | aws_env(relay.address, minio.keys))
        repos = [serve.lake.new_repository() for _ in range(limit + 1)]
        with ExitStack() as traps:

            def trap(url):
                return traps.enter_context(relay.trapping("prefix=" + url.split("/", 3)[3].replace("/", "%2F")))

            if kind == "import":
                MinioStore(minio).write_all(blockstore, {f"source-{repo.name}/a": b"1" for repo in repos})
                sprung = [trap(f"{blockstore}/source-{repo.name}") for repo in repos]
                ends = [Import(repo, prefix(f"{blockstore}/source-{repo.name}/")).completed for repo in repos]
            else:
                sprung = [trap(f"{garbage.namespace(repo)}/data") for repo in repos]
                ends = [partial(garbage.ended, repo, garbage.start(repo)) for repo in repos]
            wait_for("jobs to be held", lambda: sum(it.is_set() for it in sprung) >= limit)
            # Nothing announces that a job has not begun, so look for longer than a gateway takes to find one.
            time.sleep(2)
            assert sum(it.is_set() for it in sprung) == limit
        assert all("error" not in end() for end in ends)


@pytest.mark.long
def test_a_job_that_gets_no_further_fails_with_the_cause(sandbox):
    minio = Minio(sandbox)
    source = minio.new_blockstore()
    serve = Serve(sandbox, "--allowed-locations", source, env=ADMIN_ENV | minio.env)
    serve.process.errors_expected = True
    repo = serve.lake.new_repository()
    minio.process.kill()
    doomed = Import(repo, prefix(f"{source}/"))
    for attempts in range(1, 5):
        wait_for("an attempt", lambda n=attempts: serve.process.log().count("will be tried again") >= n)
    assert "the blockstore is unavailable" in doomed.error()
    assert serve.process.log().count("will be tried again") == 4


@pytest.mark.long
def test_a_third_search_of_the_audit_log_waits(sandbox, minio):
    blockstore = minio.new_blockstore()
    with Relay(minio.address) as relay, ThreadPoolExecutor() as pool:
        flags = ["--blockstore", blockstore, "--audit-archive-interval", "1s"]
        lake = Serve(sandbox, *flags, env=ADMIN_ENV | aws_env(relay.address, minio.keys)).lake
        repo = lake.new_repository()
        wait_for("an archive", lambda: MinioStore(minio).read_all(f"{blockstore}/_varve/audit"))
        with relay.trapping(f"GET /{blockstore.removeprefix('s3://')}/_varve/audit/") as sprung:
            searches = []
            # Nothing announces that a search has not begun, so the last is only given longer than the others need.
            for patience, begins in [(60, True), (60, True), (2, False)]:
                searches.append(pool.submit(lake.rest.results, "/audit", repository=repo.name))
                assert sprung.wait(patience) == begins
                sprung.clear()
        assert all(search.result() for search in searches)


@pytest.mark.long
def test_the_members_of_a_cluster(sandbox):
    group = Nodes(sandbox, count=1)
    group.start()
    operator, addresses = group.operator, [free_address() for _ in range(15)]
    for address in addresses:
        group.nodes[address] = group.new_node(address)
        group.start_empty(address)
    for address in addresses[:-1]:
        operator.text("cluster", "add-learner", address)
    assert_refused(operator.run("cluster", "add-learner", addresses[-1]), "at most 15 members")
