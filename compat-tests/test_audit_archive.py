"""The audit log's Parquet files."""

import re
from pathlib import Path

import duckdb

from harness.analytics import duckdb_connection
from harness.cluster import Cluster
from harness.lake import Lake
from harness.polling import wait_for
from harness.serve import Serve
from harness.users import Users

PAGE = Path(__file__).parent.parent / "docs" / "security.md"
OFTEN = ["--audit-archive-interval", "1s"]


def files(server):
    return sorted((server.data_dir / "blockstore/_varve/audit").glob("*/*.parquet"))


def archived(server):
    names = [str(path) for path in files(server)]
    query = "SELECT * EXCLUDE (time), epoch_ms(time) AS time_ms FROM read_parquet(?) ORDER BY sequence DESC"
    return duckdb.connect().execute(query, [names]).to_arrow_table().to_pylist() if names else []


def test_duckdb_answers_who_deleted_an_object_by_the_query_in_the_docs(sandbox, minio):
    cluster = Cluster(sandbox, minio, gateway_flags=OFTEN)
    lake, users = cluster.lake, Users(cluster.lake)
    repo, (culprit, bystander, refused) = (
        lake.new_repository("lake"),
        map(users.user, ["Developers", "Developers", "Viewers"]),
    )
    repo.commit("main", {"sales/2026.parquet": b"1", "sales/2025.parquet": b"2"})
    refused.view(repo).call("DELETE", "/branches/main/objects", 401, path="sales/2026.parquet")
    bystander.view(repo).delete("main", "sales/2025.parquet")
    culprit.s3_clients[1].delete_objects(Bucket="lake", Delete={"Objects": [{"Key": "main/sales/2026.parquet"}]})

    (query,) = re.findall(r"^```sql\n(.*?)^```", PAGE.read_text(), re.MULTILINE | re.DOTALL)
    query = query.replace("s3://bucket/prefix", cluster.blockstore)
    connection = duckdb_connection(Lake([minio.address], minio.keys, ""), sandbox.directory)

    def answer():
        is_there = connection.execute(f"FROM glob('{cluster.blockstore}/_varve/audit/*/*')").fetchall()
        return is_there and connection.execute(query).to_arrow_table().to_pylist()

    (row,) = wait_for("the record to be archived", answer)
    assert (row["user"], row["access_key_id"], row["source_address"], row["ref"]) == (
        culprit.name,
        culprit.keys.id,
        "127.0.0.1",
        "main",
    )


def test_the_api_and_the_files_agree_through_archiving_and_crashes(sandbox):
    server = Serve(sandbox, *OFTEN)
    rest, repo = server.lake.rest, server.lake.new_repository()
    for round_ in range(3):
        count = len(files(server))
        for number in range(10):
            repo.upload("main", f"{round_}/{number} 한글\n", b"")
        repo.commit("main")
        rest.call("GET", "/audit")
        wait_for("another file", lambda count=count: len(files(server)) > count)
        server.kill()
        server.start()
    repo.tag("unarchived")
    found = rest.results("/audit", amount=7)
    assert [record["sequence"] for record in found] == list(reversed(range(len(found))))
    assert sum(record["action"] == "fs:WriteObject" for record in found) == 30
    wait_for("all of them to be archived", lambda: len(archived(server)) >= len(found))
    expected = [
        {name: None if value == "" else value for name, value in record.items() if name != "time"} for record in found
    ]
    assert archived(server)[-len(found) :] == expected


def test_records_are_deleted_after_their_retention(sandbox):
    server = Serve(sandbox, *OFTEN)
    server.lake.new_repository("old")
    wait_for("the record to be archived", lambda: "old" in [record["repository"] for record in archived(server)])
    old = set(files(server))
    server.process.stop()
    server.process.command += ["--audit-retention", "1s"]
    server.start()
    wait_for("the files to go", lambda: not old & set(files(server)))
    assert server.lake.rest.results("/audit", repository="old") == []


def test_records_wait_in_the_nodes_while_the_blockstore_refuses_them(sandbox):
    server = Serve(sandbox)
    server.lake.new_repository("kept")
    server.process.stop()
    obstacle = server.data_dir / "blockstore/_varve/audit"
    obstacle.write_text("a file, where the folder belongs")
    server.process.command += OFTEN
    server.process.errors_expected = True
    server.start()
    wait_for("a complaint", lambda: "_varve/audit" in server.process.log())
    assert len(server.lake.rest.results("/audit", repository="kept")) == 1
    obstacle.unlink()
    wait_for("the record to be archived", lambda: "kept" in [record["repository"] for record in archived(server)])
