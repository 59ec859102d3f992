"""Bad input to the web UI gets an answer that names the cause, and long lists come in pages.

A page that cannot be rendered is a 500 and an error in the log, so each request here is checked for both.
"""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import garbage
from harness.pages import visitor_of, within
from harness.repository import Repository
from harness.users import Users, allow

# The parameters that each page of a repository reads.
PARAMETERS = {
    "objects": "ref path search after",
    "object": "ref path",
    "raw": "ref path",
    "refs": "prefix",
    "changes": "ref prefix after",
    "commits": "ref path after lanes",
    "commit": "id prefix",
    "compare": "ref base",
    "diff": "left right path",
    "branches": "search after",
    "reflog": "ref after",
    "tags": "search",
    "pulls": "after",
    "pull": "id",
    "tables": "ref under",
    "table": "path",
    "table-diff": "table type",
    "runs": "branch commit after",
    "run": "id",
    "hook-output": "id",
    "settings": "",
    "retention": "after",
    "gc-report": "id",
}
ODD = ["", "\0\r\n/../%한/", "a" * 5000, "main@2001-01-01"]
USUAL = {"ref": "main", "path": "file", "id": "main", "left": "main~1", "right": "main"}


@pytest.fixture
def visitor(lake):
    return visitor_of(lake)


def listed(answers, selector):
    return [answer.html.texts(selector) for answer in answers]


def for_each(items, work):
    """Writes that come together share a flush to the disk."""
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, items))


def test_no_parameter_makes_a_page_fail(visitor, unchanged_repo):
    pages = {within(unchanged_repo, page): names for page, names in PARAMETERS.items()}
    pages |= {"": "search after", "/admin/audit": "since outcome after", "/admin/users": "search after"}
    pages |= {f"/admin/{page}": "name" for page in ["user", "group", "policy"]}
    for page, names in pages.items():
        visitor.get(page, None)
        for name in names.split():
            for value in ODD:
                visitor.get(page, None, **USUAL | {name: value})


def test_no_page_fails_on_an_odd_repository_or_for_a_user_of_few_rights(lake, visitor, unchanged_repo):
    bare = Repository(lake.address, lake.keys, lake.new_name())
    lake.rest.call("POST", "/repositories", 201, json={"name": bare.name, "storage_namespace": ""}, bare=True)
    cases = [(visitor, bare), (visitor, lake.new_repository(read_only=True))]
    for actions in ["fs:ReadRepository", "fs:Read*", "fs:ReadRepository fs:List*"]:
        cases.append((visitor_of(Users(lake).user(allow(actions, "*"))), unchanged_repo))
    for who, repo in cases:
        for page in PARAMETERS:
            who.get(within(repo, page), None, **USUAL | {"path": "" if page == "objects" else "file"})


def test_what_is_absent_or_malformed_is_named(visitor, unchanged_repo):
    for page, query, status, cause in [
        ("objects", {"ref": "absent"}, 404, "absent"),
        ("object", {"path": "absent"}, 404, "not found"),
        ("object", {}, 400, "path"),
        ("diff", {"left": "main", "right": "v1", "path": "absent"}, 404, "absent"),
        ("commits", {"ref": "main@soon"}, 400, "soon"),
        ("absent", {}, 404, "no such page"),
    ]:
        assert cause in visitor.get(within(unchanged_repo, page), status, **query).alert
    assert "Not_A_Name" in visitor.get("/repositories/Not_A_Name/objects", 400).alert
    assert "UTF-8" in visitor.get("?search=%ff", 400).alert
    assert "since" in visitor.get("/admin/audit", None, since="soon").alert
    assert visitor.send("DELETE", "/ui").status == 405


def test_only_a_branch_offers_changes(visitor, repo):
    commit = repo.commit("main", {"file": b"1"})
    repo.tag("v1")
    for ref in ["main", "v1", commit, commit[:12], "main~0", f"main@{repo.reflog()[0]['time']}"]:
        page = visitor.get(within(repo, "objects"), ref=ref).html
        assert page.texts("table.files bdi") == ["file"]
        assert bool(page.all("dialog", id="upload")) == (ref == "main"), ref
    assert 400 <= visitor.upload(repo, "v1", "file", b"2").status < 500
    assert repo.read("v1", "file") == b"1"


