"""The host's end of a child process."""

import io
import locale
import marshal
import os
import re
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from typing import Any, Self

from armnn.plugins import __version__
from armnn.plugins.processes import channel as channel_module
from armnn.plugins.processes import child
from armnn.plugins.processes.channel import Channel, make_channel, open_first_channel

if sys.platform == "win32":
    from armnn.plugins.processes.windows_job import CREATE_SUSPENDED, KILLED_STATUS, Job

START_SECONDS = 120.0
"""The time limit for an interpreter's own start, which is no backend's fault."""
DAMAGED = "a damaged message"
"""The ending of a child that was killed for sending an unreadable message."""

_LAST_OUTPUT_SECONDS = 0.5
_DYING_SECONDS = 5.0  # a process that is stuck in a driver cannot even be killed
_OUTPUT_BYTES = 16384  # from Python 3.14, a long C stack follows the traceback of a crash
_NEEDS_WATCHDOG = sys.platform not in ("linux", "win32")  # those kernels end the child themselves
_WINDOWS_CRASHES = {
    0xC0000005: "access violation",
    0xC000001D: "illegal instruction",
    0xC0000094: "division by zero",
    0xC00000FD: "stack overflow",
    0xC0000374: "heap corruption",
    0xC0000409: "abort",
}

# Another interpreter runs its own copy of the core, which must use the same messages as this one.
_OTHER_PYTHON = f"""\
import sys
sys.path = list(filter(None, sys.path))  # not the current folder
try:
    from armnn import __version__ as version
except ImportError as error:
    sys.exit("armnn-core cannot be imported there (%s). Install {__version__}." % error)
if version != "{__version__}":
    sys.exit("It has armnn-core %s, and the host has {__version__}. Install the same." % version)
from armnn.plugins.processes import channel, child
child.main(channel.open_first_channel)
"""

_Launch = Callable[[int, int, int], "subprocess.Popen[bytes] | int"]
"""Takes the channel's far end, the child's standard input, and where its output goes."""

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
    """Tell whether `sys.executable` is Python, and not an application that embeds Python."""
    name = os.path.basename(sys.executable or "").lower()
    by_nuitka = getattr(globals().get("__compiled__"), "standalone", False)
    is_frozen = getattr(sys, "frozen", False) or by_nuitka
    return not is_frozen and ("python" in name or "pypy" in name)


def importing_alone(file: str, alias: str = "program") -> str:
    """Return code that imports one of our files under an alias, without the slower package."""
    folder, name = os.path.split(os.path.splitext(file)[0])
    return (
        f"import sys; sys.path.insert(0, {folder!a}); import {name} as {alias}; "
        f"del sys.path[0], sys.modules[{name!r}]\n"
    )


