"""Keys, signatures and presigned URLs."""

import base64
import hmac
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest

from harness.polling import wait_for
from harness.repository import BINARY, Repository
from harness.rest import http
from harness.s3 import Keys, s3_client, s3_error
from harness.serve import Serve
from harness.signing import Signer
from harness.wire import send

WEEK_SECONDS = 7 * 24 * 3600


def test_rest_without_a_key(sandbox):
    # So many failures would bring a shared server close to its limit.
    lake = Serve(sandbox).lake
    for headers in [{}, *({"Authorization": value} for value in ["Basic !!!", "Basic bm8tY29sb24=", "Bearer token"])]:
        for path in ["/repositories", "/repositories/absent", "/config", "/user"]:
            response = http.request("GET", f"{lake.url}/api/v1{path}", headers=headers)
            assert response.status == 401, (path, headers)
            assert response.json()["message"]


def test_rest_with_a_wrong_key(lake, unchanged_repo):
    for keys in [Keys(lake.keys.id, "wrong"), Keys(lake.keys.id, ""), Keys("AKIAUNKNOWN", lake.keys.secret)]:
        stranger = Repository(lake.address, keys, unchanged_repo.name)
        stranger.call("POST", "/branches/main/objects", 401, path="file", body=b"x", headers=BINARY)
        stranger.call("DELETE", "", 401)


def test_s3_without_a_key(lake, unchanged_repo):
    for method in ["GET", "PUT", "DELETE"]:
        assert send(lake.address, method, f"/{unchanged_repo.name}/main/file", {}).outcome == (403, "AccessDenied")


def test_s3_with_a_wrong_key(lake, unchanged_repo):
    for keys, code in [
        (Keys(lake.keys.id, "wrong"), "SignatureDoesNotMatch"),
        (Keys("AKIAUNKNOWN", lake.keys.secret), "InvalidAccessKeyId"),
    ]:
        with s3_error(403, code):
            s3_client(lake.address, keys).put_object(**unchanged_repo.at("main/file"), Body=b"x")


def test_a_signature_covers_the_key(lake, unchanged_repo):
    headers = Signer(lake.address, lake.keys).headers("DELETE", f"/{unchanged_repo.name}/main/other")
    reply = send(lake.address, "DELETE", f"/{unchanged_repo.name}/main/file", headers)
    assert reply.outcome == (403, "SignatureDoesNotMatch")


def test_an_old_v4_signature(lake, unchanged_repo):
    target = f"/{unchanged_repo.name}/main/file"
    headers = Signer(lake.address, lake.keys, datetime.now(UTC) - timedelta(hours=1)).headers("DELETE", target)
    assert send(lake.address, "DELETE", target, headers).outcome == (403, "RequestTimeTooSkewed")


@pytest.mark.parametrize(("age_hours", "status"), [(0, 200), (1, 403)])
def test_a_v2_signature_ages(lake, unchanged_repo, age_hours, status):
    target = f"/{unchanged_repo.name}/main/file"
    date = format_datetime(datetime.now(UTC) - timedelta(hours=age_hours), usegmt=True)
    digest = hmac.digest(lake.keys.secret.encode(), f"GET\n\n\n{date}\n{target}".encode(), "sha1")
    headers = {"date": date, "authorization": f"AWS {lake.keys.id}:{base64.b64encode(digest).decode()}"}
    assert send(lake.address, "GET", target, headers).status == status


def test_an_unsigned_amz_header(lake, unchanged_repo):
    target = f"/{unchanged_repo.name}/main/file"
    headers = Signer(lake.address, lake.keys).headers("PUT", target) | {"x-amz-meta-added": "later"}
    assert send(lake.address, "PUT", target, headers, b"x").status == 403


@pytest.fixture(params=["s3v4", "s3"], ids=["v4", "v2"])
def presign(request, lake, repo):
    s3 = s3_client(lake.address, lake.keys, signature_version=request.param)
    return lambda operation, key, seconds=600: s3.generate_presigned_url(operation, repo.at(key), seconds)


def test_presigned_urls_write_and_read(presign):
    assert http.request("PUT", presign("put_object", "main/a b+c"), body=b"presigned").status == 200
    url = presign("get_object", "main/a b+c", WEEK_SECONDS - 60)
    response = http.request("GET", url)
    assert (response.status, response.data) == (200, b"presigned")
    assert http.request("GET", url, headers={"If-Unmodified-Since": response.headers["Last-Modified"]}).status == 200


def test_a_presigned_url_expires(unchanged_repo, presign):
    url = presign("get_object", "main/file", 1)
    wait_for("the URL to be refused", lambda: http.request("GET", url).status == 403)
    assert http.request("GET", presign("get_object", "main/file")).data == b"original"


def test_a_presigned_url_may_not_outlast_a_week(unchanged_repo, presign):
    assert http.request("PUT", presign("put_object", "main/file", WEEK_SECONDS + 3600), body=b"x").status in (400, 403)


def test_a_presigned_url_does_one_thing(unchanged_repo, presign):
    url = presign("put_object", "main/other")
    copy = {"x-amz-copy-source": f"{unchanged_repo.name}/main/file"}
    assert http.request("PUT", url, headers=copy).status == 403
    assert http.request("PUT", url.replace("/main/other", "/main/file"), body=b"x").status == 403
    assert http.request("GET", url).status == 403
