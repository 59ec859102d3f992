"""rclone, which trusts sizes, ETags and a time in the metadata to tell what has changed."""

import hashlib
import json
import os
from functools import partial

import pytest

from harness import environment
from harness.local_tree import read_tree, write_tree
from harness.s3 import MIN_PART_BYTES

# What rclone expects of Amazon, and by default not of an unknown provider.
AS_AMAZON = ["--s3-list-version=2", "--s3-list-url-encode=true", "--s3-use-multipart-etag=true"]


@pytest.fixture
def rclone(lake, sandbox):
    remote = {
        "TYPE": "s3",
        "PROVIDER": "Other",
        "ENDPOINT": lake.url,
        "ACCESS_KEY_ID": lake.keys.id,
        "SECRET_ACCESS_KEY": lake.keys.secret,
        "REGION": environment.REGION,
        "UPLOAD_CUTOFF": f"{MIN_PART_BYTES}B",
        "COPY_CUTOFF": f"{MIN_PART_BYTES}B",
        "LIST_CHUNK": "3",
    }
    env = {f"RCLONE_CONFIG_VARVE_{name}": value for name, value in remote.items()}
    command = [environment.rclone_binary(), "--config", os.devnull, "--retries", "1", "--low-level-retries", "1"]
    return lambda *arguments, code=0: sandbox.output_of([*command, *arguments], env, code)


@pytest.mark.parametrize("flags", [[], AS_AMAZON], ids=["defaults", "as-amazon"])
def test_sync_and_check(rclone, repo, local_files, large, tmp_path, flags):
    def differences(code):
        lines = rclone("check", "local", main, "--combined", "-", code=code).splitlines()
        assert len(lines) == len(files)
        return sorted(line for line in lines if not line.startswith("="))

    rclone = partial(rclone, *flags)
    main, files = f"varve:{repo.name}/main", local_files | {"large": large}
    write_tree(tmp_path / "local", files)
    rclone("sync", "local", main)
    first = repo.commit("main")
    assert repo.stat("main", "large")["checksum"].endswith("-2")
    assert differences(code=0) == []

    # The sizes stay, so only the hashes can tell.
    write_tree(tmp_path / "local", {"a+b": b"A+B", "large": large[::-1]})
    (tmp_path / "local" / "a b").unlink()
    assert differences(code=1) == ["* a+b", "* large", "- a b"]
    rclone("sync", "local", main)
    assert repo.uncommitted() == {"a b": "removed", "a+b": "changed", "large": "changed"}
    assert repo.contents() == read_tree(tmp_path / "local")

    rclone("copy", f"varve:{repo.name}/{first}", "fetched")
    assert read_tree(tmp_path / "fetched") == files


def test_a_new_time_updates_the_metadata_and_keeps_the_file(rclone, repo, tmp_path):
    main = f"varve:{repo.name}/main"
    write_tree(tmp_path / "local", {"a.csv": b"x,y\n"})
    rclone("sync", "local", main)
    before = repo.stat("main", "a.csv")

    os.utime(tmp_path / "local" / "a.csv", (1_000_000_000, 1_000_000_000))
    rclone("sync", "--checksum", "local", main)
    assert repo.stat("main", "a.csv") == before
    rclone("sync", "local", main)
    after = repo.stat("main", "a.csv")
    assert after["metadata"] == {"X-Amz-Meta-mtime": "1000000000"}
    assert (after["physical_address"], after["content_type"]) == (before["physical_address"], before["content_type"])


def test_a_move_between_branches_keeps_the_hash_of_a_multipart_object(rclone, repo, large, tmp_path):
    repo.branch("feature/x")
    write_tree(tmp_path / "local", {"large": large})
    rclone("copy", "local", f"varve:{repo.name}/main/in")
    rclone("move", f"varve:{repo.name}/main/in", f"varve:{repo.name}/feature/x/out")
    (listed,) = json.loads(rclone("lsjson", "--hash", f"varve:{repo.name}/feature/x/out"))
    assert (listed["Path"], listed["Hashes"]) == ("large", {"md5": hashlib.md5(large).hexdigest()})
    assert (repo.paths(), repo.read("feature/x", "out/large")) == ([], large)


def test_cleanup_aborts_unfinished_uploads(rclone, lake, repo):
    upload_id = lake.s3.create_multipart_upload(**repo.at("main/abandoned"))["UploadId"]
    list_uploads = ["backend", "list-multipart-uploads", f"varve:{repo.name}"]
    assert [upload["UploadId"] for upload in json.loads(rclone(*list_uploads))[repo.name]] == [upload_id]
    rclone("backend", "cleanup", f"varve:{repo.name}", "--option", "max-age=0s")
    assert json.loads(rclone(*list_uploads)) == {repo.name: []}
