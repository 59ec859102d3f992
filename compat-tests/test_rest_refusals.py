"""Bad input over REST. `call` requires a JSON message with each error; `unchanged_repo`, that nothing changed."""

import pytest
import urllib3

from harness.repository import BINARY


def test_invalid_repository_names(lake):
    before = lake.rest.results("/repositories", amount=1000)
    for name in ["", "ab", "Upper", "under_score", "-dash", "a/b/c", "a" * 64]:
        error = lake.rest.call("POST", "/repositories", 400, json={"name": name, "storage_namespace": ""})
        assert "name" in error["message"]
    assert lake.rest.results("/repositories", amount=1000) == before


def test_a_failed_creation_leaves_the_name_and_the_namespace_free(lake):
    name = lake.new_name()
    creation = {"name": name, "storage_namespace": lake.namespace_prefix + name}
    lake.rest.call("POST", "/repositories", 400, json=creation | {"default_branch": "not valid"})
    assert lake.new_repository(**creation).paths() == []


def test_invalid_ref_names(unchanged_repo):
    for name in ["", "a b", "/a", "a/", "a//b", "a~1", "a^", "a@", "a$", "a.lock", "a\n", "f" * 64, "x" * 256]:
        assert "name" in unchanged_repo.call("POST", "/branches", 400, json={"name": name, "source": "main"})["message"]
        assert "name" in unchanged_repo.call("POST", "/tags", 400, json={"id": name, "ref": "main"})["message"]


def test_an_unknown_repository(lake):
    for path in ["", "/branches", "/tags", "/commits/main", "/refs/main/objects/ls"]:
        assert "repository not found" in lake.rest.call("GET", f"/repositories/absent{path}", 404)["message"]


def test_an_unknown_commit(repo):
    assert "commit not found" in repo.call("GET", f"/commits/{'0' * 64}", 404)["message"]


@pytest.mark.parametrize("ref", ["absent", "main~9", "0" * 64])
def test_an_unknown_source(unchanged_repo, ref):
    for method, path, request in [
        ("GET", f"/refs/{ref}/commits", {}),
        ("GET", f"/refs/{ref}/objects/ls", {}),
        ("GET", f"/refs/{ref}/objects", {"path": "file"}),
        ("GET", f"/refs/main/diff/{ref}", {}),
        ("POST", "/branches", {"json": {"name": "new", "source": ref}}),
        ("POST", "/tags", {"json": {"id": "new", "ref": ref}}),
        ("POST", f"/refs/{ref}/merge/main", {"json": {}}),
        ("POST", "/branches/main/revert", {"json": {"ref": ref, "parent_number": 0}}),
        ("POST", "/branches/main/cherry-pick", {"json": {"ref": ref}}),
        ("PUT", "/branches/main/hard_reset", {"ref": ref}),
    ]:
        assert "not found" in unchanged_repo.call(method, path, 404, **request)["message"]


def test_an_unknown_branch_tag_or_object(unchanged_repo):
    for method, path, request in [
        ("DELETE", "/branches/absent", {}),
        ("DELETE", "/tags/absent", {}),
        ("GET", "/branches/absent/diff", {}),
        ("POST", "/branches/absent/commits", {"json": {"message": "m"}}),
        ("POST", "/branches/absent/objects", {"path": "a", "body": b"x", "headers": BINARY}),
        ("POST", "/refs/main/merge/absent", {"json": {}}),
        ("GET", "/refs/main/objects/stat", {"path": "absent"}),
        ("POST", "/branches/main/objects/copy", {"dest_path": "file", "json": {"src_path": "absent"}}),
        ("PUT", "/branches/main/objects/stat/user_metadata", {"path": "absent", "json": {"set": {}}}),
    ]:
        assert "not found" in unchanged_repo.call(method, path, 404, **request)["message"]


def test_malformed_json(unchanged_repo):
    for body in [b"", b"{", b"null", b"{}", b'{"name": 5, "id": 5, "message": 5}', b"\xff"]:
        for path in ["/branches", "/tags", "/branches/main/commits"]:
            unchanged_repo.call("POST", path, 400, body=body, headers={"Content-Type": "application/json"})


def test_invalid_parameters(unchanged_repo):
    form, form_type = urllib3.encode_multipart_formdata({"misnamed": ("file", b"x")})
    for method, path, request in [
        ("GET", "/branches", {"amount": "many"}),
        ("GET", "/branches", {"show_hidden": "perhaps"}),
        ("GET", "/refs/main~x/commits", {}),
        ("GET", "/refs/main/commits", {"since": "yesterday"}),
        ("GET", "/refs/main/diff/v1", {"type": "four_dot"}),
        ("GET", "/refs/main/objects", {}),
        ("POST", "/branches/main/objects", {"path": "", "body": b"x", "headers": BINARY}),
        ("POST", "/branches/main/objects", {"path": "file", "body": form, "headers": {"Content-Type": form_type}}),
        ("POST", "/refs/v1/merge/main", {"json": {"strategy": "coin-toss", "allow_empty": True}}),
        ("PUT", "/branches/main", {"json": {"type": "everything"}}),
        ("POST", "/branches/main/revert", {"json": {"ref": "main", "parent_number": 2}}),
    ]:
        unchanged_repo.call(method, path, 400, **request)


def test_varves_own_routes_refuse_a_field_that_they_do_not_know(unchanged_repo):
    rename = {"type": "object", "source": "file", "destination": "other"}
    for route, body in {"objects/rename": rename, "rollback": {"ref": "main~1"}}.items():
        refusal = unchanged_repo.call("POST", f"/branches/main/{route}", 400, json=body | {"dry_run": True})
        assert "dry_run" in refusal["message"]
