"""What imported and linked files must not do: hide a write, or lead to what is Varve's own."""

from harness.imports import Import, prefix
from harness.serve import ADMIN_ENV, Serve


def test_a_write_of_the_same_bytes_outlives_the_imported_file(repo, store, folder):
    store.write(f"{folder}/f", b"same")
    Import(repo, prefix(f"{folder}/")).completed()
    repo.branch("dev")
    headers = {"Content-Type": repo.stat("main", "f")["content_type"]}
    repo.call("POST", "/branches/dev/objects", 201, path="f", body=b"same", headers=headers)
    repo.commit("dev")
    repo.commit("main", {"other": b"x"})
    repo.merge("dev", "main")
    store.delete(f"{folder}/f")
    assert repo.read("main", "f") == b"same"


def test_a_folder_that_may_become_a_namespace_keeps_its_reserved_files(repo, store, folder):
    store.write_all(folder, {"data/a": b"a", "_varve/refs_manifest.json": b"{}"})
    Import(repo, prefix(f"{folder}/")).completed()
    assert repo.paths() == ["data/a"]
    for name in ["_varve/owner", "data/"]:
        claim = {"physical_address": f"{folder}/{name}", "checksum": "c", "size_bytes": 1}
        repo.call("PUT", "/branches/main/objects", 400, path="linked", json=claim)
    assert repo.uncommitted() == {}


def test_serve_refuses_a_location_that_holds_its_data_directory(sandbox):
    for flag in ["--allowed-locations", "--blockstore"]:
        arguments = ["serve", "--data-dir", "deep/data", "--listen", "127.0.0.1:0", flag, f"file://{sandbox.directory}"]
        result = sandbox.run_varve(arguments, ADMIN_ENV)
        assert result.returncode == 1
        assert "may not hold the data directory" in result.stderr


def test_no_repository_is_created_through_a_symbolic_link(sandbox):
    allowed, outside = sandbox.directory / "allowed", sandbox.directory / "outside"
    allowed.mkdir()
    outside.mkdir()
    (allowed / "link").symlink_to(outside)
    lake = Serve(sandbox, "--allowed-locations", f"file://{allowed}").lake
    for below in ["link", "link/deeper"]:
        request = {"name": "linked", "storage_namespace": f"file://{allowed}/{below}"}
        assert "symbolic link" in lake.rest.call("POST", "/repositories", 400, json=request)["message"]
    assert list(outside.iterdir()) == []
    lake.new_repository(storage_namespace=f"file://{allowed}/plain")
