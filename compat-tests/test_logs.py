"""Text and JSON logs, and the request ids in them."""

import json
from datetime import datetime

from harness.serve import Serve
from harness.wire import send_s3


def test_every_line_is_json_and_a_request_has_the_id_of_its_answer(sandbox):
    serve = Serve(sandbox, "--log-format", "json", "--log-requests")
    repo = serve.lake.new_repository()
    rest = repo.send("GET", "/refs/main/objects/stat", path="in-the-query")
    s3 = send_s3(serve.lake, "PUT", f"/{repo.name}/main/a%22%0Ab", body=b"1")
    serve.process.stop()

    lines = [json.loads(line) for line in serve.process.log().splitlines()]
    assert all(datetime.fromisoformat(line["time"]) and line["level"] == "INFO" for line in lines)
    assert {"leading", "request", "stopping"} <= {line["message"] for line in lines}
    by_id = {line.get("request_id"): line for line in lines}
    fields = ["api", "operation", "status", "method", "path", "user", "source"]
    assert [
        [by_id[id][field] for field in fields] for id in [rest.headers["x-request-id"], s3.headers["x-amz-request-id"]]
    ] == [
        ["rest", "statObject", 404, "GET", f"{repo.base}/refs/main/objects/stat", "admin", "127.0.0.1"],
        ["s3", "PutObject", 200, "PUT", f"/{repo.name}/main/a%22%0Ab", "admin", "127.0.0.1"],
    ]
    assert "in-the-query" not in serve.process.log()
    assert "/_ready" not in serve.process.log()


def test_last_words_are_json_too(sandbox):
    (sandbox.directory / "taken").mkdir()
    (sandbox.directory / "taken" / "notes").touch()
    result = sandbox.run_varve(
        ["serve", "--data-dir", "taken", "--listen", "127.0.0.1:0"], {"VARVE_LOG_FORMAT": "json"}
    )
    line = json.loads(result.stderr)
    assert (result.returncode, line["level"]) == (1, "ERROR")
    assert "is not a Varve data directory" in line["message"]


def test_work_in_another_task_keeps_the_id_and_requests_are_not_logged_unasked(sandbox):
    serve = Serve(sandbox)
    serve.process.stop()
    serve.process.env = serve.process.env | {"VARVE_LOG": "varve_engine::landing=debug"}
    serve.start()
    repo = serve.lake.new_repository()
    answer = repo.send("POST", "/branches/main/commits", json={"message": "m", "allow_empty": True})
    [landed] = [line for line in serve.process.log().splitlines() if 'step="landed"' in line]
    assert landed.endswith(f" request_id={answer.headers['x-request-id']}")
    assert "createRepository" not in serve.process.log()
