"""Runs one child process and answers one question: which target, if any, killed or hung it?"""

import marshal
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import IO, Any, cast

from armnn.loader import child

# The code travels in the file, so this works from a zip file too and needs no import path.
_BOOTSTRAP = """\
import marshal, sys
with open(sys.argv[1], "rb") as file:
    code, job = marshal.load(file)
program = {"__name__": "armnn_probe"}
exec(code, program)
program["main"](sys.argv[1], job)
"""
_START_SECONDS = 60.0  # the interpreter's own start is no backend's fault
_GRACE_SECONDS = 0.5  # for the child to say where it hangs, and for its output to arrive
_OUTPUT_BYTES = 16384  # from Python 3.14, a long C stack follows the traceback of a crash


class NoChildError(Exception):
    """No child process can run here."""


@dataclass
class Outcome:
    """How far a child got."""

    begun: int = 0
    """How many targets it began. Unless it is `done`, the last of them is to blame."""
    last_begin: float = 0.0
    done: bool = False
    files: dict[str, int] = field(default_factory=dict)
    """The signature of each file that it imported or tried to."""
    timed_out: bool = False
    ending: str = ""
    output: str = ""


def run_child(phase: str, targets: Sequence[str], timeout: float) -> Outcome:
    """Try the targets in order in one fresh interpreter, with `timeout` seconds for each."""
    job = _describe_job(phase, targets, timeout)
    code = cast(Any, child.__spec__.loader).get_code(child.__name__)
    try:
        with tempfile.TemporaryDirectory(prefix="armnn-", ignore_cleanup_errors=True) as folder:
            journal = Path(folder, "journal")
            journal.write_bytes(marshal.dumps((code, job)))
            outcome = _supervise(journal, timeout)
    except OSError as error:
        raise NoChildError(str(error)) from error
    if not outcome.begun:
        raise NoChildError(f"{sys.executable} ended with {outcome.ending}: {outcome.output}")
    return outcome


def _describe_job(phase: str, targets: Sequence[str], timeout: float) -> dict[str, object]:
    locations = {}
    packages = {target.partition(":")[0].partition(".")[0] for target in targets}
    for package in {"armnn", *packages}:
        # Runs none of the package's code. If it raises, so will the host's import, which reports.
        with suppress(Exception):
            spec = find_spec(package)
            if spec and spec.has_location:
                locations[package] = str(spec.origin)
    return {
        "phase": phase,
        "targets": list(targets),
        "timeout": timeout,
        "locations": locations,
        "core_folder": str(Path(__file__).parent.parent),
        "sys": {
            "path": [str(entry) for entry in sys.path if isinstance(entry, str)],
            "argv": [str(argument) for argument in sys.argv],
            "dont_write_bytecode": sys.dont_write_bytecode,
            "pycache_prefix": sys.pycache_prefix and str(sys.pycache_prefix),
        },
    }


def _start(journal: Path) -> "subprocess.Popen[bytes]":
    # The flags that `multiprocessing` passes on: -O, -I, -S, -W, -X...
    flags = subprocess._args_from_interpreter_flags()  # type: ignore[attr-defined]
    return subprocess.Popen(
        [sys.executable, *flags, "-P", "-u", "-c", _BOOTSTRAP, str(journal)],
        bufsize=0,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env={**os.environ, child.PHASE_VARIABLE: child.IMPORT},
        start_new_session=True,  # no terminal, none of the host's signals, and a group to kill
        creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
    )


def _supervise(journal: Path, timeout: float) -> Outcome:
    process = _start(journal)
    chunks: deque[bytes] = deque(maxlen=_OUTPUT_BYTES // 16)
    reader = threading.Thread(target=_drain, args=(process.stdout, chunks), daemon=True)
    waiter = threading.Thread(target=process.wait, daemon=True)  # wait(timeout) would poll
    try:
        reader.start()
        waiter.start()
        start_deadline = time.monotonic() + _START_SECONDS
        remaining = timeout
        while remaining > 0 and waiter.is_alive():
            waiter.join(min(remaining, timeout))
            progress = _read(journal)
            deadline = progress.last_begin + timeout if progress.begun else start_deadline
            remaining = deadline + _GRACE_SECONDS - time.monotonic()
        ended = time.monotonic()
    finally:
        _kill_with_descendants(process)
    reader.join(_GRACE_SECONDS)  # a daemon that left the group may hold the pipe for ever

    outcome = _read(journal)
    outcome.timed_out = not outcome.done and ended >= outcome.last_begin + timeout
    outcome.ending = _describe_ending(process.returncode)
    outcome.output = b"".join(chunks.copy())[-_OUTPUT_BYTES:].decode(errors="replace").strip()
    return outcome


def _drain(pipe: IO[bytes], chunks: deque[bytes]) -> None:
    with pipe:
        while chunk := pipe.read(_OUTPUT_BYTES):
            chunks.append(chunk)


def _kill_with_descendants(process: "subprocess.Popen[bytes]") -> None:
    if sys.platform == "win32":
        if process.returncode is None:
            subprocess.run(["taskkill", "/T", "/F", "/PID", str(process.pid)], capture_output=True)
    else:
        with suppress(ProcessLookupError, PermissionError):  # nothing is left of the group
            os.killpg(process.pid, signal.SIGKILL)
    with suppress(subprocess.TimeoutExpired):  # stuck in a driver, it cannot even be killed
        process.wait(5)
    cast(IO[bytes], process.stdin).close()


def _read(journal: Path) -> Outcome:
    outcome = Outcome()
    with journal.open("rb") as file, suppress(EOFError):
        marshal.load(file)  # the job
        while True:
            match marshal.load(file):
                case ("begin", moment):
                    outcome.begun += 1
                    outcome.last_begin = moment
                case ("file", path, signature):
                    outcome.files[path] = signature
                case ("done",):
                    outcome.done = True
    return outcome


def _describe_ending(status: int | None) -> str:
    if status is None:
        return "no exit status"
    if status < 0:
        names = {member.value: member.name for member in signal.Signals}
        return f"signal {names.get(-status, -status)}"
    # Windows reports a crash as a large status, which people know in hexadecimal.
    return f"exit status {status:#x}" if status > 255 else f"exit status {status}"
