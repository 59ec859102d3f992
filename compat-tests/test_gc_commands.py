"""`varve gc` and `varve repo delete`: what they print, how they exit, and when they ask."""

import pytest

from harness.garbage import namespace, report, rows, stored
from harness.operator import Exit, assert_refused
from harness.terminal import at_a_terminal


@pytest.fixture
def repo(repo):
    repo.commit("main", {"file": bytes(1536)})
    repo.commit("main", {"file": b"live"})
    return repo


def test_rules_are_set_shown_and_cleared(varve, repo):
    none, table = (
        "There are no retention rules, so no commit expires.\n",
        "BRANCH     DAYS\na/b        1\nmain       30\n(default)  7\n",
    )
    assert (varve.text("gc", "rules", repo.name), varve.json("gc", "rules", repo.name)) == (none, None)
    flags = ["--default-days", 7, "--branch-days", "main=30,a/b=1"]
    assert varve.text("gc", "set-rules", f"varve://{repo.name}", *flags) == table
    assert_refused(varve.run("gc", "set-rules", repo.name, "--default-days", 36501), "36500 days")
    assert varve.text("gc", "rules", f"lakefs://{repo.name}/") == table
    assert varve.json("gc", "rules", repo.name) == repo.call("GET", "/settings/gc_rules")
    assert varve.text("gc", "clear-rules", repo.name) == none
    repo.call("GET", "/settings/gc_rules", 404)


def test_a_run_says_what_it_did_and_its_report_can_be_saved(varve, repo, tmp_path):
    varve.text("gc", "set-rules", repo.name, "--default-days", 0)
    run = ["gc", "run", repo.name, "--min-age", "0s"]
    printed = [varve.text(*run, "--dry-run"), varve.text(*run, "--yes")]
    last = varve.json("gc", "run", repo.name, "--yes")
    runs = repo.results("/gc/runs")
    _, real, dry = runs
    assert [text.splitlines() for text in printed] == [
        [
            f"Dry run {dry['id']} completed",
            "Would expire commits: 1 (2 are kept)",
            "Would delete files: 1 (1.5 KiB)",
            "Would abort multipart uploads: 0",
        ],
        [
            f"Run {real['id']} completed",
            "Expired commits: 1 (2 are kept)",
            "Deleted files: 1 (1.5 KiB)",
            "Aborted multipart uploads: 0",
            f"Report: {namespace(repo)}/_varve/gc/{real['id']}/",
        ],
    ]
    assert (last, last["min_age_ms"], varve.json("gc", "runs", repo.name)) == (runs[0], 86_400_000, runs)
    table = [line.split() for line in varve.text("gc", "runs", repo.name).splitlines()]
    assert table[3] == [dry["id"], dry["start_time"], "completed", "(dry)", "1", "1", "1.5", "KiB"]

    assert varve.text("gc", "report", repo.name, real["id"]).startswith(f"Wrote {real['id']}.parquet (")
    assert_refused(varve.run("gc", "report", repo.name, dry["id"]), "dry run")
    (saved,) = tmp_path.iterdir()
    assert rows(saved.read_bytes()) == report(repo, real)
    assert_refused(varve.run("gc", "cancel", repo.name, real["id"]), "cannot cancel", code=Exit.CONFLICT)


def test_a_run_says_when_a_migration_holds_it_back(varve, repo):
    varve.text("gc", "set-rules", repo.name, "--default-days", 0)
    repo.call("POST", f"/migration/commits/{'c' * 64}", 204, json={"changes": []})
    printed = varve.text("gc", "run", repo.name, "--yes")
    assert ("Expired commits: 0 " in printed, "until the migration is finished" in printed) == (True, True)
    repo.call("POST", "/migration/finish", 204)
    assert "Expired commits: 1 " in varve.text("gc", "run", repo.name, "--yes")


def test_nothing_is_deleted_without_consent(lake, varve, repo, store, tmp_path):
    varve.text("gc", "set-rules", repo.name, "--default-days", 0)
    run, delete = ["gc", "run", repo.name, "--min-age", "0s"], ["repo", "delete", repo.name, "--purge"]
    for command in [run, delete]:
        assert_refused(varve.run(*command), "--yes", code=Exit.USAGE)
        for typed in ["\n", "no\n", "\x04"]:
            code, shown = at_a_terminal(tmp_path, lake.env, typed, *command)
            assert (code, "[y/N] " in shown, "nothing was changed" in shown) == (1, True, True), shown
    assert repo.results("/gc/runs") == []

    code, shown = at_a_terminal(tmp_path, lake.env, "y\n", *run)
    assert (code, "(default)  0" in shown, "Deleted files: 1 " in shown) == (0, True, True), shown
    assert stored(store, repo) == [b"live"]
    url = namespace(repo)
    code, shown = at_a_terminal(tmp_path, lake.env, "YES\n", *delete)
    assert (code, f"and its files in {url}" in shown, store.read_all(url)) == (0, True, {}), shown


def test_deleting_a_repository_says_what_became_of_its_files(lake, varve, repo, store):
    locked = lake.new_repository(read_only=True)
    url, locked_url = namespace(repo), namespace(locked)
    assert varve.text("repo", "delete", repo.name, "--yes") == f"Deleted {repo.name}. Its files stay in {url}\n"
    assert len(store.read_all(f"{url}/data")) == 2

    delete = ["repo", "delete", locked.name, "--yes", "--purge"]
    assert_refused(varve.run(*delete), "read-only", code=Exit.GUARDED)
    deleted = varve.json(*delete, "--force")
    assert deleted == {"repository": locked.name, "storage_namespace": locked_url, "files": "deleted"}


def test_a_missing_repository_or_a_wrong_key_is_an_error(varve, repo):
    for command in ["gc rules", "gc runs", "gc clear-rules", "gc run --dry-run", "repo delete --yes"]:
        assert_refused(varve.run(*command.split(), "absent"), "repository not found", code=Exit.NOT_FOUND)
    stranger = varve.with_env({"VARVE_SECRET_ACCESS_KEY": "wrong"})
    assert_refused(stranger.run("gc", "runs", repo.name), "error authenticating request", code=Exit.DENIED)
    assert varve.run("gc", "run", f"{repo.name}/main").returncode == 2
