"""What a release leaves for later ones to open: a data directory with a little of everything, and what it answered.

`python -m harness.release FOLDER` writes it, with the list of the release's interfaces.
"""

import hashlib
import json
import re
import shutil
import sys
import tarfile
import tempfile
from contextlib import closing
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

from harness import environment, garbage, hooks, iceberg, imports, interfaces
from harness.lake import Lake
from harness.multipart import Upload
from harness.operator import Operator
from harness.polling import wait_for
from harness.repository import Repository
from harness.s3 import MIN_PART_BYTES
from harness.sandbox import Sandbox
from harness.serve import Serve
from harness.users import Users, arn, deny

# So that what it holds is still there in any year.
FLAGS = ["--audit-retention", "36500d", "--reflog-retention", "36500d", "--backup-interval", "off"]
# Enough for a tree of two levels.
COPIES = 1500
GATE = 'print("judged"); assert(action.commit.message ~= "refused")'


def _write_objects(lake: Lake, repo: Repository, blockstore: Path) -> None:
    headers = {"ContentType": "text/csv", "CacheControl": "no-cache", "Metadata": {"owner": "etl"}}
    lake.s3.put_object(**repo.at("main/한글 é/a+b.csv"), Body=b"a,b\n1,2\n", ChecksumAlgorithm="SHA256", **headers)
    Upload(lake, repo.at("main/parts.bin")).send(bytes(MIN_PART_BYTES), b"end")
    repo.commit("main", {"empty": b"", "gone": b"soon"}, message="Every kind\n\nof object", metadata={"job": "7"})
    (blockstore / "source").mkdir()
    (blockstore / "source/outside.txt").write_text("imported")
    imports.Import(repo, imports.prefix("local://source/", "imported/")).completed()
    repo.branch("wide")
    for number in range(COPIES):
        repo.call("POST", "/branches/wide/objects/copy", 201, dest_path=f"many/{number:04}", json={"src_path": "gone"})
    repo.commit("wide")


def _write_history(repo: Repository) -> None:
    iceberg.create(repo, "fleet.drivers", 1, 2, 3)
    repo.commit("main", hooks.action("pre-commit", hooks.lua(GATE)))
    repo.tag("release/1")
    for name in ["feature/merged", "feature/open", "deleted"]:
        repo.branch(name)
        repo.commit(name, {f"from/{name}": name.encode()})
    for name in ["feature/merged", "feature/open"]:
        pull = {"source_branch": name, "destination_branch": "main", "title": name, "description": "*Why*"}
        id = repo.call("POST", "/pulls", 201, json=pull)["id"]
        if name == "feature/merged":
            repo.call("PUT", f"/pulls/{id}/merge")
    repo.call("DELETE", "/branches/deleted", 204)
    repo.call("POST", "/branches", 201, json={"name": "staging", "source": "main", "hidden": True})
    hooks.refused_commit(repo, "staging", {"sealed": b"1"}, message="refused")
    hooks.stage(repo, "staging", {"open": b"2", "gone": None})
    repo.protect("main", "release-*")
    repo.call("POST", "/metadata", 204, json={"metadata": {"team": "data"}})
    garbage.retain(repo, 36500, main=36000)


def _write(lake: Lake, blockstore: Path) -> dict[str, Any]:
    """Returns what a test needs to know, and cannot ask."""
    repo, users = lake.new_repository("lake", storage_namespace="local://lake"), Users(lake)
    _write_objects(lake, repo, blockstore)
    _write_history(repo)
    swept = lake.new_repository("swept")
    swept.commit("main", {"a": b"expired"}, date=1_000_000_000)
    swept.commit("main", {"a": b"kept"}, date=1_000_000_001)
    garbage.retain(swept, 0)
    assert garbage.collect(swept)["files_deleted"] == 1
    dumped = lake.new_repository("dumped", storage_namespace="local://dumped")
    dumped.commit("main", {"a": b"dumped"})
    dump, dumped_log = dumped.call("PUT", "/refs/dump", 201), dumped.log()
    dumped.call("DELETE", "", 204)
    upload = Upload(lake, repo.at("staging/unfinished"))
    reader = users.user(users.group("Read", "lake"), deny("fs:ReadObject", arn(repo, "object/imported/*")))
    return {
        "upload": upload.at | {"MultipartUpload": {"Parts": [upload.part(1, b"first part")]}},
        "reader": [reader.keys.id, reader.keys.secret],
        "dump": dump,
        "dumped_log": dumped_log,
    }


