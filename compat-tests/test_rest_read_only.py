"""A read-only repository changes only by `force`."""

import pytest

from harness import changes
from harness.changes import Change
from harness.polling import wait_for
from harness.repository import BINARY
from harness.s3 import s3_error


def commit(repo, branch, path):
    repo.call("POST", f"/branches/{branch}/objects", 201, path=path, body=b"original", headers=BINARY, force=True)
    return repo.commit(branch, force=True)


@pytest.fixture
def repo(lake):
    repo = lake.new_repository(read_only=True)
    commit(repo, "main", "file")
    return repo


def assert_needs_force(repo, change):
    before = repo.state()
    for force in [None, False]:
        assert "read-only" in change.send(repo, 403, force)["message"]
    assert repo.state() == before, change
    change.send(repo, force=True)
    wait_for(f"{change} to take effect", lambda: repo.state() != before)


def test_writes_and_commits(repo):
    assert repo.call("GET", "")["read_only"]
    for change in [*changes.writes(repo), changes.COMMIT]:
        assert_needs_force(repo, change)
    assert repo.paths("main@") == ["linked", "renamed", "staged", "uploaded"]


def test_moves_of_the_head(repo, store, folder):
    store.write(f"{folder}/a", b"1")
    repo.call("POST", "/branches", 201, json={"name": "dev", "source": "main", "force": True})
    commit(repo, "dev", "more")
    for change in [*changes.whole_commits(f"{folder}/a"), changes.HARD_RESET]:
        assert_needs_force(repo, change)


def test_refs(repo):
    for change in [
        Change("POST", "/branches", 201, {"json": {"name": "dev", "source": "main"}}),
        Change("DELETE", "/branches/dev", 204, force_in_json=False),
        Change("POST", "/branches/dev/restore", 201, force_in_json=False),
        Change("POST", "/tags", 201, {"json": {"id": "v1", "ref": "main"}}),
        Change("DELETE", "/tags/v1", 204, force_in_json=False),
    ]:
        assert_needs_force(repo, change)


def test_what_has_no_force_is_refused(lake, repo):
    repo.call("POST", "/branches", 201, json={"name": "dev", "source": "main", "force": True})
    commit(repo, "dev", "more")
    pull = repo.call("POST", "/pulls", 201, json={"title": "t", "source_branch": "dev", "destination_branch": "main"})
    before = repo.state()
    for change in [*changes.UNFORCEABLE_WRITES, Change("PUT", f"/pulls/{pull['id']}/merge", 200)]:
        assert "read-only" in change.send(repo, 403)["message"]
    repo.protect("main", status=403)
    changes.assert_s3_cannot_write(lake, repo)
    assert (repo.state(), repo.call("GET", "/settings/branch_protection")) == (before, [])


def test_deletion(lake):
    repo = lake.new_repository(read_only=True)
    assert "read-only" in repo.call("DELETE", "", 403)["message"]
    with s3_error(403, "AccessDenied"):
        lake.s3.delete_bucket(Bucket=repo.name)
    repo.call("DELETE", "", 204, force=True)
    repo.call("GET", "", 404)
