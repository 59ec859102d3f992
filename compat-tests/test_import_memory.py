"""The number of files in an import does not show in the gateway's memory."""

import pytest

from harness.cluster import ENCRYPTION_ENV
from harness.imports import Import, prefix
from harness.lake import Lake
from harness.local_tree import write_tree
from harness.memory import PeakMemory
from harness.nodes import Nodes
from harness.serve import ADMIN, ADMIN_ENV

FOLDER_FILES = 1000
CACHE_MIB = 16
# Beyond the cache, which only the larger import can fill: less than 200 bytes for each further file.
MARGIN_MIB = 32


@pytest.mark.memory
@pytest.mark.timeout(1800)
def test_ten_times_the_files_need_about_the_same_memory(sandbox):
    source, nodes = sandbox.directory / "source", Nodes(sandbox, count=1)
    flags = ["--allowed-locations", f"file://{source}", "--tree-cache-mib", str(CACHE_MIB)]
    address = nodes.add_gateway(f"file://{sandbox.directory}/blockstore", ENCRYPTION_ENV | ADMIN_ENV, flags)
    source.mkdir()
    nodes.start()
    gateway, rises = nodes.gateways[address], {}
    for count in [20_000, 200_000]:
        for number in range(count // FOLDER_FILES):
            write_tree(source / f"day={number:03}", {f"part-{part:04}.parquet": b"" for part in range(FOLDER_FILES)})
        # A fresh process, or memory that the allocator kept from one import would hide the next one's needs.
        gateway.stop()
        nodes.start_gateways()
        repo, memory = Lake([address], ADMIN, "local://").new_repository(), PeakMemory(gateway.pid)
        assert Import(repo, prefix(f"file://{source}/")).completed()["ingested_objects"] == count
        rises[count] = memory.rise_mib()
        print(f"\n{count} files: RSS {memory.start_mib:5.1f} MiB at the start, +{rises[count]:5.1f} MiB at the peak")
        for under, objects in [("", count), ("day=007/", FOLDER_FILES)]:
            assert repo.call("GET", "/refs/main/objects/totals", prefix=under)["objects"] == objects
    assert rises[200_000] < rises[20_000] + CACHE_MIB + MARGIN_MIB, rises
