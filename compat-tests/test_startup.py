"""First start, settings, `cluster status`, and the start-ups that are refused."""

import stat

import pytest

from harness.cluster import Cluster
from harness.lake import Lake
from harness.operator import CLUSTER_ENV, Exit, assert_refused
from harness.ports import free_address
from harness.rest import status_of
from harness.s3 import Keys
from harness.serve import ADMIN_ENV, Serve


def serve_arguments(data_dir, *flags):
    return ["serve", "--data-dir", str(data_dir), "--listen", free_address(), *flags]


def files_in(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def test_the_first_start_prints_keys_once_and_stores_no_secret_in_the_clear(sandbox):
    serve = Serve(sandbox, env={})
    exports = serve.exports()
    assert exports["VARVE_ENDPOINT"] == f"http://{serve.address}"
    keys = Keys(exports["VARVE_ACCESS_KEY_ID"], exports["VARVE_SECRET_ACCESS_KEY"])
    repo = Lake([serve.address], keys, "local://").new_repository()
    repo.commit("main", {"a": b"1"})
    serve.process.stop()
    assert [path for path, data in files_in(serve.data_dir).items() if keys.secret.encode() in data] == []
    assert stat.S_IMODE((serve.data_dir / "encryption-secret").stat().st_mode) == 0o600

    serve.start()
    assert repo.read("main", "a") == b"1"
    serve.process.stop()
    assert "export VARVE_SECRET_ACCESS_KEY=" not in serve.process.stdout()
    assert keys.secret not in serve.process.stdout() + serve.process.log()


def test_an_object_is_a_plain_file_in_its_namespace(sandbox):
    serve = Serve(sandbox)
    serve.lake.new_repository(storage_namespace="local://mine").upload("main", "a", b"plain bytes")
    assert list(files_in(serve.data_dir / "blockstore" / "mine" / "data").values()) == [b"plain bytes"]


@pytest.mark.parametrize("winner", ["flag", "environment", "file"])
def test_a_flag_beats_the_environment_which_beats_the_file(sandbox, winner):
    addresses = {source: free_address() for source in ["flag", "environment", "file"]}
    (sandbox.directory / "varve.toml").write_text(f'listen = "{addresses["file"]}"\n')
    flags = ["--listen", addresses["flag"]] if winner == "flag" else []
    env = {} if winner == "file" else {"VARVE_LISTEN": addresses["environment"]}
    process = sandbox.add_varve("serve", ["serve", "--config", "varve.toml", *flags], ADMIN_ENV | env)
    process.start()
    process.wait_until("to be ready", lambda: any(status_of(at, "/_ready") == 200 for at in addresses.values()))
    assert [source for source, address in addresses.items() if status_of(address, "/_health")] == [winner]
    assert (sandbox.directory / "varve-data").is_dir()


def test_an_unknown_key_in_the_file(sandbox):
    (sandbox.directory / "varve.toml").write_text('lisen = "127.0.0.1:1"\n')
    assert_refused(sandbox.run_varve(serve_arguments("data", "--config", "varve.toml"), ADMIN_ENV), "lisen")
    assert not (sandbox.directory / "data").exists()


def test_a_locked_data_directory(sandbox):
    serve = Serve(sandbox)
    repo = serve.lake.new_repository()
    assert_refused(sandbox.run_varve(serve_arguments(serve.data_dir), ADMIN_ENV), "is locked")
    assert repo.read(repo.commit("main", {"a": b"1"}), "a") == b"1"


@pytest.mark.parametrize("command", ["serve", "node"])
def test_a_foreign_data_directory(sandbox, command):
    directory, address = sandbox.directory / "photos", free_address()
    directory.mkdir()
    (directory / "cat.jpg").write_bytes(b"meow")
    peers, env = (["--peers", address], CLUSTER_ENV) if command == "node" else ([], ADMIN_ENV)
    result = sandbox.run_varve([command, "--data-dir", str(directory), "--listen", address, *peers], env)
    assert_refused(result, "not a Varve data directory")
    assert [(path.name, path.read_bytes()) for path in directory.iterdir()] == [("cat.jpg", b"meow")]


@pytest.mark.parametrize("fault", ["nothing listens", "wrong key", "no such bucket"])
def test_an_unusable_blockstore(sandbox, minio, fault):
    blockstore = "s3://absent/prefix" if fault == "no such bucket" else minio.new_blockstore()
    broken = {
        "nothing listens": {"AWS_ENDPOINT_URL": f"http://{free_address()}"},
        "wrong key": {"AWS_SECRET_ACCESS_KEY": "wrong"},
    }.get(fault, {})
    result = sandbox.run_varve(serve_arguments("serve-data", "--blockstore", blockstore), minio.env | broken)
    assert_refused(result, "blockstore")
    # The failed start used up neither the data directory nor the one showing of the keys.
    assert Serve(sandbox, env={}).exports()["VARVE_SECRET_ACCESS_KEY"]


@pytest.mark.parametrize("flag", ["--blockstore", "--allowed-locations"])
def test_a_location_from_which_the_data_directory_could_be_imported(sandbox, flag):
    arguments = serve_arguments(sandbox.directory / "shared/data", flag, f"file://{sandbox.directory}/shared")
    assert_refused(sandbox.run_varve(arguments, ADMIN_ENV), "data directory")


@pytest.mark.parametrize(
    ("flag", "value"),
    [
        ("--presign", "on"),
        ("--presign-lifetime", "8d"),
        ("--public-url", "no-scheme"),
        ("--reflog-retention", "soon"),
        ("--max-requests", "0"),
        ("--tree-cache-disk-mib", "1"),
    ],
)
def test_a_bad_value_is_named(sandbox, flag, value):
    result = sandbox.run_varve(serve_arguments("data", flag, value), ADMIN_ENV)
    assert (result.returncode, flag in result.stderr) == (2, True), result


def test_another_clusters_blockstore(sandbox):
    blockstore = Serve(sandbox).data_dir / "blockstore"
    before = files_in(blockstore)
    result = sandbox.run_varve(serve_arguments("second", "--blockstore", f"file://{blockstore}"), ADMIN_ENV)
    assert_refused(result, "another Varve cluster")
    assert files_in(blockstore) == before


def test_a_restart_on_a_different_blockstore(sandbox):
    serve = Serve(sandbox)
    repo = serve.lake.new_repository()
    repo.commit("main", {"a": b"1"})
    serve.process.stop()
    empty = sandbox.directory / "empty"
    empty.mkdir()
    result = sandbox.run_varve(serve_arguments(serve.data_dir, "--blockstore", f"file://{empty}"), ADMIN_ENV)
    assert_refused(result, "not this cluster's blockstore")
    assert files_in(empty) == {}
    serve.start()
    assert repo.read("main", "a") == b"1"


def test_a_cluster_turns_away_misconfigured_gateways_and_clients(sandbox, minio):
    cluster = Cluster(sandbox, minio)
    env, gateway = cluster.gateway_env, cluster.gateway_arguments(free_address(), cluster.blockstore)
    wrong = "a-wrong-secret-of-a-plausible-length-0123"
    without_encryption = {name: value for name, value in env.items() if name != "VARVE_ENCRYPTION_SECRET"}
    for arguments, settings, reason in [
        (gateway, env | {"VARVE_CLUSTER_SECRET": wrong}, "cluster secret"),
        (gateway, env | {"VARVE_ENCRYPTION_SECRET": wrong}, "VARVE_ENCRYPTION_SECRET"),
        (gateway, without_encryption, "VARVE_ENCRYPTION_SECRET"),
        (cluster.gateway_arguments(free_address(), minio.new_blockstore()), env, "not this cluster's blockstore"),
    ]:
        assert_refused(sandbox.run_varve(arguments, settings), reason)
    stranger = cluster.operator.with_env({"VARVE_CLUSTER_SECRET": wrong})
    assert_refused(stranger.run("cluster", "status"), "cluster secret", code=Exit.DENIED)
    assert cluster.lake.new_repository().paths() == []


def test_cluster_status_names_the_leader_and_the_members(sandbox, minio):
    cluster = Cluster(sandbox, minio)
    cluster.wait_until_caught_up()
    status = cluster.status(cluster.followers()[0])
    roles = {member["address"]: member["role"] for member in status["members"]}
    assert roles == dict.fromkeys(cluster.nodes, "follower") | {status["leader"]: "leader"}
    assert len({member["id"] for member in status["members"]}) == 3
    assert all(member["lag"] >= 0 for member in status["members"])
    assert status["term"] >= 1
    assert status["purged_index"] is None

    table = sandbox.run_varve(["cluster", "status", "--nodes", ",".join(cluster.nodes)], CLUSTER_ENV)
    assert table.returncode == 0
    assert all(text in table.stdout for text in ["leader", *cluster.nodes])