def test_an_expired_commit_says_so(visitor, repo):
    old = repo.commit("main", {"a.txt": b"old"})
    repo.commit("main", {"a.txt": b"new"})
    garbage.retain(repo, 0)
    garbage.collect(repo)
    assert "expired" in visitor.get(within(repo, "raw"), 410, ref=old, path="a.txt").alert
    assert "expired" in visitor.get(within(repo, "object"), None, ref=old, path="a.txt").html.text
    assert "expired" in visitor.get(within(repo, "diff"), None, left=old, right="main", path="a.txt").html.text
    assert len(visitor.get(within(repo, "commits")).html.all("ol.commits li")) == 3


def test_a_refused_form_comes_back_with_the_cause_and_what_was_typed(visitor, unchanged_repo):
    repo = unchanged_repo
    pull = {"source": "absent", "destination": "main", "title": '"><b>', "description": "a\n</textarea>"}
    for page, action, typed, status, cause in [
        ("", "create-repository", {"name": "Bad Name", "branch": "trunk"}, 400, "Bad Name"),
        (within(repo, "branches"), "create-branch", {"name": "a b", "from": "main"}, 400, "a b"),
        (within(repo, "tags"), "create-tag", {"name": "v1", "from": "main~1"}, 409, "v1"),
        (within(repo, "pulls"), "open-pull", pull, 404, "absent"),
        (within(repo, "settings"), "delete-repository", {"name": "other"}, 400, "nothing was deleted"),
        (within(repo, "retention"), "set-retention", {"default": "1.5"}, 400, "whole number"),
        ("/admin/policies", "create-policy", {"typed-name": "p", "statements": "[{"}, 400, "not JSON"),
    ]:
        (dialog,) = visitor.act(page, action, typed, status).html.all("dialog", id=action)
        assert "data-reopen" in dialog.attributes
        assert cause in dialog.texts("", role="alert")[0]
        shown = {it["name"]: it.attributes.get("value", it.text) for it in dialog.all("input") + dialog.all("textarea")}
        assert typed.items() <= shown.items()


def test_a_refused_commit_keeps_its_message_and_its_choice(visitor, repo):
    for path in ["a", "b"]:
        repo.upload("main", path, b"")
    fields = {"branch": "main", "message": "Long thought", "metadata": "no sign", "chosen": "b"}
    answer = visitor.act(within(repo, "changes"), "commit", fields, 400)
    assert "no sign" in answer.alert
    assert answer.html.texts("textarea") == ["Long thought", "no sign"]
    assert [box["value"] for box in answer.html.all("input", name="chosen", checked="")] == ["b"]
    assert repo.uncommitted() == {"a": "added", "b": "added"}


def test_a_form_without_its_fields_changes_nothing_on_any_page(visitor, unchanged_repo):
    actions = """create-branch delete-branch restore-branch create-tag delete-tag delete-object delete-folder discard
        discard-all commit merge revert cherry-pick rollback open-pull edit-pull merge-pull protect set-retention
        delete-repository cancel-collection create-user delete-group update-policy set-acl create-key unheard-of"""
    for page in [*(within(unchanged_repo, page) for page in ["commit", "retention"]), "/account"]:
        for action in actions.split():
            answer = visitor.act(page, action, {}, None, id="main")
            assert answer.status >= 400, (page, action)
            assert b'role="alert"' in answer.data


def test_an_upload_replaces_an_object_only_if_it_is_meant_to(visitor, unchanged_repo):
    answer = visitor.upload(unchanged_repo, "main", "file", b"2", {"X-CSRF-Token": visitor.csrf, "If-None-Match": "*"})
    assert answer.status == 412
    assert b"replace" in answer.data


def test_objects_and_changes_come_in_pages(visitor, repo):
    # The last on a page is where the next one starts, so each needs escaping.
    names, before = [f"{number:03} +&%#한" for number in range(103)], repo.head()
    for_each(names, lambda name: repo.upload("main", f"d/{name}", b""))
    repo.upload("main", "e", b"")
    assert listed(visitor.pages(within(repo, "objects"), path="d/"), "table.files bdi") == [names[:100], names[100:]]
    assert listed(visitor.pages(within(repo, "objects"), search="d/10"), "table.files bdi") == [names[100:]]
    paths = [[f"d/{name}" for name in page] for page in [names[:100], names[100:]]]
    assert listed(visitor.pages(within(repo, "changes"), prefix="d/"), "bdi.path") == paths
    commit = repo.commit("main")
    for page, query in [("commit", {"id": commit}), ("compare", {"base": before})]:
        assert listed(visitor.pages(within(repo, page), prefix="d/", **query), "bdi.path") == paths


