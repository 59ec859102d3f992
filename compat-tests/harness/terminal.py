"""A `varve` command at a terminal of its own, as a person runs it."""

import os
import pty
import subprocess
import termios
from contextlib import suppress
from pathlib import Path

from harness import environment
from harness.polling import wait_for

CTRL_C = "\x03"
# The first terminal that a session's leader opens becomes its `/dev/tty`.
_ATTACHED = 'exec "$@" <>"$0" >&0 2>&0'


class Terminal:
    """Runs for the length of a `with` block, in `home`."""

    def __init__(self, home: Path, env: dict[str, str], *arguments: str) -> None:
        self._ours, self._theirs = pty.openpty()
        self._shown = b""
        os.set_blocking(self._ours, False)
        termios.tcsetwinsize(self._ours, (24, 120))
        self._child = subprocess.Popen(
            ["sh", "-c", _ATTACHED, os.ttyname(self._theirs), environment.varve_binary(), *arguments],
            cwd=home,
            env=environment.for_child({"HOME": str(home), "XDG_CONFIG_HOME": "", "TERM": "xterm"} | env),
            start_new_session=True,
        )

    def shown(self) -> str:
        with suppress(OSError):
            while data := os.read(self._ours, 1 << 16):
                self._shown += data
        return self._shown.decode(errors="replace")

    def echoes(self) -> bool:
        return bool(termios.tcgetattr(self._ours)[3] & termios.ECHO)

    def wait_for(self, text: str) -> None:
        def has_come() -> bool:
            has_ended, shown = self._child.poll() is not None, self.shown()
            assert text in shown or not has_ended, shown
            return text in shown

        wait_for(f"the terminal to show {text!r}", has_come)

    def type(self, text: str) -> None:
        os.write(self._ours, text.encode())

    def signal(self, number: int) -> None:
        self._child.send_signal(number)

    def end(self) -> tuple[int, str]:
        """The exit code, and all that was shown."""

        def has_ended() -> bool:
            self.shown()
            return self._child.poll() is not None

        wait_for("the command to end", has_ended)
        return self._child.returncode, self.shown()

    def __enter__(self) -> "Terminal":
        return self

    def __exit__(self, *_: object) -> None:
        self._child.kill()
        self._child.wait()
        os.close(self._ours)
        os.close(self._theirs)


def at_a_terminal(home: Path, env: dict[str, str], typed: str, *arguments: str) -> tuple[int, str]:
    """The exit code, and what the terminal showed."""
    with Terminal(home, env, *arguments) as terminal:
        terminal.type(typed)
        return terminal.end()
