"""Pull requests."""

from functools import partial

import lakefs_sdk as models
import pytest

from harness.racing import at_once

PROPOSAL = {"title": "Add a", "source_branch": "feature/x", "destination_branch": "main"}


def propose(repo, **fields):
    """Returns its route."""
    return "/pulls/" + repo.call("POST", "/pulls", 201, json=PROPOSAL | fields)["id"]


@pytest.fixture
def pull(repo):
    repo.branch("feature/x")
    repo.commit("feature/x", {"a": b"1"})
    return propose(repo)


def test_opened_edited_and_merged_through_the_sdk(lake, repo, pull):
    api, ids = lake.lakefs.sdk_client.pulls_api, (repo.name, pull.removeprefix("/pulls/"))
    api.update_pull_request(*ids, models.PullRequestBasic(description="Why"))
    found = api.get_pull_request(*ids)
    assert (found.status, found.title, found.description, found.closed_date) == ("open", "Add a", "Why", None)
    assert (found.source_branch, found.destination_branch) == ("feature/x", "main")
    assert found.author == repo.get_commit("feature/x")["committer"]

    parents = [repo.head(), repo.commit("feature/x", {"later": b"2"})]
    repo.upload("feature/x", "uncommitted", b"3")
    merged = api.merge_pull_request(*ids).reference
    assert (merged, repo.get_commit("main")["parents"], repo.paths()) == (repo.head(), parents, ["a", "later"])
    (found,) = api.list_pull_requests(repo.name).results
    assert (found.status, found.merged_commit_id) == ("merged", merged)
    assert found.closed_date >= found.creation_date


def test_only_an_open_one_merges_and_a_merged_one_stays_so(repo, pull):
    repo.call("PATCH", pull, 204, json={"status": "closed"})
    assert "closed" in repo.call("PUT", f"{pull}/merge", 400)["message"]
    assert (repo.paths(), "closed_date" in repo.call("GET", pull)) == ([], True)
    repo.call("PATCH", pull, 204, json={"status": "open"})
    assert "closed_date" not in repo.call("GET", pull)

    repo.call("PUT", f"{pull}/merge")
    merged = repo.call("GET", pull)
    repo.commit("feature/x", {"later": b"2"})
    repo.call("PUT", f"{pull}/merge", 400)
    for status in ["open", "closed"]:
        repo.call("PATCH", pull, 400, json={"status": status, "title": "Changed"})
    assert (repo.call("GET", pull), repo.paths()) == (merged, ["a"])


def test_one_that_was_only_marked_as_merged_can_be_reopened(repo, pull):
    repo.call("PATCH", pull, 204, json={"status": "merged"})
    repo.call("PUT", f"{pull}/merge", 400)
    assert ("merged_commit_id" in repo.call("GET", pull), repo.paths()) == (False, [])
    repo.call("PATCH", pull, 204, json={"status": "open"})
    assert repo.call("PUT", f"{pull}/merge")["reference"] == repo.head()


def test_a_merge_that_fails_leaves_it_open(repo, pull):
    def assert_refused(status):
        before = repo.state()
        error = repo.call("PUT", f"{pull}/merge", status)
        assert (repo.state(), repo.call("GET", pull)["status"]) == (before, "open")
        return error

    repo.upload("main", "a", b"theirs")
    assert "uncommitted" in assert_refused(400)["message"]
    repo.commit("main")
    assert assert_refused(409)["conflicts"] == ["a"]
    repo.merge("feature/x", "main", strategy="source-wins")
    assert "no changes" in assert_refused(400)["message"]
    source = repo.commit("feature/x", {"b": b"2"})
    repo.call("DELETE", "/branches/feature/x", 204)
    repo.tag("feature/x", source)
    assert "not found" in assert_refused(404)["message"]


def test_listing(repo, pull):
    closed = propose(repo)
    repo.call("PATCH", closed, 204, json={"status": "closed"})
    merged = propose(repo)
    repo.call("PUT", f"{merged}/merge")

    def routes(**query):
        return [f"/pulls/{found['id']}" for found in repo.results("/pulls", amount=1, **query)]

    assert routes() == routes(status="all") == sorted([pull, closed, merged])
    created = [found["creation_date"] for found in repo.results("/pulls")]
    assert created == sorted(created, reverse=True)
    assert (routes(status="open"), routes(status="closed")) == ([pull], sorted([closed, merged]))
    assert routes(prefix=closed.removeprefix("/pulls/")) == [closed]


def test_bad_requests(lake, repo, pull):
    repo.tag("v1")
    before = repo.results("/pulls")
    for status, fields in [
        (404, {"source_branch": "absent"}),
        (404, {"destination_branch": "v1"}),
        (400, {"source_branch": "main~1"}),
        (400, {"destination_branch": "feature..x"}),
        (400, {"title": None}),
        (400, {"description": "d" * 70_000}),
    ]:
        repo.call("POST", "/pulls", status, json=PROPOSAL | fields)
    for fields in [{"status": "rejected"}, {"title": "t" * 70_000}]:
        repo.call("PATCH", pull, 400, json=fields)
    repo.call("GET", "/pulls", 400, status="rejected")
    for holder, route in [(repo, "/pulls/absent"), (lake.new_repository(), pull)]:
        holder.call("GET", route, 404)
        holder.call("PATCH", route, 404, json={"title": "t"})
        holder.call("PUT", f"{route}/merge", 404)
    assert repo.results("/pulls") == before


def test_racing_merges_make_one_commit(lake, repo, pull):
    racers = [repo.through(address) for address in lake.gateways * 4]
    statuses = [response.status for response in at_once(partial(each.send, "PUT", f"{pull}/merge") for each in racers)]
    assert sorted(statuses) == [200] + [400] * (len(racers) - 1)
    assert [entry["operation"] for entry in repo.reflog()] == ["merge", "create"]
    assert repo.call("GET", pull)["merged_commit_id"] == repo.head()


def test_of_a_merge_and_a_close_just_one_succeeds(lake, repo, pull):
    closer = repo.through(lake.gateways[-1])

    def close(route, reads_first):
        for _ in range(reads_first):
            closer.call("GET", route)
        return closer.send("PATCH", route, json={"status": "closed"})

    for number in range(5):
        repo.commit("feature/x", {str(number): b""})
        route = propose(repo)
        merge, closing = at_once([partial(repo.send, "PUT", f"{route}/merge"), partial(close, route, number * 2)])
        outcome = merge.status, closing.status, repo.call("GET", route)["status"], str(number) in repo.paths()
        assert outcome in [(200, 400, "merged", True), (400, 204, "closed", False)]
