"""CreateBucket and DeleteBucket."""

from functools import partial

import pytest

from harness.multipart import Upload
from harness.racing import at_once
from harness.repository import Repository
from harness.s3 import s3_error
from harness.wire import send_s3


@pytest.mark.parametrize("options", [{}, {"CreateBucketConfiguration": {"LocationConstraint": "eu-west-1"}}])
def test_a_new_bucket_is_a_repository_with_a_main_branch(lake, options):
    repo = Repository(lake.address, lake.keys, lake.new_name())
    assert lake.s3.create_bucket(Bucket=repo.name, **options)["Location"] == f"/{repo.name}"
    lake.s3_clients[-1].put_object(**repo.at("main/a"), Body=b"1")
    assert repo.call("GET", "")["default_branch"] == "main"
    assert repo.contents(repo.commit("main")) == {"a": b"1"}


def test_a_bucket_is_created_once(lake, unchanged_repo):
    with s3_error(409, "BucketAlreadyOwnedByYou"):
        lake.s3.create_bucket(Bucket=unchanged_repo.name)


def test_racing_creations_have_one_winner(lake):
    target = f"/{lake.new_name()}"
    assert sorted(reply.status for reply in at_once([partial(send_s3, lake, "PUT", target)] * 8)) == [200] + [409] * 7


def test_a_write_that_races_a_deletion_is_refused_or_kept(lake):
    for _ in range(5):
        bucket = f"/{lake.new_repository().name}"
        requests = [("PUT", f"{bucket}/main/a"), ("DELETE", bucket)]
        statuses = [reply.status for reply in at_once(partial(send_s3, lake, *request) for request in requests)]
        assert [*statuses, send_s3(lake, "GET", f"{bucket}/main/a").status] in ([200, 409, 200], [404, 204, 404])


def test_an_invalid_name_creates_nothing(lake):
    for name in ["ab", "Upper", "under_score", "with.dot", "a" * 64]:
        assert send_s3(lake, "PUT", f"/{name}").outcome == (400, "InvalidBucketName")
        assert lake.rest.results("/repositories", prefix=name) == []


def test_an_empty_bucket_is_deleted_and_its_name_is_free_at_once(lake, repo):
    lake.s3.put_object(**repo.at("main/a"), Body=b"1")
    lake.s3.delete_object(**repo.at("main/a"))
    assert lake.s3.delete_bucket(Bucket=repo.name)["ResponseMetadata"]["HTTPStatusCode"] == 204
    for s3 in lake.s3_clients:
        with s3_error(404, "NoSuchBucket"):
            s3.delete_bucket(Bucket=repo.name)
        with s3_error(404, "NoSuchBucket"):
            s3.put_object(**repo.at("main/a"), Body=b"1")
    lake.s3_clients[-1].create_bucket(Bucket=repo.name)
    lake.s3.put_object(**repo.at("main/b"), Body=b"2")
    assert repo.contents() == {"b": b"2"}


@pytest.mark.parametrize("holding", ["staged", "staged on a hidden branch", "history", "a commit that no ref holds"])
def test_a_bucket_with_data_or_history_is_kept(lake, repo, holding):
    initial = repo.head()
    repo.call("POST", "/branches", 201, json={"name": "hidden", "source": "main", "hidden": True})
    ref = "hidden" if "hidden" in holding else "main"
    repo.upload(ref, "a", b"kept")
    if not holding.startswith("staged"):
        ref = repo.commit("main")
        repo.commit("main", {"a": None})
    if holding == "a commit that no ref holds":
        repo.call("PUT", "/branches/main/hard_reset", 204, ref=initial)
    with s3_error(409, "BucketNotEmpty"):
        lake.s3.delete_bucket(Bucket=repo.name)
    assert repo.read(ref, "a") == b"kept"


def test_an_open_upload_ends_with_its_bucket(lake, repo):
    upload = Upload(lake, repo.at("main/a"))
    part = upload.part(1, b"1")
    lake.s3.delete_bucket(Bucket=repo.name)
    lake.s3.create_bucket(Bucket=repo.name)
    with s3_error(404, "NoSuchUpload"):
        upload.complete(part)


def test_a_read_only_repository_is_not_deleted(lake):
    repo = lake.new_repository(read_only=True)
    with s3_error(403, "AccessDenied"):
        lake.s3.delete_bucket(Bucket=repo.name)
    assert repo.paths() == []
