"""A commit's listing as Parquet, by its route and by `varve inventory`."""

import io
import json
import os
from concurrent.futures import ThreadPoolExecutor

import pyarrow.parquet

from harness import environment
from harness.garbage import rows
from harness.operator import Exit, assert_refused
from harness.users import Users, arn, deny

ODD_PATHS = ["../x", "/abs", "a b", "a//b", "dir/", "dir/a", "line\nbreak", "한글"]
GROUP_ROWS = 16_384


def listing(repo, ref, **query):
    fields = ["path", "size_bytes", "checksum", "mtime", "content_type"]
    return [
        {name: entry[name] for name in fields}
        | {"physical_address": entry["physical_address"] or None, "metadata": entry.get("metadata") or None}
        for entry in repo.objects(ref, **query)
    ]


def as_listed(parquet):
    return [
        row | {"mtime": int(row["mtime"].timestamp()), "metadata": json.loads(row["metadata"] or "null")}
        for row in rows(parquet)
    ]


def test_it_equals_the_listing_of_the_head(lake, repo, varve, tmp_path):
    repo.branch("feature/x")
    lake.s3.put_object(**repo.at("feature/x/empty"), Body=b"", Metadata={"quote": 'a "b"'}, ContentType="text/csv")
    head = repo.commit("feature/x", {path: path.encode() for path in ODD_PATHS})
    repo.upload("feature/x", "uncommitted", b"1")
    assert len(listing(repo, head)) == len(ODD_PATHS) + 1
    assert as_listed(repo.call("GET", "/refs/feature/x/inventory")) == listing(repo, head)

    saved = varve.json("inventory", f"varve://{repo.name}/feature/x")
    assert saved["file"] == f"{repo.name}-{head[:12]}.parquet"
    whole = (tmp_path / saved["file"]).read_bytes()
    assert (as_listed(whole), len(whole)) == (listing(repo, head), saved["size_bytes"])
    for ref, prefix, count in [("feature/x", "di", 2), ("feature/x", "/", 1), (head, "absent", 0), ("main", "", 0)]:
        varve.text("inventory", f"{repo.name}/{ref}/{prefix}", "--output", "part.parquet")
        found = as_listed((tmp_path / "part.parquet").read_bytes())
        assert (found, len(found)) == (listing(repo, ref, prefix=prefix), count)


def test_a_large_one_has_several_row_groups(repo):
    paths, commit = [f"{number:05}" for number in range(GROUP_ROWS + 500)], "c" * 64
    entry = {"checksum": "0", "size_bytes": 1, "mtime": 1, "bytes": "gone"}
    last = {"commit": {"parents": [], "committer": "test", "message": "Many", "creation_date": 1}}
    for start in range(0, len(paths), 1000):
        changes = [{"path": path, "object": entry} for path in paths[start : start + 1000]]
        page = {"changes": changes, "after": paths[start - 1] if start else None}
        repo.call("POST", f"/migration/commits/{commit}", 204, json=page | (last if len(changes) < 1000 else {}))
    file = pyarrow.parquet.ParquetFile(io.BytesIO(repo.call("GET", f"/refs/{commit}/inventory")))
    assert (file.num_row_groups, file.read()["path"].to_pylist()) == (2, paths)
    assert file.metadata.row_group(1).column(0).statistics.min == paths[GROUP_ROWS]


def test_one_who_may_not_read_an_object_gets_neither_its_address_nor_its_metadata(lake, repo):
    for path in ["private/a", "public/a"]:
        lake.s3.put_object(**repo.at(f"main/{path}"), Body=b"1", Metadata={"key": "value"})
    repo.commit("main")
    viewer = Users(lake).user("Viewers", deny("fs:ReadObject", arn(repo, "object/private/*"))).view(repo)
    private, public = listing(repo, "main")
    assert None not in private.values()
    withheld = private | {"physical_address": None, "metadata": None}
    assert as_listed(viewer.call("GET", "/refs/main/inventory")) == [withheld, public]


def test_it_can_go_to_a_pipe(repo, varve, tmp_path):
    repo.commit("main", {"a": b"1"})
    os.mkfifo(pipe := tmp_path / "pipe")
    # With a writer of its own, the reader neither waits for the command nor ends before it.
    with ThreadPoolExecutor() as pool:
        received = pool.submit(pipe.read_bytes)
        with pipe.open("wb"):
            varve.text("inventory", f"{repo.name}/main", "--output", pipe)
    assert as_listed(received.result()) == listing(repo, "main")


def test_it_can_go_to_standard_output(lake, repo, sandbox):
    repo.commit("main", {"a": b"1"})
    command = ["bash", "-c", '"$0" inventory "$1" --output - > out', environment.varve_binary(), f"{repo.name}/main"]
    sandbox.output_of(command, lake.env)
    assert as_listed((sandbox.directory / "out").read_bytes()) == listing(repo, "main")


def test_a_refusal_leaves_no_file(repo, varve, tmp_path):
    repo.call("GET", "/refs/absent/inventory", 404)
    assert_refused(varve.run("inventory", f"{repo.name}/absent"), "commit not found: absent", code=Exit.NOT_FOUND)
    for output in ["absent/file", "."]:
        assert_refused(varve.run("inventory", f"{repo.name}/main", "--output", output), f'cannot write "{output}"')
    assert list(tmp_path.iterdir()) == []
