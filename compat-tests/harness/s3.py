"""boto3, set up so that it hides nothing: no retries, and no fall-back to ambient credentials."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import boto3
import pytest
from botocore.config import Config
from botocore.exceptions import ClientError

from harness.environment import REGION

# The least size of any part but the last.
MIN_PART_BYTES = 5 << 20


@dataclass(frozen=True)
class Keys:
    id: str
    secret: str


def aws_env(address: str, keys: Keys) -> dict[str, str]:
    """The variables that point a program at an S3 server."""
    return {
        "AWS_ENDPOINT_URL": f"http://{address}",
        "AWS_ACCESS_KEY_ID": keys.id,
        "AWS_SECRET_ACCESS_KEY": keys.secret,
        "AWS_REGION": REGION,
    }


def s3_client(address: str, keys: Keys, addressing_style: str = "path", **config: object) -> Any:
    return boto3.client(
        "s3",
        endpoint_url=f"http://{address}",
        aws_access_key_id=keys.id,
        aws_secret_access_key=keys.secret,
        region_name=REGION,
        config=Config(
            s3={"addressing_style": addressing_style},
            retries={"total_max_attempts": 1},
            max_pool_connections=32,
            read_timeout=120,
            **config,
        ),
    )


@contextmanager
def s3_error(status: int, code: str | None = None, **fields: str) -> Iterator[None]:
    """The block must fail with this status and, if the response has a body, this code, these fields and a message."""
    with pytest.raises(ClientError) as raised:
        yield
    response = raised.value.response
    assert response["ResponseMetadata"]["HTTPStatusCode"] == status, response
    assert code in (None, response["Error"]["Code"]), response
    assert response["Error"].get("Message"), response
    assert fields.items() <= response["Error"].items(), response
