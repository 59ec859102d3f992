"""Traces, as a collector receives them over OTLP."""

import secrets
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.cluster import Cluster
from harness.collector import PROMPT_EXPORT_ENV, Collector
from harness.metrics import MetricsPort
from harness.minio import Minio
from harness.polling import wait_for
from harness.repository import BINARY
from harness.serve import ADMIN_ENV, Serve
from harness.wire import send_s3

CLIENT_SPAN = "00f067aa0ba902b7"


def new_trace(sampled=True):
    id = secrets.token_hex(16)
    return id, {"traceparent": f"00-{id}-{CLIENT_SPAN}-0{int(sampled)}"}


def wait_for_paths(collector, trace, *paths):
    try:
        wait_for("the trace", lambda: set(paths) <= collector.paths(trace))
    except TimeoutError as timeout:
        timeout.add_note(f"It has: {sorted(collector.paths(trace))}")
        raise


def traced_serve(sandbox, collector, *flags, env=None):
    env = ADMIN_ENV | PROMPT_EXPORT_ENV | (env or {})
    return Serve(sandbox, "--otlp-endpoint", collector.urls["http"], *flags, env=env)


@pytest.fixture
def collector():
    with Collector() as collector:
        yield collector


@pytest.mark.parametrize("protocol", ["http", "grpc"])
def test_one_trace_leads_from_the_client_through_gateway_raft_and_blockstore(
    collector, sandbox, minio, monkeypatch, protocol
):
    for name, value in (PROMPT_EXPORT_ENV | {"OTEL_EXPORTER_OTLP_HEADERS": "authorization=Bearer%20key"}).items():
        monkeypatch.setenv(name, value)
    flags = ["--otlp-endpoint", collector.urls[protocol], "--otlp-protocol", protocol]
    lake = Cluster(sandbox, minio, flags, flags).lake
    repo, (trace, headers) = lake.new_repository(), new_trace()

    assert send_s3(lake, "PUT", f"/{repo.name}/main/a", headers=headers, body=b"1").status == 200
    answer = repo.send("POST", "/branches/main/commits", json={"message": "m"}, headers=headers)
    assert answer.status == 201

    put, commit = ("varve-gateway: s3 PutObject",), ("varve-gateway: rest commit",)
    write = ("varve-gateway: varve.Metadata/Write", "varve-node: varve.Metadata/Write", "varve-node: raft propose")
    read = ("varve-gateway: varve.Metadata/Read", "varve-node: varve.Metadata/Read")
    wait_for_paths(
        collector,
        trace,
        (*put, "varve-gateway: blockstore upload"),
        (*put, *write),
        (*commit, "varve-gateway: wait for the branch"),
        (*commit, "varve-gateway: commit", *write),
        (*commit, "varve-gateway: commit", *read, "varve-node: raft read index"),
        (*commit, "varve-gateway: commit", *read, "varve-node: state read"),
        (*commit, "varve-gateway: commit", "varve-gateway: blockstore write"),
    )
    spans = {span.name: span for span in collector.trace(trace)}
    top = spans["rest commit"]
    assert (top.parent, top.kind, top.has_failed) == (CLIENT_SPAN, "SPAN_KIND_SERVER", False)
    assert top.attributes == {
        "http.request.method": "POST",
        "http.response.status_code": 201,
        "url.path": f"/api/v1/repositories/{repo.name}/branches/main/commits",
        "client.address": "127.0.0.1",
        "user.name": "admin",
        "varve.request_id": answer.headers["x-request-id"],
    }
    assert spans["raft propose"].attributes["raft.index"] > 0
    assert collector.authorizations == {"Bearer key"}


def test_requests_that_share_a_call_to_the_node_each_have_it_in_their_trace(collector, sandbox):
    repo = traced_serve(sandbox, collector).lake.new_repository()

    def branch(_):
        trace, headers = new_trace()
        repo.call("POST", "/branches", 201, json={"name": trace, "source": "main"}, headers=headers)
        return trace

    def has_shared_a_call():
        with ThreadPoolExecutor(32) as pool:
            traces = list(pool.map(branch, range(64)))
        write = "varve: varve.Metadata/Write"
        for trace in traces:
            wait_for_paths(collector, trace, ("varve: rest createBranch", write, write, "varve: raft propose"))
        entries = {span.attributes.get("raft.index") for span in collector.spans if span.trace in traces} - {None}
        return len(entries) < len(traces)

    wait_for("two requests to share a log entry", has_shared_a_call)


