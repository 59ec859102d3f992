"""The `/migration` routes, called as no migration would call them."""

import secrets

from harness.garbage import collect, namespace
from harness.repository import BINARY, description
from harness.s3 import s3_error
from harness.users import Users, allow, arn, assert_denied, deny


def change(path, bytes="gone", data=b"data", **fields):
    return {"path": path, "object": description(data) | {"mtime": 1, "bytes": bytes} | fields}


def commit(*parents, **fields):
    return {"parents": parents, "committer": "me", "message": "m", "creation_date": 1} | fields


def store(repo, data=b"data"):
    return repo.call("POST", "/migration/files", 201, body=data, headers=BINARY)["receipt"]


def new_route():
    return f"/migration/commits/{secrets.token_hex(32)}"


def test_bytes_must_be_the_repositorys_to_name(lake, unchanged_repo, folder):
    repo, route = unchanged_repo, new_route()
    other = lake.new_repository()
    other.commit("main", {"secret": b"data"})
    receipt = store(repo)
    address, *rest = receipt.split(" ")
    for bytes, data, status, reason in [
        ({"receipt": " ".join([address + "0", *rest])}, b"data", 400, "not issued for this repository"),
        ({"receipt": store(other)}, b"data", 400, "not issued for this repository"),
        ({"receipt": ""}, b"data", 400, "not issued for this repository"),
        ({"receipt": receipt}, b"longer", 400, "it has 6 bytes, and its copy 4"),
        ({"physical_address": other.stat("main", "secret")["physical_address"]}, b"data", 400, "namespace"),
        ({"physical_address": f"{namespace(repo)}/data/x"}, b"data", 400, "namespace"),
        ({"physical_address": f"{lake.namespace_prefix}_varve/x"}, b"data", 400, "Varve's own"),
        ({"physical_address": f"{folder}/../x"}, b"data", 400, "'..'"),
        ({"physical_address": "file:///not-allowed/x"}, b"data", 400, "--allowed-locations"),
        ({"physical_address": "data/x"}, b"data", 400, "data/x"),
        ({"same_as": {"ref": "main", "path": "file"}}, b"data", 400, "another size or checksum"),
        ({"same_as": {"ref": "main", "path": "absent"}}, b"data", 404, "absent"),
        ("lost", b"data", 400, "lost"),
    ]:
        page = {"changes": [change("a", bytes, data)], "commit": commit()}
        assert reason in repo.call("POST", route, status, json=page)["message"], bytes
    assert repo.call("GET", route) == {"state": "absent"}


def test_bad_pages_and_commits_are_refused(unchanged_repo):
    repo, route, unknown = unchanged_repo, new_route(), secrets.token_hex(32)
    for fields, status, reason in [
        ({"changes": [change("b"), change("a")]}, 400, "byte order"),
        ({"changes": [change("a"), change("a")]}, 400, "one for each"),
        ({"changes": [change("a")], "after": "a"}, 400, "byte order"),
        ({"changes": [{"path": f"{number:04}"} for number in range(1001)]}, 400, "at most 1000 changes"),
        ({"changes": [change("")]}, 400, "path"),
        ({"changes": [change("a", checksum="")]}, 400, "checksum"),
        ({"changes": [change("a", size_bytes=2**63)]}, 400, "size"),
        ({"changes": [change("a", mtime=2**63 - 1)]}, 400, "mtime"),
        ({"changes": [change("a", content_type="a\nb")]}, 400, "content-type"),
        ({"after": "a"}, 409, "does not follow"),
        ({"base": unknown}, 404, unknown),
        ({"base": "main"}, 400, "main"),
        ({"commit": commit(unknown)}, 404, unknown),
        ({"commit": commit(route[-64:])}, 404, route[-64:]),
        ({"commit": commit(*[repo.head()] * 17)}, 400, "16 parents"),
        ({"commit": commit(creation_date=2**63 - 1)}, 400, "date"),
        ({"commit": commit(message="m" * 300_000)}, 400, "limit"),
    ]:
        assert reason in repo.call("POST", route, status, json={"changes": []} | fields)["message"], reason
    assert repo.call("GET", route) == {"state": "absent"}
    repo.call("GET", "/migration/commits/main", 400)


def test_refs_that_no_migration_made_are_refused(unchanged_repo):
    repo = unchanged_repo
    earlier, unknown = repo.head("main~1"), secrets.token_hex(32)
    for method, route, body, status in [
        ("POST", "branches/main", {"base": earlier, "changes": [], "branch": {}}, 409),
        ("POST", "branches/main%2Finside", {"base": earlier, "changes": [], "branch": {}}, 409),
        ("POST", "branches/new", {"changes": [], "branch": {}}, 400),
        ("POST", "branches/new", {"base": unknown, "changes": [], "branch": {}}, 404),
        ("POST", "branches/a~b", {"base": earlier, "changes": [], "branch": {}}, 400),
        ("PUT", "tags/v1", {"commit_id": earlier}, 409),
        ("PUT", "tags/new", {"commit_id": unknown}, 404),
        ("DELETE", "branches/main", None, 409),
        ("DELETE", "tags/v1", None, 409),
        ("DELETE", "tags/absent", None, 404),
    ]:
        repo.call(method, f"/migration/{route}", status, json=body)


def test_a_commit_that_is_here_stays_as_it_is(unchanged_repo):
    repo = unchanged_repo
    before = repo.get_commit("main")
    repo.call("POST", f"/migration/commits/{before['id']}", 204, json={"changes": [change("a")], "commit": commit()})
    assert repo.get_commit(before["id"]) == before
    assert repo.paths(before["id"]) == ["file"]


def test_a_copy_that_was_collected_before_a_page_named_it_is_refused(repo):
    route, receipt = new_route(), store(repo)
    assert collect(repo)["files_deleted"] == 1
    repo.call("POST", route, 503, json={"changes": [change("a", {"receipt": receipt})], "commit": commit()})
    assert repo.call("GET", route) == {"state": "absent"}


def test_the_routes_need_their_own_permission_and_no_denial(lake, unchanged_repo):
    repo, users = unchanged_repo, Users(lake)
    everything = allow("fs:* migration:*", "*")
    for rights, action in [
        ([allow("fs:*", "*")], "migration:MigrateRepository"),
        ([allow("migration:*", "*")], "fs:ImportFromStorage"),
        ([everything, deny("fs:ReadObject", arn(repo, "object/private/*"))], "fs:ReadObject"),
        ([everything, deny("fs:CreateCommit", arn(repo, "branch/main"))], "fs:CreateCommit"),
    ]:
        page = {"base": repo.head(), "changes": [], "branch": {}}
        assert_denied(users.user(*rights).view(repo).call("POST", "/migration/branches/new", 401, json=page), action)


def test_a_bucket_whose_only_branch_is_not_its_default_is_not_empty(lake):
    name, id = lake.new_name(), secrets.token_hex(32)
    lake.rest.call("POST", "/repositories", 201, bare=True, json={"name": name, "storage_namespace": ""})
    routes = f"/repositories/{name}/migration"
    lake.rest.call("POST", f"{routes}/commits/{id}", 204, json={"changes": [], "commit": commit()})
    lake.rest.call("POST", f"{routes}/branches/dev", 204, json={"base": id, "changes": [change("a")], "branch": {}})
    with s3_error(409, "BucketNotEmpty"):
        lake.s3.delete_bucket(Bucket=name)
