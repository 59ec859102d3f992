"""Reset, hard reset, revert and cherry-pick."""

import pytest


@pytest.mark.parametrize(
    ("reset", "left"),
    [
        ({"type": "reset"}, []),
        ({"type": "object", "path": "dir/a"}, ["dir/ab", "top"]),
        ({"type": "common_prefix", "path": "dir/"}, ["top"]),
    ],
)
def test_reset_drops_the_chosen_staged_changes(repo, reset, left):
    head = repo.commit("main", {"dir/a": b"committed"})
    repo.delete("main", "dir/a")
    repo.upload("main", "dir/ab", b"staged")
    repo.upload("main", "top", b"staged")
    repo.call("PUT", "/branches/main", 204, json=reset)
    assert list(repo.uncommitted()) == left
    assert (repo.head(), repo.read("main", "dir/a")) == (head, b"committed")


def test_hard_reset_moves_the_head(repo):
    old = repo.commit("main", {"a": b"1"})
    new = repo.commit("main", {"a": b"2", "b": b"2"})
    repo.call("PUT", "/branches/main/hard_reset", 204, ref="main~1")
    assert (repo.head(), repo.contents()) == (old, {"a": b"1"})
    assert repo.read(new, "a") == b"2"


def test_revert_undoes_one_commit_and_keeps_later_ones(repo):
    repo.commit("main", {"changed": b"1", "removed": b"1"})
    mistake = repo.commit("main", {"changed": b"2", "removed": None, "added": b"2"})
    later = repo.commit("main", {"later": b"3"})
    repo.call("POST", "/branches/main/revert", 204, json={"ref": mistake, "parent_number": 0})
    assert repo.contents() == {"changed": b"1", "later": b"3", "removed": b"1"}
    assert repo.get_commit("main")["parents"] == [later]


def test_cherry_pick_brings_one_commit(repo):
    parent = repo.head()
    repo.branch("dev")
    repo.commit("dev", {"unwanted": b"1"})
    wanted = repo.commit("dev", {"wanted": b"2"}, message="The fix")
    picked = repo.call("POST", "/branches/main/cherry-pick", 201, json={"ref": wanted})
    assert (picked["id"], picked["parents"], picked["message"]) == (repo.head(), [parent], "The fix")
    assert repo.contents() == {"wanted": b"2"}


@pytest.mark.parametrize("operation", ["revert", "cherry-pick"])
def test_a_conflict_changes_nothing(repo, operation):
    commits = [repo.commit("main", {"a": content}) for content in [b"1", b"2", b"3"]]
    before = repo.state()
    repo.call("POST", f"/branches/main/{operation}", 409, json={"ref": commits[1], "parent_number": 1})
    assert repo.state() == before


def test_a_dirty_branch_is_refused(repo):
    repo.branch("dev")
    theirs, ours = repo.commit("dev", {"a": b"1"}), repo.commit("main", {"b": b"1"})
    repo.upload("main", "staged", b"1")
    before = repo.state()
    repo.call("POST", "/branches/main/revert", 400, json={"ref": ours, "parent_number": 0})
    repo.call("POST", "/branches/main/cherry-pick", 400, json={"ref": theirs})
    repo.call("PUT", "/branches/main/hard_reset", 400, ref=theirs)
    assert repo.state() == before
