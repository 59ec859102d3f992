"""`varve export`, to a directory and to MinIO."""

import json
import time
from dataclasses import dataclass

import pytest

from harness.garbage import collect, retain
from harness.local_tree import read_tree, write_tree
from harness.operator import assert_refused
from harness.polling import wait_for
from harness.relay import Relay
from harness.store import DirectoryStore, MinioStore, Store

STATE = "_varve_export.json"
CHECKPOINT_SECONDS = 2


@dataclass
class Place:
    store: Store
    url: str
    # As the command takes it.
    argument: str

    def files(self):
        return {name: data for name, data in self.store.read_all(self.url).items() if name != STATE}


@pytest.fixture
def directory(tmp_path):
    return Place(DirectoryStore(tmp_path), "local://above/out", "above/out")


@pytest.fixture(params=["directory", "minio"])
def place(request, directory, minio):
    url = f"{minio.new_blockstore()}/out"
    return directory if request.param == "directory" else Place(MinioStore(minio), url, url)


@pytest.fixture
def varve(varve, minio):
    return varve.with_env(minio.env)


@pytest.fixture
def export(varve, repo):
    return lambda place, ref="main", code=0: varve.json("export", f"{repo.name}/{ref}", place.argument, code=code)


def counts(summary):
    return summary["copied"], summary["deleted"]


def test_a_later_run_copies_and_removes_only_what_changed(repo, export, place, local_files, large):
    files = local_files | {"large": large}
    first = repo.commit("main", files)
    repo.upload("main", "uncommitted", b"1")
    size = sum(map(len, files.values()))
    assert export(place) == {"commit_id": first, "copied": len(files), "bytes": size, "deleted": 0, "left_out": {}}
    assert place.files() == files
    assert counts(export(place)) == (0, 0)

    place.store.write(f"{place.url}/t:1", b"not copied again")
    repo.commit("main", {"a b": b"changed", "large": None, "deep/er/file.json": None})
    assert counts(export(place)) == (2, 2)
    assert place.files() == repo.contents() | {"t:1": b"not copied again"}
    assert counts(export(place, first)) == (3, 1)
    assert place.files() == files | {"t:1": b"not copied again"}


def test_a_file_and_a_folder_can_change_places(repo, export, place):
    repo.commit("main", {"a": b"file", "b/deep/x": b"inside"})
    export(place)
    repo.commit("main", {"a": None, "a/deep/x": b"inside", "b/deep/x": None, "b": b"file"})
    assert counts(export(place)) == (2, 2)
    assert place.files() == repo.contents()


def test_a_directory_cannot_hold_both_until_one_goes(repo, export, directory):
    repo.commit("main", {"a/x": b"inside"})
    export(directory)
    repo.commit("main", {"a": b"file"})
    assert list(export(directory, code=1)["left_out"]) == ["a"]
    assert directory.files() == {"a/x": b"inside"}
    repo.commit("main", {"a/x": None})
    export(directory)
    assert directory.files() == {"a": b"file"}


def test_a_path_that_can_be_no_files_name_is_reported_and_leads_nowhere(repo, varve, export, place, tmp_path):
    odd = ["../x", "../../x", "a/../../x", f"{tmp_path}/abs", "a//b", "./a", "full/", "tab\t", "n" * 300]
    odd += [STATE, f"{STATE}/x"] + (["x#1"] if isinstance(place.store, DirectoryStore) else [])
    above, plain = place.url.removesuffix("/out"), {"%2E%2E/x": b"plain", "x#y": b"plain", "back\\slash": b"plain"}
    place.store.write(f"{above}/x", b"outside")
    repo.commit("main", dict.fromkeys(odd, b"odd") | plain | {"marker/": b""})
    assert list(export(place, code=1)["left_out"]) == sorted(odd)
    result = varve.run("export", f"{repo.name}/main", place.argument)
    assert_refused(result, f"could not be exported: {len(odd)}")
    assert "Left out \"../x\": a part of its path is empty, '.' or '..'\n" in result.stdout
    assert place.files() == plain

    repo.commit("main", dict.fromkeys(odd))
    assert counts(export(place)) == (0, 0)
    assert place.store.read_all(above).keys() == {"x"} | {f"out/{name}" for name in [STATE, *plain]}
    assert place.store.read(f"{above}/x") == b"outside"
    assert {path.name for path in tmp_path.iterdir()} <= {"above"}


def test_a_folder_of_a_branch_with_slashes(repo, varve, export, directory):
    repo.branch("feature/x")
    repo.commit("feature/x", {"tables/": b"", "tables/a": b"1", "tables2/b": b"2"})
    assert_refused(varve.run("export", f"{repo.name}/feature/x/table", directory.argument), "nothing is under")
    export(directory, "feature/x/tables")
    repo.commit("feature/x", {"tables/c": b"3", "other": b"4"})
    assert counts(export(directory, "feature/x/tables/")) == (1, 0)
    assert directory.files() == {"a": b"1", "c": b"3"}


