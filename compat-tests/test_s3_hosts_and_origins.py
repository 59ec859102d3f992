"""Buckets in host names (`--s3-domains`), and pages of other origins (`--cors-origins`). No name is ever resolved."""

from urllib.parse import urlsplit

import pytest

from harness.repository import Repository
from harness.rest import basic_auth
from harness.s3 import s3_client, s3_error
from harness.serve import Serve
from harness.signing import Signer
from harness.wire import send

DOMAIN = "s3.varve.localhost"
PAGE = "https://app.varve.localhost"
PREFLIGHT = {"access-control-request-method": "PUT", "access-control-request-headers": "authorization,x-amz-date"}


@pytest.fixture(scope="module")
def configured(module_sandbox):
    flags = ["--s3-domains", f"localhost,{DOMAIN}", "--cors-origins", f"http://localhost:1,{PAGE}"]
    return Serve(module_sandbox, *flags).lake


def target_of(url):
    return urlsplit(url)._replace(scheme="", netloc="").geturl()


@pytest.fixture(params=["s3", "s3v4"])
def hosted(request, configured):
    """A client that names the bucket in the host, and connects to the server's address."""

    def connect_by_address(request, **_):
        request.headers["Host"] = urlsplit(request.url).netloc
        request.url = configured.url + target_of(request.url)

    s3 = s3_client(f"{DOMAIN}:8000", configured.keys, "virtual", signature_version=request.param)
    s3.meta.events.register("before-send", connect_by_address)
    return s3


def test_a_buckets_whole_life_by_its_host_name(configured, hosted):
    repo = Repository(configured.address, configured.keys, configured.new_name())
    hosted.create_bucket(Bucket=repo.name)
    hosted.head_bucket(Bucket=repo.name)
    assert repo.name in [bucket["Name"] for bucket in hosted.list_buckets()["Buckets"]]

    hosted.put_object(**repo.at("main/a b+c%20"), Body=b"put")
    hosted.copy_object(**repo.at("main/copy"), CopySource=repo.at("main/a b+c%20"))
    upload = repo.at("main/parts") | {"UploadId": hosted.create_multipart_upload(**repo.at("main/parts"))["UploadId"]}
    part = {"PartNumber": 1, "ETag": hosted.upload_part(**upload, PartNumber=1, Body=b"part")["ETag"]}
    hosted.complete_multipart_upload(**upload, MultipartUpload={"Parts": [part]})
    expected = {"a b+c%20": b"put", "copy": b"put", "parts": b"part"}
    assert repo.contents() == expected

    keys = [entry["Key"] for entry in hosted.list_objects(Bucket=repo.name, Prefix="main/")["Contents"]]
    assert [hosted.get_object(**repo.at(key))["Body"].read() for key in keys] == list(expected.values())
    hosted.delete_objects(Bucket=repo.name, Delete={"Objects": [{"Key": key} for key in keys]})
    hosted.delete_bucket(Bucket=repo.name)
    with s3_error(404, "NoSuchBucket"):
        hosted.get_object(**repo.at("main/copy"))


def test_a_presigned_url_is_for_its_own_host(configured, hosted):
    def call(method, operation, bucket, body=b""):
        url = hosted.generate_presigned_url(operation, repo.at("main/a b"))
        assert urlsplit(url).netloc == f"{repo.name}.{DOMAIN}:8000"
        return send(configured.address, method, target_of(url), {"host": f"{bucket}.{DOMAIN}:8000"}, body)

    repo, other = configured.new_repository(), configured.new_repository()
    assert call("PUT", "put_object", repo.name, b"1").status == 200
    assert call("GET", "get_object", repo.name).body == b"1"
    assert call("PUT", "put_object", other.name, b"2").outcome == (403, "SignatureDoesNotMatch")
    assert (repo.contents(), other.contents()) == ({"a b": b"1"}, {})


