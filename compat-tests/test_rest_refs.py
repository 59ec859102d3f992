"""Branches, tags and ref expressions."""

import pytest

from harness.repository import BINARY


def ids(refs):
    return [ref["id"] for ref in refs]


def test_a_branch_starts_at_its_sources_commit_without_its_staged_changes(repo):
    head = repo.commit("main", {"a": b"1"})
    repo.upload("main", "staged", b"2")
    assert repo.call("POST", "/branches", 201, json={"name": "dev", "source": "main"}) == head.encode()
    assert repo.call("GET", "/branches/dev") == {"id": "dev", "commit_id": head}
    assert repo.paths("dev") == ["a"]


def test_creating_a_branch_again_is_a_conflict(unchanged_repo):
    unchanged_repo.call("POST", "/branches", 409, json={"name": "main", "source": "main~1"})


def test_a_deleted_branch_takes_its_staged_changes_along(repo):
    repo.branch("dev")
    repo.upload("dev", "staged", b"1")
    repo.call("DELETE", "/branches/dev", 204)
    repo.call("GET", "/branches/dev", 404)
    repo.branch("dev")
    assert repo.paths("dev") == []


def test_the_default_branch_cannot_be_deleted(unchanged_repo):
    unchanged_repo.call("DELETE", "/branches/main", 403)


def test_branches_are_listed_in_pages(repo):
    for name in ["b", "a/2", "a/1", "c"]:
        repo.branch(name)
    assert [ids(page) for page in repo.pages("/branches", amount=2)] == [["a/1", "a/2"], ["b", "c"], ["main"]]
    assert ids(repo.results("/branches", prefix="a/", after="a/1")) == ["a/2"]


@pytest.mark.parametrize(("flag", "shown"), [("True", True), ("true", True), ("False", False), ("false", False)])
def test_a_hidden_branch_is_listed_only_on_request(repo, flag, shown):
    repo.call("POST", "/branches", 201, json={"name": "secret", "source": "main", "hidden": True})
    assert ids(repo.results("/branches")) == ["main"]
    assert ("secret" in ids(repo.results("/branches", show_hidden=flag))) == shown
    assert repo.head("secret") == repo.head("main")


def test_a_hidden_branch_works_like_any_other_and_takes_no_place_in_a_page(lake, repo):
    for name in ["a", "b", "z"]:
        repo.call("POST", "/branches", 201, json={"name": name, "source": "main", "hidden": True})
    lake.s3.put_object(**repo.at("a/file"), Body=b"1")
    repo.commit("a")
    repo.merge("a", "main")
    assert repo.contents() == {"file": b"1"}
    repo.call("POST", "/branches", 409, json={"name": "a", "source": "main"})
    repo.branch("child", "a")
    assert [ids(page) for page in repo.pages("/branches", amount=2)] == [["child", "main"]]
    listed = lake.s3.list_objects_v2(Bucket=repo.name, Delimiter="/")["CommonPrefixes"]
    assert listed == [{"Prefix": "child/"}, {"Prefix": "main/"}]


@pytest.mark.parametrize("spelling", ["feature%2Fx", "feature/x", "feature..x"])
def test_every_spelling_of_a_slash_names_the_same_branch(repo, spelling):
    repo.branch("feature/x")
    repo.call("POST", f"/branches/{spelling}/objects", 201, path="a", body=b"1", headers=BINARY)
    assert repo.call("GET", f"/refs/{spelling}/objects", path="a") == b"1"
    assert repo.uncommitted("feature/x") == {"a": "added"}


def test_no_ref_is_a_directory_of_another(repo):
    repo.branch("team/x")
    repo.tag("release/1")
    before = repo.state()
    for name in ["team", "team/x/y", "release", "release/1/fix"]:
        repo.call("POST", "/branches", 409, json={"name": name, "source": "main"})
        repo.call("POST", "/tags", 409, json={"id": name, "ref": "main"})
    assert repo.state() == before


def test_a_tag_stays_until_it_is_deleted(repo):
    first = repo.commit("main", {"a": b"1"})
    assert repo.call("POST", "/tags", 201, json={"id": "v1.0", "ref": "main"}) == {"id": "v1.0", "commit_id": first}
    second = repo.commit("main", {"a": b"2"})
    repo.call("POST", "/tags", 409, json={"id": "v1.0", "ref": "main"})
    assert repo.read("v1.0", "a") == b"1"

    # In lakeFS, force only overrides a read-only repository: lakectl's --force deletes the tag first.
    repo.call("POST", "/tags", 409, json={"id": "v1.0", "ref": "main", "force": True})
    repo.call("DELETE", "/tags/v1.0", 204)
    repo.call("GET", "/tags/v1.0", 404)
    repo.call("POST", "/tags", 201, json={"id": "v1.0", "ref": "main"})
    assert repo.call("GET", "/tags/v1.0")["commit_id"] == second


def test_tags_are_listed_in_pages(repo):
    for name in ["v2", "v1", "w", "v3"]:
        repo.tag(name)
    assert [ids(page) for page in repo.pages("/tags", prefix="v", amount=2)] == [["v1", "v2"], ["v3"]]


def test_ref_expressions_walk_history(repo):
    initial = repo.head()
    repo.branch("dev")
    ours, theirs = repo.commit("main", {"a": b"1"}), repo.commit("dev", {"b": b"2"})
    merge = repo.merge("dev", "main")["reference"]
    expected = {"main@": merge, "main^0": merge, "main~": ours, "main^2": theirs, "main^2~1": initial}
    expected |= {"main~2": initial, theirs[:12]: theirs, f"{merge}^": ours}
    assert {ref: repo.head(ref) for ref in expected} == expected


def test_modifiers_choose_between_staged_and_committed(repo):
    repo.commit("main", {"a": b"committed"})
    repo.upload("main", "a", b"staged")
    assert [repo.read(ref, "a") for ref in ["main", "main$", "main@"]] == [b"staged", b"staged", b"committed"]


def test_a_name_wins_over_an_id_prefix(repo):
    old = repo.commit("main", {"a": b"1"})
    new = repo.commit("main", {"a": b"2"})
    repo.branch(old[:10])
    assert repo.head(old[:10]) == new
