"""Neither a run nor a purge deletes a file that is not the repository's own."""

from harness.garbage import collect, ended, litter, namespace, report, retain, start, stored
from harness.imports import Import, prefix
from harness.polling import wait_for
from harness.store import MinioStore

OLD_NAME = f"data/ab/1000000000000-{'0' * 32}"


def recreate(lake, repo, url, **query):
    creation = {"name": repo.name, "storage_namespace": url}
    wait_for("the namespace", lambda: lake.rest.send("POST", "/repositories", json=creation, **query).status == 201)


def test_imported_files_and_those_that_varve_did_not_name_stay(repo, store, folder):
    source = {"a": b"imported", OLD_NAME: b"imported, and named like Varve's"}
    store.write_all(folder, source)
    Import(repo, prefix(f"{folder}/")).completed()
    own = repo.upload("main", "a", b"garbage")["physical_address"].removeprefix(f"{namespace(repo)}/")
    foreign = dict.fromkeys(["data/notes", "data/ab/notes", f"{own}.bak", f"other/{own}", "_varve/notes"], b"foreign")
    store.write_all(namespace(repo), foreign)
    repo.commit("main", {"a": None, OLD_NAME: None})
    retain(repo, 0)
    run = collect(repo)
    assert (run["commits_expired"], [row["address"] for row in report(repo, run)]) == (1, [own])
    assert store.read_all(folder) == source
    assert foreign.items() <= store.read_all(namespace(repo)).items()


def test_an_earlier_repositorys_files_outlast_runs_and_a_purge(lake, repo, store):
    repo.upload("main", "a", b"its garbage")
    repo.commit("main", {"a": b"dumped"})
    url, dump = namespace(repo), repo.call("PUT", "/refs/dump", 201)
    repo.call("DELETE", "", 204)
    recreate(lake, repo, url)
    repo.upload("main", "a", b"new garbage")
    repo.upload("main", "a", b"purged")
    collect(repo)
    assert stored(store, repo) == [b"dumped", b"its garbage", b"purged"]

    repo.call("DELETE", "", 204, purge=True)
    recreate(lake, repo, url, bare=True)
    for dry_run in [False, True]:
        assert "bare" in repo.call("POST", "/gc/runs", 400, json={"dry_run": dry_run})["message"]
    repo.call("PUT", "/refs/restore", json=dump)
    collect(repo)
    assert (stored(store, repo), repo.contents()) == ([b"dumped", b"its garbage"], {"a": b"dumped"})


def test_a_namespace_that_names_another_tenant_is_left_alone(repo, store):
    repo.upload("main", "a", b"garbage")
    repo.delete("main", "a")
    store.write(tenant := f"{namespace(repo)}/_varve/tenant", b"999999\n")
    assert "_varve/tenant" in ended(repo, start(repo))["error"]
    assert "_varve/tenant" in repo.call("DELETE", "", 400, purge=True)["message"]
    assert stored(store, repo) == [b"garbage"]
    store.delete(tenant)
    assert collect(repo)["files_deleted"] == 1


def test_a_purge_takes_all_of_varves_files_and_no_other(lake, repo, store, folder):
    url, foreign = namespace(repo), dict.fromkeys(["notes", "data/notes", "symlinks/notes"], b"foreign")
    store.write_all(url, foreign)
    store.write(f"{folder}/a", b"imported")
    Import(repo, prefix(f"{folder}/", "imported/")).completed()
    collect(repo)
    litter(lake, repo)
    repo.call("POST", "/refs/main/symlink", 201)
    repo.call("PUT", "/refs/dump", 201)

    repo.call("DELETE", "", 400, purge="maybe")
    repo.call("DELETE", "", 204, purge=True)
    repo.call("GET", "", 404)
    assert (store.read_all(url), store.read_all(folder)) == (foreign, {"a": b"imported"})
    if isinstance(store, MinioStore):
        bucket, key = store.at(url).values()
        uploads = store.s3.list_multipart_uploads(Bucket=bucket).get("Uploads", [])
        assert [upload for upload in uploads if upload["Key"].startswith(key)] == []
    lake.new_repository(repo.name, storage_namespace=url)
    assert repo.read(repo.commit("main", {"a": b"again"}), "a") == b"again"
