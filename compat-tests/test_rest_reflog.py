"""The reflog, and what rests on it: reading a branch as it was, and restoring a deleted one."""

from datetime import UTC, datetime, timedelta, timezone

from harness.polling import wait_for
from harness.s3 import s3_error
from harness.serve import Serve

MILLISECOND = timedelta(milliseconds=1)


def last_moved(repo, branch="main"):
    """When the head last moved. Returns once that is past, so that no later move has the same time."""
    time = datetime.fromisoformat(repo.reflog(branch)[0]["time"])
    wait_for("the clock to move on", lambda: datetime.now(UTC) > time + MILLISECOND)
    return time


def at(time, branch="main"):
    return f"{branch}@{time:%Y%m%dT%H%M%S.%f}Z"


def deleted(repo, **query):
    return [entry["id"] for entry in repo.results("/deleted_branches", **query)]


def test_every_move_of_the_head_is_recorded_and_nothing_else(lake, repo):
    root = repo.head()
    repo.branch("dev")
    picked = repo.commit("dev", {"b": b"2"})
    first = repo.commit("main", {"a": b"1"})
    repo.merge("dev", "main")
    repo.call("POST", "/branches/main/revert", 204, json={"ref": picked})
    repo.call("POST", "/branches/main/cherry-pick", 201, json={"ref": picked})
    repo.call("POST", "/branches/main/rollback", 201, json={"ref": first})
    commits = repo.log(first_parent=True)
    repo.call("PUT", "/branches/main/hard_reset", 204, ref=root)
    repo.upload("main", "staged", b"3")
    repo.call("PUT", "/branches/main", 204, json={"type": "reset"})
    repo.call("POST", "/branches/main/commits", 400, json={"message": "nothing"})

    entries = repo.reflog()
    operations = ["hard_reset", "rollback", "cherry_pick", "revert", "merge", "commit", "create"]
    assert [entry["operation"] for entry in entries] == operations
    assert [entry["commit_id"] for entry in entries] == [root, *commits]
    assert [entry["previous_commit_id"] for entry in entries] == [*commits, ""]
    assert {(entry["branch"], entry["user"]) for entry in entries} == {("main", repo.get_commit(first)["committer"])}
    for amount, sizes in [(1, [1] * 7), (3, [3, 3, 1]), (7, [7])]:
        pages = repo.through(lake.gateways[-1]).pages("/branches/main/reflog", amount=amount)
        assert ([len(page) for page in pages], sum(pages, [])) == (sizes, entries)


def test_a_branch_is_read_as_it_was_to_the_millisecond(lake, repo):
    root, created = repo.head(), last_moved(repo)
    first, then = repo.commit("main", {"a": b"1"}, date=1_000_000_000), last_moved(repo)
    repo.call("PUT", "/branches/main/hard_reset", 204, ref=root)
    head = repo.commit("main", {"a": b"2"})
    repo.upload("main", "a", b"uncommitted")

    times = [created, then - MILLISECOND, then, then + timedelta(days=365)]
    assert [repo.head(at(time)) for time in times] == [root, root, first, head]
    assert (repo.head(at(then) + "~1"), repo.read(at(times[-1]), "a")) == (root, b"2")
    assert "commit not found" in repo.call("GET", f"/commits/{at(created - MILLISECOND)}", 404)["message"]
    zoned = then.astimezone(timezone(timedelta(hours=2))).isoformat()
    for ref in [at(then), f"main@{then:%Y-%m-%dT%H:%M:%S.%f}Z", f"main@{zoned}"]:
        assert repo.contents(ref) == {"a": b"1"}
        assert repo.diff(ref, "main", type="two_dot") == {"a": "changed"}
        assert lake.s3_clients[-1].get_object(**repo.at(f"{ref}/a"))["Body"].read() == b"1"
        listed = lake.s3.list_objects_v2(Bucket=repo.name, Prefix=f"{ref}/")["Contents"]
        assert [found["Key"] for found in listed] == [f"{ref}/a"]
    repo.branch("rescued", at(then))
    repo.tag("then", at(then))
    assert repo.head("rescued") == repo.head("then") == first


