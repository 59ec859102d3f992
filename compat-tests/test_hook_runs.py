"""Conditions, the records of runs, and post-hooks through crashes."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor

import lakefs_sdk

from harness.cluster import Cluster
from harness.hook_fixtures import repo as repo
from harness.hook_fixtures import serve as serve
from harness.hooks import ALLOWED, action, lua, outputs, refused_commit, runs, webhook
from harness.local_tree import read_tree
from harness.polling import wait_for
from harness.rest import basic_auth
from harness.serve import Serve
from harness.users import Users, assert_denied

STEPS = [
    lua("print('first')", "first"),
    lua("print('too soon')", "not_yet", "failure()"),
    lua("print('<b>\\255') error('second')", "fails"),
    lua("print('too late')", "skipped", "success()"),
    lua("error('third')", "on_failure", "failure()"),
    lua("return", "always", True),
]


def test_conditions_choose_and_one_actions_failure_leaves_the_others(repo):
    message = refused_commit(
        repo, "main", action("pre-commit", *STEPS) | action("pre-commit", lua("return"), name="zz")
    )
    assert message.endswith("hook run id '0000_0002' failed on action 'check' hook 'fails': fails:1: second")
    (run,) = runs(repo)
    route = f"/actions/runs/{run['run_id']}"
    assert repo.call("GET", route) == run
    hooks = repo.results(f"{route}/hooks", show_skipped=True, amount=2)
    assert [(found["hook_run_id"], found["action"], found["hook_id"], found["status"]) for found in hooks] == [
        ("0000_0000", "check", "first", "completed"),
        ("0000_0001", "check", "not_yet", "skipped"),
        ("0000_0002", "check", "fails", "failed"),
        ("0000_0003", "check", "skipped", "skipped"),
        ("0000_0004", "check", "on_failure", "failed"),
        ("0000_0005", "check", "always", "completed"),
        ("0001_0000", "zz", "script", "completed"),
    ]
    assert run["start_time"] <= hooks[0]["start_time"] <= hooks[5]["end_time"] <= run["end_time"]
    output = repo.send("GET", f"{route}/hooks/0000_0002/output")
    assert output.data.startswith(b"<b>\xff\n")
    assert output.data.endswith(b"fails:1: in main chunk\nError: fails:1: second\n")
    assert output.headers["Content-Type"] == "application/octet-stream"
    assert repo.call("GET", f"{route}/hooks/0000_0003/output") == b""
    for missing in [
        f"{route}/hooks/0000_0009/output",
        f"{route}x",
        f"{route}x/hooks",
        f"{route}x/hooks/0000_0000/output",
    ]:
        repo.call("GET", missing, 404)


def test_the_sdk_reads_a_failed_run(serve, repo):
    refused_commit(repo, "main", action("pre-commit", *STEPS))
    keys = serve.lake.keys
    settings = lakefs_sdk.Configuration(host=f"{serve.lake.url}/api/v1", username=keys.id, password=keys.secret)
    api = lakefs_sdk.ActionsApi(lakefs_sdk.ApiClient(settings))
    (run,) = api.list_repository_runs(repo.name, branch="main").results
    assert (run.status, run.event_type, api.get_run(repo.name, run.run_id)) == ("failed", "pre-commit", run)
    hooks = api.list_run_hooks(repo.name, run.run_id).results
    assert [found.hook_id for found in hooks] == ["first", "fails", "on_failure", "always"]
    assert api.get_run_hook_output(repo.name, run.run_id, hooks[0].hook_run_id) == b"first\n"


def test_runs_are_listed_newest_first_by_branch_and_by_commit(repo, receiver):
    commits = [repo.commit("main", action("pre-commit pre-create-tag", webhook(receiver.url)))]
    repo.branch("main2")
    commits += [repo.commit(branch, allow_empty=True, message=branch) for branch in ["main2", "main", "main2"]]
    repo.tag("t")

    def listed(**query):
        return [commits.index(run["commit_id"]) for run in repo.results("/actions/runs", amount=2, **query)]

    assert (listed(), listed(branch="main"), listed(commit=commits[2])) == ([2, 3, 2, 1, 0], [2, 0], [2, 2])
    assert (listed(branch="main", commit=commits[2]), listed(branch="absent")) == ([2], [])
    assert (runs(repo)[0]["branch"], runs(repo)[0]["tag"]) == ("", "t")
    repo.call("GET", "/actions/runs", 400, commit="main")


def test_runs_need_their_own_permission(serve, repo):
    users = Users(serve.lake)
    assert_denied(users.user("Viewers").view(repo).call("GET", "/actions/runs", 401), "ci:ReadAction")
    assert runs(users.user("Developers").view(repo)) == []


def test_a_post_hooks_failure_is_recorded_once_and_undoes_nothing(repo, receiver):
    receiver.answers["/"] = lambda _: (500, b"down", [])
    commit = repo.commit("main", action("post-commit", webhook(receiver.url)))
    (run,) = runs(repo, 1)
    assert (run["status"], run["commit_id"], repo.head(), len(receiver.requests)) == ("failed", commit, commit, 1)


def test_a_commit_and_its_post_hook_go_on_when_the_client_hangs_up(repo, receiver):
    repo.commit("main", action("pre-commit post-commit", webhook(f"{receiver.url}/hold")))
    receiver.got(2)
    body, (host, port) = json.dumps({"message": "gone", "allow_empty": True}), repo.address.split(":")
    head = f"POST {repo.base}/branches/main/commits HTTP/1.1\r\nHost: {host}\r\nContent-Length: {len(body)}\r\n"
    with receiver.holding("/hold"):
        with socket.create_connection((host, int(port))) as client:
            client.sendall(f"{head}Authorization: {basic_auth(repo.keys)['Authorization']}\r\n\r\n{body}".encode())
            receiver.got(3)
        repo.head()
    event = receiver.got(4)[3].json
    assert (event["event_type"], event["commit_id"], event["commit_message"]) == ("post-commit", repo.head(), "gone")


def test_a_run_goes_with_its_output_after_the_retention(sandbox):
    serve = Serve(sandbox, "--hook-run-retention", "2s")
    repo = serve.lake.new_repository()
    commit = repo.commit("main", action("pre-commit", lua("print('kept for now')")))

    def stored():
        return [data for path, data in read_tree(serve.data_dir / "blockstore").items() if "/hooks/" in path]

    assert stored() == [b"kept for now\n"]
    wait_for("the run to go", lambda: not runs(repo))
    assert (stored(), runs(repo, commit=commit), runs(repo, branch="main")) == ([], [], [])


def test_hooks_on_a_cluster_outlast_a_gateway_and_a_leader(sandbox, minio, receiver):
    cluster = Cluster(sandbox, minio, gateway_flags=ALLOWED)
    (_, process), (second, other) = cluster.gateways.items()
    repo = cluster.lake.new_repository()
    repo.commit("main", action("pre-commit", webhook(f"{receiver.url}/pre"), name="gate"))
    announce = action("post-commit", webhook(f"{receiver.url}/post"), lua("print(action.commit_id)"))

    # The candidate is readable through any gateway, and through an election.
    with ThreadPoolExecutor() as pool, receiver.holding("/post"):
        with receiver.holding("/pre"):
            committing = pool.submit(repo.commit, "main", announce | {"f": b"1"})
            candidate = receiver.got(2, "/pre")[1].json["source_ref"]
            cluster.nodes[cluster.leader()].kill()
            assert repo.through(second).read(candidate, "f") == b"1"
            other.kill()
        assert committing.result() == candidate
        receiver.got(1, "/post")
        process.kill()
    other.start()
    once, again = (request.json for request in receiver.got(2, "/post"))
    assert (again["run_id"], again["commit_id"]) == (once["run_id"], candidate)
    run = runs(repo.through(second), 2, commit=candidate)[0]
    assert (run["status"], outputs(repo.through(second), run)["script"]) == ("completed", f"{candidate}\n")


def test_one_repositorys_slow_post_hooks_hold_up_no_others(serve, repo, receiver):
    repo.commit("main", action("post-create-tag", webhook(f"{receiver.url}/hold")))
    with receiver.holding("/hold"):
        for number in range(130):
            repo.tag(f"t{number}")
        other = serve.lake.new_repository()
        other.commit("main", action("post-commit", webhook(receiver.url)))
        runs(other, 1)
        assert len(receiver.got(16, "/hold")) == 16
    assert len({run["tag"] for run in runs(repo, 130, amount=1000)}) == len(receiver.got(130, "/hold")) == 130


def test_a_hook_is_not_run_again_because_its_output_cannot_be_stored(serve, repo, receiver):
    namespace = repo.call("GET", "")["storage_namespace"].removeprefix("local://")
    (serve.data_dir / "blockstore" / namespace / "_varve" / "hooks").write_text("in the folder's way")
    repo.commit("main", action("pre-commit post-commit", webhook(receiver.url)))
    assert ([run["status"] for run in runs(repo, 2)], len(receiver.requests)) == (["completed"] * 2, 2)
    assert "a hook's output is lost" in serve.process.log()