def test_under_a_buckets_host_every_path_is_a_key(configured, hosted):
    repo = configured.new_repository(default_branch="api")
    hosted.put_object(**repo.at("api/v1/config"), Body=b"an object")
    assert hosted.get_object(**repo.at("api/v1/config"))["Body"].read() == b"an object"
    for path in ["/api/v1/config", "/_health"]:
        headers = basic_auth(configured.keys) | {"host": f"{repo.name}.{DOMAIN}"}
        assert send(configured.address, "GET", path, headers).outcome == (403, "AccessDenied")


def test_which_hosts_name_a_bucket(configured):
    def read(host, path):
        return send(configured.address, "GET", path, Signer(host, configured.keys).headers("GET", path)).body

    repo = configured.new_repository()
    repo.upload("main", "a", b"content")
    for host in [f"{repo.name}.localhost", f"{repo.name}.{DOMAIN}:443", f"{repo.name}.{DOMAIN}".upper()]:
        assert read(host, "/main/a") == b"content", host
    for host in ["localhost:8000", DOMAIN, f"{repo.name}.unlisted.localhost", configured.address, "[::1]:8000"]:
        assert read(host, f"/{repo.name}/main/a") == b"content", host
        assert send(configured.address, "GET", "/_health", {"host": host}).status == 200


@pytest.mark.parametrize("path", ["/bucket/main/a", "/api/v1/repositories", "/_signed"])
def test_a_preflight_needs_no_key_and_admits_only_listed_origins(configured, path):
    reply = send(configured.address, "OPTIONS", path, PREFLIGHT | {"origin": PAGE})
    allowed = [
        reply.headers[f"access-control-allow-{what}"] for what in ["origin", "methods", "headers", "credentials"]
    ]
    assert (reply.status, allowed) == (200, [PAGE, *PREFLIGHT.values(), None])
    for origin in [f"{PAGE}:444", f"{PAGE}.localhost", PAGE.replace("https", "http"), "null"]:
        reply = send(configured.address, "OPTIONS", path, PREFLIGHT | {"origin": origin})
        assert reply.headers["access-control-allow-origin"] is None


def test_a_listed_origin_may_read_answers_and_refusals(configured):
    repo = configured.new_repository()
    repo.upload("main", "a", b"1")
    for status, target, headers in [
        (200, target_of(configured.s3.generate_presigned_url("get_object", repo.at("main/a"))), {}),
        (403, f"/{repo.name}/main/a", {}),
        (200, repo.base, basic_auth(configured.keys)),
        (401, repo.base, {}),
    ]:
        reply = send(configured.address, "GET", target, headers | {"origin": PAGE})
        assert (reply.status, reply.headers["access-control-allow-origin"]) == (status, PAGE)
        assert reply.headers["access-control-expose-headers"] == "*"
        assert "origin" in reply.headers["vary"]


def test_any_origin_is_admitted_without_cookies(sandbox):
    address = Serve(sandbox, "--cors-origins", "*").address
    headers = send(address, "OPTIONS", "/bucket/main/a", PREFLIGHT | {"origin": PAGE}).headers
    assert (headers["access-control-allow-origin"], headers["access-control-allow-credentials"]) == ("*", None)


def test_by_default_no_origin_is_admitted_and_no_host_is_a_bucket(lake, unchanged_repo):
    path = f"/{unchanged_repo.name}/main/file"
    signed = Signer(f"{unchanged_repo.name}.localhost", lake.keys).headers("GET", path)
    for succeeds, method, target, headers in [
        (True, "GET", path, signed),
        (True, "GET", unchanged_repo.base, basic_auth(lake.keys)),
        (False, "OPTIONS", path, PREFLIGHT),
        (False, "OPTIONS", unchanged_repo.base, PREFLIGHT),
    ]:
        reply = send(lake.address, method, target, headers | {"origin": PAGE})
        assert reply.status in ([200] if succeeds else range(400, 500))
        assert [name for name in reply.headers if name.lower().startswith("access-control-")] == []
