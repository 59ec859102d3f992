"""A transfer gives a whole and true file inside its target, or none: with damage, odd keys, links and Ctrl-C."""

import pytest

from harness.local_tree import read_tree, write_tree
from harness.migration_relay import Recorder
from harness.multipart import BIG, CLI_PART_BYTES, Upload, open_uploads
from harness.operator import Exit, assert_refused
from harness.polling import wait_for
from harness.relay import Relay
from harness.terminal import CTRL_C, Terminal

MARK = b"these-bytes"
# So many that some are whole in whatever pieces they pass a relay.
SMALL, LARGE = MARK * 100, MARK * (CLI_PART_BYTES // len(MARK) + 1)


@pytest.mark.parametrize("is_cut", [False, True], ids=["whole", "cut"])
def test_a_damaged_file_in_the_blockstore_goes_nowhere(lake, varve, repo, store, tmp_path, is_cut):
    other, address = lake.new_repository(), repo.uri("main/file")
    Upload(lake, repo.at("main/file")).send(BIG, b"end") if is_cut else repo.upload("main", "file", b"end")
    url = repo.stat("main", "file")["physical_address"]
    store.write(url, store.read(url)[:-1] + b"!")
    write_tree(tmp_path / "down", {"file": b"mine"})

    assert_refused(varve.run("mv", address, "down/", "--overwrite"), "does not match")
    assert_refused(varve.script(f"varve cat {address} >/dev/null"), "does not match")
    assert_refused(varve.run("mv", address, other.uri()), "cannot move")
    assert read_tree(tmp_path / "down") == {"file": b"mine"}
    assert (repo.paths(), other.paths(), open_uploads(lake, other.name)) == (["file"], [], [])


@pytest.mark.parametrize("data", [SMALL, LARGE], ids=["whole", "cut"])
def test_bytes_that_change_on_the_way_are_not_kept_at_either_end(lake, varve, repo, tmp_path, data):
    write_tree(tmp_path, {"file": data})
    with Relay(lake.address, garbles=MARK) as relay:
        garbled = varve.with_env({"VARVE_ENDPOINT": f"http://{relay.address}"})
        assert_refused(garbled.run("mv", "file", repo.uri()), "cannot move file", "MD5")
        assert (repo.paths(), open_uploads(lake, repo.name)) == ([], [])
        varve.text("mv", "file", repo.uri())
        assert_refused(garbled.run("mv", repo.uri("main/file"), "file"), "does not match")
    assert (read_tree(tmp_path), repo.paths()) == ({}, ["file"])


def test_an_object_that_is_replaced_between_two_parts_is_not_mixed(lake, varve, repo, tmp_path):
    def replace(call, _):
        if call.path.endswith("/refs/main/objects"):
            repo.upload("main", "file", LARGE.upper())

    repo.upload("main", "file", LARGE)
    with Recorder(lake.address, replace) as relay:
        result = varve.run("cp", repo.uri("main/file"), ".", "--parallel", 1, "--endpoint", relay.url)
    assert_refused(result, "it was replaced", code=Exit.CONFLICT)
    assert read_tree(tmp_path) == {}


def test_keys_that_can_be_no_files_name_are_named_and_lead_nowhere(varve, repo, tmp_path):
    odd = ["..", "../x", "../../x", "a/../../x", f"{tmp_path}/x", "a//b", "./a", "a/.", "full/", "n" * 300]
    plain = {"%2E%2E/x": b"plain", "..\\x": b"plain", "...": b"plain", "~": b"plain", "line\n\x1b[2J": b"plain"}
    repo.commit("main", dict.fromkeys(odd, b"odd") | plain | {"../marker/": b"", "marker/": b""})
    write_tree(tmp_path, {"x": b"outside", "above/x": b"outside"})
    result = varve.run("mv", "-r", repo.uri(), "above/down", "--overwrite")
    assert_refused(result, f"{len(odd) + 1} objects failed")
    assert all(f"cannot move {repo.uri()}{key}: " in result.stderr for key in odd), result.stderr
    inside = {f"above/down/{name}": data for name, data in plain.items()}
    assert read_tree(tmp_path) == {"x": b"outside", "above/x": b"outside"} | inside
    assert list(tmp_path.rglob("marker")) == [tmp_path / "above/down/marker"]
    assert repo.paths() == sorted([*odd, "../marker/"])


@pytest.mark.parametrize("listed", [r"dir/a\u0000b", r"dir/../\u001b[2J", "../x"])
def test_a_listing_that_no_varve_would_give_writes_nothing(lake, varve, repo, tmp_path, listed):
    def rename(call, answer):
        if call.path.endswith("/objects/ls"):
            answer.body = answer.body.replace(b"dir/file", listed.encode())
        elif call.path.endswith("/objects"):
            answer.status, answer.body = 200, b"data"

    repo.upload("main", "dir/file", b"data")
    with Recorder(lake.address, rename) as relay:
        result = varve.run("cp", "-r", repo.uri("main/dir/"), "above/down", "--endpoint", relay.url)
    assert_refused(result, "no file can stand for it" if listed.startswith("dir/") else "leaves its folder")
    assert (read_tree(tmp_path), "\x1b" in result.stderr) == ({}, False)


def test_of_a_file_and_a_folder_of_one_name_one_arrives_and_the_other_stays(varve, repo, tmp_path):
    files = {"both": b"file", "both/inner": b"inner"}
    repo.commit("main", files)
    assert_refused(varve.run("mv", "-r", repo.uri(), "down", "--overwrite"), "1 object failed")
    arrived = read_tree(tmp_path / "down")
    assert (len(arrived), arrived | repo.contents()) == (1, files)


def test_no_link_in_the_target_leads_a_write_or_a_delete_out_of_it(varve, repo, tmp_path):
    outside, down = {"file": b"theirs", "dir/file": b"theirs"}, tmp_path / "down"
    write_tree(tmp_path / "outside", outside)
    down.mkdir()
    links = {"absolute": tmp_path / "outside", "relative": "../outside", "extra": "../outside/dir"}
    for name, target in (links | {"file": "../outside/file", "dangling": "../outside/new"}).items():
        (down / name).symlink_to(target)
    (down / "hard").hardlink_to(tmp_path / "outside/file")
    replacing = dict.fromkeys(["file", "dangling", "hard"], b"ours")
    first = repo.commit("main", replacing)
    repo.commit("main", {"absolute/file": b"ours", "relative/new/file": b"ours", "relative/made/": b""})

    assert_refused(varve.run("cp", "-r", repo.uri(), "down"), "3 objects failed")
    varve.text("sync", repo.uri(first), "down", "--delete", "-y")
    assert (read_tree(down), {path.name for path in down.iterdir()}) == (replacing, set(replacing))
    assert read_tree(tmp_path / "outside") == outside
    assert {path.name for path in (tmp_path / "outside").iterdir()} == {"dir", "file"}


def interrupt(lake, tmp_path, trap, midway, *arguments):
    """Types Ctrl-C once a request with `trap` in it is under way. Returns what `midway` gave just before."""
    with (
        Relay(lake.address) as relay,
        relay.trapping(trap) as sprung,
        Terminal(tmp_path, lake.env, *arguments, "--endpoint", f"http://{relay.address}") as terminal,
    ):
        wait_for("the second part", sprung.is_set)
        seen = midway()
        terminal.type(CTRL_C)
        code, shown = terminal.end()
    assert (code, "run it again" in shown) == (Exit.INTERRUPTED, True), shown
    return seen


def test_ctrl_c_aborts_an_upload(lake, repo, tmp_path):
    write_tree(tmp_path, {"file": LARGE})
    opened = interrupt(lake, tmp_path, "/parts/2", lambda: open_uploads(lake, repo.name), "mv", "file", repo.uri())
    assert (opened, open_uploads(lake, repo.name)) == (["main/file"], [])
    assert (read_tree(tmp_path), repo.paths()) == ({"file": LARGE}, [])


def test_ctrl_c_leaves_the_old_file_and_no_other(lake, repo, tmp_path):
    repo.upload("main", "file", LARGE)
    old = {"file": b"old", "extra": b"old"}
    write_tree(tmp_path, old)
    command = ["sync", repo.uri(), ".", "--delete", "--yes"]
    midway = interrupt(lake, tmp_path, f"bytes={CLI_PART_BYTES}-", lambda: read_tree(tmp_path), *command)
    assert (len(midway), read_tree(tmp_path)) == (3, old)


def test_no_variable_consents_to_a_deletion_or_shapes_a_command(varve, unchanged_repo):
    shell = varve.with_env({"VARVE_YES": "true", "VARVE_PREFIX": "none", "VARVE_JSON": "1"})
    assert shell.run("repo", "delete", unchanged_repo.name).returncode == Exit.USAGE
    assert '"id": "v1"' in shell.text("tag", "list", unchanged_repo.name).replace('":"', '": "')
