"""What every child process does first, and the channel between it and the host.

A child imports this file alone, without the package around it, so it needs nothing of armnn.
"""

import _socket  # `socket` and `typing` would each double the child's start-up time
import _thread
import faulthandler
import marshal
import os
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

_MARK = b"ARMN"  # tells a message's header from stray writes
_HEADER_BYTES = 12
_CHUNK_BYTES = 1 << 16
_NO_SIGPIPE = getattr(_socket, "MSG_NOSIGNAL", 0)
_SIGKILL = 9


class Channel:
    """Carries whole messages both ways. Past a `deadline` on `time.monotonic`: TimeoutError."""

    def __init__(self, connection: _socket.socket, accepts_descriptors: bool = False) -> None:
        self._socket = connection
        self._socket.settimeout(None)
        self._received = bytearray()
        self._accepts_descriptors = accepts_descriptors
        self.descriptors: list[int] = []
        """Those that came with the messages so far. Who takes one out has to close it."""

    def send(
        self, message: bytes, deadline: float | None = None, descriptors: "Sequence[int]" = ()
    ) -> None:
        self._set_deadline(deadline)
        header = _MARK + len(message).to_bytes(8)
        if descriptors:
            numbers = b"".join(number.to_bytes(4, sys.byteorder) for number in descriptors)
            rights = (_socket.SOL_SOCKET, _socket.SCM_RIGHTS, numbers)
            header = header[self._socket.sendmsg([header], [rights], _NO_SIGPIPE) :]
        self._socket.sendall(header + message, _NO_SIGPIPE)

    def receive(self, deadline: float | None = None) -> bytes:
        """Return the next message. Raises EOFError at the end, and ValueError for garbage."""
        received = self._received
        while len(received) < _HEADER_BYTES:
            self._read(deadline)
        if not received.startswith(_MARK):
            raise ValueError("what it sent is no message")
        end = _HEADER_BYTES + int.from_bytes(received[len(_MARK) : _HEADER_BYTES])
        while len(received) < end:
            self._read(deadline)
        message = bytes(memoryview(received)[_HEADER_BYTES:end])
        del received[:end]
        return message

    def close(self) -> None:
        self._socket.close()

    def _read(self, deadline: float | None) -> None:
        self._set_deadline(deadline)
        if self._accepts_descriptors:
            chunk, extras, _, _ = self._socket.recvmsg(_CHUNK_BYTES, 256)
            for _, _, numbers in extras:
                for descriptor in memoryview(numbers).cast("i"):
                    os.set_inheritable(descriptor, False)
                    self.descriptors.append(descriptor)
        else:
            chunk = self._socket.recv(_CHUNK_BYTES)
        if not chunk:
            raise EOFError
        self._received += chunk

    def _set_deadline(self, deadline: float | None) -> None:
        if deadline is not None:
            self._socket.settimeout(min(max(deadline - time.monotonic(), 1e-6), 1e6))
        elif self._socket.gettimeout() is not None:
            self._socket.settimeout(None)


def prepare(descriptor: int) -> Channel:
    """Make a crash talk and leave no dump, arrange to end with the host, and open the channel."""
    faulthandler.enable(2)
    if sys.platform != "linux":  # there, the kernel does it
        _thread.start_new_thread(_end_with_the_host, (os.dup(0),))
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), 0)
    if sys.platform == "win32":
        os.set_handle_inheritable(descriptor, False)
        return Channel(_socket.socket(fileno=descriptor))
    import fcntl
    import resource

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # Out of the way of code that closes "all" descriptors.
    high = min(resource.getrlimit(resource.RLIMIT_NOFILE)[0], 1024) * 3 // 4
    moved = fcntl.fcntl(descriptor, fcntl.F_DUPFD_CLOEXEC, high)
    os.close(descriptor)
    return Channel(_socket.socket(fileno=moved), accepts_descriptors=True)


def main() -> None:
    """Take on the host's settings, and run the code that it sends."""
    channel = prepare(int(sys.argv.pop()))
    code, settings = marshal.loads(channel.receive())
    for name, value in settings.items():
        setattr(sys, name, value)
    exec(code, {"__name__": "__armnn_child__", "channel": channel})


def _end_with_the_host(lifeline: int) -> None:
    os.read(lifeline, 1)  # nothing is ever sent: this returns when the host is gone
    if sys.platform != "win32":
        os.killpg(0, _SIGKILL)
    os._exit(1)