def test_collected_objects_are_left_out_and_no_other_version_passes_for_them(repo, export, directory):
    old = repo.commit("main", {"a": b"old", "b": b"shared"})
    repo.commit("main", {"a": b"new"})
    export(directory)
    retain(repo, 0)
    collect(repo)
    assert "garbage collection has deleted it" in export(directory, old, code=1)["left_out"]["a"]
    assert directory.files() == {"b": b"shared"}
    export(directory)
    assert directory.files() == repo.contents()


def test_a_place_that_holds_something_else_is_refused(lake, repo, varve, export, place):
    def refused(address, reason):
        before = place.store.read_all(place.url)
        assert_refused(varve.run("export", address, place.argument), reason)
        assert place.store.read_all(place.url) == before

    repo.commit("main", {"dir/a": b"1"})
    for name in ["deep/theirs", f"{STATE}.bak"]:
        place.store.write(f"{place.url}/{name}", b"theirs")
        refused(f"{repo.name}/main", "choose an empty place")
        place.store.delete(f"{place.url}/{name}")
    export(place)
    refused(f"{repo.name}/main/dir", "it is an export of")
    refused(f"{lake.new_repository().name}/main", "it is an export of")
    repo.call("DELETE", "", 204)
    lake.new_repository(repo.name).commit("main", {"b": b"2"})
    refused(f"{repo.name}/main", "does not have the commit")
    place.store.write(f"{place.url}/{STATE}", b"{")
    refused(f"{repo.name}/main", "cannot be read")


def test_a_link_in_the_directory_is_never_followed(repo, varve, tmp_path):
    write_tree(tmp_path, {"elsewhere/a": b"theirs", "file": b""})
    repo.commit("main", {"dir/b": b"1"})
    varve.text("export", f"{repo.name}/main", "out")
    (tmp_path / "out/dir/link").symlink_to(tmp_path / "elsewhere")
    repo.commit("main", {"dir/link/a": b"1"})
    assert_refused(varve.run("export", f"{repo.name}/main", "out"), "dir/link", "symbolic link")
    assert read_tree(tmp_path / "elsewhere") == {"a": b"theirs"}
    assert_refused(varve.run("export", f"{repo.name}/main", "file"), "cannot make the directory")
    assert_refused(varve.run("export", f"{repo.name}/main", "ftp://host/out"), "ftp://host/out")


def test_a_killed_export_goes_on_from_its_checkpoint(lake, repo, export, directory, sandbox):
    first = repo.commit("main", {f"k{number}": b"%d" % number for number in range(8)})
    with Relay(lake.address) as relay, relay.trapping("path=k6") as late:
        arguments = ["export", f"{repo.name}/main", directory.argument, "--parallel", "1"]
        process = sandbox.add_varve("export", arguments, lake.env | {"VARVE_ENDPOINT": f"http://{relay.address}"})
        with relay.trapping("path=k3") as early:
            process.start()
            process.wait_until("to reach k3", early.is_set)
            time.sleep(CHECKPOINT_SECONDS)
        wait_for("it to reach k6", late.is_set)
        process.kill()
    state = json.loads(directory.store.read(f"{directory.url}/{STATE}"))
    assert (state["commit"], state["unfinished"]["commit"]) == (None, first)
    done = int(state["unfinished"]["after"][1:]) + 1
    assert done >= 4

    # A kill in the middle of a file leaves this.
    directory.store.write(f"{directory.url}/k6#1", b"unfinished")
    repo.commit("main", {"k0": None, "k5": None, "k7": None, "new": b"new"})
    assert counts(export(directory)) == (8 - done + 1, 3)
    assert directory.files() == repo.contents()


@pytest.mark.parametrize("ref", ["main", "first"])
def test_an_unfinished_export_whose_data_has_been_collected_is_abandoned(repo, export, directory, ref):
    repo.tag("first", repo.commit("main", {"changed": b"first", "dropped": b"first", "same": b"first"}))
    export(directory)
    lost = repo.commit("main", {"a stray": b"lost", "changed": b"lost", "dropped": None, "kept": b"kept"})
    # It has more objects that are gone than an export may leave out.
    gone = {"checksum": "0", "size_bytes": 1, "mtime": 1, "bytes": "gone"}
    page = {"base": lost, "changes": [{"path": f"gone/{number:03}", "object": gone} for number in range(1000)]}
    page["commit"] = {"parents": [lost], "committer": "test", "message": "Many", "creation_date": 1}
    repo.call("POST", f"/migration/commits/{'c' * 64}", 204, json=page)
    repo.call("POST", "/migration/finish", 204)
    repo.commit("main", {"a stray": None, "changed": b"last"})
    retain(repo, 0)
    collect(repo)

    state = json.loads(directory.store.read(f"{directory.url}/{STATE}"))
    state["unfinished"] = {"commit": "c" * 64, "after": "a stray"}
    directory.store.write_all(directory.url, {STATE: json.dumps(state).encode(), "a stray": b"lost"})
    assert export(directory, ref)["left_out"] == {}
    assert directory.files() == repo.contents(ref)
