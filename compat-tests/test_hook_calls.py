"""Webhooks and Airflow: what they send, where they may send it, and what is kept of their secrets."""

import base64
import json
import socket
from urllib.parse import quote

import pytest

from harness.hooks import attempt, error_of, hook, lua, output_of, webhook
from harness.serve import ADMIN_ENV, Serve

SECRET = "s3cr/et +é&x"
PLAIN_SECRET = "t0ken-kept-apart"
ENV = {"LAKEFSACTION_ODD": SECRET, "LAKEFSACTION_PLAIN": PLAIN_SECRET + "\n", "OTHER": "not for hooks"}
DAG_RUNS = "/airflow/api/v1/dags/my%20dag/dagRuns"


@pytest.fixture(scope="module")
def closed_port():
    """Bound, so that nothing else takes it, and not listening."""
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{holder.getsockname()[1]}"


@pytest.fixture(scope="module")
def serve(module_sandbox, allowed, closed_port):
    flags = ["--hook-allowed-hosts", f"{allowed.url.removeprefix('http://')},{closed_port}", "--log-requests"]
    return Serve(module_sandbox, *flags, env=ADMIN_ENV | ENV | {"VARVE_LOG": "debug"})


@pytest.fixture
def repo(serve, allowed):
    allowed.requests.clear()
    allowed.answers.clear()
    return serve.lake.new_repository()


def test_a_webhook_sends_its_parameters_and_headers(repo, allowed):
    query, headers = {"one": "a b&c", "list": ["1", "é"]}, {"X-Team": "data", "Content-Type": "text/plain"}
    output = output_of(repo, webhook(f"{allowed.url}/check?given=1", query_params=query, headers=headers))
    (request,) = allowed.requests
    assert (request.method, request.path) == ("POST", "/check")
    assert request.query == {"given": ["1"], "one": ["a b&c"], "list": ["1", "é"]}
    assert (request.headers["X-Team"], request.headers.get_all("Content-Type")) == ("data", ["application/json"])
    assert (request.json["action_name"], request.json["hook_id"]) == ("check", "call")
    assert len(request.json["event_time"]) == len("2026-12-01T10:00:00Z")
    assert request.body.decode() in output
    assert "Response:\n200 OK" in output


def test_a_webhooks_refusal_brings_its_message(repo, allowed, closed_port):
    allowed.answers["/"] = lambda _: (422, b"row 7 has no id\n", [])
    assert error_of(repo, webhook(allowed.url)) == "webhook request failed (status code: 422): row 7 has no id"
    allowed.answers["/"] = lambda _: (400, b"x" * 5_000_000, [])
    run, output = attempt(repo, webhook(allowed.url))
    assert len(run["error"]) < 5000 < len(output) < 100_000
    assert "Connection refused" in error_of(repo, webhook(f"http://{closed_port}"))
    with allowed.holding("/slow"):
        assert error_of(repo, webhook(f"{allowed.url}/slow", timeout="200ms")).endswith("it timed out")


def airflow(url, **properties):
    required = {"dag_id": "my dag", "username": "etl", "password": "{{ ENV.LAKEFSACTION_ODD }}"}
    return hook("airflow", "dag", url=f"{url}/airflow/", **(required | properties))


CALLERS = {
    "webhook": lambda url: webhook(f"{url}/"),
    "airflow": airflow,
    "net/http": lambda url: lua(f'require("net/http").request("{url}/")'),
    "s3": lambda url: lua(f'require("aws").s3_client("id", "secret", "", "{url}").put_object("b", "k", "")'),
}


@pytest.mark.parametrize("caller", CALLERS)
def test_no_call_or_redirect_goes_to_a_host_that_is_not_allowed(repo, allowed, receiver, caller):
    refusal = f"{receiver.url.removeprefix('http://')} is not among the gateway's --hook-allowed-hosts"
    assert refusal in error_of(repo, CALLERS[caller](receiver.url))
    for path in ["/", DAG_RUNS, "/b/k"]:
        allowed.answers[path] = lambda _: (307, b"", [("Location", "/hop")])
    allowed.answers["/hop"] = lambda _: (302, b"", [("Location", receiver.url)])
    assert f"a redirect was not followed: {refusal}" in error_of(repo, CALLERS[caller](allowed.url))
    assert (len(allowed.requests), receiver.requests) == (2, [])


def test_an_allowed_redirect_is_followed_but_not_for_ever(repo, allowed):
    allowed.answers["/old"] = lambda _: (307, b"", [("Location", "/new")])
    output_of(repo, webhook(f"{allowed.url}/old"))
    assert (allowed.requests[1].body, allowed.requests[1].headers["Referer"]) == (allowed.requests[0].body, None)
    allowed.answers["/new"] = allowed.answers["/old"]
    assert "more than 10" in error_of(repo, webhook(f"{allowed.url}/old"))


def test_by_default_no_host_is_allowed(sandbox, receiver):
    assert "--hook-allowed-hosts" in error_of(Serve(sandbox).lake.new_repository(), webhook(receiver.url))
    assert receiver.requests == []


