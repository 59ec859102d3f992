"""Policies: a private folder, a guarded branch, and every way around them that an operation might offer."""

import pytest

from harness.imports import Import, import_request, prefix
from harness.multipart import Upload
from harness.repository import BINARY, description
from harness.rest import http, put
from harness.s3 import s3_error
from harness.serve import Serve
from harness.users import Users, allow, arn, assert_denied, deny

SECRET = b"salaries"


@pytest.fixture
def users(lake):
    return Users(lake)


@pytest.fixture
def private(repo):
    """`private/a` must stay where it is, and its bytes must be nowhere else."""
    headers = BINARY | {"x-lakefs-meta-owner": "finance"}
    repo.call("POST", "/branches/main/objects", 201, path="private/a", body=SECRET, headers=headers)
    repo.commit("main", {"public/a": b"open"})
    yield repo
    assert [path for path, data in repo.contents().items() if data == SECRET] == ["private/a"]


@pytest.fixture
def outsider(users, private):
    """May do anything to any repository, but read `private/` in this one."""
    return users.user("SuperUsers", deny("fs:ReadObject", arn(private, "object/private/*")))


def test_only_one_group_reads_private(sandbox):
    lake = Serve(sandbox).lake
    users, repo = Users(lake), lake.new_repository()
    commit = repo.commit("main", {"private/a": SECRET, "public/a": b"open"})
    repo.branch("feature/x")
    repo.tag("v1")
    finance = users.group()
    users.bind_everyone(deny("fs:ReadObject", arn(repo, "object/private/*"), unless_in=finance))
    insider, other = users.user("Viewers", finance), users.user("Viewers")
    for ref in ["main", "main@", "feature/x", "feature..x", "v1", commit, commit[:10]]:
        assert insider.view(repo).read(ref, "private/a") == SECRET
        assert insider.s3.get_object(**repo.at(f"{ref}/private/a"))["Body"].read() == SECRET
        assert other.s3.get_object(**repo.at(f"{ref}/public/a"))["Body"].read() == b"open"
        # Whether a path exists there makes no difference to the answer.
        for stranger, path in [(other, "private/a"), (other, "private/absent"), (lake, "private/a")]:
            assert_denied(
                stranger.rest.call("GET", f"/repositories/{repo.name}/refs/{ref}/objects", 401, path=path),
                "fs:ReadObject",
            )
            with s3_error(403, "AccessDenied"):
                stranger.s3.get_object(**repo.at(f"{ref}/{path}"))


def test_only_one_group_changes_main(users, lake, repo):
    first = repo.commit("main", {"a": b"1"})
    repo.commit("main", {"a": b"2"})
    repo.protect("main")
    maintainers = users.group()
    rule = deny("fs:CreateCommit", arn(repo, "branch/main"), unless_in=maintainers)
    developer, maintainer = (
        users.user("Developers", rule).view(repo),
        users.user("Developers", maintainers, rule).view(repo),
    )
    developer.branch("dev")
    developer.commit("dev", {"b": b"3"})
    pull = developer.call(
        "POST", "/pulls", 201, json={"title": "b", "source_branch": "dev", "destination_branch": "main"}
    )
    before = repo.state()
    for method, route, request in [
        ("POST", "/refs/dev/merge/main", {}),
        ("PUT", f"/pulls/{pull['id']}/merge", {}),
        ("POST", "/branches/main/commits", {"json": {"message": "empty", "allow_empty": True}}),
        ("POST", "/branches/main/cherry-pick", {"json": {"ref": "dev"}}),
        ("POST", "/branches/main/revert", {"json": {"ref": "main", "parent_number": 0}}),
        ("POST", "/branches/main/rollback", {"json": {"ref": first}}),
        ("POST", "/branches/main/import", {"json": import_request(prefix(f"{lake.namespace_prefix}x/", "x/"))}),
        ("PUT", "/branches/main/hard_reset", {"ref": "dev"}),
        ("DELETE", "/branches/main", {}),
    ]:
        assert_denied(developer.call(method, route, 401, **request), "fs:CreateCommit")
    assert repo.state() == before
    maintainer.merge("dev", "main")
    assert repo.contents() == {"a": b"2", "b": b"3"}


def test_a_rule_about_a_branch_holds_for_each_spelling_of_its_name(users, repo):
    repo.branch("release/1")
    user = users.user("Developers", deny("fs:CreateCommit", arn(repo, "branch/release/*"))).view(repo)
    for name in ["release/1", "release%2F1", "release..1"]:
        body = {"message": "empty", "allow_empty": True}
        assert_denied(user.call("POST", f"/branches/{name}/commits", 401, json=body), "fs:CreateCommit")


