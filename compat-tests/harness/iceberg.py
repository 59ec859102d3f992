"""PyIceberg, and tables of one column, `id`."""

from typing import Any

import pyarrow as pa
from pyiceberg.catalog.rest import RestCatalog

from harness.repository import Repository


def catalog(repo: Repository, ref: str = "main") -> RestCatalog:
    """The server tells it where the files are."""
    keys = repo.keys
    settings = {
        "uri": f"http://{repo.address}/iceberg",
        "oauth2-server-uri": f"http://{repo.address}/iceberg/v1/oauth/tokens",
        "warehouse": f"{repo.name}/{ref}",
        "credential": f"{keys.id}:{keys.secret}",
        "s3.access-key-id": keys.id,
        "s3.secret-access-key": keys.secret,
    }
    return RestCatalog("lake", **settings)


def rows(*ids: int) -> Any:
    return pa.table({"id": pa.array(ids, pa.int64())})


def create(repo: Repository, name: str, *ids: int, ref: str = "main") -> Any:
    opened = catalog(repo, ref)
    opened.create_namespace_if_not_exists(name.rpartition(".")[0])
    table = opened.create_table(name, rows().schema)
    table.append(rows(*ids))
    return table


def load(repo: Repository, name: str, ref: str = "main") -> Any:
    return catalog(repo, ref).load_table(name)


def ids(repo: Repository, name: str, ref: str = "main") -> list[int]:
    return sorted(load(repo, name, ref).scan().to_arrow()["id"].to_pylist())
