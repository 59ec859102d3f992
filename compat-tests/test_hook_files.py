"""Which files are actions, and what becomes of an invalid one."""

import pytest

from harness.hooks import FOLDER, action, lua, refused_commit, runs, stage
from harness.serve import Serve

(GATE,) = action("pre-commit", lua('error("shut")')).values()
(QUIET,) = action("pre-commit", lua("return")).values()
BROKEN = b"name: broken\non:\n  pre-comit:\nhooks: []\n"


@pytest.fixture(scope="module")
def serve(module_sandbox):
    return Serve(module_sandbox)


@pytest.fixture
def repo(serve):
    return serve.lake.new_repository()


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("gate.yml", GATE),
        ("GATE.YAML", b"\xef\xbb\xbf" + GATE.replace(b"\n", b"\r\n")),
        ("gate.yaml", GATE.decode().encode("utf-16")),
        ("no ending", GATE.replace(b"'on'", b"on")),
        ("gate.yaml.txt", GATE),
    ],
    ids=["yml", "windows", "utf-16", "no ending", "notepad"],
)
def test_a_gate_works_however_it_was_saved(repo, name, text):
    assert refused_commit(repo, "main", {FOLDER + name: text}).endswith("shut")


def test_notes_scripts_and_folders_are_not_actions(repo):
    others = {"README.md": GATE, "notes.txt": b"On hooks.", ".keep": b"", "a.lua": b"", "": b"", "old/gate.yaml": GATE}
    repo.commit("main", {FOLDER + name: text for name, text in others.items()} | {"_lakefs_actions.yaml": GATE})
    assert runs(repo) == []
    refused_commit(repo, "main", {FOLDER + "z.yaml": GATE})


def test_an_invalid_file_is_refused_with_its_name_line_and_cause_until_it_is_mended(repo):
    message = refused_commit(repo, "main", {FOLDER + "a\n.yaml": BROKEN, "data": b"1"})
    assert message.startswith(
        r"invalid action file _lakefs_actions/a\n.yaml, line 3: 'pre-comit' is not an event: use "
    )
    repo.commit("main", paths=["data"])
    assert "line 1: the file is empty" in refused_commit(repo, "main", {FOLDER + "a\n.yaml": b""})
    assert "at most 256 KiB" in refused_commit(repo, "main", {FOLDER + "a\n.yaml": QUIET + b"#" * 300_000})
    repo.commit("main", {FOLDER + "a\n.yaml": QUIET})


def test_two_files_with_one_name_are_refused_even_if_only_a_merge_joins_them(repo):
    repo.branch("dev")
    repo.commit("main", {FOLDER + "a.yaml": QUIET})
    repo.commit("dev", {FOLDER + "b.yaml": QUIET})
    message = repo.merge("dev", "main", 412)["message"]
    assert message.startswith("invalid action file _lakefs_actions/b.yaml, line ")
    assert message.endswith("'check' is already the name of _lakefs_actions/a.yaml")


def test_the_limits_are_named(repo):
    many = action("post-merge", *(lua("return", f"h{number}") for number in range(1001)))
    assert "1001 hooks, and the limit is 1000" in refused_commit(repo, "main", many)
    stage(repo, "main", dict.fromkeys(many) | {f"{FOLDER}{number}.md": b"" for number in range(256)})
    repo.commit("main")
    assert "at most 256 files" in refused_commit(repo, "main", {FOLDER + "one more.md": b""})
    repo.commit("main", {FOLDER + "0.md": None})


def test_validate_needs_no_server(sandbox):
    files = {"good.yaml": QUIET, "odd.yaml": QUIET + b"owner: me\n", "bad.yaml": BROKEN}
    for name, text in files.items():
        (sandbox.directory / name).write_bytes(text)
    lines = QUIET.count(b"\n") + 1
    fine = sandbox.run_varve(["actions", "validate", "good.yaml", "odd.yaml"], {})
    said = f"good.yaml: valid\nodd.yaml:{lines}: warning: 'owner' is not a known key\nodd.yaml: valid\n"
    assert (fine.returncode, fine.stdout, fine.stderr) == (0, said, "")

    failed = sandbox.run_varve(["actions", "validate", "bad.yaml", "absent.yaml", "good.yaml"], {})
    bad, absent, good = failed.stdout.splitlines()
    assert bad.startswith("bad.yaml:3: error: 'pre-comit' is not an event")
    assert absent.startswith("absent.yaml: error: cannot read it: No such file")
    assert (good, failed.returncode, failed.stderr) == ("good.yaml: valid", 1, "error: invalid action files: 2 of 3\n")