def test_refs_pull_requests_and_identities_come_in_pages(lake, visitor, repo):
    names, group = [f"{repo.name}-{number:03}" for number in range(101)], Users(lake).group()

    def create(name):
        repo.branch(name)
        repo.tag(f"v-{name}")
        repo.call("POST", "/pulls", 201, json={"source_branch": name, "destination_branch": "main", "title": name})
        lake.rest.call("POST", "/auth/users", 201, json={"id": name})
        lake.rest.call("PUT", f"/auth/groups/{group}/members/{name}", 201)

    def check(page, selector, **query):
        pages = listed(visitor.pages(page, **query), selector)
        assert list(map(len, pages)) == [100, 1], page
        assert sorted(text.removeprefix("v-") for texts in pages for text in texts) == names, page

    for_each(names, create)
    check(within(repo, "branches"), "div.name a", search=repo.name)
    check(within(repo, "tags"), "div.name a")
    check(within(repo, "pulls"), "a.subject")
    check("/admin/users", "div.name a", search=repo.name)
    check("/admin/group", "tbody bdi", name=group)
    for_each(names, lambda name: repo.call("DELETE", f"/branches/{name}", 204))
    check(within(repo, "branches"), "div.name a", deleted=1)
    audit = visitor.pages("/admin/audit", repository=repo.name, action="fs:CreateTag")
    assert sorted(map(len, listed(audit, "tbody tr"))) == [1, 100]
    for_each(names, lambda name: lake.rest.call("DELETE", f"/auth/users/{name}", 204))


def test_the_commit_graph_goes_on_across_pages(visitor, repo):
    repo.branch("side")
    repo.commit("side", {"side": b""})
    for _ in range(52):
        repo.commit("main", allow_empty=True)
    repo.merge("side", "main")
    pages = visitor.pages(within(repo, "commits"))
    rows = [row for page in pages for row in page.html.all("ol.commits li")]
    assert len(pages) == 2
    assert [row.texts("a.id")[0] for row in rows] == [commit[:12] for commit in repo.log()]

    def ends(row, pattern):
        return {found[1] for line in row.all("svg.graph path") if (found := re.search(pattern, line["d"]))}

    leaving = [ends(row, r"^M(\d+) 0V56$") | ends(row, r" (\d+) 56$") for row in rows]
    arriving = [ends(row, r"^M(\d+) 0V") for row in rows]
    assert leaving == [*arriving[1:], set()]
    assert len(arriving[50]) == 2


def test_a_form_that_names_no_action_is_refused(visitor, unchanged_repo):
    for page in ["", within(unchanged_repo, "objects")]:
        assert "no action" in visitor.post(page, {"csrf": visitor.csrf}, 400).alert


def test_a_diff_with_a_ref_that_does_not_exist_is_not_shown_as_an_addition(visitor, unchanged_repo):
    assert "typo" in visitor.get(within(unchanged_repo, "diff"), 404, left="typo", right="main", path="file").alert


def test_a_refusal_says_what_to_do_next(lake, visitor, repo):
    """The page knows each of these by the API's words."""

    def merge(source, status):
        return visitor.act(within(repo, "compare"), "merge", {"source": source, "branch": "main"}, status).html.text

    repo.branch("side")
    assert "It would leave the branch as it is" in merge("side", 400)
    repo.commit("side", {"a": b"1"})
    repo.upload("main", "a", b"2")
    assert "Commit or discard" in merge("side", 400)
    repo.commit("main")
    assert "Nothing was changed" in merge("side", 409)
    repo.protect("main")
    deletion = {"branch": "main", "path": "a"}
    assert "on another branch" in visitor.act(within(repo, "objects"), "delete-object", deletion, 403).html.text
    assert "An admin can give you" in visitor_of(Users(lake).user()).get(within(repo, "objects"), 403).html.text
    taken = visitor.act("", "create-repository", {"name": repo.name, "branch": "main"}, 409)
    assert "already has that name" in taken.html.text
