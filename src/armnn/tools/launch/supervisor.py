"""Runs the program as a child, for the flags that have work to do while it runs or after it."""

import os
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NoReturn

_FORWARDED = ("HUP", "INT", "QUIT", "TERM", "USR1", "USR2", "ALRM", "TTIN", "TTOU", "WINCH")


class Supervisor:
    """Passes signals on to the program, each exactly once.

    A terminal, `killpg` or a service manager signals the program too, but `kill` does not. A
    witness process in the same group tells the two apart, since only the former reaches it. The
    witness also ends the program and deletes the folder if this process is killed.
    """

    def __init__(self, folder: str) -> None:
        """Make it before any thread starts: a thread inherits which signals are blocked."""
        if sys.platform == "win32":
            return
        self._signals = {getattr(signal, f"SIG{name}") for name in _FORWARDED} | {signal.SIGCHLD}
        signal.signal(signal.SIGCHLD, lambda *_: None)  # or the system may drop it
        self._mask = signal.pthread_sigmask(signal.SIG_BLOCK, self._signals)
        # By a relative name, so that `pkill -f armnn` does not look like a signal to the group.
        self._witness = subprocess.Popen(
            [sys.executable, "-I", "-S", "witness.py"],
            cwd=Path(__file__).parent,
            env=os.environ | {"FOLDER_TO_DELETE": folder},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
        )

    def run(self, command: Sequence[str], environment: Mapping[str, str]) -> int:
        """Return the program's exit status, or minus the number of the signal that ended it."""
        if sys.platform == "win32":
            return run_program(command, environment)
        try:
            defaults = (signal.SIGPIPE, signal.SIGXFSZ)
            program = os.posix_spawn(
                command[0], list(command), environment, setsigmask=self._mask, setsigdef=defaults
            )
            self._ask(f"program {program}")
            while not (ended := os.waitpid(program, os.WNOHANG))[0]:
                number = signal.sigwait(self._signals)
                if number != signal.SIGCHLD and not self._ask(f"signal {number:d}"):
                    os.kill(program, number)
            self._ask("program 0")
            for number in signal.sigpending() & self._signals:  # they were meant for the program
                signal.sigwait([number])
            return os.waitstatus_to_exitcode(ended[1])
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, self._mask)

    def _ask(self, line: str) -> bool:
        assert self._witness.stdin
        assert self._witness.stdout
        with suppress(OSError):
            self._witness.stdin.write(f"{line}\n".encode())
            return self._witness.stdout.read(1) == b"1"
        return False


def run_program(command: Sequence[str], environment: Mapping[str, str]) -> int:
    """Wait for the program on Windows, where the console sends Ctrl-C and Ctrl-Break to both."""
    with _ignoring_console_events():
        return subprocess.call(command, env=environment)


def end_like(status: int) -> NoReturn:
    """End this process as the program ended, so that a shell sees a signal as one."""
    if status < 0 and sys.platform != "win32":
        import resource

        sys.stdout.flush()
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        if -status != signal.SIGKILL:
            signal.signal(-status, signal.SIG_DFL)
        signal.raise_signal(-status)
    sys.exit(status)


@contextmanager
def _ignoring_console_events() -> Iterator[None]:
    numbers = [getattr(signal, name) for name in ("SIGINT", "SIGBREAK") if hasattr(signal, name)]
    earlier = {number: signal.signal(number, lambda *_: None) for number in numbers}
    try:
        yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
