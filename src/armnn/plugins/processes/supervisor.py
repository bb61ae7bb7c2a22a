"""The host's end of a child process."""

import io
import marshal
import os
import re
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from typing import Any, Self

from armnn.plugins.processes import child
from armnn.plugins.registry.version import __version__

START_SECONDS = 120.0
"""The time for an interpreter's own start, which is no backend's fault."""
DAMAGED = "a damaged message"
"""The ending of a child that was killed for sending nonsense."""

_GRACE_SECONDS = 0.5  # for its last output to arrive
_DYING_SECONDS = 5.0  # stuck in a driver, a process cannot even be killed
_OUTPUT_BYTES = 16384  # from Python 3.14, a long C stack follows the traceback of a crash

# Another interpreter runs its own copy of the core, which has to speak this one's language.
_OTHER_PYTHON = f"""\
import sys
sys.path = list(filter(None, sys.path))  # not the current folder
try:
    from armnn import __version__ as version
except ImportError as error:
    sys.exit("armnn-core cannot be imported there (%s). Install {__version__}." % error)
if version != "{__version__}":
    sys.exit("It has armnn-core %s, and the host has {__version__}. Install the same." % version)
from armnn.plugins.processes.child import main
main()
"""

_Launch = Callable[[int, Sequence[io.FileIO], int], "subprocess.Popen[bytes] | int"]
"""Takes the child's end of the channel, the lifeline's two ends, and where its output goes."""

_open_children: set["ChildProcess"] = set()


class NoChildError(Exception):
    """The child process could not be started."""


class ChildEndedError(Exception):
    """The child is gone. The text says how it ended, as in "signal SIGSEGV"."""

    def __init__(self, ending: str, output: str, timed_out: bool) -> None:
        super().__init__(ending)
        self.output = output
        self.timed_out = timed_out


def can_start_this_python() -> bool:
    """Tell whether `sys.executable` is Python, and not an application that holds it."""
    name = os.path.basename(sys.executable or "").lower()
    by_nuitka = getattr(globals().get("__compiled__"), "standalone", False)
    is_frozen = getattr(sys, "frozen", False) or by_nuitka
    return not is_frozen and ("python" in name or "pypy" in name)


def importing_alone(file: str) -> str:
    """Return code that imports one of our files as `program`, without the slower package."""
    folder, name = os.path.split(os.path.splitext(file)[0])
    return (
        f"import sys; sys.path.insert(0, {folder!a}); import {name} as program; "
        f"del sys.path[0], sys.modules[{name!r}]\n"
    )


