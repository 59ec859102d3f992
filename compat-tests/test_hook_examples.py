"""Each example under examples/hooks, as it is."""

import io
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from harness.hooks import ALLOWED, FOLDER, outputs, refused_commit, runs
from harness.serve import ADMIN_ENV, Serve

EXAMPLES = Path(__file__).parent.parent / "examples" / "hooks"


@pytest.fixture(scope="module")
def serve(module_sandbox, allowed):
    url = allowed.url
    secrets = {"ALERT_URL": f"{url}/alert", "CATALOG_URL": f"{url}/catalog", "CATALOG_TOKEN": "t0ken"}
    return Serve(module_sandbox, *ALLOWED, env=ADMIN_ENV | {f"LAKEFSACTION_{name}": it for name, it in secrets.items()})


@pytest.fixture
def repo(serve, request):
    """With the example that the test is named after on a protected main."""
    repo, name = serve.lake.new_repository(), request.node.name.removeprefix("test_")
    files = {FOLDER + str(path.relative_to(EXAMPLES)): path.read_bytes() for path in EXAMPLES.glob(f"**/{name}.*")}
    repo.commit("main", files)
    repo.protect("main")
    return repo


def publish(repo, files, status=200):
    """Through a new branch. Returns the hook's message, if it is refused."""
    branch, head = f"b{len(repo.results('/branches'))}", repo.head()
    repo.branch(branch)
    repo.commit(branch, files)
    answer = repo.merge(branch, "main", status)
    assert (repo.head() == head) == (status == 412)
    return answer.get("message", "").split("': ", 2)[-1]


def parquet(*fields):
    pq.write_table(pa.schema(fields).empty_table(), written := io.BytesIO())
    return written.getvalue()


def test_every_example_is_valid_and_has_a_test(sandbox):
    files = sorted(EXAMPLES.glob("*.yaml"))
    said = sandbox.run_varve(["actions", "validate", *map(str, files)], {}).stdout
    assert said.splitlines() == [f"{path}: valid" for path in files]
    assert [path.stem for path in files if f"test_{path.stem}" not in globals()] == []
    assert len(files) == 7


def test_log_commit(repo):
    (run,) = runs(repo, 1)
    assert outputs(repo, run) == {"log": f"admin committed {repo.head()} to main\n"}


def test_private_columns(repo):
    personal = parquet(("id", pa.int64()), ("Email", pa.string()))
    nested = parquet(("user", pa.struct([("ssn", pa.string())])))
    publish(
        repo, {"private/users.parquet": personal, "lessons.parquet": parquet(("classname", pa.string())), "a.csv": b""}
    )
    assert (
        publish(repo, {"privately/a.parquet": personal}, 412)
        == "privately/a.parquet has the column Email, which belongs under private/"
    )
    assert "has the column user.ssn" in publish(repo, {"lessons.parquet": nested}, 412)
    assert "not a readable Parquet file" in publish(repo, {"fake.parquet": b"email\n"}, 412)
    publish(repo, {"lessons.parquet": None})


def test_schema_changes(repo):
    key, name = pa.field("id", pa.int64(), nullable=False), pa.field("name", pa.string())
    publish(repo, {"tables/users/day=1/a.parquet": parquet(key, name)})
    for fields, fault in [
        ([key], "drops the column name"),
        ([key, name.with_type(pa.binary())], "changes the column name from STRING to BYTE_ARRAY"),
        ([key.with_type(pa.int32()), name], "changes the column id from INT64 to INT32"),
        ([key.with_nullable(True), name], "makes the column id optional"),
        ([key, name, key.with_name("age")], "adds the required column age, which the older files lack"),
    ]:
        assert (
            publish(repo, {"tables/users/day=2/a.parquet": parquet(*fields)}, 412)
            == f"tables/users/day=2/a.parquet {fault}"
        )
    wider = parquet(name, key, name.with_name("city"))
    publish(repo, {"tables/users/day=2/a.parquet": wider, "tables/users2/a.parquet": parquet(name)})
    assert "drops the column city" in publish(repo, {"tables/users/day=1/a.parquet": parquet(name, key)}, 412)


def test_allowed_formats(repo):
    publish(repo, dict.fromkeys(["t/a.parquet", "t/b.ORC", "t/_SUCCESS", "t/_delta_log/0.json", "t/"], b""))
    message = publish(repo, dict.fromkeys(["t/c.csv", "t/parquet", "t/d.parquet"], b""), 412)
    assert message == "only parquet, orc files may be merged, and not t/c.csv, t/parquet"
    assert publish(repo, {f"{number}.csv": b"" for number in range(12)}, 412).endswith(" and 2 more")


def test_required_metadata(repo):
    repo.branch("ingest-1")
    assert "needs a job" in refused_commit(repo, "ingest-1", {"f": b""}, metadata={"ticket": "DATA-1"})
    assert "needs a ticket that matches" in refused_commit(repo, "ingest-1", metadata={"job": "load", "ticket": "1"})
    repo.commit("ingest-1", metadata={"job": "load", "ticket": "DATA-1"})
    publish(repo, {"other": b""})


def test_notify_on_failure(repo, allowed):
    publish(repo, {"t/a": b"1", "t/_SUCCESS": b""})
    assert not [request for request in allowed.requests if request.path == "/alert"]
    assert publish(repo, {"t/a": b""}, 412) == "t/a is empty"
    (alert,) = allowed.got(1, "/alert")
    assert (alert.json["merge_source"], alert.json["run_id"]) == ("b2", runs(repo)[0]["run_id"])


def test_register_partitions(repo, allowed):
    merges = [["y=1/m=1/a", "y=1/m=1/b", "loose"], ["y=1/m=1/c"], ["y=1/m=1/d", "y=1/m=2/a", "y=2/m=1/a"]]
    for count, names in enumerate(merges, 1):
        publish(repo, {f"tables/sales/{name}": b"" for name in names})
        run = runs(repo, count)[0]
    first, last = allowed.got(2, "/catalog")
    assert first.json["partitions"] == ["tables/sales/y=1/m=1/"]
    new = ["tables/sales/y=1/m=2/", "tables/sales/y=2/m=1/"]
    assert last.json == {"repository": repo.name, "commit": repo.head(), "partitions": new}
    assert (last.headers["Authorization"], last.headers["Idempotency-Key"]) == ("Bearer t0ken", run["run_id"])
