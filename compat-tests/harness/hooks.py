"""Action files, the runs that they make, and a server for their hooks to call."""

import json
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from email.message import Message
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, urlsplit

import yaml

from harness.http_server import LoopbackServer, QuietHandler
from harness.polling import DEADLINE_SECONDS, wait_for
from harness.repository import Repository

ALLOWED = ("--hook-allowed-hosts", "127.0.0.1")
FOLDER = "_lakefs_actions/"

Hook = dict[str, object]
Files = dict[str, bytes | None]


def lua(script: str, id: str = "script", when: object = None, **properties: object) -> Hook:
    return hook("lua", id, when, script=script, **properties)


def webhook(url: str, id: str = "call", when: object = None, **properties: object) -> Hook:
    return hook("webhook", id, when, url=url, **properties)


def hook(kind: str, id: str, when: object = None, **properties: object) -> Hook:
    return {"id": id, "type": kind, "properties": properties} | ({} if when is None else {"if": when})


def action(events: str, *hooks: Hook, name: str = "check", branches: list[str] | None = None) -> Files:
    """The file, ready to be committed. `events` are separated by spaces."""
    on = {event: {"branches": list(branches)} if branches else None for event in events.split()}
    return {f"{FOLDER}{name}.yaml": yaml.safe_dump({"name": name, "on": on, "hooks": list(hooks)}).encode()}


def stage(repo: Repository, branch: str, files: Files) -> None:
    for path, data in files.items():
        repo.delete(branch, path) if data is None else repo.upload(branch, path, data)


def refused_commit(repo: Repository, branch: str, files: Files | None = None, **fields: object) -> str:
    """Requires a 412 that leaves the head, and returns its message."""
    stage(repo, branch, files or {})
    head, body = repo.head(branch), {"message": "change", "allow_empty": True} | fields
    message = repo.call("POST", f"/branches/{branch.replace('/', '%2F')}/commits", 412, json=body)["message"]
    assert repo.head(branch) == head
    return str(message)


def runs(repo: Repository, count: int = 0, **query: object) -> list[Any]:
    """Waits until there are `count` at least."""
    wait_for(f"{count} runs", lambda: len(repo.results("/actions/runs", **query)) >= count)
    return repo.results("/actions/runs", **query)


def outputs(repo: Repository, run: Any) -> dict[str, str]:
    """By the hook's id."""
    route = f"/actions/runs/{run['run_id']}/hooks"
    return {
        found["hook_id"]: repo.call("GET", f"{route}/{found['hook_run_id']}/output").decode(errors="replace")
        for found in repo.results(route)
    }


def attempt(repo: Repository, the_hook: Hook) -> tuple[Any, str]:
    """Runs a hook once, as the pre-commit hook of an empty commit to a new branch. Returns its run and its output."""
    branch = f"try-{len(repo.results('/branches'))}"
    repo.branch(branch)
    stage(repo, branch, action("pre-commit", the_hook))
    answer = repo.send("POST", f"/branches/{branch}/commits", json={"message": "try"})
    assert answer.status in (201, 412), answer.data
    (run,) = runs(repo, branch=branch)
    assert (run["status"] == "completed") == (answer.status == 201)
    assert answer.status == 201 or answer.json()["message"].endswith(run["error"])
    return run, outputs(repo, run)[str(the_hook["id"])]


def output_of(repo: Repository, the_hook: Hook) -> str:
    run, output = attempt(repo, the_hook)
    assert run["status"] == "completed", output
    return output


def error_of(repo: Repository, the_hook: Hook) -> str:
    """The hook's own message."""
    run, output = attempt(repo, the_hook)
    assert run["status"] == "failed", output
    return str(run["error"].partition(f"hook '{the_hook['id']}': ")[2])


def children(pid: int) -> list[int]:
    """The processes that a gateway has started."""

    def parent(stat: Path) -> int | None:
        try:
            return int(stat.read_text().rpartition(") ")[2].split()[1])
        except (OSError, IndexError):
            return None

    return [int(stat.parent.name) for stat in Path("/proc").glob("[0-9]*/stat") if parent(stat) == pid]


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    query: dict[str, list[str]]
    headers: Message
    body: bytes

    @property
    def json(self) -> Any:
        return json.loads(self.body)


# A status, a body, and headers.
Answer = tuple[int, bytes, list[tuple[str, str]]]
OK: Answer = (200, b"", [])


class Receiver:
    """Records every request, and answers 200 unless `answers` has something for its path."""

    def __init__(self) -> None:
        self.requests: list[Request] = []
        self.answers: dict[str, Callable[[Request], Answer]] = {}
        receiver = self

        class Handler(QuietHandler):
            def respond(self) -> None:
                url, body = urlsplit(self.path), self.rfile.read(int(self.headers.get("Content-Length", 0)))
                request = Request(self.command, url.path, parse_qs(url.query), self.headers, body)
                receiver.requests.append(request)
                status, body, headers = receiver.answers.get(url.path, lambda _: OK)(request)
                try:
                    self.send_response(status)
                    for header in [*headers, ("Content-Length", str(len(body)))]:
                        self.send_header(*header)
                    self.end_headers()
                    self.wfile.write(body)
                except ConnectionError:
                    pass

            do_GET = do_POST = do_PUT = respond

        self._server = LoopbackServer(Handler)
        self.url = self._server.url
        self._server.start()

    def close(self) -> None:
        self._server.stop()

    def got(self, count: int, path: str | None = None) -> list[Request]:
        """Waits until there are `count` at least."""

        def enough() -> list[Request]:
            found = [request for request in self.requests if path in (None, request.path)]
            return found if len(found) >= count else []

        return wait_for(f"{count} calls", enough)

    @contextmanager
    def holding(self, path: str) -> Iterator[None]:
        """Requests for the path get their answer when the block ends."""
        release = threading.Event()
        self.answers[path] = lambda _: OK if release.wait(DEADLINE_SECONDS) else (504, b"", [])
        try:
            yield
        finally:
            release.set()
