"""The limits on action files, and on what their hooks send and say."""

from contextlib import suppress

import pytest

from harness.hooks import (
    ALLOWED,
    FOLDER,
    action,
    error_of,
    hook,
    lua,
    output_of,
    refused_commit,
    runs,
    webhook,
)
from harness.http_server import LoopbackServer, QuietHandler
from harness.polling import wait_for
from harness.serve import ADMIN_ENV, Serve

# It is only read: no test that uses it merges.
UNUSED = "post-merge"
PASS = lua("return")


@pytest.fixture(scope="module")
def serve(module_sandbox):
    return Serve(module_sandbox, *ALLOWED, env=ADMIN_ENV | {"LAKEFSACTION_LARGE": "s" * (64 << 10)})


@pytest.fixture
def repo(serve):
    return serve.lake.new_repository()


def file_of(size):
    return {path: text.ljust(size, b"#") for path, text in action(UNUSED, PASS).items()}


def globs_of(characters):
    globs = [f"{start:04}".ljust(128, "x")[: characters - start] for start in range(0, characters, 128)]
    return action(UNUSED, PASS, branches=globs)


def pairs_of(field):
    """A pair counts 4 bytes more than its name and value."""
    return lambda size: action(UNUSED, webhook("http://127.0.0.1/", **{field: {"k": "v" * (size - 5)}}))


# The limit, words of the refusal, and a file of any size.
LIMITS = {
    "file": (256 << 10, "at most 256 KiB", file_of),
    "globs": (4096, "past 4096 characters", globs_of),
    "query": (64 << 10, "past 64 KiB", pairs_of("query_params")),
    "headers": (64 << 10, "past 64 KiB", pairs_of("headers")),
    "name": (
        256,
        "2 to 256",
        lambda size: {f"{FOLDER}a.yaml": next(iter(action(UNUSED, PASS, name="n" * size).values()))},
    ),
    "id": (256, "2 to 256", lambda size: action(UNUSED, lua("return", "i" * size))),
    "hooks": (1000, "the limit is 1000", lambda count: action(UNUSED, *(lua("return", f"h{n}") for n in range(count)))),
}


@pytest.mark.parametrize("name", LIMITS)
def test_the_limit_is_accepted_and_one_more_is_refused(repo, name):
    limit, cause, files = LIMITS[name]
    assert cause in refused_commit(repo, "main", files(limit + 1))
    repo.commit("main", files(limit))


def test_aliases(repo):
    def aliased(count):
        """YAML writes each repeat of one list as an alias."""
        return action(UNUSED, lua("return", args={"copies": [["x" * (100 << 10)]] * count}))

    assert "too large, with its aliases written out" in refused_commit(repo, "main", aliased(11))
    repo.commit("main", aliased(9))


def test_the_secrets_of_a_hook(repo):
    def naming(count):
        return lua("return", args={f"a{number}": "{{ ENV.LAKEFSACTION_LARGE }}" for number in range(count)})

    output_of(repo, naming(16))
    assert "may have 1 MiB in all" in error_of(repo, naming(17))


def test_a_script_at_a_path(repo):
    script = b'print("ran") --'
    repo.commit("main", {"most.lua": script.ljust(4 << 20), "more.lua": script.ljust((4 << 20) + 1)})
    assert "ran" in output_of(repo, hook("lua", "script", script_path="most.lua"))
    assert "larger than 4 MiB" in error_of(repo, hook("lua", "script", script_path="more.lua"))


def test_the_url_and_headers_of_a_scripts_request(repo, receiver):
    script = 'require("net/http").request(args.url .. ("x"):rep(4 * 2^20))'
    assert "at most 4 MiB" in error_of(repo, lua(script, args={"url": f"{receiver.url}/"}))
    assert receiver.requests == []


def test_a_message_is_cut(repo):
    assert 4000 < error_of(repo, lua('error(("x"):rep(5000))')).count("x") <= 4096


def test_a_runs_message_is_cut(repo):
    failing = [action("pre-commit", lua('error(("x"):rep(4000))'), name=name) for name in ["one", "two", "three"]]
    refused_commit(repo, "main", failing[0] | failing[1] | failing[2])
    assert 8000 <= runs(repo)[0]["error"].count("x") <= 8192


def test_only_the_start_of_an_answer_is_logged(repo, receiver):
    receiver.answers["/"] = lambda _: (200, b"#" * (2 << 20), [])
    assert output_of(repo, webhook(f"{receiver.url}/")).count("#") == 64 << 10


def test_an_endless_answer_is_not_waited_for(repo):
    class Endless(QuietHandler):
        def do_POST(self):
            self.send_response(200)
            self.end_headers()
            with suppress(ConnectionError):
                while True:
                    self.wfile.write(b"#" * (64 << 10))

    server = LoopbackServer(Endless)
    server.start()
    try:
        assert "200 OK" in output_of(repo, webhook(server.url))
    finally:
        server.stop()


def test_a_condition(repo):
    """Each `!` is one term."""
    assert "must be success()" in refused_commit(repo, "main", action(UNUSED, lua("return", when="!" * 200 + "true")))
    repo.commit("main", action(UNUSED, lua("return", when="!" * 199 + "true")))


def test_post_hooks_of_one_repository_beyond_the_limit_wait(serve, repo, receiver):
    other = serve.lake.new_repository()
    repo.commit("main", action("post-create-tag", webhook(f"{receiver.url}/held")))
    other.commit("main", action("post-create-tag", webhook(f"{receiver.url}/other")))
    with receiver.holding("/held"):
        for number in range(17):
            repo.tag(f"t{number}")
        receiver.got(16, "/held")
        other.tag("later")
        receiver.got(1, "/other")
        assert len(receiver.got(16, "/held")) == 16
    wait_for("every run", lambda: [run["status"] for run in runs(repo)] == ["completed"] * 17)


@pytest.mark.long
def test_post_hooks_of_a_gateway_beyond_the_limit_wait(serve, receiver):
    repos = [serve.lake.new_repository() for _ in range(9)]
    with receiver.holding("/held"):
        for repo in repos:
            repo.commit("main", action("post-create-tag", webhook(f"{receiver.url}/held")))
            for number in range(16):
                repo.tag(f"t{number}")
        assert len(receiver.got(128)) == 128
    receiver.got(9 * 16)


def test_a_condition_that_is_too_long_is_called_that(repo):
    long = " || ".join(["success()"] * 101)
    assert "at most 200" in refused_commit(repo, "main", action("post-merge", lua("return", when=long)))
