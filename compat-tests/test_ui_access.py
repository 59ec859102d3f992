"""The web UI shows and changes only what the API would, and its work is in the audit log."""

import pytest

from harness import iceberg
from harness.pages import Visitor, visitor_of, within
from harness.s3 import Keys
from harness.serve import Serve
from harness.showcase import parquet, trips
from harness.users import Users, allow, arn, deny

SECRET = b"classified"


def records(lake, answer):
    return lake.rest.results("/audit", request_id=answer.headers["x-request-id"])


def test_without_a_login_every_route_leads_to_the_login(lake, unchanged_repo):
    visitor = Visitor(lake.url)
    inside = [within(unchanged_repo, page) for page in ["objects", "object", "raw", "refs", "hook-output", "gc-report"]]
    for page in ["", "/account", "/admin/users", "/admin/audit-csv", "/repositories/absent/objects", *inside]:
        for cookies in [{}, {"varve_session": "made.up.token"}]:
            visitor.cookies = cookies
            answer = visitor.get(page, 303, ref="main", path="file")
            assert answer.headers["Location"].startswith("/ui/login")
            assert answer.data == b""


def test_no_page_shows_what_is_in_an_object_that_may_not_be_read(lake, repo):
    paths = [f"private/{name}" for name in ["README.md", "a.csv", "a.json", "a.svg", "a.parquet"]]
    before = repo.head()
    for path in paths:
        data = parquet(trips(3, 1).rename_columns({"km": SECRET.decode()})) if path.endswith("parquet") else SECRET
        lake.s3.put_object(**repo.at(f"main/{path}"), Body=data, Metadata={"label": SECRET.decode()})
    commit = repo.commit("main", {"public.txt": b"for all"})
    repo.tag("v1")
    users = Users(lake)
    reader = visitor_of(users.user("Viewers"))
    denied = visitor_of(users.user("Viewers", deny("fs:ReadObject", arn(repo, "object/private/*"))))

    for path in paths:
        asked = [(page, {"ref": ref}) for page in ["object", "raw"] for ref in ["main", "v1", commit]]
        asked += [("diff", {"left": before, "right": "main"}), ("diff", {"left": "main", "right": before})]
        for page, query in asked:
            answer = denied.get(within(repo, page), 403, path=path, **query)
            assert "fs:ReadObject" in answer.alert
            assert SECRET not in answer.data
        assert SECRET in reader.get(within(repo, "object"), path=path).data

    assert SECRET in reader.get(within(repo, "objects"), path="private/").data
    folder = denied.get(within(repo, "objects"), path="private/")
    assert "README.md" in folder.html.texts("table.files bdi")
    assert SECRET not in folder.data
    assert b"for all" in denied.get(within(repo, "object"), path="public.txt").data


def test_one_who_may_not_list_sees_no_names_and_no_counts(lake, repo):
    repo.branch("work")
    commit = repo.commit("work", {"classified/a": b"1"})
    repo.upload("work", "classified/b", b"2")
    pull = repo.call("POST", "/pulls", 201, json={"source_branch": "work", "destination_branch": "main", "title": "t"})
    users = Users(lake)
    reader, denied = visitor_of(users.user("Viewers")), visitor_of(users.user("Viewers", deny("fs:ListObjects", "*")))
    for page, query, status in [
        ("objects", {"ref": "work"}, 403),
        ("changes", {"ref": "work"}, 403),
        ("compare", {"ref": "work"}, 403),
        ("compare", {"ref": "work", "all": 1}, 403),
        ("commit", {"id": commit}, None),
        ("pull", {"id": pull["id"]}, 200),
    ]:
        assert SECRET in reader.get(within(repo, page), **query).data
        answer = denied.get(within(repo, page), status, **query)
        assert SECRET not in answer.data
        assert "1 object" not in answer.html.text


def test_a_table_is_shown_only_to_one_who_may_read_it(lake, repo):
    before = repo.head()
    iceberg.create(repo, "fleet.drivers", 1, 2, 3)
    repo.commit("main")
    path, users = "_varve_tables/fleet/drivers.table", Users(lake)
    reader, denied = visitor_of(users.user("Viewers")), visitor_of(users.user("Viewers", deny("fs:ReadObject", "*")))
    for page, query in [("table", {"path": path}), ("table-diff", {"left": before, "type": "iceberg", "table": path})]:
        reader.get(within(repo, page), **query)
        denied.get(within(repo, page), 403, **query)
    assert "3 rows" in reader.get(within(repo, "commit"), id="main").html.text
    assert "3 rows" not in denied.get(within(repo, "commit"), id="main").html.text


def test_a_user_sees_only_the_repositories_of_their_group(lake, unchanged_repo):
    own, users = lake.new_repository(), Users(lake)
    visitor = visitor_of(users.user(users.group("Write", own.name)))
    assert visitor.get().html.texts("ul.tiles a") == [own.name]
    for page in ["objects", "object", "raw", "commits", "branches", "tags", "pulls", "runs", "settings", "retention"]:
        visitor.get(within(unchanged_repo, page), 403, ref="main", path="file")
    assert b"v1" not in visitor.get(within(unchanged_repo, "refs"), None).data


def test_a_viewer_can_change_nothing(lake, unchanged_repo):
    repo, visitor = unchanged_repo, visitor_of(Users(lake).user("Viewers"))
    on_main = {"branch": "main", "commit": repo.head(), "message": "m"}
    forms = {
        "create-branch": {"name": "new", "from": "main"},
        "create-tag": {"name": "new", "from": "main"},
        "delete-tag": {"name": "v1"},
        "delete-object": {"branch": "main", "path": "file"},
        "merge": on_main | {"source": "v1"},
        "protect": {"pattern": "main"},
        "set-retention": {"default": "0"},
        "delete-repository": {"name": repo.name},
    } | dict.fromkeys(["commit", "discard-all", "revert", "rollback", "cherry-pick", "collect"], on_main)
    for action, fields in forms.items():
        assert "Insufficient permissions" in visitor.act(within(repo, "objects"), action, fields, 403).alert
    assert visitor.upload(repo, "main", "file", b"other").status == 403


