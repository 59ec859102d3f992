"""Health checks, configuration and the current user."""

import pytest

from harness.rest import status_of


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


def test_statistics_are_accepted(lake):
    events = {"events": [{"class": "lakectl", "name": "fs_ls", "count": 1}]}
    assert lake.rest.send("POST", "/statistics", json=events).status == 204
