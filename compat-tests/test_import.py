"""Importing files where they lie: in a directory, and in MinIO."""

import hashlib

import pytest

from harness.imports import Import, import_request, prefix, single
from harness.rest import fetch, http
from harness.s3 import s3_error

IMPORT = "/branches/main/import"


def test_a_prefix_becomes_one_commit_and_no_byte_moves(lake, repo, store, folder, local_files):
    files = local_files | {name: name.encode() for name in [".hidden", "a#b?c", "a&b<c>", "a-b", "a/b", "a0", "~[x]"]}
    store.write_all(folder, files)
    parent = repo.head()
    commit = {"message": "Bring it in", "metadata": {"k": "v"}, "date": 1_000_000_000}
    started = Import(repo, prefix(f"{folder}/", "in/"), commit=commit)
    started.completed()

    status = lake.lakefs.sdk_client.import_api.import_status(repo.name, "main", started.id)
    assert (status.completed, status.ingested_objects, status.error) == (True, len(files), None)
    made = status.commit
    assert (made.id, made.parents, made.meta_range_id) == (repo.head(), [parent], status.metarange_id)
    assert (made.message, made.metadata["k"], made.creation_date) == ("Bring it in", "v", 1_000_000_000)
    assert repo.through(lake.gateways[-1]).contents() == {f"in/{name}": data for name, data in files.items()}
    assert repo.uncommitted() == {}
    for plain, signed in zip(repo.objects(), repo.objects(presign=True), strict=True):
        data = files[plain["path"].removeprefix("in/")]
        assert (plain["checksum"], plain["size_bytes"]) == (hashlib.md5(data).hexdigest(), len(data))
        assert store.read(plain["physical_address"]) == fetch(signed["physical_address"]) == data
    assert store.read_all(repo.call("GET", "")["storage_namespace"] + "/data") == {}
    assert ".lakefs.last.import.timestamp" in repo.call("GET", "/metadata")


def test_destinations_are_replaced_and_their_neighbours_kept(repo, store, folder):
    kept = dict.fromkeys(["in", "in.txt", "in0", "inner/x", "one/below", "one2"], b"kept")
    repo.commit("main", kept | {"in/same": b"old", "in/stale/x": b"old", "one": b"old"})
    store.write_all(folder, {"dir/same": b"new", "dir/added": b"new", "directory/x": b"unasked", "file": b"one"})
    Import(repo, prefix(f"{folder}/dir/", "in"), single(f"{folder}/file", "one")).completed()
    assert repo.contents() == kept | {"in/same": b"new", "in/added": b"new", "one": b"one"}

    Import(repo, prefix(f"{folder}/dir/")).completed()
    assert repo.contents() == {"same": b"new", "added": b"new"}


def test_sources_that_share_a_destination_are_joined_and_the_later_wins(repo, store, folder):
    store.write_all(folder, {"a/x": b"a", "a/only-a": b"a", "a/sub/y": b"a", "b/x": b"b", "c/z": b"c"})
    Import(
        repo, prefix(f"{folder}/c/", "in/sub/"), prefix(f"{folder}/a/", "in/"), prefix(f"{folder}/b/", "in/")
    ).completed()
    assert repo.contents() == {"in/x": b"b", "in/only-a": b"a", "in/sub/y": b"a", "in/sub/z": b"c"}


def test_importing_again_shows_only_what_changed(repo, store, folder):
    store.write_all(folder, {"same": b"1", "changed": b"1", "removed": b"1"})
    Import(repo, prefix(f"{folder}/")).completed()
    store.write_all(folder, {"changed": b"2", "added": b"2"})
    store.delete(f"{folder}/removed")
    Import(repo, prefix(f"{folder}/")).completed()
    assert repo.diff("main~1", "main") == {"added": "added", "changed": "changed", "removed": "removed"}