class ChildProcess:
    """A child that exchanges messages with the host, and never outlives it.

    It has no terminal and gets none of the host's signals. Whatever it started ends with it.
    Any thread may call `kill` and `end`. The other methods are for one thread at a time.
    """

    def __init__(self, launch: _Launch) -> None:
        """Use `start` or `fork`."""
        self._output = b""
        self._status: int | None = None
        self._ended = threading.Event()
        self._resources = ExitStack()
        self._closing = threading.RLock()  # a closed socket's number may be another's at once
        try:
            with ExitStack() as on_failure:
                on_failure.push(self._resources)
                ours, self._their_end = map(self._resources.enter_context, socket.socketpair())
                self._lifeline = [self._resources.enter_context(end) for end in _pipe()]
                self._output_pipe, output = map(on_failure.enter_context, _pipe())
                with output:
                    process = launch(self._their_end.fileno(), self._lifeline, output.fileno())
                self._popen = None if isinstance(process, int) else process
                self.pid = process if isinstance(process, int) else process.pid
                on_failure.callback(self.kill)
                self._channel = child.Channel(ours)
                self._tie_to_the_host()
                self._reader = threading.Thread(target=self._keep_output, daemon=True)
                threading.Thread(target=self._wait_for_exit, daemon=True).start()
                self._reader.start()
                _open_children.add(self)
                on_failure.pop_all()
        except (OSError, RuntimeError) as error:  # the latter: no more threads
            raise NoChildError(str(error)) from error

    @classmethod
    def start(
        cls, code: str, python: str | None = None, variables: Mapping[str, str] | None = None
    ) -> Self:
        """Run code, which finds its end of the channel as `channel`, in a new interpreter.

        By default that is this one, with the same flags, import path and arguments.
        """
        settings: dict[str, object] = {}
        if python is not None:
            command = [python, "-u", "-c", _OTHER_PYTHON]
        elif can_start_this_python():
            # The flags that `multiprocessing` passes on: -O, -I, -S, -W, -X...
            flags = subprocess._args_from_interpreter_flags()  # type: ignore[attr-defined]
            bootstrap = importing_alone(child.__file__) + "program.main()"
            command = [sys.executable, *flags, "-P", "-u", "-c", bootstrap]
            settings = {
                "path": [str(entry) for entry in sys.path if isinstance(entry, str)],
                "argv": [str(argument) for argument in sys.argv],
                "dont_write_bytecode": sys.dont_write_bytecode,
                "pycache_prefix": sys.pycache_prefix and str(sys.pycache_prefix),
            }
        else:
            raise NoChildError("this application is frozen, or embeds Python")

        def launch(channel: int, lifeline: Sequence[io.FileIO], output: int) -> Any:
            return subprocess.Popen(
                [*command, str(channel)],
                stdin=subprocess.DEVNULL if sys.platform == "linux" else lifeline[0],
                stdout=output,
                stderr=output,
                env={**os.environ, **(variables or {})},
                **_detached_with(channel),
            )

        process = cls(launch)
        try:
            process.send(marshal.dumps((code, settings), 4))
        except BaseException:
            process.close()
            raise
        return process

    @classmethod
    def fork(cls, function: Callable[[child.Channel], object]) -> Self:
        """Call the function in a copy of this process, which ends when it returns. Linux only."""

        def launch(channel: int, lifeline: Sequence[io.FileIO], output: int) -> int:
            if pid := os.fork():
                return pid
            try:
                os.setsid()
                for end in lifeline:
                    end.close()
                os.dup2(output, 1)
                os.dup2(output, 2)
                sys.stdout = sys.stderr = open(1, "w", buffering=1)  # noqa: SIM115
                signal.set_wakeup_fd(-1)
                function(child.prepare(channel))
            finally:
                os._exit(1)

        return cls(launch)

    @property
    def has_ended(self) -> bool:
        return self._ended.is_set()

    def send(
        self, message: bytes, deadline: float | None = None, descriptors: Sequence[int] = ()
    ) -> None:
        """Send a message. If the child is gone, it is the next `receive` that says so."""
        try:
            self._channel.send(message, deadline, descriptors)
        except OSError as error:  # which kind depends on the platform
            if isinstance(error, TimeoutError):
                raise self.end(timed_out=True) from None

    def receive(self, deadline: float | None = None) -> bytes:
        """Return the next message, or raise ChildEndedError. Past the deadline it is killed."""
        try:
            return self._channel.receive(deadline)
        except (EOFError, OSError, ValueError) as error:
            ending = DAMAGED if isinstance(error, ValueError) else ""
            raise self.end(isinstance(error, TimeoutError), ending) from None

    def wait(self, deadline: float) -> None:
        """Let it end by itself. Raises ChildEndedError unless it does so in time, and well."""
        in_time = self._ended.wait(min(deadline - time.monotonic(), threading.TIMEOUT_MAX))
        if self._status or not in_time:
            raise self.end(timed_out=not in_time)

    def kill(self) -> None:
        """End it and its descendants, and wake the thread that waits for its answer."""
        if not self._ended.is_set():
            self._kill_descendants()
            with suppress(OSError):  # a fork may not have its own group yet
                os.kill(self.pid, getattr(signal, "SIGKILL", signal.SIGTERM))
            self._hang_up()

    def close(self) -> None:
        """Kill it, and give back all that it used."""
        if self in _open_children:
            self.kill()
            self._ended.wait(_DYING_SECONDS)
            self._reader.join(_GRACE_SECONDS)  # a daemon that left the group may hold the pipe
            _open_children.discard(self)
            with self._closing:
                self._resources.close()

    def end(self, timed_out: bool = False, ending: str = "") -> ChildEndedError:
        """Close it, and return the error that tells how it ended."""
        self.close()
        output = re.sub(r"\nExtension modules: .*", "", self._output.decode(errors="replace"))
        # The top of a C stack tells enough, and all of it would push the rest out of a message.
        output = re.sub(r"((?:\n +Binary file .*){8})(?:\n +Binary file .*)+", r"\1", output)
        return ChildEndedError(ending or self._describe_ending(), output.strip(), timed_out)

    def _describe_ending(self) -> str:
        if self._status is None:
            return "status unknown" + ": the application ignores SIGCHLD" * self.has_ended
        if self._status < 0:
            names = {member.value: member.name for member in signal.Signals}
            return f"signal {names.get(-self._status, -self._status)}"
        # Windows reports a crash as a large status, which people know in hexadecimal.
        return f"exit status {self._status:{'#x' if self._status > 255 else 'd'}}"

    def _tie_to_the_host(self) -> None:
        """Have Linux kill the child's group when the lifeline closes, as it does when we die.

        That needs nothing of the child, which may be stopped or stuck in native code.
        """
        if sys.platform == "linux":
            import fcntl

            for end in self._lifeline:
                fcntl.fcntl(end, fcntl.F_SETOWN, -self.pid)
                fcntl.fcntl(end, fcntl.F_SETSIG, signal.SIGKILL)
                fcntl.fcntl(end, fcntl.F_SETFL, os.O_ASYNC)

    def _keep_output(self) -> None:
        with self._output_pipe:
            while chunk := self._output_pipe.read(_OUTPUT_BYTES):
                self._output = (self._output + chunk)[-_OUTPUT_BYTES:]

    def _wait_for_exit(self) -> None:
        if sys.platform == "win32":
            self._status = self._popen.wait()
        else:
            with suppress(ChildProcessError):  # `Popen.wait` would make up a status of 0
                self._status = os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])
            self._kill_descendants()
        self._release_popen()
        self._ended.set()
        self._hang_up()

    def _kill_descendants(self) -> None:
        if sys.platform == "win32":
            subprocess.run(["taskkill", "/T", "/F", "/PID", str(self.pid)], capture_output=True)
        else:
            with suppress(ProcessLookupError, PermissionError):  # nothing is left of the group
                os.killpg(self.pid, signal.SIGKILL)

    def _hang_up(self) -> None:
        """End the channel behind its last message, whoever else has inherited it."""
        with self._closing, suppress(OSError):
            self._their_end.shutdown(socket.SHUT_RDWR)

    def _release_popen(self) -> None:
        if self._popen is not None:
            self._popen.returncode = self._status or 0  # or it would wait for that id again

    def _disown(self) -> None:
        """In a fork of the host: let go of the child, and leave it to the host."""
        self._ended = threading.Event()
        self._ended.set()
        self._release_popen()
        self._output_pipe.close()
        self._resources.close()


def _pipe() -> tuple[io.FileIO, io.FileIO]:
    reading, writing = os.pipe()
    return io.FileIO(reading, "r"), io.FileIO(writing, "w")


def _detached_with(channel: int) -> dict[str, Any]:
    """Return `Popen`'s arguments for a child in a group of its own that inherits the channel."""
    if sys.platform == "win32":
        os.set_handle_inheritable(channel, True)
        return {
            "startupinfo": subprocess.STARTUPINFO(lpAttributeList={"handle_list": [channel]}),
            "creationflags": subprocess.CREATE_NO_WINDOW | subprocess.CREATE_NEW_PROCESS_GROUP,
        }
    return {"pass_fds": [channel], "start_new_session": True}


def _disown_children() -> None:
    while _open_children:
        _open_children.pop()._disown()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_disown_children)
