"""What a script cannot do, and whose rights it has."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness.hooks import (
    ALLOWED,
    FOLDER,
    action,
    attempt,
    children,
    error_of,
    hook,
    lua,
    output_of,
    outputs,
    refused_commit,
    runs,
    stage,
    webhook,
)
from harness.polling import wait_for
from harness.racing import at_once
from harness.serve import Serve
from harness.users import Users, arn, deny

LIMITS = ("--hook-memory-mib", "16", "--hook-output-mib", "1")
LATE = "the script ran for longer than --hook-timeout, 500ms"


@pytest.fixture(scope="module")
def serve(module_sandbox):
    return Serve(module_sandbox, *ALLOWED, *LIMITS, "--hook-processes", "2")


@pytest.fixture(scope="module")
def hasty(module_sandbox):
    return Serve(module_sandbox, *ALLOWED, "--hook-timeout", "500ms", name="hasty")


@pytest.fixture
def repo(serve):
    return serve.lake.new_repository()


def calling(receiver, then=""):
    return lua(f'require("net/http").request("{receiver.url}/hold") {then}')


ENDLESS = {
    "loop": "while true do end",
    "pcall": "while true do pcall(function() while true do end end) end",
    "finalizer": "setmetatable({}, {__gc = function() while true do end end}) collectgarbage()",
    "pattern": 'string.find(("a"):rep(99999), (".-"):rep(20) .. "b")',
    "sleep": 'require("time").sleep(1e18)',
}


@pytest.mark.parametrize("kind", ENDLESS)
def test_a_script_that_never_ends_is_killed(hasty, kind):
    repo = hasty.lake.new_repository()
    assert error_of(repo, lua(ENDLESS[kind])) == LATE
    assert children(hasty.process.pid) == []
    repo.commit("main", {"f": b"1"})


def test_a_call_that_hangs_counts_toward_the_time(hasty, receiver):
    with receiver.holding("/hold"):
        assert error_of(hasty.lake.new_repository(), calling(receiver)) == LATE


GREEDY = {
    "table": ("local t = {} for i = 1, 1e9 do t[i] = i .. '' end", "--hook-memory-mib"),
    "string": ("local s = ('x'):rep(1e9)", "--hook-memory-mib"),
    "library": ("local s = ('x'):rep(99999) require('strings').replace(s, 'x', s, -1)", "--hook-memory-mib"),
    "recursion": ("local function f() return 1 + f() end f()", ""),
    "cycle": ("local t = {} t.t = t require('encoding/json').marshal(t)", "a table holds itself"),
    "download": ("require('lakefs').get_object(action.repository_id, 'main', 'large')", "--hook-memory-mib"),
    "output": ("while true do print(('x'):rep(999)) end", "--hook-output-mib"),
    "message": ("error(('x'):rep(3e6))", "xxx…"),
}


@pytest.mark.parametrize("kind", GREEDY)
def test_a_greedy_script_fails_and_harms_nothing(serve, repo, kind):
    script, cause = GREEDY[kind]
    if kind == "download":
        repo.upload("main", "large", bytes(17 << 20))
    run, output = attempt(repo, lua(script))
    assert run["status"] == "failed"
    assert cause in run["error"]
    assert len(output) < (1 << 20) + 8192
    assert (children(serve.process.pid), output_of(repo, lua("print('fine')"))) == ([], "fine\n")


def test_a_script_can_use_nearly_all_of_its_memory(repo):
    repo.upload("main", "large", bytes(14 << 20))
    script = """
    print(#select(2, require("lakefs").get_object(action.repository_id, "main", "large")))
    collectgarbage()
    local all = {} while collectgarbage("count") < 12 * 1024 do all[#all + 1] = {} end
    """
    assert output_of(repo, lua(script)) == f"{14 << 20}\n"


def test_lua_has_nothing_that_reaches_outside(repo):
    script = """
    print(_VERSION, io, os, dofile, loadfile, loadstring, package.loadlib, package.searchers, next(debug, "traceback"))
    for _, name in ipairs({"io", "os", "../io", "/etc/passwd"}) do print(select(2, pcall(require, name))) end
    print(load(string.dump(function() end), "dumped", "b"))
    print(load("return x", "text", "t", {x = 7})())
    setmetatable({}, {__gc = function() while true do end end})
    """
    assert output_of(repo, lua(script)).splitlines() == [
        "Lua 5.2" + "\tnil" * 8,
        *(f"module '{name}' not found" for name in ["io", "os", "../io", "/etc/passwd"]),
        "nil\tattempt to load a binary chunk (mode is 't')",
        "7",
    ]
    repo.commit("main", {"compiled": b"\x1bLua"})
    assert "binary chunk" in error_of(repo, hook("lua", "dumped", script_path="compiled"))


def test_a_scripts_process_has_no_environment_files_or_system_calls(serve, repo, receiver):
    with ThreadPoolExecutor() as pool:
        with receiver.holding("/hold"):
            running = pool.submit(output_of, repo, calling(receiver))
            receiver.got(1)
            (process,) = (Path(f"/proc/{pid}") for pid in children(serve.process.pid))
            variables = [line.split(b"=")[0] for line in (process / "environ").read_bytes().split(b"\0")]
            assert set(variables) <= {b"", b"LD_LIBRARY_PATH", b"_RJEM_MALLOC_CONF"}
            assert len(os.listdir(process / "task")) == 2
            assert sorted(os.listdir(process / "fd")) == ["0", "1", "2"]
            filters, own = (
                int((it / "status").read_text().split("Seccomp_filters:")[1].split()[0])
                for it in [process, Path("/proc/self")]
            )
            assert filters == own + 1
        running.result()


def test_a_script_ends_with_its_gateway(sandbox, receiver):
    serve = Serve(sandbox, *ALLOWED)
    serve.lake.new_repository().commit("main", action("post-commit", calling(receiver, ENDLESS["loop"])))
    receiver.got(1)
    (pid,) = children(serve.process.pid)
    serve.kill()

    def is_gone():
        try:
            return ") Z " in Path(f"/proc/{pid}/stat").read_text()
        except OSError:
            return True

    wait_for("the script to end", is_gone)


def test_a_script_that_is_killed_from_outside_has_given_no_verdict(serve, repo, receiver):
    stage(repo, "main", action("pre-commit", lua("print('orphan')", "first"), calling(receiver, ENDLESS["sleep"])))
    with ThreadPoolExecutor() as pool:
        committing = pool.submit(repo.call, "POST", "/branches/main/commits", 503, json={"message": "m"})
        receiver.got(1)
        os.kill(*children(serve.process.pid), signal.SIGKILL)
        assert "its process was killed" in committing.result()["message"]
    assert (runs(repo), len(repo.log())) == ([], 1)
    assert b"orphan\n" not in [path.read_bytes() for path in serve.data_dir.glob("blockstore/**/hooks/*")]


def test_only_so_many_scripts_run_at_once_and_the_others_wait(serve, repo, receiver):
    for number in range(5):
        repo.branch(f"b{number}")
        stage(repo, f"b{number}", action("pre-commit", calling(receiver)))
    at_a_time = []
    receiver.answers["/hold"] = lambda _: (at_a_time.append(len(children(serve.process.pid))), (200, b"", []))[1]
    at_once(lambda number=number: repo.commit(f"b{number}") for number in range(5))
    assert len(at_a_time) == 5
    assert max(at_a_time) <= 2


@pytest.mark.parametrize("phase", ["pre", "post"])
def test_hooks_that_set_each_other_off_come_to_an_end(repo, phase):
    script = """
    local status, answer = require("lakefs").create_tag(action.repository_id, "main", action.tag_id .. "x")
    assert(status == 201, answer.message)
    """
    repo.commit("main", action(f"{phase}-create-tag", lua(script)))
    repo.call("POST", "/tags", 412 if phase == "pre" else 201, json={"id": "t", "ref": "main"})
    ended = runs(repo, 3)
    assert [run["tag"] for run in ended] == ["txx", "tx", "t"]
    assert ended[0]["error"].endswith("hooks may set off other hooks only 3 deep")
    assert [tag["id"] for tag in repo.results("/tags")] == ([] if phase == "pre" else ["t", "tx", "txx"])


READS = """
for _, path in ipairs({"open", "private/x"}) do
  print(username, (require("lakefs").get_object(action.repository_id, action.source_ref, path)))
end
"""


def test_a_script_has_its_users_rights_and_leaves_their_audit_records(serve, repo):
    repo.commit("main", {"open": b"", "private/x": b"secret words"})
    user = Users(serve.lake).user("Developers", deny("fs:ReadObject", arn(repo, "object/private/*")))
    commit = user.view(repo).commit("main", action("pre-commit post-commit", lua(READS)))
    for run in runs(repo, 2, commit=commit):
        assert outputs(repo, run) == {"script": f"{user.name}\t200\n{user.name}\t401\n"}
        records = wait_for(
            "its records", lambda run=run: serve.lake.rest.results("/audit", request_id=run["run_id"])[1:]
        )
        assert {record["user"] for record in records} == {user.name}

    peeking = action("pre-commit", hook("lua", "peek", script_path="private/x"))
    message = refused_commit(user.view(repo), "main", peeking)
    assert 'could not load script_path "private/x": HTTP 401' in message
    assert "words" not in message
    assert "words" in refused_commit(repo, "main")


def test_a_post_hook_outlives_its_users_key_and_not_its_user(serve, repo, receiver):
    repo.commit("main", {"open": b"", f"{FOLDER}README.md": b""})
    for removed, status in [("credentials", 200), ("user", 401)]:
        user, before = Users(serve.lake).user("Developers"), len(receiver.requests)
        route = f"/auth/users/{user.name}" + (f"/credentials/{user.keys.id}" if removed == "credentials" else "")
        with receiver.holding("/hold"):
            files = action("post-commit", webhook(f"{receiver.url}/hold"), lua(READS))
            commit = user.view(repo).commit("main", files, allow_empty=True)
            receiver.got(before + 1)
            serve.lake.rest.call("DELETE", route, 204)
            wait_for("the key to be refused", lambda user=user: user.view(repo).send("GET", "").status == 401)
        assert outputs(repo, runs(repo, 1, commit=commit)[0])["script"].startswith(f"{user.name}\t{status}\n")
