"""DuckDB, Polars and pyarrow, pointed at a lake's S3 endpoint."""

from pathlib import Path
from typing import Any

import duckdb
import duckdb_extension_httpfs
import pyarrow.fs

from harness.environment import REGION
from harness.lake import Lake


def duckdb_connection(lake: Lake, directory: Path) -> duckdb.DuckDBPyConnection:
    """Takes httpfs from its wheel, so that DuckDB downloads nothing, and keeps its files in `directory`."""
    connection = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "extension_directory": str(directory / "extensions"),
            "secret_directory": str(directory / "secrets"),
        }
    )
    (httpfs,) = Path(duckdb_extension_httpfs.__file__).parent.rglob("httpfs.duckdb_extension")
    connection.execute(f"INSTALL '{httpfs}'; LOAD httpfs; SET http_retries = 0")
    connection.execute(
        f"""CREATE SECRET (TYPE s3, KEY_ID '{lake.keys.id}', SECRET '{lake.keys.secret}', REGION '{REGION}',
            ENDPOINT '{lake.address}', URL_STYLE 'path', USE_SSL false)"""
    )
    return connection


def polars_options(lake: Lake) -> dict[str, object]:
    """Keyword arguments for Polars' readers and writers."""
    storage_options = {
        "aws_endpoint_url": lake.url,
        "aws_access_key_id": lake.keys.id,
        "aws_secret_access_key": lake.keys.secret,
        "aws_region": REGION,
        "aws_allow_http": "true",
    }
    return {"storage_options": storage_options, "credential_provider": None}


def arrow_file_system(lake: Lake) -> Any:
    return pyarrow.fs.S3FileSystem(
        access_key=lake.keys.id,
        secret_key=lake.keys.secret,
        region=REGION,
        scheme="http",
        endpoint_override=lake.address,
    )