def test_a_guarded_branch_is_not_made_anew(users, repo):
    repo.branch("release/1")
    repo.call("DELETE", "/branches/release/1", 204)
    dump = repo.call("PUT", "/refs/dump", 201)
    user = users.user("SuperUsers", deny("fs:CreateCommit", arn(repo, "branch/release/*"))).view(repo)
    for method, route, body in [
        ("POST", "/branches", {"name": "release/2", "source": "main"}),
        ("POST", "/branches/release%2F1/restore", None),
        ("PUT", "/refs/restore", dump),
        ("DELETE", "", None),
    ]:
        assert_denied(user.call(method, route, 401, json=body), "fs:CreateCommit")
    user.branch("releases")


def test_no_copy_takes_a_denied_object(outsider, private, lake):
    view, other, source = outsider.view(private), lake.new_repository(), private.at("main/private/a")
    assert_denied(
        view.call("POST", "/branches/main/objects/copy", 401, dest_path="b", json={"src_path": "private/a"}),
        "fs:ReadObject",
    )
    for target in [private, other]:
        with s3_error(403, "AccessDenied"):
            outsider.s3.copy_object(**target.at("main/b"), CopySource=source)
        with s3_error(403, "AccessDenied"):
            outsider.s3.upload_part_copy(**Upload(outsider, target.at("main/b")).at, PartNumber=1, CopySource=source)
        upload = outsider.view(target).call("POST", "/branches/main/staging/pmpu", 201, path="b", parts=1)
        part = {
            "physical_address": upload["physical_address"],
            "copy_source": {"repository": private.name, "ref": "main", "path": "private/a"},
        }
        route = f"/branches/main/staging/pmpu/{upload['upload_id']}/parts/1/copy"
        assert_denied(outsider.view(target).call("PUT", route, 401, path="b", json=part), "fs:ReadObject")
    with s3_error(403, "AccessDenied"):
        outsider.s3.copy_object(**source, CopySource=source, MetadataDirective="REPLACE")
    outsider.s3.copy_object(**other.at("main/open"), CopySource=private.at("main/public/a"))
    assert other.contents() == {"open": b"open"}


def test_no_rename_moves_a_denied_object(outsider, private):
    def rename(kind, source, status):
        body = {"type": kind, "source": source, "destination": "moved/"}
        return outsider.view(private).call("POST", "/branches/main/objects/rename", status, json=body)

    for kind, source in [
        ("object", "private/a"),
        *(("common_prefix", start) for start in ["private/", "p", "private/a"]),
    ]:
        assert_denied(rename(kind, source, 401), "fs:ReadObject")
    rename("common_prefix", "public/", 204)
    assert private.paths() == ["moved/a", "private/a"]


def test_no_link_or_import_reaches_a_denied_objects_file(outsider, private, lake):
    address, other = private.stat("main", "private/a")["physical_address"], lake.new_repository()
    for target in [outsider.view(private), outsider.view(other)]:
        target.link("main", "b", address, SECRET, 400)
        target.call(
            "PUT", "/branches/main/objects", 400, path="b", json={"physical_address": address} | description(SECRET)
        )
        target.call(
            "POST", "/branches/main/import", 400, json=import_request(prefix(address.rpartition("/")[0] + "/", "b/"))
        )
    # Its files would then be in no namespace, and could be imported.
    assert_denied(outsider.view(private).call("DELETE", "", 401), "fs:ReadObject")
    assert other.paths() == []


def test_an_address_that_was_issued_for_one_path_is_not_linked_to_another(users, repo):
    user = users.user("Developers", deny("fs:ReadObject", arn(repo, "object/private/*"))).view(repo)
    backing = repo.backing("main", "private/a", presign=True)
    put(backing["presigned_url"], SECRET)
    user.link("main", "public/a", backing["physical_address"], SECRET, 400)


def test_a_listing_gives_no_address_url_or_metadata_of_a_denied_object(outsider, private):
    view = outsider.view(private)
    for presign in [False, True]:
        hidden, shown = view.objects(presign=presign, user_metadata=True, md5_parts=True)
        assert ("md5_parts" in hidden, shown["md5_parts"]) == (False, [])
        assert (hidden["path"], hidden["physical_address"], hidden["metadata"]) == ("private/a", "", {})
        assert shown["physical_address"]
    assert http.request("GET", shown["physical_address"]).data == b"open"
    assert_denied(view.call("GET", "/refs/main/objects/stat", 401, path="private/a", presign=True), "fs:ReadObject")
    assert_denied(view.call("POST", "/refs/main/symlink", 401), "fs:ReadObject")
    assert (
        http.request("GET", outsider.s3.generate_presigned_url("get_object", private.at("main/private/a"))).status
        == 403
    )
    diffs = [repo.send("GET", "/refs/main~1/diff/main", include_right_stats=True).data for repo in [private, view]]
    assert [b"finance" in diff for diff in diffs] == [True, False]


