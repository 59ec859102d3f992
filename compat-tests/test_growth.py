"""The data directory of `varve serve` becomes the first of three nodes."""

from harness.lake import Lake
from harness.nodes import Nodes
from harness.operator import assert_refused
from harness.polling import wait_for
from harness.ports import free_address
from harness.serve import ADMIN, Serve


def test_a_serve_directory_grows_into_three_nodes(sandbox):
    serve = Serve(sandbox)
    repo = serve.lake.new_repository()
    commit = repo.commit("main", {"committed": b"1"})
    repo.tag("v1")
    repo.upload("main", "staged", b"2")
    before = repo.state()
    serve.process.stop()

    group = Nodes(sandbox)
    first, *others = group.nodes
    command = group.nodes[first].command
    command[command.index("--data-dir") + 1] = str(serve.data_dir)
    group.nodes[first].start()
    wait_for("the first node to lead, at its address", lambda: list(group.members()) == [first])
    for address in others:
        group.grow(address)
    group.wait_until_caught_up()

    # No admin is configured, so the keys that work are the old ones.
    lake = Lake([group.add_gateway(serve.blockstore, serve.encryption_env()) for _ in range(2)], ADMIN, "local://")
    group.start_gateways()
    repo = repo.through(lake.address)
    assert repo.state() == before
    group.operator.text("cluster", "verify")

    group.nodes[first].kill()
    assert repo.state() == before
    assert repo.contents(commit) == repo.contents("v1") == {"committed": b"1"}
    assert lake.s3_clients[1].get_object(**repo.at("main/staged"))["Body"].read() == b"2"
    assert repo.contents(repo.commit("main", {"new": b"3"})) == {"committed": b"1", "staged": b"2", "new": b"3"}
    assert lake.new_repository().paths() == []
    group.operator.text("fsck", "--objects", "--blockstore", serve.blockstore)

    # The directory is now one member of three, and must not be served as if it were the whole.
    again = sandbox.run_varve(["serve", "--data-dir", str(serve.data_dir), "--listen", free_address()], {})
    assert_refused(again, "cluster of 3 nodes", "varve node")
    group.nodes[first].start()
    group.wait_until_caught_up()
