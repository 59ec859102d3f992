"""Making garbage, setting retention rules, and running garbage collection."""

import io
from typing import Any

import pyarrow.parquet

from harness.lake import Lake
from harness.multipart import Upload
from harness.polling import wait_for
from harness.repository import Repository
from harness.rest import put
from harness.store import Store

TOTALS = ["commits_kept", "commits_expired", "files_deleted", "bytes_deleted", "uploads_aborted"]


def retain(repo: Repository, default_days: int, **branch_days: int) -> None:
    branches = [{"branch_id": branch, "retention_days": days} for branch, days in branch_days.items()]
    repo.call("PUT", "/settings/gc_rules", 204, json={"default_retention_days": default_days, "branches": branches})


def start(repo: Repository, **fields: object) -> Any:
    """With no minimum age, unless one is given."""
    return repo.call("POST", "/gc/runs", 202, json={"min_age_ms": 0} | fields)


def ended(repo: Repository, run: Any) -> Any:
    def if_done() -> Any:
        now = repo.call("GET", f"/gc/runs/{run['id']}")
        return now["status"] != "running" and now

    return wait_for("the run to end", if_done)


def collect(repo: Repository, **fields: object) -> Any:
    """A whole run, which must succeed."""
    run = ended(repo, start(repo, **fields))
    assert run["status"] == "completed", run
    return run


def totals(run: Any) -> dict[str, int]:
    return {name: run[name] for name in TOTALS}


def rows(parquet: bytes) -> Any:
    return pyarrow.parquet.read_table(io.BytesIO(parquet)).to_pylist()


def report(repo: Repository, run: Any) -> Any:
    return rows(repo.call("GET", f"/gc/runs/{run['id']}/report"))


def namespace(repo: Repository) -> str:
    return str(repo.call("GET", "")["storage_namespace"]).rstrip("/")


def stored(store: Store, repo: Repository) -> list[bytes]:
    """The contents of all the files under `data/`, sorted."""
    return sorted(store.read_all(f"{namespace(repo)}/data").values())


def litter(lake: Lake, repo: Repository) -> tuple[list[bytes], Upload]:
    """Leaves every kind of garbage beside what is live. Returns the contents of the dead files, and the open upload."""
    repo.commit("main", {"a": b"in an expired commit", "b": b"committed"})
    repo.commit("main", {"a": b"at the head"})
    retain(repo, 0)
    for branch in ["reset", "deleted"]:
        repo.branch(branch)
        repo.upload(branch, "c", branch.encode())
    repo.call("PUT", "/branches/reset", 204, json={"type": "reset"})
    repo.call("DELETE", "/branches/deleted", 204)
    repo.upload("main", "c", b"overwritten")
    repo.upload("main", "c", b"staged")
    repo.upload("main", "d", b"removed")
    repo.delete("main", "d")
    put(repo.backing("main", "e", presign=True)["presigned_url"], b"never linked")
    upload = Upload(lake, repo.at("main/f"))
    upload.part(1, b"a part")
    return [b"deleted", b"in an expired commit", b"never linked", b"overwritten", b"removed", b"reset"], upload
