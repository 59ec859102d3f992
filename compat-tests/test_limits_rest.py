"""Each size limit of the REST API: the limit itself is accepted, and one more gets a 400 that names it."""

import json

import pytest

from harness.bulk import branch_with
from harness.imports import import_request, single
from harness.repository import BINARY
from harness.rest import basic_auth, http
from harness.wire import Exchange, send

JSON = {"Content-Type": "application/json"}
OBJECTS = "/branches/main/objects"


def post(repo, route, **body):
    return repo.send("POST", route, json=body)


def padded(body, size):
    return json.dumps(body).ljust(size).encode()


def upload(repo, path="new", headers=None):
    return repo.send("POST", OBJECTS, path=path, body=b"x", headers=BINARY | (headers or {}))


def set_user_metadata(repo, size):
    body = {"set": {"k": "v" * (size - 1)}}
    return repo.send("PUT", f"{OBJECTS}/stat/user_metadata", path="file", json=body)


def commit(repo, message="m", **fields):
    return post(repo, "/branches/main/commits", message=message, allow_empty=True, **fields)


def merge(repo, size):
    """The metadata that a merge adds counts too."""
    return post(repo, "/refs/dev/merge/main", message="m" * (size - len(".lakefs.merge.strategy" + "default")))


def choose(repo, count):
    return commit(repo, paths=[f"p{number}" for number in range(count - 1)], prefixes=["dir/"])


def protect(repo, *patterns):
    return repo.send("PUT", "/settings/branch_protection", json=[{"pattern": pattern} for pattern in patterns])


def alternatives(count):
    return "{" + ",".join(map(str, range(count))) + "}"


def patterns_of(characters):
    return [f"{start:04}".ljust(128, "x")[: characters - start] for start in range(0, characters, 128)]


def retain(repo, days=1, branches=0):
    rules = [{"branch_id": f"b{number}", "retention_days": 1} for number in range(branches)]
    return repo.send("PUT", "/settings/gc_rules", json={"default_retention_days": days, "branches": rules})


def propose(repo, title="t", **fields):
    return post(repo, "/pulls", title=title, source_branch="dev", destination_branch="main", **fields)


def migrate(repo, changes=0, size=0):
    page = {"changes": [{"path": f"{number:04}"} for number in range(changes)]}
    return repo.send("POST", f"/migration/commits/{'a' * 64}", body=padded(page, size), headers=JSON)


def migrate_commit(repo, size):
    commit = {"parents": [], "committer": "c" * size, "message": "m", "creation_date": 1}
    return post(repo, f"/migration/commits/{'a' * 64}", changes=[], commit=commit)


def link(repo, **fields):
    """Sends a description that is judged before the file is looked for."""
    body = {"staging": repo.backing("main", "new"), "checksum": "c", "size_bytes": 1} | fields
    return repo.send("PUT", "/branches/main/staging/backing", path="new", json=body)


# The limit, words of the refusal, and a request of any size.
LIMITS = {
    "branch name": (255, "255 bytes", lambda repo, n: post(repo, "/branches", name="x" * n, source="main")),
    "tag name": (255, "255 bytes", lambda repo, n: post(repo, "/tags", id="x" * n, ref="main")),
    "branch parts": (16, "16 parts", lambda repo, n: post(repo, "/branches", name="/".join("x" * n), source="main")),
    "tag parts": (16, "16 parts", lambda repo, n: post(repo, "/tags", id="/".join("x" * n), ref="main")),
    "ref expression": (1024, "1024 bytes", lambda repo, n: repo.send("GET", "/commits/" + "main~".ljust(n, "0"))),
    "path": (4096, "4096 bytes", lambda repo, n: upload(repo, "é" * 2000 + "x" * (n - 4000))),
    "user metadata": (16 << 10, "the limit is 16384", set_user_metadata),
    "content type": (2048, "2048 bytes", lambda repo, n: upload(repo, headers={"Content-Type": "a/".ljust(n, "b")})),
    "commit message": (256 << 10, "the limit is 262144", lambda repo, n: commit(repo, "m" * n)),
    "commit metadata": (256 << 10, "the limit is 262144", lambda repo, n: commit(repo, metadata={"k": "v" * (n - 2)})),
    "merge message": (256 << 10, "the limit is 262144", merge),
    "chosen paths": (10_000, "10000 paths and prefixes", choose),
    "deleted paths": (1000, "1000 paths", lambda repo, n: post(repo, f"{OBJECTS}/delete", paths=[*map(str, range(n))])),
    "JSON body": (
        8 << 20,
        "8388608 bytes",
        lambda repo, n: repo.send("POST", "/tags", body=padded({"id": "t", "ref": "main"}, n), headers=JSON),
    ),
    "protection rules": (256, "256 protection rules", lambda repo, n: protect(repo, *map(str, range(n)))),
    "protection rule": (255, "1 to 255", lambda repo, n: protect(repo, "x" * n)),
    "protection braces": (64, "64 patterns", lambda repo, n: protect(repo, alternatives(n))),
    "protection characters": (4096, "4096 characters", lambda repo, n: protect(repo, *patterns_of(n))),
    "retention rules": (1000, "1000 branches", lambda repo, n: retain(repo, branches=n)),
    "retention": (36_500, "36500 days", lambda repo, n: retain(repo, days=n)),
    "minimum age": (36_500 * 86_400_000, "36500 days", lambda repo, n: post(repo, "/gc/runs", min_age_ms=n)),
    "migrated changes": (1000, "1000 changes", lambda repo, n: migrate(repo, changes=n)),
    "migrated committer": (255, "255 bytes", migrate_commit),
    "migrated page": (32 << 20, "33554432 bytes", lambda repo, n: migrate(repo, size=n)),
    "repository metadata": (
        256 << 10,
        "262144 bytes",
        lambda repo, n: post(repo, "/metadata", metadata={"k": "v" * (n - 1)}),
    ),
    "pull title": (64 << 10, "65536 bytes", lambda repo, n: propose(repo, "t" * n)),
    "pull description": (64 << 10, "65536 bytes", lambda repo, n: propose(repo, description="d" * n)),
}


