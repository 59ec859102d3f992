"""SIGTERM finishes what is in flight."""

from harness.cluster import Cluster
from harness.metrics import MetricsPort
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


def test_during_the_delay_it_serves_and_tells_everyone_to_leave(sandbox):
    port = MetricsPort()
    serve = Serve(sandbox, "--shutdown-delay", "10m", *port.flags)
    repo = serve.lake.new_repository()
    assert port.is_ready()
    assert "connection" not in repo.send("GET", "/branches/main").headers

    serve.process.terminate()
    wait_for("the gateway to be unready", lambda: status_of(serve.address, "/_ready") == 503)
    assert not port.is_ready()
    answer = repo.send("POST", "/branches/main/commits", json={"message": "m", "allow_empty": True})
    assert (answer.status, answer.headers["connection"]) == (201, "close")
    serve.kill()


def test_after_the_delay_it_stops(sandbox):
    serve = Serve(sandbox, "--shutdown-delay", "100ms")
    serve.process.terminate()
    serve.process.wait_for_clean_exit()
