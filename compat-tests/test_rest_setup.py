"""Creating the first admin over REST, on gateways that were given none."""

from functools import partial

import pytest

from harness.cluster import ENCRYPTION_ENV
from harness.lake import Lake
from harness.nodes import Nodes
from harness.racing import at_once
from harness.rest import Rest, http
from harness.s3 import Keys

CHOSEN = {"access_key_id": "AKIACHOSENBYTHECALLER", "secret_access_key": "chosen/by+the/caller"}


def set_up(address, body):
    return http.request("POST", f"http://{address}/api/v1/setup_lakefs", json=body)


def state(address):
    return http.request("GET", f"http://{address}/api/v1/setup_lakefs").json()["state"]


def keys(fields):
    return Keys(fields["access_key_id"], fields["secret_access_key"])


@pytest.fixture
def gateways(sandbox):
    nodes = Nodes(sandbox, count=1)
    for _ in range(2):
        nodes.add_gateway(f"file://{sandbox.directory}/blockstore", ENCRYPTION_ENV)
    nodes.start()
    return list(nodes.gateways)


def test_a_chosen_key_works_on_every_gateway_at_once(gateways):
    first, second = gateways
    Rest(second, keys(CHOSEN)).call("GET", "/user", 401)
    for body in [
        {},
        {"username": ""},
        {"username": "ada", "key": {"access_key_id": "AKIA"}},
        {"username": "ada", "key": CHOSEN | {"secret_access_key": ""}},
        {"username": "ada", "key": CHOSEN | {"access_key_id": "with:colon"}},
    ]:
        assert set_up(first, body).status == 400, body
    assert [state(address) for address in gateways] == ["not_initialized"] * 2

    assert keys(set_up(first, {"username": "ada", "key": CHOSEN}).json()) == keys(CHOSEN)
    lake = Lake([second], keys(CHOSEN), "local://")
    assert (state(second), lake.rest.call("GET", "/user")["user"]["id"]) == ("initialized", "ada")
    assert lake.s3.list_buckets()["Buckets"] == []


def test_of_racing_callers_one_becomes_the_admin(gateways):
    responses = at_once(partial(set_up, address, {"username": f"user{n}"}) for n, address in enumerate(gateways * 4))
    statuses = [response.status for response in responses]
    assert sorted(statuses) == [200] + [409] * 7
    winner = statuses.index(200)
    for address in gateways:
        assert Rest(address, keys(responses[winner].json())).call("GET", "/user")["user"]["id"] == f"user{winner}"


def test_a_server_with_an_admin_takes_no_other(lake):
    assert lake.lakefs.sdk_client.internal_api.get_setup_state().state == "initialized"
    assert set_up(lake.address, {"username": "late", "key": CHOSEN}).status == 409
    Rest(lake.address, keys(CHOSEN)).call("GET", "/user", 401)
