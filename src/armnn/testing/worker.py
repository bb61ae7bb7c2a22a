"""The parent's end of a child process, which is started again after a crash or a hang."""

import json
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import IO, Any, cast

from armnn.errors import BackendUnavailableError
from armnn.testing.child import Foreseen, Greeting, send
from armnn.testing.outcomes import Outcome, Rule, Status
from armnn.testing.trial import Job, Subject

_START_SECONDS = 120.0  # the imports are no case's fault
_LAST_OUTPUT_BYTES = 16384  # from Python 3.14, a long C stack follows the traceback of a crash


def python_command(code: str, *arguments: str) -> list[str]:
    """Return a command that runs the code with this process's import path."""
    bootstrap = f"import json, sys; sys.path[:] = json.loads(sys.argv.pop(1))\n{code}"
    return [sys.executable, "-c", bootstrap, json.dumps(list(map(str, sys.path))), *arguments]


class _DiedError(Exception):
    def __init__(self, rule: Rule, text: str, output: str) -> None:
        super().__init__(text)
        self.rule = rule
        self.output = output


class _Child:
    def __init__(self, subject: Subject, factory: bytes | None) -> None:
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self._process = subprocess.Popen(
            python_command("from armnn.testing.child import serve; serve()"),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
        )
        self._requests = cast(IO[bytes], self._process.stdin)
        self._answers = cast(IO[bytes], self._process.stdout)
        self.send((subject, factory))

    def send(self, message: object) -> None:
        with suppress(BrokenPipeError):  # it is dead, which the next `receive` reports
            send(self._requests, message)

    def receive(self) -> Any:
        return pickle.load(self._answers)

    def finish(self) -> None:
        """Let it end by itself."""
        self._close_requests()
        if self._process.wait() != 0:
            raise EOFError

    def kill(self) -> None:
        self._process.kill()

    @contextmanager
    def deadline(self, seconds: float) -> Iterator[None]:
        """Turn its death, or its silence for so long, into `_DiedError`."""
        expired = threading.Event()

        def expire() -> None:
            expired.set()
            self.kill()

        timer = threading.Timer(seconds, expire)
        timer.daemon = True
        timer.start()
        try:
            yield
        except (EOFError, pickle.UnpicklingError):
            status = self._process.wait()
            self._log.seek(max(0, self._log.seek(0, 2) - _LAST_OUTPUT_BYTES))
            output = self._log.read().decode(errors="replace").partition("\nExtension modules")[0]
            if expired.is_set():
                raise _DiedError(Rule.NO_HANG, f"hung for {seconds:g} s", output) from None
            ending = signal.strsignal(-status) if status < 0 else f"exit status {status}"
            raise _DiedError(Rule.NO_CRASH, f"crashed ({ending})", output) from None
        finally:
            timer.cancel()

    def close(self) -> None:
        self.kill()
        self._process.wait()
        self._close_requests()
        self._answers.close()
        self._log.close()

    def _close_requests(self) -> None:
        with suppress(BrokenPipeError):  # nobody is left to read what is buffered
            self._requests.close()


class Worker:
    """Runs one case at a time in a child process, which starts at once."""

    def __init__(self, subject: Subject, factory: bytes | None, timeout: float) -> None:
        self._arguments = (subject, factory)
        self._timeout = timeout
        self._child = _Child(subject, factory)
        self._greeting: Greeting | None = None
        self._is_dead = False
        self._is_aborted = False

    def greeting(self) -> Greeting:
        """Wait until the child has loaded the backend."""
        if self._greeting is None:
            try:
                with self._child.deadline(max(_START_SECONDS, self._timeout)):
                    self._greeting = self._child.receive()
            except _DiedError as death:
                self._is_dead = True
                text = f"The process {death} while it loaded the backend."
                self._greeting = Greeting(unusable=text, details=death.output)
        return cast(Greeting, self._greeting)

    def run(self, job: Job) -> Outcome:
        if self._is_aborted:
            raise InterruptedError("The check was stopped.")
        if self._is_dead:
            self._child.close()
            self._child, self._greeting, self._is_dead = _Child(*self._arguments), None, False
        if unusable := self.greeting().unusable:
            raise BackendUnavailableError(f"The backend loaded once, but not again. {unusable}")
        foreseen = Outcome(Status.SKIPPED)
        try:
            with self._child.deadline(self._timeout):
                self._child.send(job)
                while isinstance(answer := self._child.receive(), Foreseen):
                    foreseen = answer.outcome
        except _DiedError as death:
            self._is_dead = True
            rule = death.rule if foreseen.status is Status.WRONG else None
            return replace(foreseen, rule=rule, text=f"the process {death}", details=death.output)
        return cast(Outcome, answer)

    def finish(self) -> Outcome | None:
        """Let the child end, and return a failure if it does not end well."""
        if self._is_dead or self.greeting().unusable:
            return None
        try:
            with self._child.deadline(self._timeout):
                self._child.finish()
        except _DiedError as death:
            text = f"the process {death} at its exit, when all networks were unloaded"
            return Outcome(Status.WRONG, (), Rule.LOAD_AND_UNLOAD, text, death.output)
        return None

    def abort(self) -> None:
        """End the case under way and refuse further ones. Any thread may call this."""
        self._is_aborted = True
        self._child.kill()

    def close(self) -> None:
        self._child.close()