def test_bad_times_and_writes_to_the_past(lake, unchanged_repo):
    repo, now = unchanged_repo, last_moved(unchanged_repo)
    for time in ["yesterday", "2026-13-01", "2026-12-01T10:00:00", "1969-12-31"]:
        repo.call("GET", f"/refs/main@{time}/objects/ls", 400)
    for name in ["absent", "v1", repo.head()]:
        repo.call("GET", f"/refs/{at(now, name)}/objects/ls", 404)
        repo.call("GET", f"/branches/{name[:10]}/reflog", 404)
    repo.call("GET", "/branches/main/reflog", 400, after="nonsense")
    repo.call("DELETE", f"/branches/{at(now)}/objects", 400, path="file")
    with s3_error(403, "AccessDenied"):
        lake.s3.put_object(**repo.at(f"{at(now)}/file"), Body=b"x")
    with s3_error(404, "NoSuchKey"):
        lake.s3.get_object(**repo.at("main@2001-01-01/file"))


def test_a_deleted_branch_is_read_as_it_was_and_restored(lake, repo):
    repo.branch("feature/x")
    head, alive = repo.commit("feature/x", {"a": b"1"}), last_moved(repo, "feature/x")
    repo.upload("feature/x", "uncommitted", b"2")
    repo.call("DELETE", "/branches/feature/x", 204)
    gone = last_moved(repo, "feature/x")
    (entry,) = repo.results("/deleted_branches")
    assert entry == {"id": "feature/x", "commit_id": head, "time": repo.reflog("feature/x")[0]["time"], "user": "admin"}
    for name in ["feature/x", "feature..x"]:
        assert repo.contents(at(alive, name)) == {"a": b"1"}
        assert lake.s3.get_object(**repo.at(at(alive, name) + "/a"))["Body"].read() == b"1"

    assert repo.call("POST", "/branches/feature/x/restore", 201) == {"id": "feature/x", "commit_id": head}
    assert (repo.contents("feature/x"), deleted(repo)) == ({"a": b"1"}, [])
    assert [entry["operation"] for entry in repo.reflog("feature/x")] == ["restore", "delete", "commit", "create"]
    repo.call("GET", f"/commits/{at(gone, 'feature..x')}", 404)


def test_a_name_used_twice_is_restored_at_its_last_head(repo):
    for data in [b"first", b"second"]:
        repo.branch("dev")
        assert deleted(repo) == []
        repo.commit("dev", {"a": data})
        repo.call("DELETE", "/branches/dev", 204)
    assert deleted(repo) == ["dev"]
    repo.call("POST", "/branches/dev/restore", 201)
    assert repo.contents("dev") == {"a": b"second"}


def test_deleted_branches_are_listed_in_pages_and_hidden_ones_stay_hidden(repo):
    names = ["a", "a-b", "a/b", "ab", "b"]
    for name in [*names, "hidden"]:
        repo.call("POST", "/branches", 201, json={"name": name, "source": "main", "hidden": name == "hidden"})
        repo.call("DELETE", f"/branches/{name}", 204)
    assert deleted(repo) == deleted(repo, amount=1) == names
    assert deleted(repo, prefix="a", after="a-b", amount=2) == ["a/b", "ab"]
    assert deleted(repo, show_hidden=True) == [*names, "hidden"]
    repo.call("POST", "/branches/hidden/restore", 201)
    assert [branch["id"] for branch in repo.results("/branches")] == ["main"]
    assert repo.head("hidden") == repo.head()


def test_refused_restores(repo):
    repo.branch("team")
    repo.call("DELETE", "/branches/team", 204)
    repo.branch("team/x")
    before = repo.state()
    for name, status in [("team", 409), ("main", 409), ("absent", 404), ("main~1", 400)]:
        repo.call("POST", f"/branches/{name}/restore", status)
    assert (repo.state(), deleted(repo)) == (before, ["team"])


def test_entries_expire_but_never_the_heads_own(sandbox):
    repo = Serve(sandbox, "--reflog-retention", "1s").lake.new_repository()
    root, created = repo.head(), last_moved(repo)
    head, committed = repo.commit("main", {"a": b"1"}), last_moved(repo)
    repo.branch("gone")
    repo.call("DELETE", "/branches/gone", 204)
    repo.branch("busy")

    def swept():
        # Only a move of some head removes what has expired.
        repo.commit("busy", allow_empty=True)
        return repo.send("GET", "/branches/gone/reflog").status == 404

    wait_for("the deleted branch's reflog to expire", swept)
    assert ([entry["commit_id"] for entry in repo.reflog()], deleted(repo)) == ([head], [])
    assert (repo.head(at(committed)), repo.log()) == (head, [head, root])
    repo.call("GET", f"/commits/{at(created)}", 404)
    repo.call("POST", "/branches/gone/restore", 404)