def test_deleting_a_folder_leaves_what_may_not_be_deleted_and_says_so(lake, repo):
    repo.commit("main", {"d/a": b"", "d/kept": b"", "d/z": b"", "d2": b""})
    visitor = visitor_of(Users(lake).user("Developers", deny("fs:DeleteObject", arn(repo, "object/d/kept"))))
    answer = visitor.act(within(repo, "objects"), "delete-folder", {"branch": "main", "path": "d/"}, 403)
    assert "d/kept" in answer.alert
    assert "2 objects" in answer.alert
    assert repo.paths() == ["d/kept", "d2"]


def test_only_an_admin_reaches_the_admins_pages_and_forms(lake):
    users = Users(lake)
    user, other = users.user("Developers"), users.user()
    visitor = visitor_of(user)
    assert "Admin" in visitor_of(lake).get().html.texts("header a")
    assert "Admin" not in visitor.get().html.texts("header a")
    for page in ["users", "groups", "policies", "audit", "audit-csv", "cluster", "user", "group", "policy"]:
        visitor.get(f"/admin/{page}", 403, name=other.name)
    for action, fields in {
        "join-group": {"group": "Admins", "user": user.name},
        "set-acl": {"name": "Developers", "level": "Admin"},
        "create-key": {"user": other.name},
        "delete-key": {"user": other.name, "key": other.keys.id},
        "delete-user": {"name": other.name},
    }.items():
        visitor.act("/account", action, fields, 403)
    key_id, secret = visitor.act("/account", "create-key", {"user": user.name}, 200).html.texts("section.callout code")
    Visitor(lake.url).log_in(Keys(key_id, secret))
    assert secret.encode() not in visitor.get("/account").data


def test_a_right_that_is_taken_away_is_gone_from_an_open_session(lake, repo):
    user = Users(lake).user("Viewers")
    visitor = visitor_of(user)
    visitor.get(within(repo, "objects"))
    lake.rest.call("DELETE", f"/auth/groups/Viewers/members/{user.name}", 204)
    visitor.get(within(repo, "objects"), 403)


@pytest.mark.parametrize(("proxies", "source"), [("127.0.0.1", "192.0.2.7"), ("192.0.2.1", "127.0.0.1")])
def test_each_call_of_a_page_is_recorded_under_its_user_key_source_and_request(sandbox, proxies, source):
    lake = Serve(sandbox, "--trusted-proxies", proxies).lake
    repo = lake.new_repository()
    repo.commit("main", {"README.md": b"hello", "a.parquet": parquet(trips(3, 1)), "private": b""})
    user = Users(lake).user(allow("fs:*", "*"), deny("fs:ReadObject", arn(repo, "object/private")))
    visitor, page = Visitor(lake.url, {"X-Forwarded-For": "192.0.2.7"}), within(repo, "objects")
    login = visitor.log_in(user.keys)
    assert [(it["user"], it["source_address"]) for it in records(lake, login)] == [(user.name, source)]
    for answer, action, inside, outcome in [
        (visitor.get(page), "fs:ListObjects", "", "allowed"),
        (visitor.get(page), "fs:ReadObject", "object/README.md", "allowed"),
        (visitor.get(within(repo, "object"), path="a.parquet"), "fs:ReadObject", "object/a.parquet", "allowed"),
        (
            visitor.get(within(repo, "raw"), ref="main", path="README.md"),
            "fs:ReadObject",
            "object/README.md",
            "allowed",
        ),
        (visitor.get(within(repo, "object"), 403, path="private"), "fs:ReadObject", "object/private", "denied"),
        (visitor.upload(repo, "main", "new", b"1"), "fs:WriteObject", "object/new", "allowed"),
        (visitor.act(page, "commit", {"branch": "main", "message": "m"}), "fs:CreateCommit", "branch/main", "allowed"),
    ]:
        found = records(lake, answer)
        assert (action, arn(repo, inside), outcome) in [(it["action"], it["resource"], it["outcome"]) for it in found]
        who = {(it["user"], it["access_key_id"], it["source_address"]) for it in found}
        assert who == {(user.name, user.keys.id, source)}
    assert repo.get_commit("main")["committer"] == user.name


def test_a_failed_login_is_recorded(lake):
    user = Users(lake).user()
    (record,) = records(lake, Visitor(lake.url).log_in(Keys(user.keys.id, "wrong"), 401))
    assert (record["access_key_id"], record["outcome"]) == (user.keys.id, "denied")


def test_a_form_without_its_token_is_recorded_as_denied(lake, repo):
    answer = visitor_of(lake).post(within(repo, "tags"), {"do": "delete-tag", "name": "v1"}, 403)
    [denied] = [it for it in records(lake, answer) if it["outcome"] == "denied"]
    assert (denied["access_key_id"], denied["operation"]) == (lake.keys.id, "tags")
    assert "from another site" in denied["detail"]


def test_one_who_may_write_to_a_branch_but_not_read_it_sees_its_changes(lake, repo):
    repo.upload("main", "new.csv", b"1")
    rights = allow("fs:ReadRepository fs:ListObjects fs:WriteObject fs:CreateCommit", "*")
    page = visitor_of(Users(lake).user(rights)).get(within(repo, "changes")).html.text
    assert "new.csv" in page
    assert "is no branch" not in page
