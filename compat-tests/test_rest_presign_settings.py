"""`--presign` and the flags that go with it, each on its own gateway of one cluster over MinIO."""

import lakefs
import pytest

from harness.cluster import ENCRYPTION_ENV
from harness.lake import Lake
from harness.nodes import Nodes
from harness.polling import wait_for
from harness.rest import Rest, fetch, http, put
from harness.serve import ADMIN, ADMIN_ENV

PMPU = "/branches/main/staging/pmpu"


def by_name(minio):
    """Another origin for the same server."""
    return f"http://{minio.address}".replace("127.0.0.1", "localhost")


@pytest.fixture(scope="module")
def gateways(module_sandbox, minio):
    nodes, blockstore = Nodes(module_sandbox, count=1), minio.new_blockstore()

    def add(*flags):
        return nodes.add_gateway(blockstore, ENCRYPTION_ENV | ADMIN_ENV | minio.env, flags)

    gateways = {
        "gateway": add("--presign", "gateway"),
        "off": add("--presign", "off"),
        "endpoint": add("--presign-endpoint", by_name(minio)),
        "brief": add("--presign", "gateway", "--presign-lifetime", "1s"),
    }
    gateways["public"] = add("--presign", "gateway", "--public-url", f"http://{gateways['endpoint']}/")
    nodes.start()
    return gateways


@pytest.fixture
def repo(gateways):
    repo = Lake([gateways["gateway"]], ADMIN, "").new_repository()
    repo.upload("main", "a", b"content")
    return repo


def urls(repo):
    """To read, to write, and to write a part."""
    (part,) = repo.call("POST", PMPU, 201, path="parts", parts=1)["presigned_urls"]
    return repo.read_url("main", "a"), repo.backing("main", "new", presign=True)["presigned_url"], part


@pytest.mark.parametrize("signer", ["gateway", "public", "endpoint"])
def test_where_urls_lead(gateways, minio, repo, signer):
    expected = {
        "gateway": f"http://{gateways['gateway']}/_signed?",
        "public": f"http://{gateways['endpoint']}/_signed?",
        "endpoint": f"{by_name(minio)}/",
    }[signer]
    read, write, part = urls(repo.through(gateways[signer]))
    assert [url[: len(expected)] for url in [read, write, part]] == [expected] * 3
    assert fetch(read) == b"content"
    assert put(write, b"content") == put(part, b"content") == repo.stat("main", "a")["checksum"]


def test_one_gateway_opens_an_upload_another_takes_its_part_and_a_third_completes_it(gateways, repo):
    opened = repo.through(gateways["public"]).call("POST", PMPU, 201, path="new", parts=1)
    parts = [{"part_number": 1, "etag": put(opened["presigned_urls"][0], b"part")}]
    completion = {"physical_address": opened["physical_address"], "parts": parts}
    repo.call("PUT", f"{PMPU}/{opened['upload_id']}", path="new", json=completion)
    assert repo.read("main", "new") == b"part"


def test_a_gateway_never_replaces_a_file_in_the_bucket(repo):
    backing = repo.backing("main", "new", presign=True)
    put(backing["presigned_url"], b"first")
    repo.link("main", "new", backing["physical_address"], b"first")
    assert http.request("PUT", backing["presigned_url"], body=b"other").status == 412
    assert repo.read("main", "new") == b"first"


def test_urls_expire(gateways, repo):
    lasting = repo.read_url("main", "a")
    write = repo.through(gateways["brief"]).backing("main", "new", presign=True)["presigned_url"]
    read = repo.through(gateways["brief"]).read_url("main", "a")
    wait_for("the URL to be refused", lambda: http.request("GET", read).status == 403)
    for response in [http.request("GET", read), http.request("PUT", write, body=b"late")]:
        assert (response.status, response.json()) == (403, {"message": "the signed URL has expired"})
    assert fetch(lasting) == b"content"


def test_off_says_so_and_signs_nothing(gateways, repo):
    for name, offered in [("gateway", True), ("off", False)]:
        storage = Rest(gateways[name], ADMIN).call("GET", "/config/storage")
        assert (storage["pre_sign_support"], storage["pre_sign_multipart_upload"]) == (offered, offered)
    repo = repo.through(gateways["off"])
    for method, route, query in [
        ("GET", "/refs/main/objects", {"path": "a", "presign": True}),
        ("GET", "/refs/main/objects/stat", {"path": "a", "presign": True}),
        ("GET", "/refs/main/objects/ls", {"presign": True}),
        ("GET", "/branches/main/staging/backing", {"path": "a", "presign": True}),
        ("POST", PMPU, {"path": "a", "parts": 1}),
        ("POST", PMPU, {"path": "a"}),
    ]:
        assert "--presign" in repo.call(method, route, 400, **query)["message"]
    assert list(repo.backing("main", "a")) == ["physical_address"]


def test_the_lakefs_package_works_with_presigning_off(gateways, repo):
    found = lakefs.Repository(repo.name, client=Lake([gateways["off"]], ADMIN, "").lakefs).branch("main").object("new")
    with found.upload(b"through the API", mode="wb").reader() as reader:
        assert reader.read() == b"through the API"


def test_off_honours_no_url(gateways, repo):
    read, write, part = (url.replace(gateways["gateway"], gateways["off"]) for url in urls(repo))
    assert http.request("GET", read).status == 403
    assert [http.request("PUT", url, body=b"x").status for url in [write, part]] == [403, 403]
