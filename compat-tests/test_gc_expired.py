"""What is left of a commit that has expired."""

from harness.garbage import collect, retain
from harness.multipart import Upload
from harness.rest import fetch, http
from harness.s3 import s3_error


def test_collected_data_is_gone_with_its_reason_and_still_listed(lake, repo, deployment):
    old = repo.commit("main", {"a": b"collected", "b": b"shared"})
    repo.commit("main", {"a": b"new"})
    url = repo.read_url(old, "a")
    assert fetch(url) == b"collected"
    retain(repo, 0)
    collect(repo)
    message = repo.call("GET", f"/refs/{old}/objects", 410, path="a")["message"]
    assert f"garbage collection has deleted it, because commit {old} has expired" in message
    with s3_error(410, "Gone", Message=message):
        lake.s3.get_object(**repo.at(f"{old}/a"))
    assert http.request("GET", url).status == {"serve": 410, "cluster": 404}[deployment]
    assert (repo.paths(old), repo.stat(old, "a")["size_bytes"], repo.read(old, "b")) == (["a", "b"], 9, b"shared")
    assert lake.s3.head_object(**repo.at(f"{old}/a"))["ContentLength"] == 9
    assert repo.diff(old, "main") == {"a": "changed"}


def test_nothing_can_be_made_from_an_expired_commit_whatever_the_rules_become(lake, repo):
    repo.branch("dev")
    old = repo.commit("dev", {"a": b"collected"})
    repo.call("DELETE", "/branches/dev", 204)
    repo.commit("main", {"b": b"before the head"})
    repo.commit("main", {"b": b"at the head"})
    retain(repo, 0)
    collect(repo)
    retain(repo, 36500)
    collect(repo)
    before = repo.state()
    for method, route, request in [
        ("POST", "/branches", {"json": {"name": "new", "source": old}}),
        ("POST", "/tags", {"json": {"id": "new", "ref": old}}),
        ("POST", f"/refs/{old}/merge/main", {"json": {}}),
        ("POST", "/branches/main/revert", {"json": {"ref": "main", "parent_number": 0}}),
        ("POST", "/branches/main/cherry-pick", {"json": {"ref": old}}),
        ("POST", "/branches/main/rollback", {"json": {"ref": old}}),
        ("PUT", "/branches/main/hard_reset", {"ref": old}),
        ("POST", "/branches/main/objects/copy", {"dest_path": "c", "json": {"src_path": "a", "src_ref": old}}),
        ("POST", "/branches/dev/restore", {}),
    ]:
        assert (
            "has expired under the repository's retention rules" in repo.call(method, route, 410, **request)["message"]
        )
    other, source = lake.new_repository(), repo.at(f"{old}/a")
    for destination in [repo, other]:
        with s3_error(410, "Gone"):
            lake.s3.copy_object(**destination.at("main/c"), CopySource=source)
    with s3_error(410, "Gone"):
        lake.s3.upload_part_copy(**Upload(lake, repo.at("main/c")).at, PartNumber=1, CopySource=source)
    assert (repo.state(), other.paths()) == (before, [])
