"""Differs that are programs: the example, and some that go wrong."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness.delta_log import add, creation, log
from harness.hooks import children, stage
from harness.polling import wait_for
from harness.serve import ADMIN_ENV, Serve
from harness.users import Users, arn, assert_denied, deny

EXAMPLE = Path(__file__).parent.parent / "examples" / "differs" / "csv_differ.py"
# The table's path tells it what to do.
UNRULY = f"""#!{sys.executable} -B
import os, sys
sys.path.append({str(EXAMPLE.parent)!r})
from csv_differ import pb, serve

class Differ:
    def Diff(self, messages, context):
        task = next(messages).start.table_path
        if task == "crash":
            print("last words", file=sys.stderr, flush=True)
            os.abort()
        if task == "raise":
            raise ValueError("a bug")
        if task == "silence":
            return
        notes = {{"variables": sorted(os.environ), "flood": ["x" * (17 << 20)]}}.get(task, [])
        if task == "inside":
            for path in ["../secret", "/secret", "", "file"]:
                yield pb.FromDiffer(read=pb.Read(side=pb.LEFT, path=path))
                notes.append(next(messages).content.data.decode())
            for prefix in ["", "../"]:
                yield pb.FromDiffer(list=pb.List(side=pb.LEFT, prefix=prefix))
                notes.extend(file.path for file in next(messages).listing.files)
        yield pb.FromDiffer(diff=pb.TableDiff(type=0 if task == "no type" else "CHANGED", notes=notes))

serve(Differ())
"""


def program(path, text):
    path.write_text(text)
    path.chmod(0o755)
    return path


def serve(sandbox, *flags, **programs):
    differs = ",".join(f"{type}={path}" for type, path in programs.items())
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    return Serve(sandbox, "--differs", differs, *flags, env=ADMIN_ENV | {"PATH": path})


@pytest.fixture(scope="module")
def server(module_sandbox):
    folder = module_sandbox.directory
    unruly, failing = program(folder / "unruly", UNRULY), program(folder / "failing", "#!/bin/sh\nexit 3\n")
    return serve(module_sandbox, csv=EXAMPLE, unruly=unruly, failing=failing)


@pytest.fixture
def repo(server):
    return server.lake.new_repository()


def test_the_example(repo):
    repo.commit("main", {"t/a.csv": b"id\n1\n2\n", "t/b.csv": b"id\n3\n", "t/c.csv": b"id\n4\n"})
    repo.branch("job")
    large = b"id,name\n" + b'5,"two\nlines"\n' * 100_000
    stage(repo, "job", {"t/a.csv": b"id,name\n1,x\n", "t/b.csv": None, "t/d.csv": large, "t/notes.txt": b""})
    diff = repo.table_diff("main", "job", "t", type="csv", amount=2)
    assert (diff["diff_type"], diff["row_count_change"]) == ("changed", 99_998)
    assert diff["schema_changes"] == [{"change": "added", "column": "name"}]
    rest = repo.table_diff("main", "job", "t", type="csv", after=diff["pagination"]["next_offset"])
    assert not rest["pagination"]["has_more"]
    assert [(entry["id"], entry["operation"], entry["metrics"]) for entry in diff["results"] + rest["results"]] == [
        ("a.csv", "REPLACE", {"rows": -1}),
        ("b.csv", "REMOVE", {"rows": -1}),
        ("d.csv", "ADD", {"rows": 100_000}),
    ]
    assert "neither ref has a CSV file" in repo.table_diff("main", "job", "absent", 404, type="csv")["message"]
    repo.upload("job", "t/e.csv", b"\xff")
    assert "not CSV" in repo.table_diff("main", "job", "t", 422, type="csv")["message"]


def test_a_differ_that_fails_fails_only_its_request(server, repo):
    for type, task, cause in [
        ("failing", "any", "exit status: 3"),
        ("unruly", "crash", "SIGABRT"),
        ("unruly", "raise", "a bug"),
        ("unruly", "silence", "it has given no diff"),
        ("unruly", "no type", "its diff has no type"),
        ("unruly", "flood", "too large"),
    ]:
        message = repo.table_diff("main", "main", task, 502, type=type)["message"]
        assert message.startswith(f'the differ for "{type}" has failed')
        assert cause in message
        assert "last words" not in message
    assert "last words" in server.process.log()
    assert repo.table_diff("main", "main", "fine", type="unruly")["diff_type"] == "changed"
    wait_for("every differ to be gone", lambda: children(server.process.pid) == [])


def test_a_differ_sees_only_the_table_that_the_user_may_read(server, repo):
    stage(repo, "main", {"secret": b"secret", "inside/file": b"content", "inside-not/file": b"secret"})
    assert repo.table_diff("main", "main", "inside", type="unruly")["notes"] == ["", "", "", "content", "file"]
    variables = repo.table_diff("main", "main", "variables", type="unruly")["notes"]
    assert [name for name in variables if name.startswith(("VARVE", "AWS"))] == ["VARVE_DIFFER_SOCKET"]
    user = Users(server.lake).user("Viewers", deny("fs:ReadObject", arn(repo, "object/inside/file")))
    assert_denied(user.view(repo).table_diff("main", "main", "inside", 401, type="unruly"), "fs:ReadObject")


def test_differs_that_hang_are_killed_with_their_children_and_hold_up_no_other(sandbox):
    pids = sandbox.directory / "pids"
    hanging = program(sandbox.directory / "hanging", f"#!/bin/sh\nsleep 60 &\necho $$ $! >>{pids}\nwait\n")
    repo = serve(sandbox, "--differ-timeout", "3s", hanging=hanging).lake.new_repository()
    repo.commit("main", log("t/", [*creation(), add("a", 1)]))
    with ThreadPoolExecutor(5) as pool:
        hung = [pool.submit(repo.table_diff, "main", "main", "t", 504, type="hanging") for _ in range(5)]
        wait_for("every turn to be taken", lambda: pids.exists() and len(pids.read_text().split()) >= 8)
        assert repo.table_diff("main~1", "main", "t")["row_count_change"] == 1
    assert all("--differ-timeout" in request.result()["message"] for request in hung)

    def is_running(pid):
        try:
            return Path(f"/proc/{pid}/cmdline").read_bytes() != b""
        except OSError:
            return False

    wait_for("them to be gone", lambda: not any(map(is_running, pids.read_text().split())))


def test_a_bad_setting_stops_the_start(sandbox):
    for setting, cause in [
        ("csv", "TYPE=PROGRAM"),
        (f"delta={EXAMPLE}", "not be delta or iceberg"),
        ("csv=absent", "executable file"),
        (f"csv={__file__}", "executable file"),
    ]:
        result = sandbox.run_varve(["serve", "--differs", setting], {})
        assert result.returncode == 2
        assert cause in result.stderr
