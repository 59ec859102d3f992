"""`varve fsck` on one small lake, while it is served and after it has stopped. Each test undoes its damage."""

from dataclasses import dataclass
from pathlib import Path

import pytest

from harness.operator import Exit, Operator, assert_refused
from harness.s3 import MIN_PART_BYTES
from harness.sandbox import Sandbox
from harness.serve import OperatedServe, Serve

PARTS = [b"p" * MIN_PART_BYTES, b"the last part"]


@dataclass
class Specimen:
    operator: Operator
    # What tells fsck where the lake is.
    flags: list[object]
    # By the names `old` and `head`.
    commits: dict[str, str]
    trees: dict[str, Path]
    # By path.
    objects: dict[str, Path]

    def fsck(self, *flags, code=0):
        return self.operator.json("fsck", *self.flags, *flags, code=code)

    def only_problem(self, *flags):
        report = self.fsck(*flags, code=1)
        (problem,) = report["problems"]
        assert (report["problem_count"], problem["repository"]) == (1, "lake")
        return problem


def files_in(directory):
    return {path for path in directory.rglob("*") if path.is_file()}


def upload_in_parts(s3, at):
    at = at | {"UploadId": s3.create_multipart_upload(**at)["UploadId"]}
    parts = [
        {"PartNumber": number, "ETag": s3.upload_part(**at, PartNumber=number, Body=body)["ETag"]}
        for number, body in enumerate(PARTS, 1)
    ]
    s3.complete_multipart_upload(**at, MultipartUpload={"Parts": parts})


def fill(serve):
    """Returns the commits, tree files and object files of the repository `lake`."""
    serve.lake.new_repository("other").commit("main", {"a": b"1"})
    repo, directory = (
        serve.lake.new_repository("lake", storage_namespace="local://lake"),
        serve.data_dir / "blockstore/lake",
    )
    commits, trees = {}, {}

    def commit(name, changes):
        commits[name] = repo.commit("main", changes)
        (trees[name],) = files_in(directory / "_varve/trees") - set(trees.values())

    commit("old", {"deleted": b"only in the old commit", "kept": b"in both commits"})
    upload_in_parts(serve.lake.s3, repo.at("main/multipart"))
    commit("head", {"deleted": None, "empty": b""})
    repo.tag("v1")
    repo.branch("side")
    repo.upload("side", "staged", b"in no commit")

    by_content = {file.read_bytes(): file for file in files_in(directory / "data")}
    contents = repo.contents(commits["old"]) | repo.contents("side")
    return commits, trees, {path: by_content[content] for path, content in contents.items()}


@pytest.fixture(scope="module", params=["live", "stopped"])
def specimen(request, tmp_path_factory):
    sandbox = Sandbox(tmp_path_factory.mktemp(request.param))
    try:
        serve = OperatedServe(sandbox)
        found = fill(serve)
        if request.param == "live":
            yield Specimen(serve.operator, ["--blockstore", serve.blockstore], *found)
        else:
            serve.process.stop()
            yield Specimen(Operator(sandbox, {}), ["--data-dir", serve.data_dir], *found)
    finally:
        sandbox.close()


@pytest.fixture
def damage():
    originals = {}

    def apply(file, how):
        content = originals[file] = file.read_bytes()
        middle = len(content) // 2
        if how == "delete":
            file.unlink()
        elif how == "truncate":
            file.write_bytes(content[:middle])
        else:
            file.write_bytes(content[:middle] + bytes([content[middle] ^ 1]) + content[middle + 1 :])

    yield apply
    for file, content in originals.items():
        file.write_bytes(content)


