"""ListMultipartUploads."""

from urllib.parse import unquote

import pytest

from harness.multipart import Upload
from harness.s3 import s3_error


@pytest.fixture
def listing(lake, repo):
    """Lists keys with their upload ids, and common prefixes, and requires the same answer whatever the page size."""

    def in_pages_of(size, query):
        found = []
        for page in lake.s3.get_paginator("list_multipart_uploads").paginate(
            Bucket=repo.name, MaxUploads=size, **query
        ):
            uploads = [(upload["Key"], upload["UploadId"]) for upload in page.get("Uploads", [])]
            prefixes = [(prefix["Prefix"], None) for prefix in page.get("CommonPrefixes", [])]
            assert len(uploads) + len(prefixes) <= size
            found += sorted(uploads + prefixes, key=lambda item: item[0])
        return found

    def listing(**query):
        found = in_pages_of(1000, query)
        assert in_pages_of(1, query) == in_pages_of(2, query) == found
        return found

    return listing


def open_uploads(lake, repo, *keys):
    return [(key, Upload(lake, repo.at(key)).at["UploadId"]) for key in keys]


def test_by_prefix_and_delimiter(lake, repo, listing):
    repo.branch("feature/x")
    repo.branch("main-2")
    keys = ["feature/x/a", "main-2/a", "main/a", "main/d-x", "main/d/1", "main/d/2", "main/e"]
    uploads = open_uploads(lake, repo, *reversed(keys))[::-1]
    assert listing() == listing(Delimiter="") == uploads
    assert listing(Prefix="main/d") == uploads[3:6]
    assert listing(Prefix="main/", Delimiter="/") == [*uploads[2:4], ("main/d/", None), uploads[6]]
    assert listing(Delimiter="/") == [("feature/", None), ("main-2/", None), ("main/", None)]
    assert listing(Prefix="absent/") == []


def test_uploads_of_one_key_are_listed_oldest_first_and_resumed_by_their_id(lake, repo, listing):
    uploads = open_uploads(lake, repo, *["main/a"] * 5, "main/a/b", "main/b")
    assert listing() == uploads
    assert listing(KeyMarker="main/a") == uploads[5:]
    assert listing(KeyMarker="main/a", UploadIdMarker=uploads[1][1]) == uploads[2:]
    assert listing(UploadIdMarker=uploads[1][1]) == uploads

    # A client that cleans up aborts each page's uploads before it asks for the next.
    lake.s3.abort_multipart_upload(**repo.at("main/a"), UploadId=uploads[1][1])
    assert listing(KeyMarker="main/a", UploadIdMarker=uploads[1][1]) == uploads[2:]


def test_only_open_uploads_of_the_bucket_are_listed(lake, repo, listing):
    Upload(lake, lake.new_repository().at("main/elsewhere"))
    completed, aborted = Upload(lake, repo.at("main/done/a")), Upload(lake, repo.at("main/aborted/a"))
    still_open = open_uploads(lake, repo, "main/open")
    completed.complete(completed.part(1, b"1"))
    aborted.s3.abort_multipart_upload(**aborted.at)
    assert listing() == listing(Prefix="main/", Delimiter="/") == still_open


def test_keys_are_url_encoded_only_on_request(lake, repo, listing):
    uploads = open_uploads(lake, repo, "main/a b/+%", "main/a b/한글&/x")
    assert listing() == uploads
    query = {"Bucket": repo.name, "Prefix": "main/a b/", "Delimiter": "&", "EncodingType": "url", "MaxUploads": 1}
    first = lake.s3.list_multipart_uploads(**query)
    assert first["Uploads"][0]["Key"].endswith("%2B%25")
    assert [unquote(first[field]) for field in ["Prefix", "Delimiter", "NextKeyMarker"]] == [
        "main/a b/",
        "&",
        uploads[0][0],
    ]
    second = lake.s3.list_multipart_uploads(**query, KeyMarker=uploads[0][0])
    (prefix,) = second["CommonPrefixes"]
    assert (prefix["Prefix"].isascii(), unquote(prefix["Prefix"])) == (True, "main/a b/한글&")


def test_a_refused_listing(lake, repo):
    with s3_error(404, "NoSuchBucket"):
        lake.s3.list_multipart_uploads(Bucket="absent")
    for invalid in [{"MaxUploads": -1}, {"EncodingType": "base64"}]:
        with s3_error(400, "InvalidArgument"):
            lake.s3.list_multipart_uploads(Bucket=repo.name, **invalid)


def test_an_upload_is_found_by_either_spelling_of_its_branch(lake, repo, listing):
    repo.branch("feature/x")
    upload_id = Upload(lake, repo.at("feature..x/a")).at["UploadId"]
    assert listing(Prefix="feature..x/") == [("feature..x/a", upload_id)]
    ((key, _),) = listing()
    lake.s3.abort_multipart_upload(**repo.at(key), UploadId=upload_id)
    assert listing() == []
