"""The environment variables that the suite reads, and those that it keeps from its clients and servers."""

import os
from pathlib import Path

_FOREIGN_PREFIXES = (
    "AWS_",
    "AZURE_",
    "FSSPEC_",
    "GOOGLE_",
    "LAKECTL_",
    "LAKEFS_",
    "MINIO_",
    "OTEL_",
    "RCLONE_",
    "RUST_LOG",
    "VARVE_",
)
_OWN_PREFIXES = ("VARVE_BIN", "VARVE_TEST_")

REGION = "us-east-1"


def isolate() -> None:
    """Drops the developer's credentials, settings and proxies, so that nothing can reach past loopback."""
    for name in for_child({}):
        if name.startswith(_FOREIGN_PREFIXES) or name.lower().endswith("_proxy"):
            del os.environ[name]
    os.environ.update(
        AWS_CONFIG_FILE=os.devnull,
        AWS_SHARED_CREDENTIALS_FILE=os.devnull,
        AWS_EC2_METADATA_DISABLED="true",
        AWS_REGION=REGION,
        NO_COLOR="1",
    )


def for_child(settings: dict[str, str]) -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if not name.startswith(_OWN_PREFIXES)} | settings


def varve_binary() -> str:
    return _program("VARVE_BIN")


def minio_binary() -> str:
    return _program("VARVE_TEST_MINIO")


def aws_binary() -> str:
    return _program("VARVE_TEST_AWS")


def rclone_binary() -> str:
    return _program("VARVE_TEST_RCLONE")


def prometheus_binary() -> str:
    return _program("VARVE_TEST_PROMETHEUS")


def promtool_binary() -> str:
    return _program("VARVE_TEST_PROMTOOL")


def _program(variable: str) -> str:
    path = Path(os.environ.get(variable, ""))
    if not path.is_file():
        raise RuntimeError(f"{variable} must name a program; `make test-compat` provides it and sets the variable")
    return str(path.resolve())
