"""What has tripped lakeFS's users and clients, where no one family of operations is the place to test it."""

import re

from harness.multipart import Upload
from harness.rest import http


def test_identical_bytes_are_no_change_whichever_api_writes_them(lake, repo):
    head = repo.commit("main", {"put": b"same", "copied": b"same", "deleted": b"same"})
    lake.s3.put_object(**repo.at("main/put"), Body=b"same", ChecksumAlgorithm="SHA256")
    lake.s3.copy_object(**repo.at("main/copied"), CopySource=repo.at("main/put"))
    lake.s3.delete_object(**repo.at("main/deleted"))
    lake.s3.put_object(**repo.at("main/deleted"), Body=b"same")
    assert repo.uncommitted() == repo.diff(head, "main$", type="two_dot") == {}
    assert "no changes" in repo.call("POST", "/branches/main/commits", 400, json={"message": "m"})["message"]
    repo.branch("dev")
    repo.commit("dev", {"put": b"changed"})
    repo.merge("dev", "main")
    assert repo.read("main", "put") == b"changed"


def test_a_presigned_url_accepts_the_objects_time_however_the_object_was_made(lake, repo):
    upload = Upload(lake, repo.at("main/parts"))
    upload.complete(upload.part(1, b"1"))
    other = lake.new_repository()
    other.upload("main", "a", b"1")
    lake.s3.copy_object(**repo.at("main/from-afar"), CopySource=other.at("main/a"))
    lake.s3.copy_object(**repo.at("main/copy"), CopySource=repo.at("main/parts"))
    repo.commit("main", {"rewritten": b"1"})
    repo.upload("main", "rewritten", b"1")
    for path in ["parts", "from-afar", "copy", "rewritten"]:
        known = repo.send("HEAD", "/refs/main/objects", path=path).headers["Last-Modified"]
        response = http.request("GET", repo.read_url("main", path), headers={"If-Unmodified-Since": known})
        assert (response.status, response.data) == (200, b"1"), path


def test_both_apis_give_the_same_whole_second(lake, repo):
    seconds = repo.upload("main", "a", b"1")["mtime"]
    (listed,) = lake.s3.list_objects_v2(Bucket=repo.name, Prefix="main/")["Contents"]
    assert listed["LastModified"].timestamp() == lake.s3.head_object(**repo.at("main/a"))["LastModified"].timestamp()
    assert listed["LastModified"].timestamp() == seconds


def test_a_newer_clients_fields_and_parameters_are_ignored(repo):
    repo.call("POST", "/branches", 201, json={"name": "dev", "source": "main", "future": {"a": [1]}}, future=True)
    assert repo.head("dev") == repo.head()


def test_a_repository_names_no_storage_that_the_config_does_not_list(lake):
    repo = lake.new_repository(storage_id="")
    assert repo.call("GET", "")["storage_id"] == ""
    creation = {"name": lake.new_name(), "storage_namespace": "", "storage_id": "unlisted"}
    assert "storage" in lake.rest.call("POST", "/repositories", 400, json=creation)["message"]


def test_varves_own_version_is_kept_apart_from_the_one_that_clients_compare(lake):
    versions = lake.rest.call("GET", "/config/version")
    assert re.match(r"\d+\.\d+\.\d+", versions["varve_version"])
    assert versions["varve_version"] == lake.rest.call("GET", "/openapi.json")["info"]["version"] != versions["version"]
