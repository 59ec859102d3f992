"""Commits of something other than every change: chosen paths, a metarange, or an earlier commit's contents."""

COMMITS = "/branches/main/commits"
ROLLBACK = "/branches/main/rollback"


def test_chosen_paths_are_committed_and_the_rest_stays_uncommitted(repo):
    repo.commit("main", dict.fromkeys(["a", "dir/gone", "gone"], b"old"))
    for path in ["a", "a/below", "ab", "dir/x", "dir0"]:
        repo.upload("main", path, b"new")
    for path in ["dir/gone", "gone"]:
        repo.delete("main", path)
    visible = repo.objects()

    repo.commit("main", paths=["a", "absent", "dir/x"], prefixes=["dir/", "dir/x"])
    assert repo.diff("main~1", "main@") == {"a": "changed", "dir/gone": "removed", "dir/x": "added"}
    assert repo.uncommitted() == {"a/below": "added", "ab": "added", "dir0": "added", "gone": "removed"}
    assert repo.objects() == visible

    repo.branch("dev")
    repo.commit("dev", {"z": b""})
    assert "uncommitted" in repo.merge("dev", "main", 400)["message"]
    repo.call("PUT", "/branches/main", 204, json={"type": "object", "path": "gone"})
    repo.commit("main")
    assert repo.diff("main~1", "main") == dict.fromkeys(["a/below", "ab", "dir0"], "added")


def test_a_choice_that_holds_no_change_or_is_bad_commits_nothing(repo):
    repo.commit("main", {"same": b"1"})
    repo.upload("main", "same", b"1")
    repo.upload("main", "a", b"staged")
    before = repo.state()
    for choice in [{"paths": ["same"]}, {"prefixes": ["other/"]}]:
        assert repo.call("POST", COMMITS, 400, json={"message": "m"} | choice)["message"] == "commit: no changes"
    for choice in [{"paths": []}, {"prefixes": []}, {"paths": [""]}, {"paths": "a"}, {"paths": ["a"] * 10_001}]:
        repo.call("POST", COMMITS, 400, json={"message": "m"} | choice)
    assert repo.state() == before
    empty = repo.commit("main", paths=["same"], allow_empty=True)
    assert (repo.paths(empty), repo.uncommitted()) == (["same"], {"a": "added"})


def test_a_metarange_becomes_the_whole_commit(repo):
    repo.branch("dev")
    tree = repo.get_commit(repo.commit("dev", {"theirs": b"1"}))["meta_range_id"]
    parent = repo.commit("main", {"ours": b"2"})
    commit = repo.call("POST", COMMITS, 201, source_metarange=tree, json={"message": "m"})
    assert (commit["id"], commit["parents"], commit["meta_range_id"]) == (repo.head(), [parent], tree)
    assert (repo.contents(), repo.uncommitted()) == ({"theirs": b"1"}, {})


def test_a_metarange_must_be_a_tree_of_this_repositorys_objects(lake, unchanged_repo):
    other, repo = lake.new_repository(), unchanged_repo
    foreign, own = other.get_commit(other.commit("main", {"a": b"private"})), repo.get_commit("main")
    dumped = repo.call("PUT", "/refs/dump", 201)["commits_meta_range_id"]
    for tree in [foreign["meta_range_id"], dumped, own["id"], "nonsense"]:
        repo.call("POST", COMMITS, 400, source_metarange=tree, json={"message": "m"})
    repo.call("POST", COMMITS, 400, source_metarange=own["meta_range_id"], json={"message": "m", "paths": ["file"]})


def test_a_rollback_is_one_new_commit_even_across_a_merge(repo):
    good = repo.commit("main", {"changed": b"1", "removed": b"1"})
    repo.branch("dev")
    repo.commit("dev", {"changed": b"2", "removed": None, "added": b"2"})
    bad = repo.merge("dev", "main")["reference"]
    commit = repo.call("POST", ROLLBACK, 201, json={"ref": "main~1", "metadata": {"k": "v"}})
    assert (commit["id"], commit["parents"]) == (repo.head(), [bad])
    assert commit["metadata"] == {"k": "v", ".varve.rollback.to": good}
    assert repo.objects() == repo.objects(good)

    assert repo.call("POST", ROLLBACK, 201, json={"ref": bad, "message": "Forward"})["message"] == "Forward"
    assert repo.objects() == repo.objects(bad)
    repo.call("POST", ROLLBACK, 201, json={"ref": f"{good}~1"})
    assert repo.paths() == []


def test_a_rollback_needs_a_difference_and_a_commit(unchanged_repo):
    assert "no changes" in unchanged_repo.call("POST", ROLLBACK, 400, json={"ref": "v1"})["message"]
    for body, status in [({"ref": "absent"}, 404), ({"ref": "main~9"}, 404), ({"ref": ""}, 400), ({}, 400)]:
        unchanged_repo.call("POST", ROLLBACK, status, json=body)


def test_neither_discards_uncommitted_changes(repo):
    tree = repo.get_commit(repo.commit("main", {"a": b"1"}))["meta_range_id"]
    repo.commit("main", {"a": b"2"})
    repo.upload("main", "staged", b"3")
    before = repo.state()
    assert "uncommitted" in repo.call("POST", ROLLBACK, 400, json={"ref": "main~1", "force": True})["message"]
    assert "uncommitted" in repo.call("POST", COMMITS, 400, source_metarange=tree, json={"message": "m"})["message"]
    assert repo.state() == before
