"""The client at a terminal and in a shell: progress, colour, questions, logins, pipes and completions."""

import json
import re
import stat
from contextlib import ExitStack

import pytest

from harness.local_tree import read_tree, write_tree
from harness.migration_relay import Recorder
from harness.operator import Exit, Operator, assert_refused
from harness.polling import wait_for
from harness.relay import Relay
from harness.terminal import Terminal, at_a_terminal

STYLE = re.compile(r"\x1b\[[0-9;]*m")
LOGINS = ".config/varve/logins.toml"


@pytest.fixture
def stranger(sandbox):
    """A shell with no endpoint and no key."""
    return Operator(sandbox, {"XDG_CONFIG_HOME": ""})


def test_a_transfer_shows_a_bar_at_a_terminal_and_nowhere_else(lake, varve, repo, tmp_path):
    write_tree(tmp_path / "up", {"quick": bytes(3072), "slow": bytes(1024)})
    command = ["cp", "-r", "up", repo.uri()]
    with Relay(lake.address) as relay, ExitStack() as trap:
        trap.enter_context(relay.trapping("path=slow"))
        with Terminal(tmp_path, lake.env, *command, "--endpoint", f"http://{relay.address}") as terminal:
            terminal.wait_for(" 75%  1/2 objects  3.00 KiB/4.00 KiB")
            trap.close()
            code, shown = terminal.end()
    assert (code, shown.rpartition("\x1b[2K")[2]) == (0, "Copied 2 objects (4.0 KiB)\r\n"), shown
    piped = varve.run("cp", "-r", repo.uri(), "down")
    assert (piped.stdout, piped.stderr) == ("Copied 2 objects (4.0 KiB)\n", "")


def test_colour_is_for_a_terminal_and_moves_no_column(lake, varve, repo, tmp_path):
    repo.commit("main", {"dir/a": b"1", "file": bytes(2048), "\x1b[31mred": b""})
    coloured, command = {"NO_COLOR": ""}, ["ls", repo.uri()]
    piped = varve.with_env(coloured).text(*command).replace("\n", "\r\n")
    _, shown = at_a_terminal(tmp_path, lake.env | coloured, "", *command)
    assert ("\x1b[34mdir/" in shown, "\x1b[31m" in shown, STYLE.sub("", shown)) == (True, False, piped)
    assert at_a_terminal(tmp_path, lake.env, "", *command) == (0, piped)
    _, shown = at_a_terminal(tmp_path, lake.env | coloured, "", *command, "--json")
    assert json.loads(shown) == varve.json(*command)


@pytest.mark.parametrize(
    "line",
    [
        "rm {}main/file",
        "rm -r {}main/",
        "reset {}main",
        "reset {}dev --to main~1",
        "branch delete {}dev",
        "tag delete {}v1",
        "sync local {}main/ --delete",
    ],
)
def test_what_destroys_asks_first(lake, varve, repo, tmp_path, line):
    repo.branch("dev", repo.commit("main", {"file": b"1"}))
    repo.tag("v1")
    repo.upload("main", "staged", b"2")
    write_tree(tmp_path / "local", {"new": b"3"})
    before, command = repo.state(), line.format(repo.uri("")).split()
    assert_refused(varve.script(f"echo y | varve {' '.join(command)}"), "--yes", code=Exit.USAGE)
    code, shown = at_a_terminal(tmp_path, lake.env, "\n", *command)
    assert (code, "? [y/N] " in shown, repo.state()) == (Exit.FAILED, True, before), shown
    code, shown = at_a_terminal(tmp_path, lake.env, "y\n", *command)
    assert (code, repo.state() == before) == (0, False), shown


def log_in(lake, home, secret):
    with Terminal(home, {}, "login") as terminal:
        for question, answer in [("Endpoint [", lake.url), ("Access key id: ", lake.keys.id)]:
            terminal.wait_for(question)
            terminal.type(f"{answer}\n")
        terminal.wait_for("Secret access key: ")
        wait_for("typing to be hidden", lambda: not terminal.echoes())
        terminal.type(f"{secret}\n")
        code, shown = terminal.end()
        assert (lake.keys.id in shown, secret in shown, terminal.echoes()) == (True, False, True), shown
    return code


def test_a_login_hides_the_secret_and_saves_only_a_good_key_for_its_owner(lake, stranger, tmp_path):
    assert (log_in(lake, tmp_path, "not-the-secret"), read_tree(tmp_path)) == (Exit.DENIED, {})
    assert log_in(lake, tmp_path, lake.keys.secret) == 0
    file = tmp_path / LOGINS
    assert [stat.S_IMODE(path.stat().st_mode) for path in [file, file.parent]] == [0o600, 0o700]
    assert stranger.json("whoami") == {"endpoint": lake.url, "user": "admin"}

    stranger.text("logout")
    assert lake.keys.secret not in file.read_text()
    assert_refused(stranger.run("whoami"), "no server is named", code=Exit.DENIED)


def test_a_saved_key_goes_to_no_other_server(lake, stranger):
    stranger.with_env(lake.env).text("login")
    with Recorder(lake.address) as other:
        assert_refused(stranger.run("whoami", "--endpoint", other.url), "no access key for", code=Exit.DENIED)
    assert other.calls == []


def test_a_pipe_that_nobody_reads_ends_a_command_quietly(varve, repo):
    repo.commit("main", {"file": b"data"})
    # The reader has ended before the command starts.
    closed = "exec > >(:); wait $!; varve"
    for line in ["cat {}file", "ls {}", "ls {} --json", "log {}", "cp -r {} down --dry-run", "completions bash"]:
        result = varve.script(f"{closed} {line.format(repo.uri())}")
        assert (result.returncode, result.stderr) == (0, ""), line
    assert_refused(varve.script(f"varve cat {repo.uri()}file >/dev/full"), "cannot write to standard output")


@pytest.mark.parametrize(
    ("typed", "offered"),
    [("varve che", ["cherry-pick"]), ("varve branch cr", ["create"]), ("varve sync --d", ["--delete", "--dry-run"])],
)
def test_bash_completes_commands_and_flags(stranger, typed, offered):
    result = stranger.script(
        f"source <(varve completions bash); COMP_WORDS=({typed}); COMP_CWORD={typed.count(' ')};"
        r""" "$(complete -p varve | sed 's/.*-F \([^ ]*\).*/\1/')" varve "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}";"""
        ' echo "${COMPREPLY[@]}"'
    )
    assert (sorted(result.stdout.split()), result.stderr) == (offered, "")
