"""Two servers, `varve migrate lakefs` from one to the other, and what must then be the same on both."""

import json
import signal
import subprocess
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.parse import quote

from harness import environment
from harness.garbage import namespace
from harness.imports import Import, prefix
from harness.lake import Lake
from harness.local_tree import read_tree, write_tree
from harness.migration_relay import Answer, Call, Recorder
from harness.operator import Operator
from harness.polling import DEADLINE_SECONDS
from harness.repository import Repository
from harness.s3 import Keys
from harness.sandbox import Sandbox
from harness.serve import Serve
from harness.store import DirectoryStore

# The flags of each, by its name.
MODES = {"in place": [], "copy": ["--copy"]}


class Pair:
    """The source keeps its files in a directory that the target may read too."""

    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox = sandbox
        self.shared = sandbox.directory / "shared"
        self.shared.mkdir()
        flags = ["--allowed-locations", f"file://{self.shared}"]
        source, target = Serve(sandbox, *flags, name="source"), Serve(sandbox, *flags, name="target")
        self.source, self.target = source.lake, target.lake
        self._store = DirectoryStore(target.data_dir / "blockstore")

    def new(self, **fields: object) -> tuple[Repository, Repository]:
        """A repository at the source, and the one that it is to become."""
        name = self.source.new_name()
        theirs = self.source.new_repository(name, storage_namespace=f"file://{self.shared}/{name}", **fields)
        return theirs, self.ours(theirs)

    def ours(self, theirs: Repository) -> Repository:
        return theirs.through(self.target.address)

    def import_many(self, theirs: Repository, count: int) -> str:
        """One commit of that many objects under `many/`."""
        folder = self.shared / f"many-{count}"
        if not folder.exists():
            write_tree(folder, {f"{number:05}": b"%d" % number for number in range(count)})
        Import(theirs, prefix(f"file://{folder}/", "many/")).completed()
        return theirs.head()

    def their_files(self, theirs: Repository) -> dict[str, bytes]:
        return read_tree(self.shared / theirs.name)

    def file(self, theirs: Repository, ref: str, path: str) -> Path:
        return Path(theirs.stat(ref, path)["physical_address"].partition("://")[2])

    def our_files(self, ours: Repository) -> list[bytes]:
        """The contents of the target's own files of objects, sorted."""
        return sorted(self._store.read_all(f"{namespace(ours)}/data").values())

    def env(self, source_keys: Keys | None = None, target_keys: Keys | None = None) -> dict[str, str]:
        theirs, ours = source_keys or self.source.keys, target_keys or self.target.keys
        return {
            "VARVE_FROM": self.source.url,
            "VARVE_FROM_ACCESS_KEY_ID": theirs.id,
            "VARVE_FROM_SECRET_ACCESS_KEY": theirs.secret,
            "VARVE_ENDPOINT": self.target.url,
            "VARVE_ACCESS_KEY_ID": ours.id,
            "VARVE_SECRET_ACCESS_KEY": ours.secret,
        }

    def operator(self, source_keys: Keys | None = None, target_keys: Keys | None = None) -> Operator:
        return Operator(self._sandbox, self.env(source_keys, target_keys))

    def migrate(self, repo: Repository, *flags: str) -> Any:
        """Requires success, and returns the summary."""
        (summary,) = self.operator().json(*command(repo), *flags)["repositories"]
        assert summary["problems"] == []
        return summary

    def problems(self, repo: Repository, *flags: str) -> list[str]:
        """Requires failure."""
        (summary,) = self.operator().json(*command(repo), *flags, code=1)["repositories"]
        return list(summary["problems"])

    def kill_after(self, is_last: Callable[[Call], bool], repo: Repository, *flags: str) -> None:
        """Kills a migration once the target has done what such a request asks, and before it answers."""
        reached, killed = threading.Event(), threading.Event()

        def hold(call: Call, _: Answer) -> None:
            if is_last(call):
                reached.set()
                killed.wait(DEADLINE_SECONDS)

        with Recorder(self.target.address, hold) as relay:
            arguments = [environment.varve_binary(), *command(repo), "--endpoint", relay.url, *flags]
            with subprocess.Popen(arguments, env=environment.for_child(self.env())) as child:
                reached.wait(DEADLINE_SECONDS)
                child.kill()
            killed.set()
        assert reached.is_set()
        assert child.returncode == -signal.SIGKILL


def command(repo: Repository) -> list[str]:
    return ["migrate", "lakefs", "--repository", repo.name]


def editing(lake: Lake, route: str, edit: Callable[[Any], object]) -> Recorder:
    """A relay that passes the JSON of each success through `edit`, if its path has `route` in it."""

    def on_answer(call: Call, answer: Answer) -> None:
        if route in call.path and answer.status == 200:
            value = json.loads(answer.body)
            edit(value)
            answer.body = json.dumps(value).encode()

    return Recorder(lake.address, on_answer)


def listing(repo: Repository, ref: str) -> list[Any]:
    fields = ["path", "checksum", "size_bytes", "content_type", "metadata"]
    return [[entry.get(field) for field in fields] for entry in repo.objects(ref, user_metadata=True)]


def _refs(repo: Repository) -> list[Any]:
    return [repo.results("/branches"), repo.results("/branches", show_hidden=True), repo.results("/tags")]


def _log(repo: Repository, ref: str) -> list[Any]:
    fields = ["id", "parents", "committer", "message", "creation_date", "metadata"]
    commits = repo.results(f"/refs/{quote(ref, safe='')}/commits")
    return [{field: commit[field] for field in fields} for commit in commits]


def assert_same(theirs: Repository, ours: Repository, *, with_bytes: bool = True) -> None:
    """Every ref, its log, and what each commit and branch holds."""
    _, branches, tags = refs = _refs(theirs)
    assert _refs(ours) == refs
    commits = set()
    for ref in branches + tags:
        log = _log(theirs, ref["id"])
        assert _log(ours, ref["id"]) == log, ref
        commits |= {commit["id"] for commit in log}
    for branch in branches:
        assert ours.uncommitted(branch["id"]) == theirs.uncommitted(branch["id"]), branch
    files = set()
    for ref in [*commits, *(branch["id"] for branch in branches)]:
        assert listing(ours, ref) == listing(theirs, ref), ref
        for left, right in zip(theirs.objects(ref), ours.objects(ref), strict=True) if with_bytes else []:
            if (pair := (left["physical_address"], right["physical_address"])) not in files:
                files.add(pair)
                assert ours.read(ref, left["path"]) == theirs.read(ref, left["path"]), (ref, left)
