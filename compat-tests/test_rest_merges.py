"""Merges and merge bases."""

import pytest


@pytest.fixture(autouse=True)
def base(repo):
    commit = repo.commit("main", {"one.csv": b"base", "two.csv": b"base"})
    repo.branch("dev")
    return commit


def test_a_merge_takes_the_changes_of_both_sides(repo, base):
    ours = repo.commit("main", {"one.csv": b"main", "same": b"both"})
    theirs = repo.commit("dev", {"two.csv": None, "new": b"dev", "same": b"both"})
    found = repo.call("GET", "/refs/dev/merge/main")
    assert found == {"source_commit_id": theirs, "destination_commit_id": ours, "base_commit_id": base}

    merge = repo.get_commit(repo.merge("dev", "main", message="Take dev", metadata={"k": "v"})["reference"])
    assert (merge["id"], merge["parents"], merge["message"]) == (repo.head(), [ours, theirs], "Take dev")
    assert merge["metadata"]["k"] == "v"
    assert repo.contents() == {"new": b"dev", "one.csv": b"main", "same": b"both"}
    assert repo.head("dev") == theirs


def test_merging_the_same_path_again_is_clean(repo):
    for content in [b"first", b"second", b"third"]:
        repo.commit("dev", {"one.csv": content})
        repo.merge("dev", "main")
        assert repo.read("main", "one.csv") == content


@pytest.fixture
def conflicting(repo):
    repo.commit("main", {"one.csv": b"main", "two.csv": b"main"})
    repo.commit("dev", {"one.csv": b"dev", "two.csv": None, "unrelated": b"dev"})
    return repo


def test_a_conflict_names_its_paths_and_changes_nothing(conflicting):
    before = conflicting.state()
    error = conflicting.merge("dev", "main", 409)
    assert error["conflicts"] == ["one.csv", "two.csv"]
    assert all(path in error["message"] for path in error["conflicts"])
    assert isinstance(error["reference"], str)
    assert conflicting.state() == before


@pytest.mark.parametrize(
    ("strategy", "winner"),
    [("source-wins", {"one.csv": b"dev"}), ("dest-wins", {"one.csv": b"main", "two.csv": b"main"})],
)
def test_a_strategy_settles_conflicts(conflicting, strategy, winner):
    conflicting.merge("dev", "main", strategy=strategy)
    assert conflicting.contents() == winner | {"unrelated": b"dev"}


def test_a_squash_has_one_parent(repo, base):
    repo.commit("dev", {"a": b"1"})
    repo.commit("dev", {"b": b"2"})
    repo.merge("dev", "main", squash_merge=True)
    assert repo.get_commit("main")["parents"] == [base]
    assert repo.contents() == repo.contents("dev")


def test_an_empty_merge_needs_allow_empty(repo, base):
    repo.commit("dev", allow_empty=True)
    assert "no changes" in repo.merge("dev", "main", 400)["message"]
    assert repo.head() == base
    assert repo.merge("dev", "main", allow_empty=True)["reference"] == repo.head() != base


def test_a_dirty_destination_is_refused(repo):
    repo.commit("dev", {"a": b"1"})
    repo.upload("main", "staged", b"1")
    before = repo.state()
    repo.merge("dev", "main", 400)
    assert repo.state() == before


def test_the_sources_staged_changes_stay_behind(repo):
    repo.commit("dev", {"committed": b"1"})
    repo.upload("dev", "staged", b"1")
    repo.call("POST", "/refs/dev/merge/main")
    assert repo.paths() == ["committed", "one.csv", "two.csv"]
    assert repo.uncommitted("dev") == {"staged": "added"}