def test_a_folder_that_may_not_be_changed(users, repo, store, folder):
    repo.commit("main", {"final/a": b"kept", "draft/a": b"1", "draft/b": b"2"})
    store.write(f"{folder}/a", b"imported")
    user = users.user("SuperUsers", deny("fs:WriteObject fs:DeleteObject", arn(repo, "object/final/*")))
    view = user.view(repo)
    for source, destination in [("final/", "x/"), ("draft/", "final/"), ("draft/", "fin")]:
        body = {"type": "common_prefix", "source": source, "destination": destination, "overwrite": True}
        view.call("POST", "/branches/main/objects/rename", 401, json=body)
    for destination in ["", "final", "final/deeper/"]:
        assert_denied(
            view.call("POST", "/branches/main/import", 401, json=import_request(prefix(f"{folder}/", destination))),
            "fs:WriteObject",
        )
    Import(view, prefix(f"{folder}/", "finally")).completed()

    errors = view.call("POST", "/branches/main/objects/delete", json={"paths": ["final/a", "draft/a"]})["errors"]
    assert [(error["path"], error["status_code"]) for error in errors] == [("final/a", 401)]
    keys = [{"Key": "main/final/a"}, {"Key": "main/draft/b"}]
    answer = user.s3.delete_objects(Bucket=repo.name, Delete={"Objects": keys})
    assert [(error["Key"], error["Code"]) for error in answer["Errors"]] == [("main/final/a", "AccessDenied")]
    assert_denied(view.call("DELETE", "", 401), "fs:DeleteObject")
    assert repo.contents() == {"final/a": b"kept", "finally/a": b"imported"}


def test_importing_and_linking_need_the_source(users, repo, store, folder):
    store.write_all(folder, {"open/a": b"1", "shut/a": b"2"})
    canonical = users.user("Developers").view(repo).link("main", "a", f"{folder}/open/a", b"1", 401)["message"]
    place = canonical.split('"')[-2].removesuffix("open/a")
    view = users.user("Developers", allow("fs:ImportFromStorage", f"{place}open/*")).view(repo)
    for url in [f"{folder}/shut/", f"{folder}/", f"{folder}/open/../shut/"]:
        assert view.send("POST", "/branches/main/import", json=import_request(prefix(url, "in/"))).status in (400, 401)
    assert_denied(view.link("main", "b", f"{folder}/shut/a", b"2", 401), "fs:ImportFromStorage")
    Import(view, prefix(f"{folder}/open/", "in/")).completed()
    view.link("main", "b", f"{folder}/open/a", b"1")
    assert repo.contents() == {"b": b"1", "in/a": b"1"}


def test_nobody_imports_the_audit_log_or_the_backups(lake, repo):
    for url in [f"{lake.namespace_prefix}_varve/{name}" for name in ["", "audit/", "backups/"]]:
        repo.call("POST", "/branches/main/import", 400, json=import_request(prefix(url, "x/")))


def test_a_scope_shuts_other_repositories_as_sources_and_hides_them(users, lake, private):
    mine = sorted(lake.new_repository().name for _ in range(3))
    user = users.user(users.group("Super", *mine, "not-yet"))
    assert [[one["id"] for one in page] for page in user.rest.pages("/repositories", amount=2)] == [mine[:2], mine[2:]]
    assert [bucket["Name"] for bucket in user.s3.list_buckets()["Buckets"]] == mine
    for source in [private.name, "absent"]:
        with s3_error(403, "AccessDenied"):
            user.s3.copy_object(Bucket=mine[0], Key="main/a", CopySource={"Bucket": source, "Key": "main/public/a"})
    namespace = {"name": "not-yet", "storage_namespace": private.call("GET", "")["storage_namespace"]}
    assert_denied(user.rest.call("POST", "/repositories", 401, json=namespace), "fs:AttachStorageNamespace")

    shut_out = users.user("Viewers", deny("*", arn(private)))
    seen = {one["id"] for one in shut_out.rest.results("/repositories", amount=1000)}
    assert seen >= set(mine)
    assert private.name not in seen


def test_a_home_folder_for_each_user(users, repo):
    user = users.user(allow("fs:*Object", arn(repo, "object/home/${user}/*")))
    user.s3.put_object(**repo.at(f"main/home/{user.name}/a"), Body=b"mine")
    with s3_error(403, "AccessDenied"):
        user.s3.put_object(**repo.at("main/home/other/a"), Body=b"theirs")


@pytest.mark.parametrize(("proxies", "status"), [([], 401), (["--trusted-proxies", "127.0.0.0/8"], 200)])
def test_a_condition_on_the_address_believes_only_trusted_proxies(sandbox, proxies, status):
    office = allow("fs:ReadConfig", "*") | {"condition": {"IpAddress": {"SourceIp": ["192.0.2.0/24"]}}}
    user = Users(Serve(sandbox, *proxies).lake).user(office)
    user.rest.call("GET", "/config", status, headers={"X-Forwarded-For": "192.0.2.7"})
    user.rest.call("GET", "/config", 401, headers={"X-Forwarded-For": "192.0.2.7, 198.51.100.1"})
