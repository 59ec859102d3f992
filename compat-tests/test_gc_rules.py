"""The retention rules, and which commits they keep."""

import time

import lakefs_sdk
import pytest

from harness.garbage import collect, retain, stored

RULES = "/settings/gc_rules"


def version(repo, branch, days_ago):
    """Commits a `file` that names its branch and its age."""
    return repo.commit(branch, {"file": f"{branch} {days_ago}".encode()}, date=int(time.time()) - days_ago * 86400)


def readable(repo, commits):
    statuses = {name: repo.send("GET", f"/refs/{id}/objects", path="file").status for name, id in commits.items()}
    assert set(statuses.values()) <= {200, 410}
    return [name for name, status in statuses.items() if status == 200]


@pytest.mark.filterwarnings("ignore:.*/gc/rules is deprecated")
def test_the_sdk_sets_reads_and_deletes_the_rules(lake, repo):
    sdk = lake.lakefs.sdk_client
    rule = lakefs_sdk.GarbageCollectionRule(branch_id="feature/x", retention_days=3)
    rules = lakefs_sdk.GarbageCollectionRules(default_retention_days=21, branches=[rule])
    sdk.internal_api.set_garbage_collection_rules_preflight(repo.name)
    sdk.repositories_api.set_gc_rules(repo.name, rules)
    assert sdk.repositories_api.get_gc_rules(repo.name) == rules
    sdk.repositories_api.delete_gc_rules(repo.name)
    with pytest.raises(lakefs_sdk.exceptions.NotFoundException):
        sdk.repositories_api.get_gc_rules(repo.name)

    sdk.internal_api.internal_set_garbage_collection_rules(repo.name, rules)
    assert sdk.internal_api.internal_get_garbage_collection_rules(repo.name) == rules
    sdk.internal_api.internal_delete_garbage_collection_rules(repo.name)
    repo.call("GET", RULES, 404)
    assert sdk.internal_api.get_garbage_collection_config().grace_period == 86400


def test_bad_rules_are_refused_and_the_old_ones_stay(lake, repo):
    def with_branches(*rules):
        branches = [{"branch_id": branch, "retention_days": days} for branch, days in rules]
        return {"default_retention_days": 1, "branches": branches}

    repo.call("PUT", RULES, 204, json={"default_retention_days": 36500, "branches": None})
    for body, reason in [
        ({"branches": []}, "default_retention_days"),
        ({"default_retention_days": -1}, "-1"),
        ({"default_retention_days": 1.5}, "1.5"),
        ({"default_retention_days": 36501}, "36500 days"),
        (with_branches(("main", 36501)), "36500 days"),
        (with_branches(("dev*", 1)), "dev*"),
        (with_branches(("main", 1), ("main", 2)), "two retentions"),
        (with_branches(("a/b", 1), ("a..b", 2)), "two retentions"),
        (with_branches(*((f"b{number}", 1) for number in range(1001))), "1000 branches"),
    ]:
        assert reason in repo.call("PUT", RULES, 400, json=body)["message"]
    assert repo.call("GET", RULES) == {"default_retention_days": 36500, "branches": []}
    for method in ["GET", "PUT", "DELETE"]:
        answer = lake.rest.call(method, f"/repositories/absent{RULES}", 404, json=with_branches())
        assert "repository not found" in answer["message"]


def test_a_commit_is_kept_if_it_was_a_head_within_its_branchs_retention(repo, store):
    repo.branch("dev")
    commits = {(branch, age): version(repo, branch, age) for branch in ["main", "dev"] for age in [40, 30, 20, 10]}
    assert collect(repo)["commits_expired"] == 0

    retain(repo, 5, main=25)
    run = collect(repo)
    assert readable(repo, commits) == [("main", 30), ("main", 20), ("main", 10), ("dev", 10)]
    assert stored(store, repo) == [b"dev 10", b"main 10", b"main 20", b"main 30"]
    # The first commit is empty, so it never expires.
    assert (run["commits_expired"], run["commits_kept"], run["files_deleted"]) == (4, 5, 4)
    assert len(repo.log("dev")) == 5


def test_a_head_that_a_hard_reset_has_just_left_is_kept_however_old(repo):
    commits = {age: version(repo, "main", age) for age in [30, 20, 10]}
    repo.call("PUT", "/branches/main/hard_reset", 204, ref=commits[30])
    retain(repo, 1)
    collect(repo)
    assert readable(repo, commits) == [30, 10]


def test_a_tag_keeps_its_commit_until_it_goes(repo):
    commits = {age: version(repo, "main", age) for age in [30, 20, 10]}
    repo.tag("v1", commits[30])
    retain(repo, 0)
    collect(repo)
    assert readable(repo, commits) == [30, 10]
    repo.call("DELETE", "/tags/v1", 204)
    collect(repo)
    assert readable(repo, commits) == [10]


def test_a_deleted_branch_has_the_default_retention_unless_a_pull_request_is_open(repo):
    commits = {}
    for branch, age in [("recent", 1), ("old", 30), ("open", 30), ("closed", 30)]:
        repo.branch(branch)
        commits[branch] = version(repo, branch, age)
        if branch in ("open", "closed"):
            pull = {"title": "Title", "source_branch": branch, "destination_branch": "main"}
            route = "/pulls/" + repo.call("POST", "/pulls", 201, json=pull)["id"]
            repo.call("PATCH", route, 204, json={"status": branch} if branch == "closed" else {"title": "Open"})
        repo.call("DELETE", f"/branches/{branch}", 204)
    retain(repo, 7, old=100)
    collect(repo)
    assert readable(repo, commits) == ["recent", "open"]

    repo.call("POST", "/branches/open/restore", 201)
    (pull,) = repo.results("/pulls", status="open")
    repo.call("PUT", f"/pulls/{pull['id']}/merge")
    assert repo.contents() == {"file": b"open 30"}


def test_a_merge_needs_no_data_of_its_base(repo):
    repo.commit("main", {"ours": b"base", "theirs": b"base too"})
    repo.branch("dev")
    repo.commit("main", {"ours": b"main"})
    repo.commit("dev", {"theirs": b"dev"})
    retain(repo, 0)
    assert collect(repo)["commits_expired"] == 1
    repo.merge("dev", "main")
    assert repo.contents() == {"ours": b"main", "theirs": b"dev"}