def test_the_same_bytes_at_another_address_are_a_change(repo, store, folder):
    store.write_all(folder, {"old/a": b"1", "new/a": b"1"})
    for source in ["old", "new"]:
        Import(repo, prefix(f"{folder}/{source}/")).completed()
    store.delete(f"{folder}/old/a")
    assert (repo.diff("main~1", "main"), repo.contents()) == ({"a": "changed"}, {"a": b"1"})


def test_an_imported_object_is_like_any_other_and_its_file_is_never_touched(lake, repo, store, folder):
    store.write(f"{folder}/a", b"0123456789")
    Import(repo, single(f"{folder}/a", "a")).completed()
    assert lake.s3.get_object(**repo.at("main/a"), Range="bytes=2-4")["Body"].read() == b"234"
    known = repo.send("HEAD", "/refs/main/objects", path="a").headers["Last-Modified"]
    assert http.request("GET", repo.read_url("main", "a"), headers={"If-Unmodified-Since": known}).status == 200
    other = lake.new_repository()
    for target in [repo, other]:
        lake.s3.copy_object(**target.at("main/copy"), CopySource=repo.at("main/a"))
        assert target.read("main", "copy") == b"0123456789"
    repo.commit("main", {"a": b"replaced", "copy": None})
    repo.call("DELETE", "", 204)
    assert store.read_all(folder) == {"a": b"0123456789"}


def test_an_imported_file_that_has_gone(lake, repo, store, folder):
    store.write_all(folder, {"gone": b"1", "kept": b"2"})
    Import(repo, prefix(f"{folder}/")).completed()
    store.delete(f"{folder}/gone")
    assert "gone" in repo.call("GET", "/refs/main/objects", 410, path="gone")["message"]
    with s3_error(410, "Gone"):
        lake.s3.get_object(**repo.at("main/gone"))
    assert (repo.paths(), repo.read("main", "kept")) == (["gone", "kept"], b"2")


@pytest.mark.parametrize("now", [b"short", b"longer than it was"])
def test_an_imported_file_whose_size_has_changed_is_not_served_as_the_object(repo, store, folder, now):
    store.write(f"{folder}/a", b"as imported")
    Import(repo, prefix(f"{folder}/")).completed()
    store.write(f"{folder}/a", now)
    repo.call("GET", "/refs/main/objects", 410, path="a")


def test_a_dirty_branch_is_left_alone(repo, store, folder):
    store.write(f"{folder}/a", b"1")
    repo.upload("main", "elsewhere", b"staged")
    before = repo.state()
    assert "uncommitted changes" in Import(repo, prefix(f"{folder}/", "in/")).error()
    assert repo.state() == before


def test_one_bad_source_fails_the_whole_import(unchanged_repo, store, folder):
    store.write(f"{folder}/dir/a", b"1")
    for bad in [f"{folder}/absent", f"{folder}/dir", f"{folder}/dir/"]:
        assert "import" in Import(unchanged_repo, prefix(f"{folder}/dir/"), single(bad, "b")).error()
    assert "path" in Import(unchanged_repo, prefix(f"{folder}/", "d" * 4094)).error()


def test_a_key_that_cannot_be_read_back_is_named(unchanged_repo, store, folder):
    store.write_all(folder, {"good": b"1", "two\nlines": b"2"})
    assert r"two\nlines" in Import(unchanged_repo, prefix(f"{folder}/")).error()


def test_no_sources_replace_nothing(repo):
    repo.commit("main", {"a": b"1"})
    assert (Import(repo).completed()["ingested_objects"], repo.contents()) == (0, {"a": b"1"})


def test_a_mistyped_prefix_does_not_empty_the_destination(unchanged_repo, folder):
    assert folder.rpartition("/")[2] in Import(unchanged_repo, prefix(f"{folder}/")).error()