def _questions(lake: Lake) -> list[str]:
    """Routes below `/api/v1`."""
    asked: list[str] = []

    def ask(route: str, **query: object) -> Any:
        asked.append(f"{route}?{urlencode(query)}")
        return answer(lake, asked[-1])

    def each(route: str, field: str = "id", **query: object) -> list[str]:
        return [it[field] for it in ask(route, amount=1000, **query)["results"]]

    for kind, lists in {"users": "groups policies credentials", "groups": "members policies", "policies": ""}.items():
        for name in each(f"/auth/{kind}"):
            for below in lists.split():
                ask(f"/auth/{kind}/{quote(name)}/{below}")
    for name in each("/repositories"):
        repo = f"/repositories/{name}"
        for route in ["metadata", "settings/branch_protection", "settings/gc_rules", "pulls"]:
            ask(f"{repo}/{route}")
        for run in each(f"{repo}/gc/runs"):
            ask(f"{repo}/gc/runs/{run}/report")
        for run in each(f"{repo}/actions/runs", "run_id"):
            for hook in each(f"{repo}/actions/runs/{run}/hooks", "hook_run_id"):
                ask(f"{repo}/actions/runs/{run}/hooks/{hook}/output")
        branches = [quote(branch, safe="") for branch in each(f"{repo}/branches", show_hidden=True)]
        for branch in branches:
            ask(f"{repo}/branches/{branch}/diff")
            ask(f"{repo}/branches/{branch}/reflog")
        for ref in [*branches, *(quote(tag, safe="") for tag in each(f"{repo}/tags"))]:
            ask(f"{repo}/refs/{ref}/commits")
            ask(f"{repo}/refs/{ref}/commits", objects="gone")
            for path in each(f"{repo}/refs/{ref}/objects/ls", "path", user_metadata=True)[:20]:
                ask(f"{repo}/refs/{ref}/objects", path=path)
    each("/repositories/lake/refs/wide/objects/ls", "path", after="many/0900")
    ask("/repositories/swept/refs/main~1/objects", path="a")
    for action in ["fs:CreateCommit", "auth:CreateUser"]:
        assert each("/audit", "sequence", action=action)
    return asked


def answer(lake: Lake, question: str) -> Any:
    """Its JSON, or the hash of anything else, or the status of a refusal."""
    response = lake.rest.send("GET", question)
    if response.status != 200:
        return response.status
    is_json = response.headers["Content-Type"].startswith("application/json") and "/objects?" not in question
    if not is_json:
        return hashlib.sha256(response.data).hexdigest()
    # An imported file's address moves with the blockstore.
    return json.loads(re.sub(r'[^"]*/serve-data/blockstore', "BLOCKSTORE", response.data.decode()))


def _pack(stored: Path, file: Path) -> None:
    def plain(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
        """RocksDB's diary tells only of the machine."""
        member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
        return None if Path(member.name).name.startswith("LOG") else member

    with tarfile.open(file, "x:xz") as archive:
        for name in ["serve-data", "early-state", "backup", "facts.json"]:
            archive.add(stored / name, name, filter=plain)


def record(sandbox: Sandbox, folder: Path) -> None:
    serve = Serve(sandbox, *FLAGS, "--audit-archive-interval", "5s")
    stored, lake, shell = sandbox.directory, serve.lake, Operator(sandbox, {})
    serve.process.stop()
    shutil.copytree(serve.data_dir / "state-1", stored / "early-state")
    serve.start()
    facts = _write(lake, serve.data_dir / "blockstore")
    wait_for("an audit file", lambda: list(serve.data_dir.glob("blockstore/_varve/audit/*/*.parquet")))
    facts["answers"] = {question: answer(lake, question) for question in _questions(lake)}
    (stored / "facts.json").write_text(json.dumps(facts))
    names = interfaces.current(lake, shell, stored)
    serve.process.stop()
    shell.text("cluster", "backup", "--data-dir", serve.data_dir, "--file", "backup")
    folder.mkdir()
    (folder / "interfaces.txt").write_text("\n".join(names) + "\n")
    _pack(stored, folder / "stored.tar.xz")


if __name__ == "__main__":
    if Path(sys.argv[1]).exists():
        sys.exit(f"{sys.argv[1]} exists, and what a release wrote is never replaced: raise the version first")
    environment.isolate()
    with tempfile.TemporaryDirectory() as directory, closing(Sandbox(Path(directory))) as made:
        record(made, Path(sys.argv[1]))
