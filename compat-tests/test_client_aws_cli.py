"""The AWS CLI's `s3` commands. Each costs a second to start, so each does as much as it can."""

import pytest

from harness import environment
from harness.local_tree import read_tree, write_tree
from harness.rest import http
from harness.s3 import MIN_PART_BYTES, aws_env

CONFIG = f"""
[default]
max_attempts = 1
s3 =
    preferred_transfer_client = classic
    multipart_threshold = {MIN_PART_BYTES}
    multipart_chunksize = {MIN_PART_BYTES}
"""


@pytest.fixture
def aws(lake, sandbox):
    config = sandbox.directory / "aws-config"
    config.write_text(CONFIG)
    env = aws_env(lake.address, lake.keys) | {"AWS_CONFIG_FILE": str(config)}
    return lambda *arguments: sandbox.output_of([environment.aws_binary(), "s3", *arguments], env)


def test_sync_sends_only_what_changed_and_fetches_an_old_commit(aws, repo, local_files, tmp_path):
    sync = ["sync", "local", f"s3://{repo.name}/main/", "--delete", "--no-progress", "--size-only", "--page-size", "3"]
    aws(*sync)
    assert repo.contents() == local_files
    first = repo.commit("main")

    write_tree(tmp_path / "local", {"a+b": b"changed"})
    (tmp_path / "local" / "a b").unlink()
    assert sorted(line.split(":")[0] for line in aws(*sync).splitlines()) == ["delete", "upload"]
    assert repo.uncommitted() == {"a b": "removed", "a+b": "changed"}

    aws("sync", f"s3://{repo.name}/{first}/", "fetched")
    assert read_tree(tmp_path / "fetched") == local_files


def test_cp_and_mv_in_parts(aws, lake, repo, large, tmp_path):
    (tmp_path / "large").write_bytes(large)
    other = lake.new_repository()
    aws("cp", "large", f"s3://{repo.name}/main/large", "--metadata", "owner=etl", "--cache-control", "no-cache")
    aws("mv", f"s3://{repo.name}/main/large", f"s3://{other.name}/main/moved")
    assert repo.paths() == []
    head = lake.s3.head_object(**other.at("main/moved"))
    assert (head["ETag"][-3:], head["Metadata"], head["CacheControl"]) == ('-2"', {"owner": "etl"}, "no-cache")

    aws("cp", f"s3://{other.name}/main/moved", "fetched")
    assert (tmp_path / "fetched").read_bytes() == large


def test_ls_presign_and_rm(aws, repo):
    repo.commit("main", {"logs/a b": b"12345", "logs/old/1": b"1", "logs.txt": b"kept"})
    directory, file = (line.split(maxsplit=3) for line in aws("ls", f"s3://{repo.name}/main/logs/").splitlines())
    assert (directory, file[2:]) == (["PRE", "old/"], ["5", "a b"])
    assert http.request("GET", aws("presign", f"s3://{repo.name}/main/logs/a b").strip()).data == b"12345"

    aws("rm", "--recursive", f"s3://{repo.name}/main/logs")
    assert repo.paths() == ["logs.txt"]


def test_mb_and_rb(aws, lake):
    name = lake.new_name()
    aws("mb", f"s3://{name}")
    assert lake.rest.call("GET", f"/repositories/{name}")["default_branch"] == "main"
    aws("rb", f"s3://{name}")
    lake.rest.call("GET", f"/repositories/{name}", 404)
