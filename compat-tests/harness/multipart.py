"""A multipart upload over S3, one request at a time."""

import random
from typing import Any

from harness.lake import Lake
from harness.s3 import MIN_PART_BYTES

# Large enough for any part.
BIG = random.Random(1).randbytes(MIN_PART_BYTES)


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
