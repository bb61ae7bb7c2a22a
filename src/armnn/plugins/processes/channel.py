"""The channel between a host and a child: a pair of Unix sockets, or a pipe on Windows.

A child imports this file alone, without the package around it, so it needs nothing of armnn.
"""

import _thread
import os
import sys
import time

if sys.platform == "win32":
    import _overlapped
    import _winapi
else:
    import _socket  # `socket` and `typing` would each double the child's start-up time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

_MARK = b"ARMN"  # tells a message's header from stray writes
_HEADER_BYTES = 12  # the mark, the number of handles (1 byte), and the message's length
_CHUNK_BYTES = 1 << 16
_LONGEST_WAIT_SECONDS = 1e6


class Channel:
    """Carries whole messages both ways. Past a `deadline` on `time.monotonic`: TimeoutError.

    The host can attach handles to a message. A handle is a file descriptor, or on Windows a HANDLE.
    The host keeps each one open until the child has answered: macOS may lose a descriptor that is
    closed on the way, and on Windows the child copies the handle out of the host.
    """

    far_end: int
    """In the host, the handle from which the child opens its end with `open_channel`."""

    def __init__(self) -> None:
        self.handles: list[int] = []
        """The handles that came with the messages so far. Whoever takes one out must close it."""
        self._received = bytearray()
        self._closing = _thread.RLock()  # a closed handle's number may be reused at once

    def send(
        self, message: bytes, deadline: float | None = None, handles: "Sequence[int]" = ()
    ) -> None:
        self._write(
            _MARK + (len(handles) << 56 | len(message)).to_bytes(8) + message, deadline, handles
        )

    def receive(self, deadline: float | None = None) -> bytes:
        """Return the next message. Raises EOFError at the end, and ValueError for garbage."""
        received = self._received
        if not received:
            chunk = self._read(deadline)
            if chunk[:_HEADER_BYTES] == _MARK + (len(chunk) - _HEADER_BYTES).to_bytes(
                8, signed=True
            ):
                return chunk[_HEADER_BYTES:]  # the usual case: exactly one message, without handles
            received += chunk
        while len(received) < _HEADER_BYTES:
            received += self._read(deadline)
        if not received.startswith(_MARK):
            raise ValueError("the bytes on the channel are not a message")
        if received[4]:
            self._read_handles(received[4], deadline)
        end = _HEADER_BYTES + int.from_bytes(received[5:_HEADER_BYTES])
        while len(received) < end:
            received += self._read(deadline)
        message = bytes(memoryview(received)[_HEADER_BYTES:end])
        del received[:end]
        return message

    def hang_up(self) -> None:
        """Wake the thread that waits here. Messages that have arrived can still be received.

        Any thread may call this, and the other methods are for one thread at a time.
        """
        raise NotImplementedError

    def close(self) -> None:
        raise NotImplementedError

    def close_in_fork(self) -> None:
        """Close a fork's copy, whose lock may be held by a thread that the fork does not have."""
        self._closing = _thread.RLock()
        self.close()

    def _write(self, data: bytes, deadline: float | None, handles: "Sequence[int]") -> None:
        raise NotImplementedError

    def _read(self, deadline: float | None) -> bytes:
        """Return at least one byte."""
        raise NotImplementedError

    def _read_handles(self, count: int, deadline: float | None) -> None:
        """Add the handles of the message whose header has just been read to `handles`."""


def _seconds_until(deadline: float) -> float:
    return min(max(deadline - time.monotonic(), 1e-6), _LONGEST_WAIT_SECONDS)


