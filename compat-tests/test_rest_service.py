"""Health checks, configuration, the current user, the cluster's status, and the operations that Varve lacks."""

import pytest

from harness.cluster import Cluster
from harness.polling import wait_for
from harness.rest import http, status_of


@pytest.mark.parametrize(("path", "status"), [("/_health", 200), ("/_ready", 200), ("/api/v1/healthcheck", 204)])
def test_health_checks_need_no_key(lake, path, status):
    assert {status_of(address, path) for address in lake.gateways} == {status}


def test_config_reports_the_lakefs_version_and_the_storage(lake, deployment):
    config = lake.rest.call("GET", "/config")
    assert config["version_config"]["version"] == "1.84.0"
    assert config["storage_config"]["blockstore_type"] == {"serve": "local", "cluster": "s3"}[deployment]
    assert lake.rest.call("GET", "/config/version") == config["version_config"]
    assert lake.rest.call("GET", "/config/storage") == config["storage_config"]


def test_the_current_user_is_the_committer(lake, repo):
    user = lake.rest.call("GET", "/user")["user"]
    assert isinstance(user["creation_date"], int)
    assert repo.get_commit(repo.commit("main", {"a": b""}))["committer"] == user["id"]


def test_the_clusters_status_has_one_leader_among_its_members(lake, deployment):
    status = lake.rest.call("GET", "/cluster")
    roles = sorted(member["role"] for member in status["members"])
    assert roles == {"serve": ["leader"], "cluster": ["follower", "follower", "leader"]}[deployment]
    lake.new_repository()
    assert lake.rest.call("GET", "/cluster")["last_log_index"] > status["last_log_index"]


def test_the_clusters_status_shows_a_member_that_is_down(sandbox, minio):
    cluster = Cluster(sandbox, minio)
    cluster.wait_until_caught_up()
    told, down = cluster.members(), cluster.followers()[0]
    cluster.nodes[down].kill()

    def once_it_is_missed():
        status = cluster.lake.rest.call("GET", "/cluster")
        return status if [it["address"] for it in status["members"] if not it["reachable"]] == [down] else None

    status = wait_for("the member to be unreachable", once_it_is_missed)
    assert [(it["address"], it["id"], it.get("version")) for it in status["members"]] == [
        (address, it["id"], None if address == down else it["version"]) for address, it in sorted(told.items())
    ]
    assert (status["cluster_id"], status["changing"]) == (cluster.status()["cluster_id"], False)
    assert status.keys().isdisjoint(["last_backup", "last_verification"])


def test_statistics_are_accepted(lake):
    events = {"events": [{"class": "lakectl", "name": "fs_ls", "count": 1}]}
    assert lake.rest.send("POST", "/statistics", json=events).status == 204


def test_what_varve_lacks_is_refused_with_the_reason(lake, unchanged_repo):
    repository = f"/repositories/{unchanged_repo.name}"
    for method, path, reason in [
        ("GET", f"{repository}/metadata/object/range/1", "lakeFS's own"),
        ("GET", f"{repository}/metadata/meta_range/1", "lakeFS's own"),
        ("GET", f"{repository}/metadata/range/1", "lakeFS's own"),
        ("POST", f"{repository}/commits", "lakeFS's own"),
        ("GET", "/usage-report/summary", "billing"),
        ("POST", "/auth/external/principal/login", "AWS principals"),
        ("POST", f"{repository}/gc/prepare_commits", "varve gc run"),
        ("POST", f"{repository}/gc/prepare_uncommited", "varve gc run"),
    ]:
        assert reason in lake.rest.call(method, path, 501)["message"]
        assert http.request(method, f"{lake.url}/api/v1{path}").status == 401


def test_what_lakefs_lacks_too_is_no_operation(lake):
    for method, path, status in [("GET", "/absent", 404), ("PATCH", "/repositories", 405)]:
        assert "no such API operation" in lake.rest.call(method, path, status)["message"]
