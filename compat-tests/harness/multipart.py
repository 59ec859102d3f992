"""A multipart upload over S3, one request at a time."""

import hashlib
import random
from typing import Any

from harness.lake import Lake
from harness.s3 import MIN_PART_BYTES

# How `varve cp` and the AWS CLI cut a file.
CLI_PART_BYTES = 8 << 20
# Large enough for any part.
BIG = random.Random(1).randbytes(MIN_PART_BYTES)


def etag_of(*parts: bytes) -> str:
    return hashlib.md5(b"".join(hashlib.md5(part).digest() for part in parts)).hexdigest() + f"-{len(parts)}"


def open_uploads(lake: Lake, bucket: str) -> list[str]:
    return [upload["Key"] for upload in lake.s3.list_multipart_uploads(Bucket=bucket).get("Uploads", [])]


class Upload:
    """Sends each request through the next gateway: none of them may keep an upload's state to itself."""

    def __init__(self, lake: Lake, at: dict[str, str], **options: object) -> None:
        self._clients = list(lake.s3_clients)
        self.at = at | {"UploadId": self.s3.create_multipart_upload(**at, **options)["UploadId"]}

    @property
    def s3(self) -> Any:
        self._clients.append(self._clients.pop(0))
        return self._clients[0]

    def part(self, number: int, data: bytes, **options: object) -> dict[str, object]:
        etag = self.s3.upload_part(**self.at, PartNumber=number, Body=data, **options)["ETag"]
        return {"PartNumber": number, "ETag": etag}

    def complete(self, *parts: dict[str, object], **options: object) -> Any:
        return self.s3.complete_multipart_upload(**self.at, MultipartUpload={"Parts": parts}, **options)

    def send(self, *parts: bytes) -> Any:
        return self.complete(*(self.part(number, data) for number, data in enumerate(parts, 1)))
