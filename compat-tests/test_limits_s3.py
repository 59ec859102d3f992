"""Each size limit of the S3 gateway: the limit itself is accepted, and one more gets a 400 that names it."""

import pytest
from botocore.exceptions import ClientError

from harness.multipart import BIG, Upload
from harness.rest import http
from harness.s3 import s3_client
from harness.signing import CHUNKS_SIGNED, Signer
from harness.wire import Exchange, send, send_s3

STORED_HEADERS = ["content-type", "cache-control", "content-disposition", "content-encoding", "content-language"]


def put(lake, repo, headers):
    return send_s3(lake, "PUT", f"/{repo.name}/main/new", headers, b"x")


def put_key(lake, repo, size):
    return send_s3(lake, "PUT", f"/{repo.name}/" + "main/".ljust(size, "x"), body=b"x")


def put_header(name):
    return lambda lake, repo, size: put(lake, repo, {name: "a/".ljust(size, "b")})


def put_metadata(lake, repo, size):
    return put(lake, repo, {"x-amz-meta-k": "v" * (size - 1)})


def put_chunk(lake, repo, size):
    target = f"/{repo.name}/main/new"
    headers, frames = Signer(lake.address, lake.keys).chunked_put(target, CHUNKS_SIGNED, [bytes(size)])
    return send(lake.address, "PUT", target, headers, b"".join(frames))


def put_part(lake, repo, number):
    upload = Upload(lake, repo.at("main/new")).at["UploadId"]
    return send_s3(lake, "PUT", f"/{repo.name}/main/new?partNumber={number}&uploadId={upload}", body=b"x")


def delete(lake, repo, keys=1, size=0):
    objects = "".join(f"<Object><Key>main/{number}</Key></Object>" for number in range(keys))
    return send_s3(lake, "POST", f"/{repo.name}?delete", body=f"<Delete>{objects}</Delete>".ljust(size).encode())


def create_bucket(lake, _, size):
    return send_s3(lake, "PUT", f"/{lake.new_name()}", body=b"<CreateBucketConfiguration/>".ljust(size))


# The limit, the refusal's code and words, and a request of any size.
LIMITS = {
    "key": (1024, "KeyTooLongError", "1024 bytes", put_key),
    "user metadata": (2048, "MetadataTooLarge", "2048 bytes", put_metadata),
    "signed chunk": (16 << 20, "InvalidRequest", "16777216 bytes", put_chunk),
    "part number": (10_000, "InvalidArgument", "1 to 10000", put_part),
    "deleted keys": (1000, "MalformedXML", "1000 keys", delete),
    "XML body": (8 << 20, "MaxMessageLengthExceeded", "8388608", lambda lake, repo, n: delete(lake, repo, size=n)),
    "XML body of a PUT": (8 << 20, "MaxMessageLengthExceeded", "8388608", create_bucket),
    "buckets": (10_000, "InvalidArgument", "10000", lambda lake, _, n: send_s3(lake, "GET", f"/?max-buckets={n}")),
} | {name: (2048, "InvalidArgument", "2048 bytes", put_header(name)) for name in STORED_HEADERS}


@pytest.mark.parametrize("name", LIMITS)
def test_the_limit_is_accepted_and_one_more_is_refused(lake, repo, name):
    limit, code, cause, request = LIMITS[name]
    refusal = request(lake, repo, limit + 1)
    assert refusal.outcome == (400, code), refusal.body
    assert cause in refusal.body.decode()
    assert repo.paths() == []
    accepted = request(lake, repo, limit)
    assert accepted.outcome == (200, None), accepted.body[:500]


@pytest.mark.parametrize("is_a_part", [False, True], ids=["object", "part"])
def test_an_upload_is_refused_by_its_declared_length(lake, unchanged_repo, is_a_part):
    target = f"/{unchanged_repo.name}/main/file"
    if is_a_part:
        target += f"?partNumber=1&uploadId={Upload(lake, unchanged_repo.at('main/file')).at['UploadId']}"
    headers = Signer(lake.address, lake.keys).headers("PUT", target, {"content-length": str((64 << 30) + 1)})
    with Exchange(lake.address, "PUT", target, headers) as exchange:
        reply = exchange.reply()
    assert reply.outcome == (400, "EntityTooLarge")
    assert f"{64 << 30} bytes" in reply.body.decode()


def test_a_part_that_is_one_byte_short(lake, repo):
    upload = Upload(lake, repo.at("main/new"))
    with pytest.raises(ClientError, match=r"EntityTooSmall.*(5 MiB|5242880)"):
        upload.send(BIG[:-1], b"last")
    upload.send(BIG, b"last")


@pytest.mark.parametrize(("seconds", "status", "text"), [(604_800, 200, b"original"), (604_801, 400, b"seven days")])
def test_the_lifetime_of_a_presigned_url(lake, unchanged_repo, seconds, status, text):
    s3 = s3_client(lake.address, lake.keys, signature_version="s3v4")
    response = http.request("GET", s3.generate_presigned_url("get_object", unchanged_repo.at("main/file"), seconds))
    assert response.status == status
    assert text in response.data
