"""Symlink files, which tell Hive and its kin where a folder's objects really are."""

import pytest


def followed(store, location):
    """What each symlink file leads to."""
    files = store.read_all(location).items()
    return {name: [store.read(url) for url in text.decode().splitlines()] for name, text in files}


def test_each_folder_gets_a_file_that_lists_its_objects(repo, store):
    repo.branch("feature/x")
    repo.commit("feature/x", {"top": b"0", "t/a": b"1", "t/p=1 %20/a": b"2", "t/z": b"3", "only/deep/a": b"4"})
    repo.upload("feature/x", "t/staged", b"5")
    before = repo.state()
    location = repo.call("POST", "/refs/feature%2Fx/symlink", 201)["location"]
    assert location == repo.call("GET", "")["storage_namespace"] + "/symlinks"
    assert followed(store, f"{location}/{repo.name}/feature/x") == {
        "symlink.txt": [b"0"],
        "only/deep/symlink.txt": [b"4"],
        "t/symlink.txt": [b"1", b"5", b"3"],
        "t/p=1 %20/symlink.txt": [b"2"],
    }
    assert repo.state() == before


def test_a_location_chooses_whole_folders_and_a_second_call_renews_them(repo, store):
    repo.commit("main", {"t/a": b"1", "other/a": b"2"})
    repo.call("POST", "/refs/main/symlink", 201, location="t/")
    repo.commit("main", {"t/a": b"3", "t/b": b"4"})
    location = repo.call("POST", "/refs/main/symlink", 201, location="t/a")["location"]
    assert followed(store, f"{location}/{repo.name}/main") == {"t/symlink.txt": [b"3", b"4"]}
    repo.call("POST", "/refs/absent/symlink", 404)


@pytest.mark.parametrize("path", ["../../../a", "dir//a", "/a", "./a"])
def test_a_folder_that_no_file_can_be_in_is_refused(repo, store, path):
    repo.upload("main", path, b"1")
    namespace = repo.call("GET", "")["storage_namespace"]
    before = store.read_all(namespace)
    repo.call("POST", "/refs/main/symlink", 400)
    assert store.read_all(namespace) == before
