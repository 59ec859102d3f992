"""The Compose file's services work together.

There is no Docker engine to run them in. So Compose itself resolves the file, and each service runs as a process, with
the real HAProxy and MinIO, a loopback address in place of its name, and a directory in place of its volume.
"""

import json
import os
import re
from pathlib import Path

from harness import chart, environment
from harness.lake import Lake
from harness.polling import wait_for
from harness.rest import status_of
from harness.s3 import Keys
from harness.workload import Workload
from k8s import host


def start(sandbox, name, service, addresses):
    def with_addresses(text):
        text = re.sub(r"[\w-]+(?=:\d{4}\b)", lambda found: addresses.get(found[0], found[0]), text)
        return text.replace("0.0.0.0", addresses[name])

    [volume] = service.get("volumes", [None])
    stand_in = sandbox.directory / name
    if volume and volume["type"] == "bind":
        stand_in.write_text(with_addresses(Path(volume["source"]).read_text()))

    def translated(text):
        return with_addresses(text.replace(volume["target"], str(stand_in)) if volume else text)

    command = [translated(word) for word in (service.get("entrypoint") or []) + (service.get("command") or [])]
    env = {variable: translated(value) for variable, value in service.get("environment", {}).items()}
    if service["image"].startswith("varve:"):
        process = sandbox.add_varve(name, command, env)
    else:
        path = f"{Path(environment.minio_binary()).parent}:{os.environ['PATH']}"
        process = sandbox.add_dependency(name, command, env | {"PATH": path, "HOME": str(sandbox.directory)})
    process.start()
    return process


def test_clients_write_through_the_load_balancer_while_each_gateway_restarts(sandbox):
    file = chart.DEPLOY / "compose" / "compose.yaml"
    services = json.loads(host.output_of("docker-compose", "--file", file, "config", "--format", "json"))["services"]
    addresses = {name: f"127.0.1.{number}" for number, name in enumerate(services, 1)}
    [port] = services["load-balancer"]["ports"]
    assert port["host_ip"] == "127.0.0.1"
    assert [name for name, service in services.items() if "ports" in service] == ["load-balancer"]

    # Nothing here restarts a gateway that starts before MinIO.
    minio = start(sandbox, "minio", services.pop("minio"), addresses)
    minio.wait_until("to be ready", lambda: status_of(f"{addresses['minio']}:9000", "/minio/health/cluster") == 200)
    in_order = sorted(services, key=lambda name: "depends_on" in services[name])
    processes = {name: start(sandbox, name, services[name], addresses) for name in in_order}
    address = f"{addresses['load-balancer']}:{port['target']}"
    env = services["gateway-1"]["environment"]
    lake = Lake([address] * 2, Keys(env["VARVE_ADMIN_ACCESS_KEY_ID"], env["VARVE_ADMIN_SECRET_ACCESS_KEY"]), "")

    def wait_until_ready(name):
        processes[name].wait_until("to be ready", lambda: status_of(f"{addresses[name]}:8000", "/_ready") == 200)

    for name in ["gateway-1", "gateway-2", "load-balancer"]:
        wait_until_ready(name)
    wait_for("the load balancer", lambda: lake.rest.send("GET", "/repositories").status == 200)
    with Workload(lake, lake.new_repository(), light=True) as workload:
        for name in ["gateway-1", "gateway-2"]:
            workload.wait_for_progress()
            processes[name].stop()
            processes[name].start()
            wait_until_ready(name)
        workload.wait_for_progress()
    assert workload.errors == []
    workload.check_nothing_lost()
