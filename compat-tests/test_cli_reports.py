"""What `varve diff` says of tables that real clients wrote, and what `varve du` counts."""

import random

import pyarrow as pa
from deltalake import write_deltalake
from pyiceberg.types import StringType

from harness import iceberg
from harness.delta import Table
from harness.operator import Exit


def about_tables(printed):
    """What follows the objects, with the log's entries cut down to their version and operation."""
    lines = printed[printed.index("Table ") :].splitlines()
    return [" ".join(line.split()[0:3:2]) if line.split()[0].isdigit() else line.strip() for line in lines if line]


def test_a_delta_table_is_described_before_and_after_its_commit(lake, varve, repo):
    table = Table(lake, repo)
    table.create({1: "a", 2: "b", 3: "c"})
    repo.branch("job", repo.commit("main"))
    table.open("job").delete("id < 3")
    wider = pa.table({"id": [7], "value": ["g"], "score": [0.5]})
    write_deltalake(table.open("job"), wider, mode="append", schema_mode="merge")

    described = about_tables(varve.text("status", repo.uri("job")))
    title, column, _, *entries = described
    assert (title, column) == ("Table events (delta): changed, -1 row", "+ column score: double")
    assert entries == ["1 DELETE", "2 WRITE"]
    repo.commit("job")
    assert about_tables(varve.text("diff", repo.uri("main"), "job")) == described

    found = varve.json("diff", repo.uri("main"), "job", "--table", "events", "--exit-code", code=Exit.DIFFERENT)
    assert found["results"] == repo.table_diff("main", "job", "events")["results"]
    assert varve.json("diff", repo.uri("job"), "job", "--table", "events", "--exit-code")["diff_type"] == "unchanged"


def test_an_iceberg_table_is_described_by_its_name(varve, repo):
    iceberg.create(repo, "sales.orders", 1, 2, 3)
    repo.branch("job", repo.commit("main"))
    orders = iceberg.load(repo, "sales.orders", "job")
    orders.append(iceberg.rows(4, 5))
    orders.update_schema().add_column("note", StringType()).commit()
    repo.commit("job")

    title, column, _, *entries = about_tables(varve.text("diff", repo.uri("main"), "job"))
    assert (title, column) == ("Table sales.orders (iceberg): changed, +2 rows", "+ column note: string")
    assert entries == ["2 append"]
    back = varve.json("diff", repo.uri("job"), "main", "--table", "sales.orders", "--table-type", "iceberg")
    assert back["row_count_change"] == -2


def test_a_table_that_cannot_be_read_hides_no_other_change(varve, repo):
    log = "broken/_delta_log/00000000000000000000.json"
    repo.commit("main", {log: b"{", "other": b"1"})
    *changes, _, count, _, table = varve.text("diff", repo.uri("main~1"), "main").splitlines()
    assert ([line.split()[-1] for line in changes], count) == ([log, "other"], "2 added")
    assert table.startswith("Table broken (delta): ")
    assert "00000000000000000000.json" in table


def counted(sizes, folder):
    """`varve du --json`, by brute force."""

    def total(prefix):
        under = [size for path, size in sizes.items() if path.startswith(prefix)]
        return {"path": prefix, "objects": len(under), "size_bytes": sum(under)}

    inside = [path.removeprefix(folder) for path in sizes if path.startswith(folder)]
    folders = sorted({f"{folder}{path.partition('/')[0]}/" for path in inside if "/" in path})
    return total(folder) | {"folders": [total(prefix) for prefix in folders]}


def test_du_agrees_with_a_count_of_every_object(varve, repo):
    dice = random.Random(3)
    paths = [f"{top}{middle}{name}" for top in ["", "a/", "a.b/", "é/"] for middle in ["", "a/", "/"] for name in "ab"]
    committed = {path: dice.randrange(100) for path in [*paths, "gone/x", "marker/"]}
    head = repo.commit("main", {path: bytes(size) for path, size in committed.items()})
    now = dict(committed)
    for path in [*dice.sample(paths, 10), "new/x", "a/new/x", "brief/x"]:
        now[path] = dice.randrange(100)
        repo.upload("main", path, bytes(now[path]))
    for path in [*dice.sample(paths, 6), "gone/x", "brief/x"]:
        del now[path]
        repo.delete("main", path)

    for ref, sizes in [("main", now), ("main@", committed), (head, committed)]:
        for folder in ["", "a/", "é/"]:
            assert varve.json("du", repo.uri(f"{ref}/{folder}")) == counted(sizes, folder), (ref, folder)
    assert varve.json("du", repo.uri("main/a"), "--summarize") == counted(now, "a/") | {"folders": []}
    varve.text("du", repo.uri("main/gone/"), code=Exit.NOT_FOUND)