def test_a_source_must_be_allowed_and_overlap_no_namespace(lake, unchanged_repo, folder, tmp_path):
    other = lake.new_repository(storage_namespace=f"{folder}/other")
    address = other.upload("main", "a", b"private")["physical_address"]
    inside, own = lake.namespace_prefix, unchanged_repo.call("GET", "")["storage_namespace"]
    overlapping = [f"{own}/", f"{folder}/", folder, f"{folder}/other", f"{folder}/other/data/", f"{folder}/x/../other/"]
    disallowed = [inside, f"{inside}_varve/", f"{inside}../", f"file://{tmp_path}/", "s3://another-bucket/", "dir/", ""]
    for source in [*map(prefix, overlapping + disallowed), single(address, "a"), single(f"{inside}_varve/owner", "a")]:
        unchanged_repo.call("POST", IMPORT, 400, json=import_request(source))


def test_a_deleted_repositorys_namespace_gives_its_objects_and_not_varves_files(lake, repo, folder):
    deleted = lake.new_repository(storage_namespace=folder)
    deleted.commit("main", {"a": b"1"})
    deleted.call("DELETE", "", 204)
    repo.link("main", "a", f"{folder}/_varve/owner", b"", 400)
    Import(repo, prefix(f"{folder}/")).completed()
    assert list(repo.contents().values()) == [b"1"]


def test_bad_requests(unchanged_repo, folder):
    source = prefix(f"{folder}/")
    for body in [
        {"paths": [source]},
        import_request(source | {"type": "folder"}),
        import_request(single(f"{folder}/a", "")),
        import_request(prefix(f"{folder}/", "d" * 5000)),
        import_request(source, commit={"message": "m", "date": -1}),
        import_request(*[source] * 10_001),
    ]:
        unchanged_repo.call("POST", IMPORT, 400, json=body)
    for branch in ["absent", "v1"]:
        unchanged_repo.call("POST", f"/branches/{branch}/import", 404, json=import_request(source))


def test_a_finished_import_cannot_be_cancelled_and_is_known_only_in_its_repository(lake, repo, store, folder):
    store.write(f"{folder}/a", b"1")
    finished = Import(repo, single(f"{folder}/a", "a"))
    status = finished.completed()
    finished.cancel(409)
    assert (finished.status(), repo.paths()) == (status, ["a"])
    other = lake.new_repository()
    for method in ["GET", "DELETE"]:
        other.call(method, IMPORT, 404, id=finished.id)
        repo.call(method, IMPORT, 404, id="absent")
        repo.call(method, IMPORT, 400)
    repo.call("GET", "/dump", 404, task_id=finished.id)


@pytest.mark.parametrize("deployment", ["cluster"], indirect=True)
def test_in_a_bucket_a_prefix_is_text_and_markers_are_no_objects(repo, store, folder):
    store.write_all(folder, {"2024/a": b"1", "2024-01/b": b"2", "2025/c": b"3", "2024/empty/": b"", "2024/": b""})
    assert Import(repo, prefix(f"{folder}/2024", "in/")).completed()["ingested_objects"] == 2
    assert repo.contents() == {"in/2024/a": b"1", "in/2024-01/b": b"2"}


@pytest.mark.parametrize("deployment", ["serve"], indirect=True)
def test_in_a_directory_a_prefix_is_a_folder_and_links_are_not_followed(repo, store, folder, tmp_path):
    store.write_all(folder, {"2024/a": b"1", "2024-01/b": b"2"})
    (tmp_path / "outside").write_bytes(b"private")
    directory = store.path(f"{folder}/2024")
    (directory / "empty").mkdir()
    (directory / "to-file").symlink_to(tmp_path / "outside")
    (directory / "to-folder").symlink_to(tmp_path)
    Import(repo, prefix(f"file://{directory}", "in/")).completed()
    for source in [single(f"{folder}/2024/to-file", "a"), prefix(f"{folder}/2024/to-folder/")]:
        assert "link" in Import(repo, source).error()
    assert repo.contents() == {"in/a": b"1"}
