"""A Delta table, as delta-rs reads and writes it."""

from typing import Any

import pyarrow as pa
from deltalake import DeltaTable, QueryBuilder, write_deltalake

from harness.analytics import storage_options
from harness.lake import Lake
from harness.repository import Repository


class Table:
    """The table `events`, of `id` and `value`, in one repository."""

    def __init__(self, lake: Lake, repo: Repository, scheme: str = "s3") -> None:
        self.scheme = scheme
        self._repo = repo
        self._options = [storage_options(address, lake.keys) for address in lake.gateways]

    def open(self, ref: str = "main", gateway: int = 0, **arguments: Any) -> DeltaTable:
        return DeltaTable(self._url(ref), storage_options=self._options[gateway % len(self._options)], **arguments)

    def create(self, values: dict[int, str], ref: str = "main", **arguments: Any) -> None:
        write_deltalake(self._url(ref), arrow(values), storage_options=self._options[0], **arguments)

    def append(self, values: dict[int, str], ref: str = "main") -> None:
        write_deltalake(self.open(ref), arrow(values), mode="append")

    def rows(self, ref: str = "main", **arguments: Any) -> list[tuple[int, str]]:
        query = QueryBuilder().register("events", self.open(ref, **arguments))
        found = pa.table(query.execute("SELECT id, value FROM events ORDER BY id").read_all())
        return [(row["id"], row["value"]) for row in found.to_pylist()]

    def data_files(self, ref: str = "main") -> list[str]:
        return self._repo.paths(ref, prefix="events/part-")

    def commit(self, branch: str = "main") -> str:
        """Over `lakefs://` the client has committed already, and must have left nothing behind."""
        if self.scheme == "s3":
            return self._repo.commit(branch)
        assert self._repo.uncommitted(branch) == {}
        return self._repo.head(branch)

    def _url(self, ref: str) -> str:
        return f"{self.scheme}://{self._repo.name}/{ref}/events"


def arrow(values: dict[int, str]) -> Any:
    return pa.table({"id": list(values), "value": list(values.values())})