def test_secrets_are_sent_and_never_kept(serve, repo, allowed, closed_port):
    def echo(request):
        return 400, json.dumps([request.query, dict(request.headers)], ensure_ascii=False).encode(), []

    allowed.answers = dict.fromkeys([f"/{PLAIN_SECRET}", DAG_RUNS], echo)
    odd, plain = "{{ ENV.LAKEFSACTION_ODD }}", "{{ENV.LAKEFSACTION_PLAIN}}"
    leaky = """
    print(args.odd, require("encoding/json").marshal(args), require("encoding/base64").encode(args.odd))
    error(args.list[1])
    """
    hooks = [
        webhook(f"{allowed.url}/{plain}", query_params={"key": f"<{odd}>"}, headers={"X-Key": f"Bearer {plain}"}),
        airflow(allowed.url),
        webhook(f"http://{closed_port}/{odd}", query_params={"key": odd}),
        lua(leaky, args={"odd": odd, "list": [plain]}),
    ]
    kept = [json.dumps(attempt(repo, one), ensure_ascii=False) for one in hooks]
    sent, login = allowed.requests[0], base64.b64encode(f"etl:{SECRET}".encode()).decode()
    assert (sent.query, sent.headers["X-Key"]) == ({"key": [f"<{SECRET}>"]}, f"Bearer {PLAIN_SECRET}")
    assert allowed.requests[1].headers["Authorization"] == f"Basic {login}"
    assert all("*******" in text for text in kept)
    everything = "".join([*kept, serve.process.log(), json.dumps(serve.lake.rest.results("/audit"))])
    for trace in ["s3cr", "t0ken", quote("é&x"), login[:16], base64.b64encode(SECRET.encode()).decode()[:8]]:
        assert trace not in everything


@pytest.mark.parametrize("name", ["OTHER", "VARVE_ADMIN_SECRET_ACCESS_KEY", "LAKEFSACTION_ABSENT"])
def test_only_variables_with_the_prefix_can_be_named(repo, allowed, name):
    cause = "is not set for the gateway" if "ABSENT" in name else "--hook-env-prefix"
    assert cause in error_of(repo, webhook(allowed.url, headers={"X": f"{{{{ ENV.{name} }}}}"}))
    assert cause in error_of(repo, lua("print(args.x)", args={"x": f"{{{{ ENV.{name} }}}}"}))
    assert allowed.requests == []


@pytest.mark.parametrize("prefix", ["", "V", "VARVE_", "VARVE_ENC"])
def test_the_prefix_cannot_take_in_varves_own_secrets(sandbox, prefix):
    assert "Varve's own variables" in sandbox.run_varve(["serve", f"--hook-env-prefix={prefix}"], {}).stderr


class Airflow:
    """Gives the states in turn, and the last one from then on. A number is a status."""

    def __init__(self, server, *states, start=200):
        self.server, self.states = server, list(states)
        server.answers[DAG_RUNS] = lambda request: self.start(request, start)

    def start(self, request, status):
        self.server.answers[f"{DAG_RUNS}/{request.json['dag_run_id']}"] = self.state
        return status, b'{"detail": "as it is"}', []

    def state(self, _):
        state = self.states.pop(0) if len(self.states) > 1 else self.states[0]
        return (state, b"", []) if isinstance(state, int) else (200, json.dumps({"state": state}).encode(), [])


def test_airflow_gets_the_event_in_its_dags_configuration(repo, allowed):
    Airflow(allowed, "failed")
    run, _ = attempt(repo, airflow(allowed.url, dag_conf={"table": "sales", "days": [1, 2]}))
    (request,) = allowed.requests
    assert (run["status"], request.json["dag_run_id"]) == ("completed", f"lakeFS_hook_dag_{run['run_id']}")
    conf = request.json["conf"]
    assert (conf.pop("lakeFS_event")["source_ref"], conf) == (run["commit_id"], {"table": "sales", "days": [1, 2]})


def test_a_hook_can_wait_for_its_dag(repo, allowed):
    waiting = airflow(allowed.url, wait_for_dag=True)
    Airflow(allowed, "queued", 502, "running", "success")
    assert output_of(repo, waiting).endswith("The DAG's state is running\nThe DAG's state is success\n")
    Airflow(allowed, "running", "failed")
    assert error_of(repo, waiting) == "airflow hook DAG failed"
    Airflow(allowed, 403)
    assert error_of(repo, waiting) == "airflow hook request failed (status code: 403)"
    Airflow(allowed, "running")
    assert (
        error_of(repo, airflow(allowed.url, wait_for_dag=True, timeout="300ms")) == "the DAG did not end within 300ms"
    )


def test_a_dag_run_that_an_earlier_try_started_counts(repo, allowed):
    Airflow(allowed, "success", start=409)
    output_of(repo, airflow(allowed.url, wait_for_dag=True))
    Airflow(allowed, 404, start=409)
    assert error_of(repo, airflow(allowed.url)).endswith('(status code: 409): {"detail": "as it is"}')