class ChildProcess:
    """A child that exchanges messages with the host, and never outlives the host.

    The child has no terminal and gets none of the host's signals. Its descendants end with it.
    Any thread may call `kill`, `end` and `add_channel`. The rest is for one thread at a time.
    """

    def __init__(self, launch: _Launch) -> None:
        """Use `start` or `fork`."""
        self.has_timed_out = False
        self._output = b""
        self._status: int | None = None
        self._popen: subprocess.Popen[bytes] | None = None
        self._ended = threading.Event()
        self._channels: set[Channel] = set()
        self._is_hung_up = False
        self._closing = threading.RLock()
        self._resources = ExitStack()
        self._output_pipe = ExitStack()
        try:
            with ExitStack() as on_failure:
                # From here on, a fork in another thread closes its copies of our descriptors.
                _open_children.add(self)
                on_failure.callback(_open_children.discard, self)
                on_failure.push(self._resources)
                on_failure.push(self._output_pipe)
                self.channel = self.add_channel()
                self._resources.callback(self.close_channel, self.channel)
                self._lifeline = [self._resources.enter_context(end) for end in _pipe()]
                stdin = self._lifeline[0].fileno() if _NEEDS_WATCHDOG else subprocess.DEVNULL
                reading, writing = map(self._output_pipe.enter_context, _pipe())
                if sys.platform == "win32":
                    self._job = Job()
                    self._resources.callback(self._job.close)
                with writing:
                    process = launch(self.channel.far_end, stdin, writing.fileno())
                self._popen = None if isinstance(process, int) else process
                self.pid = process if isinstance(process, int) else process.pid
                on_failure.callback(self.kill)
                self._tie_to_the_host()
                self._reader = threading.Thread(
                    target=self._keep_output, args=[reading], daemon=True
                )
                self._waiter = threading.Thread(target=self._wait_for_exit, daemon=True)
                self._waiter.start()
                self._reader.start()
                on_failure.pop_all()
        except (OSError, RuntimeError) as error:  # the latter: no more threads
            raise NoChildError(str(error)) from error

    @classmethod
    def start(
        cls, code: str, python: str | None = None, variables: Mapping[str, str] | None = None
    ) -> Self:
        """Run code, which finds its end of the channel as `channel`, in a new interpreter.

        By default that is this interpreter, with the same flags, import path and arguments.
        """
        settings: dict[str, object] = {}
        environment = {**os.environ, **(variables or {})}
        if python is not None:
            command = [python, "-u", "-c", _OTHER_PYTHON]
        elif can_start_this_python():
            # The flags that `multiprocessing` passes on: -O, -I, -S, -W, -X...
            flags = subprocess._args_from_interpreter_flags()  # type: ignore[attr-defined]
            imports = importing_alone(channel_module.__file__, "channel")
            imports += importing_alone(child.__file__, "child")
            bootstrap = imports + "child.main(channel.open_first_channel)"
            command = [sys.executable, *flags, "-P", "-u", "-c", bootstrap]
            if sys.platform == "win32" and sys.prefix != sys.base_prefix:
                # A venv's python.exe only starts the real one. `multiprocessing` skips it this way.
                command[0] = sys._base_executable
                environment["__PYVENV_LAUNCHER__"] = sys.executable
            settings = {
                "path": [str(entry) for entry in sys.path if isinstance(entry, str)],
                "argv": [str(argument) for argument in sys.argv],
                "dont_write_bytecode": sys.dont_write_bytecode,
                "pycache_prefix": sys.pycache_prefix and str(sys.pycache_prefix),
            }
        else:
            raise NoChildError("this application is frozen, or embeds Python")

        def launch(far_end: int, stdin: int, output: int) -> Any:
            detached: dict[str, Any]
            if sys.platform == "win32":
                address = f"{os.getpid()}:{far_end}"
                flags = subprocess.CREATE_NO_WINDOW | subprocess.CREATE_NEW_PROCESS_GROUP
                detached = {"creationflags": flags | CREATE_SUSPENDED}
            else:
                address, detached = str(far_end), {"pass_fds": [far_end], "start_new_session": True}
            return subprocess.Popen(
                [*command, address],
                stdin=stdin,
                stdout=output,
                stderr=output,
                env=environment,
                **detached,
            )

        process = cls(launch)
        try:
            process.send(marshal.dumps((code, settings, _NEEDS_WATCHDOG), 4))
        except BaseException:
            process.close()
            raise
        return process

    @classmethod
    def fork(cls, function: Callable[[Channel], object]) -> Self:
        """Call the function in a copy of this process, which ends when it returns. Linux only."""

        def launch(far_end: int, stdin: int, output: int) -> int:
            # The fork closes all that belongs to the host's children, this one included.
            far_end, output = os.dup(far_end), os.dup(output)
            pid = -1
            try:
                if pid := os.fork():
                    return pid
                os.setsid()
                with open(os.devnull) as nothing:
                    os.dup2(nothing.fileno(), 0)
                os.dup2(output, 1)
                os.dup2(output, 2)
                sys.stdout = sys.stderr = open(1, "w", 1, "utf-8", "backslashreplace")  # noqa: SIM115
                signal.set_wakeup_fd(-1)
                child.prepare()
                function(open_first_channel(str(far_end)))
                return pid
            finally:
                if pid == 0:
                    os._exit(1)
                os.close(far_end)
                os.close(output)

        return cls(launch)

    @property
    def has_ended(self) -> bool:
        return self._ended.is_set()

    def add_channel(self) -> Channel:
        """Return a further channel, which is hung up when the child ends.

        The caller sends its `far_end` to the child, and passes it to `close_channel` in the end.
        """
        self._channels.add(channel := make_channel())
        if self._is_hung_up:
            channel.hang_up()
        return channel

    def close_channel(self, channel: Channel) -> None:
        channel.close()
        self._channels.discard(channel)

    def send(
        self, message: bytes, deadline: float | None = None, handles: Sequence[int] = ()
    ) -> None:
        """Send a message. If the child is gone, the next `receive` says so."""
        try:
            self.channel.send(message, deadline, handles)
        except OSError as error:  # which kind depends on the platform
            if isinstance(error, TimeoutError):
                raise self.end(timed_out=True) from None

    def receive(self, deadline: float | None = None) -> bytes:
        """Return the next message, or raise ChildEndedError. The deadline kills the child."""
        try:
            return self.channel.receive(deadline)
        except (EOFError, OSError, ValueError) as error:
            ending = DAMAGED if isinstance(error, ValueError) else ""
            raise self.end(isinstance(error, TimeoutError), ending) from None

    def wait(self, deadline: float) -> None:
        """Let the child exit. Raises ChildEndedError unless it exits in time, with status 0."""
        in_time = self._ended.wait(min(deadline - time.monotonic(), threading.TIMEOUT_MAX))
        if self._status or not in_time:
            raise self.end(timed_out=not in_time)

    def kill(self) -> None:
        """End the child and its descendants, and wake the threads that wait on its channels."""
        if not self._ended.is_set():
            self._kill_descendants()
            with suppress(OSError):  # it may not be in its own group or job yet
                os.kill(self.pid, getattr(signal, "SIGKILL", signal.SIGTERM))
            self._hang_up()

    def close(self) -> None:
        """Kill the child, and release what the host holds for it."""
        if self in _open_children:
            self.kill()
            # The garbage collector may call this in any thread, the child's two threads included.
            if threading.current_thread() not in (self._waiter, self._reader):
                self._ended.wait(_DYING_SECONDS)
                self._reader.join(_LAST_OUTPUT_SECONDS)  # a detached daemon may hold the pipe
            with self._closing:
                self._resources.close()
            _open_children.discard(self)

    def end(self, timed_out: bool = False, ending: str = "") -> ChildEndedError:
        """Close the child, and return the error that tells how it ended."""
        self.has_timed_out |= timed_out
        self.close()
        output = re.sub(r"\nExtension modules: .*", "", _decode_output(self._output))
        # The top of a C stack tells enough, and all of it would push the rest out of a message.
        output = re.sub(r"((?:\n +Binary file .*){8})(?:\n +Binary file .*)+", r"\1", output)
        return ChildEndedError(ending or self._describe_ending(), output.strip(), timed_out)

    def _describe_ending(self) -> str:
        status = self._status
        if status is None:
            return "status unknown" + ": the application ignores SIGCHLD" * self.has_ended
        if status < 0:
            names = {member.value: member.name for member in signal.Signals}
            return f"signal {names.get(-status, -status)}"
        if sys.platform == "win32" and status == KILLED_STATUS:
            return "forced termination"
        if status in _WINDOWS_CRASHES:
            return f"{_WINDOWS_CRASHES[status]} (exit status {status:#x})"
        return f"exit status {status:{'#x' if status > 255 else 'd'}}"

    def _tie_to_the_host(self) -> None:
        """Have the kernel kill the child and its descendants when the host dies.

        That needs nothing of the child, which may be stopped or stuck in native code. Linux does it
        when the lifeline, a pipe that only the host holds, is closed.
        """
        if sys.platform == "win32":
            self._job.add_and_resume(self._popen._handle)
        elif sys.platform == "linux" and not _NEEDS_WATCHDOG:
            import fcntl

            for end in self._lifeline:
                fcntl.fcntl(end, fcntl.F_SETOWN, -self.pid)
                fcntl.fcntl(end, fcntl.F_SETSIG, signal.SIGKILL)
                fcntl.fcntl(end, fcntl.F_SETFL, os.O_ASYNC)

    def _keep_output(self, pipe: io.FileIO) -> None:
        with pipe:
            while chunk := pipe.read(_OUTPUT_BYTES):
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
            self._job.kill()
        else:
            with suppress(ProcessLookupError, PermissionError):  # nothing is left of the group
                os.killpg(self.pid, signal.SIGKILL)

    def _hang_up(self) -> None:
        """End each channel after its last message. The host and others still hold the far ends."""
        self._is_hung_up = True
        for channel in self._channels.copy():
            channel.hang_up()

    def _release_popen(self) -> None:
        if self._popen is not None:
            self._popen.returncode = self._status or 0  # or it would wait for that id again

    def _disown(self) -> None:
        """In a fork of the host: close the fork's copies, and leave the child to the host."""
        self._ended = threading.Event()
        self._ended.set()
        self._is_hung_up = True
        self._release_popen()
        while self._channels:
            self._channels.pop().close_in_fork()
        self._output_pipe.close()
        self._resources.close()


def _pipe() -> tuple[io.FileIO, io.FileIO]:
    reading, writing = os.pipe()
    return io.FileIO(reading, "r"), io.FileIO(writing, "w")


def _decode_output(output: bytes) -> str:
    """The child's Python writes UTF-8. Native code may write in the locale's encoding."""

    def decode(line: bytes) -> str:
        try:
            return line.decode()
        except UnicodeDecodeError:
            return line.decode(locale.getencoding(), "replace")

    return "\n".join(map(decode, re.split(rb"\r*\n", output)))


def _disown_children() -> None:
    while _open_children:
        _open_children.pop()._disown()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_disown_children)