if sys.platform != "win32":
    _NO_SIGPIPE = getattr(_socket, "MSG_NOSIGNAL", 0)

    class _SocketChannel(Channel):
        def __init__(self, own: _socket.socket, far: _socket.socket | None = None) -> None:
            super().__init__()
            self._socket, self._far_socket = own, far
            self._set_deadline(None)
            if far is not None:
                self.far_end = far.fileno()

        def hang_up(self) -> None:
            # On macOS, shutting down its own socket would drop the host's unread messages.
            with self._closing:
                try:  # noqa: SIM105  (`contextlib` is slow to import)
                    (self._far_socket or self._socket).shutdown(_socket.SHUT_RDWR)
                except OSError:
                    pass

        def close(self) -> None:
            with self._closing:
                self._socket.close()
                if self._far_socket is not None:
                    self._far_socket.close()

        def _write(self, data: bytes, deadline: float | None, handles: "Sequence[int]") -> None:
            if deadline is not None or self._has_timeout:
                self._set_deadline(deadline)
            if handles:
                numbers = b"".join(number.to_bytes(4, sys.byteorder) for number in handles)
                rights = (_socket.SOL_SOCKET, _socket.SCM_RIGHTS, numbers)
                data = data[self._socket.sendmsg([data[:_CHUNK_BYTES]], [rights], _NO_SIGPIPE) :]
            if data:
                self._socket.sendall(data, _NO_SIGPIPE)

        def _read(self, deadline: float | None) -> bytes:
            if deadline is not None or self._has_timeout:
                self._set_deadline(deadline)
            if self._far_socket is None:  # only a child accepts handles
                chunk, extras, _, _ = self._socket.recvmsg(_CHUNK_BYTES, 256)
                for _, _, numbers in extras:
                    for descriptor in memoryview(numbers).cast("i"):
                        os.set_inheritable(descriptor, False)
                        self.handles.append(descriptor)
            else:
                chunk = self._socket.recv(_CHUNK_BYTES)
            if not chunk:
                raise EOFError
            return chunk

        def _set_deadline(self, deadline: float | None) -> None:
            self._has_timeout = True  # also if a signal interrupts the next line
            self._socket.settimeout(None if deadline is None else _seconds_until(deadline))
            self._has_timeout = deadline is not None

    def make_channel() -> Channel:
        """In the host: return a new channel, whose `far_end` is for a child."""
        return _SocketChannel(*_socket.socketpair())

    def open_channel(handle: int) -> Channel:
        """In a child: return the channel whose far end has arrived as this handle."""
        return _SocketChannel(_socket.socket(fileno=handle))

    def open_first_channel(address: str) -> Channel:
        """In a new child: return the channel that the host has named on the command line."""
        import fcntl
        import resource

        # A high descriptor survives most code that closes "all" descriptors.
        high = min(resource.getrlimit(resource.RLIMIT_NOFILE)[0], 1024) * 3 // 4
        moved = fcntl.fcntl(int(address), fcntl.F_DUPFD_CLOEXEC, high)
        os.close(int(address))
        return open_channel(moved)

    close_handle = os.close

