"""lakefs-spec, the fsspec file system for `lakefs://`, with its data going through REST or to presigned URLs."""

import pandas as pd
import pytest
from lakefs_spec import LakeFSFileSystem

from harness.local_tree import read_tree


@pytest.fixture(params=[False, True], ids=["direct", "presigned"])
def options(request, lake):
    return {"host": lake.url, "username": lake.keys.id, "password": lake.keys.secret, "pre_sign": request.param}


@pytest.fixture
def fs(options):
    return LakeFSFileSystem(**options, skip_instance_cache=True)


def test_a_tree_is_put_listed_fetched_and_removed(fs, repo, local_files, tmp_path):
    root = f"{repo.name}/main/in"
    fs.put(str(tmp_path / "local"), root, recursive=True)
    assert repo.contents() == {f"in/{name}": data for name, data in local_files.items()}
    assert fs.find(root) == sorted(f"{root}/{name}" for name in local_files)
    assert (fs.isdir(f"{root}/deep"), fs.exists(f"{root}/absent")) == (True, False)
    assert fs.cat_file(f"{root}/100%.csv", start=3, end=6) == b"%.c"

    fs.get(root, str(tmp_path / "fetched"), recursive=True)
    assert read_tree(tmp_path / "fetched") == local_files
    fs.rm(root, recursive=True)
    assert repo.paths() == []


def test_a_file_is_not_sent_again_if_its_checksum_matches(fs, repo, tmp_path):
    def put(data):
        (tmp_path / "a").write_bytes(data)
        fs.put_file(str(tmp_path / "a"), f"{repo.name}/main/a")
        return repo.stat("main", "a")["physical_address"]

    assert put(b"same") == put(b"same") != put(b"other")


def test_pandas_writes_to_a_branch_that_the_write_creates(options, repo):
    def url(ref, name):
        return f"lakefs://{repo.name}/{ref}/{name}"

    trips = pd.DataFrame({"city": ["Oslo", "Lima"], "fare": [12, 7]})
    trips.to_parquet(url("feature..x", "trips.parquet"), storage_options=options)
    trips.to_csv(url("feature..x", "trips.csv"), index=False, storage_options=options)
    commit = repo.commit("feature/x")
    assert repo.paths("main") == []
    assert pd.read_parquet(url(commit, "trips.parquet"), storage_options=options).equals(trips)
    assert pd.read_csv(url("feature..x", "trips.csv"), storage_options=options).equals(trips)


def test_a_transaction_lands_whole(fs, repo):
    with fs.transaction(repo.name, "main") as transaction:
        branch = f"{repo.name}/{transaction.branch.id}"
        fs.pipe(f"{branch}/a", b"1")
        transaction.tag(transaction.commit("Add a"), "only-a")
        fs.cp_file(f"{branch}/a", f"{branch}/b")
        transaction.commit("Add b", metadata={"job": "42"})
        assert repo.paths() == []
    assert (repo.contents("main@"), repo.paths("only-a")) == ({"a": b"1", "b": b"1"}, ["a"])
    assert repo.get_commit("main^2")["metadata"] == {"job": "42"}
    assert [branch["id"] for branch in repo.results("/branches")] == ["main"]


def test_a_failed_transaction_changes_nothing(fs, unchanged_repo):
    def fail_half_way():
        with fs.transaction(unchanged_repo.name, "main", delete="always") as transaction:
            fs.pipe(f"{unchanged_repo.name}/{transaction.branch.id}/file", b"new")
            transaction.commit("Half of it")
            fs.cat(f"{unchanged_repo.name}/main/absent")

    with pytest.raises(FileNotFoundError):
        fail_half_way()
