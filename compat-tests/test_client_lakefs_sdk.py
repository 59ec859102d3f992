"""The generated `lakefs-sdk`, which checks each answer against lakeFS's schema and drops one of the wrong status."""

import hashlib

import lakefs_sdk as models
import pytest
from lakefs_sdk.exceptions import ApiException, ForbiddenException

from harness.rest import http, put
from harness.s3 import MIN_PART_BYTES


@pytest.fixture
def sdk(lake):
    return lake.lakefs.sdk_client


def test_an_upload_as_form_data(sdk, repo, tmp_path):
    (tmp_path / "upload").write_bytes(b"from a form")
    repo.branch("feature/x")
    stats = sdk.objects_api.upload_object(repo.name, "feature/x", "dir/a b", content=str(tmp_path / "upload"))
    assert (stats.path, stats.size_bytes) == ("dir/a b", 11)
    assert sdk.objects_api.get_object(repo.name, "feature/x", "dir/a b") == b"from a form"
    assert sdk.config_api.get_config().version_config.version == "1.84.0"


def test_commit_diff_merge_log_and_hard_reset(sdk, repo):
    root = repo.head()
    sdk.branches_api.create_branch(repo.name, models.BranchCreation(name="work", source="main"))
    repo.upload("work", "dir/a", b"1")
    commit = sdk.commits_api.commit(repo.name, "work", models.CommitCreation(message="Add a", date=1_000_000_000))
    assert (commit.parents, commit.creation_date) == ([root], 1_000_000_000)
    (change,) = sdk.refs_api.diff_refs(repo.name, "main", "work", delimiter="/").results
    assert (change.path, change.path_type) == ("dir/", "common_prefix")

    merge = sdk.refs_api.merge_into_branch(repo.name, "work", "main", models.Merge(squash_merge=True))
    log = sdk.refs_api.log_commits(repo.name, "main")
    assert [entry.id for entry in log.results] == [merge.reference, root]
    sdk.experimental_api.hard_reset_branch(repo.name, "main", root)
    assert sdk.branches_api.get_branch(repo.name, "main").commit_id == root


def test_a_presigned_write_is_linked_and_listed_with_a_url(sdk, repo):
    location = sdk.staging_api.get_physical_address(repo.name, "main", "a b", presign=True)
    etag = put(location.presigned_url, b"direct")
    assert (etag, repo.paths()) == (hashlib.md5(b"direct").hexdigest(), [])
    staged = models.StagingMetadata(staging=location, checksum=etag, size_bytes=6)
    assert sdk.staging_api.link_physical_address(repo.name, "main", "a b", staged).checksum == etag

    (listed,) = sdk.objects_api.list_objects(repo.name, "main", presign=True).results
    assert http.request("GET", listed.physical_address).data == repo.read("main", "a b") == b"direct"


def test_a_presigned_upload_in_parts(sdk, repo, large):
    upload = sdk.experimental_api.create_presign_multipart_upload(repo.name, "main", "large", parts=2)
    etags = map(put, upload.presigned_urls, [large[:MIN_PART_BYTES], large[MIN_PART_BYTES:]])
    parts = [models.UploadPart(part_number=number, etag=etag) for number, etag in enumerate(etags, 1)]
    completion = models.CompletePresignMultipartUpload(physical_address=upload.physical_address, parts=parts)
    stats = sdk.experimental_api.complete_presign_multipart_upload(
        repo.name, "main", upload.upload_id, "large", completion
    )
    assert (stats.size_bytes, stats.checksum[-2:]) == (len(large), "-2")
    assert repo.read("main", "large") == large


def test_a_protected_branch_changes_by_pull_request(sdk, repo):
    sdk.repositories_api.set_branch_protection_rules(repo.name, [models.BranchProtectionRule(pattern="main")])
    with pytest.raises(ForbiddenException, match="cannot write to protected branch"):
        sdk.objects_api.upload_object(repo.name, "main", "a", content=b"unreviewed")

    repo.branch("work")
    repo.commit("work", {"a": b"reviewed"})
    proposal = models.PullRequestCreation(title="Add a", source_branch="work", destination_branch="main")
    pull_id = sdk.pulls_api.create_pull_request(repo.name, proposal).id
    assert [pull.id for pull in sdk.pulls_api.list_pull_requests(repo.name, status="open").results] == [pull_id]
    merge = sdk.pulls_api.merge_pull_request(repo.name, pull_id)
    pull = sdk.pulls_api.get_pull_request(repo.name, pull_id)
    assert (pull.status, pull.merged_commit_id) == ("merged", merge.reference)
    assert repo.contents() == {"a": b"reviewed"}


def test_a_conflict_arrives_with_its_paths(sdk, repo):
    repo.branch("work")
    repo.commit("work", {"contested": b"theirs"})
    repo.commit("main", {"contested": b"ours"})
    with pytest.raises(ApiException, match="contested") as raised:
        sdk.refs_api.merge_into_branch(repo.name, "work", "main")
    assert raised.value.status == 409
    sdk.refs_api.merge_into_branch(repo.name, "work", "main", models.Merge(strategy="source-wins"))
    assert repo.contents() == {"contested": b"theirs"}
