"""DuckDB, Polars, delta-rs and pyarrow, pointed at a lake's S3 endpoint."""

from importlib.resources import files
from pathlib import Path
from typing import Any

import duckdb
import pyarrow.fs

from harness.environment import REGION
from harness.lake import Lake
from harness.s3 import Keys, aws_env


def duckdb_connection(lake: Lake, directory: Path, *extensions: str) -> duckdb.DuckDBPyConnection:
    """Takes httpfs and the others from their wheels, so that DuckDB downloads nothing. Its files go to `directory`."""
    connection = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "extension_directory": str(directory / "extensions"),
            "secret_directory": str(directory / "secrets"),
        }
    )
    for name in ["httpfs", *extensions]:
        (file,) = Path(str(files(f"duckdb_extension_{name}"))).rglob(f"{name}.duckdb_extension")
        connection.execute(f"INSTALL '{file}'; LOAD {name}")
    connection.execute("SET http_retries = 0")
    connection.execute(
        f"""CREATE SECRET (TYPE s3, KEY_ID '{lake.keys.id}', SECRET '{lake.keys.secret}', REGION '{REGION}',
            ENDPOINT '{lake.address}', URL_STYLE 'path', USE_SSL false)"""
    )
    return connection


def duckdb_warehouse(lake: Lake, directory: Path, warehouse: str) -> duckdb.DuckDBPyConnection:
    """With an Iceberg warehouse attached as `lake`."""
    connection = duckdb_connection(lake, directory, "avro", "iceberg")
    connection.execute(
        f"""ATTACH '{warehouse}' AS lake (TYPE iceberg, ENDPOINT '{lake.url}/iceberg',
            CLIENT_ID '{lake.keys.id}', CLIENT_SECRET '{lake.keys.secret}', ACCESS_DELEGATION_MODE 'none')"""
    )
    return connection


def storage_options(address: str, keys: Keys) -> dict[str, str]:
    """For the clients that are built on Rust's `object_store`."""
    return {name.lower(): value for name, value in aws_env(address, keys).items()} | {"aws_allow_http": "true"}


def polars_options(lake: Lake) -> dict[str, object]:
    """Keyword arguments for Polars' readers and writers."""
    return {"storage_options": storage_options(lake.address, lake.keys), "credential_provider": None}


def arrow_file_system(lake: Lake) -> Any:
    return pyarrow.fs.S3FileSystem(
        access_key=lake.keys.id,
        secret_key=lake.keys.secret,
        region=REGION,
        scheme="http",
        endpoint_override=lake.address,
    )
