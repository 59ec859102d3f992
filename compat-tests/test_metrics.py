"""The metrics port: what it counts, and that the dashboard, the alerts and the manual agree with it."""

import json
import re
import secrets
import socket
from contextlib import ExitStack
from pathlib import Path

import yaml

from harness.cluster import ENCRYPTION_ENV
from harness.hooks import action, lua
from harness.lake import Lake
from harness.metrics import MetricsPort, Prometheus
from harness.nodes import Nodes
from harness.polling import wait_for
from harness.ports import free_address
from harness.rest import http, status_of
from harness.serve import ADMIN, ADMIN_ENV, Serve
from harness.wire import send_s3

ROOT = Path(__file__).parent.parent
FILES = ROOT / "deploy" / "helm" / "files"
ALERTS = {
    rule["alert"]: rule["expr"] for rule in yaml.safe_load((FILES / "alerts.yaml").read_text())["groups"][0]["rules"]
}
TARGETS = [
    target
    for panel in json.loads((FILES / "dashboard.json").read_text())["panels"]
    for target in panel.get("targets", [])
]


def as_grafana_sends(query):
    return query.replace("$__rate_interval", "1m").replace("$namespace", ".*").replace("$job", ".*")


def test_prometheus_finds_every_metric_of_the_dashboard_the_alerts_and_the_manual(sandbox, minio):
    group, blockstore = Nodes(sandbox), minio.new_blockstore()
    # Nothing listens there. It is enough to have traces on.
    flags = ["--backup-interval", "1s", "--otlp-endpoint", f"http://{free_address()}", "--trace-sample-ratio", "0"]
    gateway = group.add_gateway(blockstore, ENCRYPTION_ENV | ADMIN_ENV | minio.env, flags)
    nodes = {address: MetricsPort(process) for address, process in group.nodes.items()}
    port = MetricsPort(group.gateways[gateway])
    prometheus = Prometheus(sandbox, {"varve-node": list(nodes.values()), "varve-gateway": [port]})
    group.start()
    repo = Lake([gateway], ADMIN, f"{blockstore}/").new_repository()
    repo.read(repo.commit("main", {"a": b"1"} | action("pre-commit", lua("return"))), "a")
    repo.call("GET", "/branches/absent", 404)
    assert port.sum("varve_hook_runs_total", event="pre-commit", outcome="completed") == 1

    queries = [as_grafana_sends(target["expr"]) for target in TARGETS]
    names = {name for query in [*queries, *ALERTS.values()] for name in re.findall(r"(\w+)\{", query)}
    assert len(queries) > 25
    assert len(names) > 25
    for query in [*names, *queries]:
        wait_for(f"data for {query}", lambda query=query: prometheus.query(query))
    for target, query in zip(TARGETS, queries, strict=True):
        assert (
            set(re.findall(r"\{\{(\w+)", target.get("legendFormat", ""))) <= prometheus.query(query)[0]["metric"].keys()
        )

    exposed = {name for one in [port, *nodes.values()] for name in re.findall(r"# TYPE (varve_\w+)", one.text())}
    manual = (ROOT / "docs" / "observability.md").read_text()
    assert set(re.findall(r"`(varve_\w+)`", manual)) == exposed
    assert set(re.findall(r"`(Varve[A-Z]\w+)`", manual)) == ALERTS.keys()

    def wait_for_alerts(*expected):
        watched = ["VarveNoLeader", "VarveMemberUnreachable", "VarveGatewayNotReady", "VarveTargetDown", "VarveAlarm"]
        wait_for(
            f"just {expected}", lambda: {name for name in watched if prometheus.query(ALERTS[name])} == set(expected)
        )

    wait_for_alerts()
    first, second = group.followers()
    group.nodes[first].kill()
    wait_for_alerts("VarveMemberUnreachable", "VarveTargetDown")
    wait_for("the lag to show", lambda: nodes[group.leader()].sum("varve_raft_member_lag_entries", member=first))
    group.nodes[second].kill()
    wait_for_alerts("VarveNoLeader", "VarveGatewayNotReady", "VarveTargetDown")
    group.kill()


def test_the_figures_follow_what_is_done(sandbox):
    port = MetricsPort()
    serve = Serve(sandbox, *port.flags, "--backup-interval", "1h")
    repo = serve.lake.new_repository()
    repo.branch("other")
    for path in "abc":
        serve.lake.s3.put_object(**repo.at(f"main/{path}"), Body=b"1")
    wait_for("the staged changes", lambda: port.sum("varve_staged_changes") == 3)
    assert (port.sum("varve_repositories"), port.sum("varve_branches")) == (1, 2)
    assert port.sum("varve_requests_total", api="s3", operation="PutObject", status="200") == 3
    assert port.sum("varve_request_duration_seconds_count", operation="PutObject") == 3
    assert port.sum("varve_blockstore_calls_total", operation="upload", outcome="ok") == 3
    assert port.sum("varve_raft_fsync_duration_seconds_count") >= 3
    assert (port.sum("varve_raft_is_leader"), port.sum("varve_backup_interval_seconds")) == (1, 3600)

    commit = repo.commit("main")
    wait_for("the commit to empty staging", lambda: port.sum("varve_staged_changes") == 0)
    serve.process.stop()
    serve.start()
    for expected in [(0, 1), (1, 1)]:
        repo.stat(commit, "a")
        found = tuple(
            port.sum("varve_cache_lookups_total", cache="tree", outcome=outcome) for outcome in ["hit", "miss"]
        )
        assert found == expected
    assert port.sum("varve_tree_cache_bytes") > 0


def test_no_request_can_add_a_label_of_its_own(sandbox):
    port, word = MetricsPort(), f"w{secrets.token_hex(4)}"
    lake = Serve(sandbox, *port.flags).lake
    repo = lake.new_repository(word)
    repo.branch(word)
    repo.commit(word, {word: b"1"})
    for method in ["GET", word.upper()]:
        lake.rest.send(method, f"/{word}")
        repo.send(method, f"/branches/{word}")
        send_s3(lake, method, f"/{word}/{word}/{word}?x-id={word}")
        http.request(method, f"{lake.url}/{word}")
    lake.rest.call("GET", "/setup_lakefs")
    assert word not in port.text().lower()
    assert port.sum("varve_requests_total", api="rest", operation="unknown") == 3
    assert port.sum("varve_requests_total", operation="getSetupState") == 1


def test_the_port_has_nothing_else_and_outlasts_silent_clients(sandbox):
    port = MetricsPort()
    serve = Serve(sandbox, *port.flags)
    assert [status_of(port.address, path) for path in ["/_health", "/api/v1/healthcheck", "/"]] == [200, 404, 404]
    assert status_of(serve.address, "/metrics") == 403
    with ExitStack() as silent:
        host, number = port.address.split(":")
        for _ in range(200):
            silent.enter_context(socket.create_connection((host, int(number))))
        assert port.is_ready()