def assert_names(response, cause):
    assert response.status == 400, response.data[:500]
    assert cause in response.json()["message"]
    assert len(response.data) < 1000, "the refusal repeats its input"


@pytest.mark.parametrize("name", LIMITS)
def test_the_limit_is_accepted_and_one_more_is_refused(repo, name):
    limit, cause, request = LIMITS[name]
    repo.commit("main", {"file": b"1"})
    repo.branch("dev")
    repo.commit("dev", {"other": b"2"})
    before = repo.state()
    assert_names(request(repo, limit + 1), cause)
    assert repo.state() == before
    accepted = request(repo, limit)
    assert accepted.status < 300, accepted.data[:500]


def test_a_linked_object(unchanged_repo):
    assert_names(link(unchanged_repo, checksum="c" * 257), "1 to 256")
    assert_names(link(unchanged_repo, size_bytes=(50 << 40) + 1), f"{50 << 40} bytes")


def test_the_sources_of_an_import(unchanged_repo, folder):
    for sources in [[single(f"{folder}/a", "a")] * 10_001, [single(f"{folder}/a", "a" * 4096)] * 512]:
        refusal = unchanged_repo.send("POST", "/branches/main/import", json=import_request(*sources))
        assert_names(refusal, "10000 sources, in 2097152 bytes")


def test_a_namespace(lake, folder):
    for url, cause in [(folder + f"/{'n' * 200}" * 4, "768 bytes"), (f"{folder}/{'n' * 256}", "255 bytes")]:
        assert_names(post(lake.rest, "/repositories", name=lake.new_name(), storage_namespace=url), cause)
    assert lake.new_repository(storage_namespace=f"{folder}/{'n' * 255}").commit("main", {"a": b"1"})


def test_an_upload_is_refused_by_its_declared_length(lake, unchanged_repo):
    headers = basic_auth(lake.keys) | BINARY | {"content-length": str((64 << 30) + 1)}
    with Exchange(lake.address, "POST", f"{unchanged_repo.base}{OBJECTS}?path=file", headers) as exchange:
        reply = exchange.reply()
    assert reply.status == 400
    assert f"limit of {64 << 30} bytes" in reply.body.decode()


def test_what_comes_before_the_content_of_a_form(unchanged_repo):
    fields = {"other": "x" * (17 << 20), "content": ("file", b"x")}
    url = f"http://{unchanged_repo.address}{unchanged_repo.base}{OBJECTS}?path=file"
    refusal = http.request("POST", url, fields=fields, headers=basic_auth(unchanged_repo.keys))
    assert_names(refusal, "16777216 bytes")


def test_the_body_of_a_login(lake):
    login = {"access_key_id": lake.keys.id, "secret_access_key": lake.keys.secret}
    url = f"{lake.url}/api/v1/auth/login"
    assert http.request("POST", url, body=padded(login, 16 << 10), headers=JSON).status == 200
    assert_names(http.request("POST", url, body=padded(login, (16 << 10) + 1), headers=JSON), "16384 bytes")


def test_the_headers_of_a_request(lake):
    def status(count, size=1):
        """`send` adds two."""
        return send(lake.address, "GET", "/_health", {f"x-{n}": "v" * size for n in range(count - 2)}).status

    assert (status(1024), status(1025)) == (200, 431)
    assert (status(3, 255 << 10), status(3, 1 << 20)) == (200, 431)


def test_a_page_is_cut(repo):
    branch_with(repo, "many", map(str, range(1001)))
    assert [len(page) for page in repo.pages("/refs/many/objects/ls", amount=1001)] == [1000, 1]


def test_a_conflict_names_its_first_paths(repo):
    paths = [f"{number:03}" for number in range(101)]
    for branch in ["one", "two"]:
        branch_with(repo, branch, paths)
        repo.commit(branch)
    assert repo.merge("one", "two", 409)["conflicts"] == paths[:100]