def test_a_sound_lake_is_counted_exactly(specimen):
    sound = {"problem_count": 0, "problems": []}
    # Each repository begins with a commit that has no tree file.
    everything = sound | {"repositories": 2, "refs": 4, "commits": 5, "tree_files": 3}
    assert specimen.fsck() == everything | {"objects": 0}
    assert specimen.fsck("--objects") == specimen.fsck("--objects", "size") == everything | {"objects": 6}
    one = sound | {"repositories": 1, "refs": 3, "commits": 3, "tree_files": 2, "objects": 5}
    assert specimen.fsck("--objects", "--repository", "lake") == one
    text = specimen.operator.text("fsck", *specimen.flags)
    assert "objects: not checked" in text
    assert "No problems found" in text


@pytest.mark.parametrize(("commit", "how"), [("head", "delete"), ("head", "flip"), ("old", "truncate")])
def test_a_damaged_tree_file(specimen, damage, commit, how):
    damage(specimen.trees[commit], how)
    problem = specimen.only_problem()
    assert problem["subject"] == f"commit {specimen.commits[commit]}"
    assert specimen.trees[commit].name in problem["fault"]
    assert ("missing" in problem["fault"]) == (how == "delete")


@pytest.mark.parametrize(
    ("path", "how", "holder", "fault"),
    [
        ("kept", "delete", "commit", "is missing"),
        ("deleted", "delete", "commit", "is missing"),
        ("staged", "delete", 'branch "side"', "is missing"),
        ("kept", "truncate", "commit", "has 7 bytes, not 15"),
        ("multipart", "truncate", "commit", f"bytes, not {sum(map(len, PARTS))}"),
    ],
)
def test_an_object_that_is_missing_or_short(specimen, damage, path, how, holder, fault):
    damage(specimen.objects[path], how)
    problem = specimen.only_problem("--objects", "size")
    assert problem["subject"].startswith(f'"{path}" in {holder}')
    assert specimen.objects[path].name in problem["fault"]
    assert fault in problem["fault"]
    assert specimen.only_problem("--objects")["fault"] == problem["fault"]


@pytest.mark.parametrize("path", ["kept", "multipart"])
def test_a_flipped_bit_is_found_only_by_reading(specimen, damage, path):
    damage(specimen.objects[path], "flip")
    specimen.fsck("--objects", "size")
    problem = specimen.only_problem("--objects")
    assert problem["subject"].startswith(f'"{path}" in commit')
    assert "does not match its ETag" in problem["fault"]


def test_every_problem_is_listed_and_only_in_its_repository(specimen, damage):
    damage(specimen.trees["old"], "delete")
    damage(specimen.objects["staged"], "delete")
    result = specimen.operator.run("fsck", *specimen.flags, "--objects")
    assert_refused(result, "problems found: 2")
    assert f"lake: commit {specimen.commits['old']}: " in result.stdout
    assert 'lake: "staged" in branch "side": ' in result.stdout
    assert "No problems found" not in result.stdout
    assert specimen.fsck("--objects", "--repository", "other")["objects"] == 1


def test_an_unknown_repository(specimen):
    assert_refused(
        specimen.operator.run("fsck", *specimen.flags, "--repository", "absent"),
        "repository",
        "absent",
        code=Exit.NOT_FOUND,
    )


def test_the_wrong_place_is_refused_and_left_alone(sandbox):
    serve, another, shell = OperatedServe(sandbox), Serve(sandbox, name="another"), Operator(sandbox, {})
    empty = sandbox.directory / "empty"
    empty.mkdir()
    assert_refused(serve.operator.run("fsck"), "--blockstore")
    assert_refused(serve.operator.run("fsck", "--blockstore", f"file://{empty}"), "not this cluster's blockstore")
    assert_refused(serve.operator.run("fsck", "--blockstore", another.blockstore), "another Varve cluster")
    assert_refused(serve.operator.run("fsck", "--blockstore", f"file://{empty}/absent"), "blockstore")
    assert_refused(shell.run("fsck", "--data-dir", serve.data_dir), "is locked")
    assert_refused(shell.run("fsck", "--data-dir", empty / "absent"), "absent")
    assert_refused(shell.run("fsck", "--data-dir", empty), "not a Varve data directory")
    assert list(empty.iterdir()) == []
    assert serve.lake.new_repository().paths() == []
