"""Commits, the log and diffs."""

import pytest


def test_a_commit_records_what_it_was_given(repo):
    parent = repo.head()
    repo.upload("main", "a", b"1")
    fields = {"message": "Löad\n\nbody", "metadata": {"job": "7"}, "date": 1_700_000_000, "a_future_field": 1}
    commit = repo.call("POST", "/branches/main/commits", 201, json=fields)
    assert (commit["message"], commit["metadata"], commit["parents"]) == (fields["message"], {"job": "7"}, [parent])
    assert commit["creation_date"] == 1_700_000_000
    assert repo.get_commit(commit["id"]) == repo.get_commit("main") == commit
    assert repo.uncommitted() == {}


def test_an_empty_commit_needs_allow_empty(repo):
    parent = repo.head()
    assert "commit: no changes" in repo.call("POST", "/branches/main/commits", 400, json={"message": "m"})["message"]
    assert repo.get_commit(repo.commit("main", allow_empty=True))["parents"] == [parent]


def test_identical_bytes_are_no_change(repo):
    repo.commit("main", {"a": b"same"})
    repo.branch("dev")
    repo.commit("dev", {"b": b"new"})
    repo.upload("main", "a", b"same")
    repo.upload("main", "short-lived", b"")
    repo.delete("main", "short-lived")
    assert repo.uncommitted() == {}
    assert "no changes" in repo.call("POST", "/branches/main/commits", 400, json={"message": "m"})["message"]
    repo.merge("dev", "main")
    assert repo.contents() == {"a": b"same", "b": b"new"}


def test_the_log_is_newest_first_and_paginated(repo):
    commits = [repo.head(), *(repo.commit("main", {"a": bytes([n])}) for n in range(4))][::-1]
    pages = repo.pages("/refs/main/commits", amount=2)
    assert [[commit["id"] for commit in page] for page in pages] == [commits[:2], commits[2:4], commits[4:]]
    assert repo.log(after=commits[2]) == commits[3:]
    assert repo.log(stop_at=commits[2]) == commits[:3]


def test_the_log_since_a_time(repo):
    repo.commit("main", allow_empty=True, date=4_000_000_000)
    newer = repo.commit("main", allow_empty=True, date=4_100_000_000)
    assert repo.log(since="2098-01-01T00:00:00Z") == [newer]


def test_the_log_follows_both_parents_unless_told_otherwise(repo):
    initial = repo.head()
    repo.branch("dev")
    ours, theirs = repo.commit("main", {"a": b"1"}), repo.commit("dev", {"b": b"2"})
    merge = repo.merge("dev", "main")["reference"]
    assert repo.log(first_parent=False, amount=1) in ([merge, theirs, ours, initial], [merge, ours, theirs, initial])
    assert repo.log(first_parent=True) == [merge, ours, initial]


def test_the_log_of_paths(repo):
    added = repo.commit("main", {"dir/a": b"1"})
    sibling = repo.commit("main", {"dir/ab": b"1"})
    other = repo.commit("main", {"other": b"1"})
    removed = repo.commit("main", {"dir/a": None})
    assert repo.log(objects="dir/a") == [removed, added]
    assert repo.log(objects=["dir/ab", "other"]) == [other, sibling]
    assert repo.log(prefixes="dir/", amount=1) == [removed, sibling, added]


def test_uncommitted_changes(repo):
    repo.commit("main", {"changed": b"1", "dir/removed": b"1", "kept": b"1"})
    repo.upload("main", "changed", b"2")
    repo.upload("main", "dir/added", b"2")
    repo.delete("main", "dir/removed")
    assert repo.uncommitted(amount=1) == {"changed": "changed", "dir/added": "added", "dir/removed": "removed"}
    assert list(repo.uncommitted(prefix="dir/")) == ["dir/added", "dir/removed"]
    assert repo.uncommitted(delimiter="/") == {"changed": "changed", "dir/": "prefix_changed"}


@pytest.fixture
def diverged(repo):
    repo.commit("main", {"shared": b"1"})
    repo.branch("dev")
    repo.commit("main", {"on-main": b"1"})
    repo.commit("dev", {"shared": b"2", "dir/a": b"1", "dir/b": b"1"})
    return repo


def test_a_three_dot_diff_starts_at_the_merge_base(diverged):
    expected = {"dir/a": "added", "dir/b": "added", "shared": "changed"}
    assert diverged.diff("main", "dev") == diverged.diff("main", "dev", type="three_dot", amount=1) == expected


def test_a_two_dot_diff_compares_the_heads(diverged):
    expected = {"dir/a": "added", "dir/b": "added", "on-main": "removed", "shared": "changed"}
    assert diverged.diff("main", "dev", type="two_dot") == expected


def test_a_diff_sees_staged_changes_only_with_a_dollar(diverged):
    diverged.upload("dev", "staged", b"1")
    assert "staged" not in diverged.diff("main", "dev", type="two_dot")
    assert diverged.diff("main", "dev$", type="two_dot")["staged"] == "added"


def test_a_diff_by_prefix_and_delimiter(diverged):
    assert list(diverged.diff("main", "dev", prefix="dir/")) == ["dir/a", "dir/b"]
    diffs = diverged.results("/refs/main/diff/dev", delimiter="/", amount=1)
    assert [(diff["path"], diff["path_type"]) for diff in diffs] == [("dir/", "common_prefix"), ("shared", "object")]