else:
    _REJECT_REMOTE_CLIENTS = 8

    class _Handle:
        """Closes a HANDLE with its last reference, and so never while another thread uses it."""

        def __init__(self, number: int) -> None:
            self.number = number

        def __del__(self, close: object = _winapi.CloseHandle) -> None:
            close(self.number)

    class _PipeChannel(Channel):
        """Unlike a socket, a pipe can be copied as a HANDLE, and Ctrl-C can interrupt it."""

        def __init__(self, own: int, far: int | None = None) -> None:
            super().__init__()
            self._pipe = _Handle(own)
            self._far_pipe = None if far is None else _Handle(far)
            self._hang_up_event = _Handle(_overlapped.CreateEvent(None, True, False, None))
            self._is_hung_up = False
            if far is not None:
                self.far_end = far

        def hang_up(self) -> None:
            self._is_hung_up = True
            if event := self._hang_up_event:
                _overlapped.SetEvent(event.number)

        def close(self) -> None:
            self.hang_up()
            self._pipe = self._far_pipe = self._hang_up_event = None

        def _write(self, data: bytes, deadline: float | None, handles: "Sequence[int]") -> None:
            if handles:
                numbers = b"".join(number.to_bytes(8) for number in (os.getpid(), *handles))
                data = data[:_HEADER_BYTES] + numbers + data[_HEADER_BYTES:]
            rest = memoryview(data)
            while rest:
                if self._is_hung_up:
                    raise BrokenPipeError
                rest = rest[self._transfer(_winapi.WriteFile, rest[: 1 << 24], deadline)[0] :]

        def _read(self, deadline: float | None) -> bytes:
            try:
                return self._transfer(_winapi.ReadFile, _CHUNK_BYTES, deadline)[1].getbuffer()
            except BrokenPipeError:
                raise EOFError from None

        def _read_handles(self, count: int, deadline: float | None) -> None:
            if self._far_pipe is not None:
                raise ValueError("only a child accepts handles")
            end = _HEADER_BYTES + 8 * (count + 1)
            while len(self._received) < end:
                self._received += self._read(deadline)
            host, *handles = (
                int.from_bytes(self._received[at : at + 8]) for at in range(_HEADER_BYTES, end, 8)
            )
            del self._received[_HEADER_BYTES:end]
            self._received[4] = 0
            self.handles += [_copy_handle(host, handle) for handle in handles]

        def _transfer(self, start: object, argument: object, deadline: float | None) -> tuple:
            """Do one overlapped read or write. Return its number of bytes, and the operation."""
            pipe, hang_up_event = self._pipe, self._hang_up_event
            if pipe is None or hang_up_event is None:
                raise BrokenPipeError
            operation, status = start(pipe.number, argument, overlapped=True)
            try:
                if status == _winapi.ERROR_IO_PENDING:
                    _wait_for_any([operation.event, hang_up_event.number], deadline)
            finally:
                operation.cancel()  # has no effect on one that is complete
                count, status = operation.GetOverlappedResult(True)
            if status == _winapi.ERROR_OPERATION_ABORTED:
                raise BrokenPipeError if self._is_hung_up else TimeoutError
            return count, operation

    def _wait_for_any(events: list[int], deadline: float | None) -> None:
        while True:
            limit = (
                _winapi.INFINITE if deadline is None else int(_seconds_until(deadline) * 1e3) + 1
            )
            try:
                _winapi.WaitForMultipleObjects(events, False, limit)
            except InterruptedError:  # by Ctrl-C, whose handler did not raise
                continue
            return

    def _copy_handle(pid: int, handle: int) -> int:
        """The host cannot push a handle: a venv's python.exe only starts the real interpreter."""
        host = _Handle(_winapi.OpenProcess(_winapi.PROCESS_DUP_HANDLE, False, pid))
        here, same_access = _winapi.GetCurrentProcess(), _winapi.DUPLICATE_SAME_ACCESS
        return _winapi.DuplicateHandle(host.number, handle, here, 0, False, same_access)

    def make_channel() -> Channel:
        # The pipe has one instance and we take both ends, so its name is of no use to others.
        name, overlapped = rf"\\.\pipe\armnn-{os.urandom(16).hex()}", _winapi.FILE_FLAG_OVERLAPPED
        mode = _winapi.PIPE_ACCESS_DUPLEX | _winapi.FILE_FLAG_FIRST_PIPE_INSTANCE | overlapped
        own = _winapi.CreateNamedPipe(
            name, mode, _REJECT_REMOTE_CLIENTS, 1, _CHUNK_BYTES, _CHUNK_BYTES, 0, _winapi.NULL
        )
        try:
            access = _winapi.GENERIC_READ | _winapi.GENERIC_WRITE
            far = _winapi.CreateFile(
                name, access, 0, _winapi.NULL, _winapi.OPEN_EXISTING, overlapped, _winapi.NULL
            )
        except BaseException:
            close_handle(own)
            raise
        return _PipeChannel(own, far)

    def open_channel(handle: int) -> Channel:
        return _PipeChannel(handle)

    def open_first_channel(address: str) -> Channel:
        return open_channel(_copy_handle(*map(int, address.split(":"))))

    close_handle = _winapi.CloseHandle