def test_the_client_decides_what_is_sampled_and_otherwise_the_ratio(collector, sandbox):
    serve = traced_serve(sandbox, collector, "--trace-sample-ratio", "0")
    repo, (sampled, yes), (_, no) = serve.lake.new_repository(), new_trace(), new_trace(sampled=False)
    for headers in [yes, no, {}, {"traceparent": "00-nonsense"}, {"traceparent": "é", "tracestate": "," * 9000}]:
        repo.call("GET", "/branches/main", headers=headers)
    serve.process.stop()
    assert {span.trace for span in collector.spans} == {sampled}


def test_traces_begin_only_at_requests_and_jobs_and_the_last_are_sent_at_shutdown(collector, sandbox):
    env = {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.urls["http"], "OTEL_BSP_SCHEDULE_DELAY": "600000"}
    env |= {"OTEL_SERVICE_NAME": "lake", "OTEL_RESOURCE_ATTRIBUTES": "zone=a"}
    port = MetricsPort()
    serve = Serve(sandbox, "--backup-interval", "1s", *port.flags, env=ADMIN_ENV | env)
    repo = serve.lake.new_repository()
    repo.call("GET", "/refs/main/objects/stat", 404, path="absent", note="in-the-query")
    wait_for("a backup", lambda: port.sum("varve_jobs_total", kind="backup"))
    serve.process.stop()

    tops = {span.name for span in collector.spans if not span.parent}
    assert tops == {"rest createRepository", "rest statObject", "job backup"}
    assert not any(span.has_failed or "in-the-query" in str(span) for span in collector.spans)
    assert {(span.service, span.resource["zone"]) for span in collector.spans} == {("lake", "a")}


def test_the_standard_switch_turns_the_standard_endpoint_off(collector, sandbox):
    env = {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.urls["http"], "OTEL_SDK_DISABLED": "true"}
    serve = Serve(sandbox, env=ADMIN_ENV | env)
    serve.lake.rest.call("GET", "/repositories", headers=new_trace()[1])
    serve.process.stop()
    assert collector.spans == []


def test_a_failure_is_marked_and_its_log_line_names_the_trace(collector, sandbox):
    minio = Minio(sandbox)
    serve = traced_serve(sandbox, collector, "--blockstore", minio.new_blockstore(), env=minio.env)
    repo, (trace, headers) = serve.lake.new_repository(), new_trace()
    minio.process.kill()
    answer = repo.send("POST", "/branches/main/objects", path="a", body=b"1", headers=BINARY | headers)
    assert answer.status == 503

    wait_for_paths(collector, trace, ("varve: rest uploadObject", "varve: blockstore upload"))
    failed = {span.name: span for span in collector.trace(trace) if span.has_failed}
    assert failed.keys() == {"rest uploadObject", "blockstore upload"}
    assert "the blockstore is unavailable" in failed["rest uploadObject"].events[0]
    [line] = [line for line in serve.process.log().splitlines() if "a request failed" in line]
    assert line.endswith(f" request_id={answer.headers['x-request-id']} trace_id={trace}")


def test_a_collector_that_is_down_costs_one_warning_and_no_request(sandbox):
    collector, port = Collector(), MetricsPort()
    serve = traced_serve(sandbox, collector, *port.flags)
    repo = serve.lake.new_repository()
    for _ in range(2):
        failed = port.sum("varve_exported_spans_total", outcome="error")
        repo.head()
        wait_for("a failed export", lambda n=failed: port.sum("varve_exported_spans_total", outcome="error") > n)
    assert serve.process.log().count("cannot export traces") == 1

    with collector:
        trace, headers = new_trace()
        repo.call("GET", "/branches/main", headers=headers)
        wait_for_paths(collector, trace, ("varve: rest getBranch",))
        serve.process.wait_until("to say so", lambda: "exporting traces again" in serve.process.log())
