"""Reading through presigned URLs: a gateway's own over a directory, and MinIO's in the cluster."""

from email.message import Message
from urllib.parse import parse_qs, urlsplit

import pytest

from harness.rest import basic_auth, fetch, http

OBJECT = "/refs/main/objects"


def test_stat_list_and_redirect_each_give_a_url(repo):
    files = {"a b+c%20.csv": b"odd", "dir/x": b"nested", "empty": b""}
    repo.commit("main", files)
    for path, data in files.items():
        plain, signed = repo.stat("main", path), repo.call("GET", f"{OBJECT}/stat", path=path, presign=True)
        assert fetch(signed.pop("physical_address")) == data
        assert signed.pop("physical_address_expiry") >= plain["mtime"] + 15 * 60
        assert signed == {field: value for field, value in plain.items() if field != "physical_address"}
        redirect = repo.send("GET", OBJECT, path=path, presign=True)
        assert (redirect.status, fetch(redirect.headers["Location"])) == (302, data)
    assert {found["path"]: fetch(found["physical_address"]) for found in repo.objects(presign=True)} == files
    (folder,) = repo.objects(presign=True, prefix="d", delimiter="/")
    assert (folder["path"], folder["physical_address"]) == ("dir/", "")


def test_there_is_no_redirect_for_an_absent_or_unchanged_object(repo):
    etag = '"{checksum}"'.format(**repo.upload("main", "a", b"1"))
    repo.call("GET", OBJECT, 404, path="absent", presign=True)
    assert repo.send("GET", OBJECT, path="a", presign=True, headers={"If-None-Match": etag}).status == 304


def test_a_url_agrees_with_the_objects_validators(lake, repo):
    repo.upload("main", "rest", b"over REST")
    lake.s3.put_object(**repo.at("main/s3"), Body=b"over S3")
    for path in ["rest", "s3"]:
        known, url = repo.send("HEAD", OBJECT, path=path).headers, repo.read_url("main", path)
        for condition, status in [
            ({"If-Unmodified-Since": known["Last-Modified"]}, 200),
            ({"If-Match": known["ETag"]}, 200),
            ({"If-None-Match": known["ETag"]}, 304),
            ({"If-Unmodified-Since": "Sat, 01 Jan 2000 00:00:00 GMT"}, 412),
        ]:
            assert http.request("GET", url, headers=condition).status == status, condition


def test_ranges(repo):
    repo.upload("main", "a", b"0123456789")
    url = repo.read_url("main", "a")
    for asked, given, data in [("0-0", "0-0", b"0"), ("5-999", "5-9", b"56789"), ("-3", "7-9", b"789")]:
        response = http.request("GET", url, headers={"Range": f"bytes={asked}"})
        assert (response.status, response.headers["Content-Range"], response.data) == (206, f"bytes {given}/10", data)
    assert http.request("GET", url, headers={"Range": "bytes=10-"}).status == 416


@pytest.mark.parametrize("name", ["plain.csv", 'quo"te; 한글.csv'])
def test_a_browser_saves_the_file_under_its_name(repo, name):
    repo.upload("main", f"dir/{name}", b"1")
    header = Message()
    header["Content-Disposition"] = http.request("GET", repo.read_url("main", f"dir/{name}")).headers[
        "Content-Disposition"
    ]
    assert (header.get_content_disposition(), header.get_filename()) == ("attachment", name)


def test_a_url_keeps_to_the_bytes_that_it_was_signed_for(repo):
    repo.upload("main", "a", b"first")
    url = repo.read_url("main", "a")
    repo.upload("main", "a", b"second")
    assert fetch(url) == b"first"


def test_a_url_only_reads(unchanged_repo):
    url = unchanged_repo.read_url("main", "file")
    assert http.request("PUT", url, body=b"replaced").status == 403
    assert http.request("DELETE", url).status == 403
    assert fetch(url) == b"original"


@pytest.mark.parametrize("deployment", ["serve"], indirect=True)
class TestServedByTheGateway:
    def test_a_basic_header_may_follow_the_redirect(self, lake, unchanged_repo):
        url = unchanged_repo.read_url("main", "file")
        assert url.startswith(f"{lake.url}/_signed?")
        assert http.request("GET", url, headers=basic_auth(lake.keys)).data == b"original"
        head = http.request("HEAD", url)
        assert (head.status, head.headers["Content-Length"]) == (200, "8")

    def test_a_changed_token_is_refused_even_with_a_key(self, lake, unchanged_repo):
        (token,) = parse_qs(urlsplit(unchanged_repo.read_url("main", "file")).query)["token"]
        places = [0, len(token) // 2, len(token) - 1]
        changed = [token[:at] + ("B" if token[at] == "A" else "A") + token[at + 1 :] for at in places]
        for bad in [*changed, token[:-1], token[1:], token + "A", "", "%00"]:
            response = http.request("GET", f"{lake.url}/_signed?token={bad}", headers=basic_auth(lake.keys))
            assert (response.status, response.json()) == (403, {"message": "the signed URL is not valid"}), bad

    def test_a_url_dies_with_its_repository(self, lake, repo):
        namespace = repo.call("GET", "")["storage_namespace"]
        repo.upload("main", "a", b"secret")
        url = repo.read_url("main", "a")
        repo.call("DELETE", "", 204)
        assert http.request("GET", url).status == 404
        lake.new_repository(repo.name, storage_namespace=namespace)
        assert http.request("GET", url).status == 404

    def test_a_url_follows_the_proxys_scheme(self, lake, unchanged_repo):
        headers = {"X-Forwarded-Proto": "https"}
        redirect = unchanged_repo.send("GET", OBJECT, path="file", presign=True, headers=headers)
        assert redirect.headers["Location"].startswith(f"https://{lake.address}/_signed?")
