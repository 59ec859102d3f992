"""SIGTERM finishes what is in flight."""

from harness.cluster import Cluster
from harness.polling import wait_for
from harness.rest import status_of
from harness.serve import Serve
from harness.signing import Signer
from harness.wire import Exchange


def test_an_upload_in_flight_finishes(deployment, sandbox, minio):
    servers = Serve(sandbox) if deployment == "serve" else Cluster(sandbox, minio)
    lake, repo = servers.lake, servers.lake.new_repository()
    gateway = servers.gateways[lake.address]
    target = f"/{repo.name}/main/a"
    headers = Signer(lake.address, lake.keys).headers("PUT", target, {"content-length": "12"})

    with Exchange(lake.address, "PUT", target, headers | {"expect": "100-continue"}) as upload:
        upload.wait_for_continue()
        upload.send(b"before ")
        gateway.terminate()
        wait_for("the gateway to turn new work away", lambda: status_of(lake.address, "/_ready") != 200)
        upload.send(b"after")
        assert upload.reply().outcome == (200, None)
    gateway.wait_for_clean_exit()

    gateway.start()
    gateway.wait_until("to be ready", lambda: status_of(lake.address, "/_ready") == 200)
    assert repo.read("main", "a") == b"before after"
