"""A lane carries one thread's steps: their tensors in shared memory, the rest through a socket.

Each message has a head, such as `("run", 3)`, and some values. An answer overwrites the question.
"""

import json
import mmap
import os
import re
import socket
import threading
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from armnn.ir.graph import Array
from armnn.ir.plan.values import decode_dtype, decode_value, encode_value
from armnn.plugins.processes import Channel
from armnn.plugins.signals import raised_by_signal_handler
from armnn.workers.memory import create_shared_file
from armnn.workers.messages import expect

Head: TypeAlias = tuple[Any, ...]
Message: TypeAlias = tuple[Head, Sequence[Any], Any]
"""A head, the values, which are views of the shared memory, and notes in plain JSON."""

DAMAGE = (ValueError, TypeError, LookupError, ArithmeticError, RecursionError, AttributeError)
"""What reading a damaged message raises."""

_ALIGNMENT = 64
_LEAST_BYTES = 2**16
_LAYOUTS_KEPT = 256


class BrokenLaneError(Exception):
    """The worker is gone, silent, or talks nonsense. The cause tells which."""


class Lane(ABC):
    """One end. Most messages have the types and shapes of an earlier one, and cost only a copy."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._memory: mmap.mmap | bytes = b""
        self._sent: dict[object, tuple[bytes, list[Array]]] = {}
        self._received: dict[bytes, Message] = {}

    def _write(self, head: Head, values: Sequence[Any], notes: Any = None) -> bytes:
        """Put the values' arrays into the shared memory, and return the message."""
        try:
            key = (head, *[(value.dtype, value.shape) for value in values])
        except AttributeError:  # a sequence, a map or an empty optional
            key = None
        if notes is None and (known := self._sent.get(key)):
            arrays = values
        else:
            arrays, known = self._lay_out(head, values, notes)
            if key and notes is None and _are_same(arrays, values):
                _remember(self._sent, key, known)
        for view, array in zip(known[1], arrays):  # noqa: B905  (equal, and quicker)
            view[...] = array
        return known[0]

    def _lay_out(
        self, head: Head, values: Sequence[Any], notes: Any
    ) -> tuple[list[Array], tuple[bytes, list[Array]]]:
        arrays: list[Array] = []
        offsets = [0]

        def place(array: Array) -> Any:
            if array.dtype.hasobject or array.dtype.kind in "UST":
                return ["object", array.shape, encode_value(tuple(array.ravel().tolist()), place)]
            arrays.append(array)
            offsets.append(offsets[-1] + array.nbytes + -array.nbytes % _ALIGNMENT)
            return [array.dtype.name, array.shape, offsets[-2]]

        message = json.dumps([head, encode_value(tuple(values), place), notes]).encode()
        if offsets[-1] >= len(self._memory):
            self._grow(offsets[-1] + 1)
        views: list[Array] = [
            np.ndarray(array.shape, array.dtype.newbyteorder("="), self._memory, offset)
            for array, offset in zip(arrays, offsets, strict=False)
        ]
        return arrays, (message, views)

    def _read(self, message: bytes) -> Message:
        """Raises one of `DAMAGE`, unless every array lies inside the shared memory."""
        if known := self._received.get(message):
            return known
        head, encoded, notes = json.loads(message)
        views: list[Array] = []
        values = decode_value(expect(list, encoded), partial(self._view, views))
        known = (tuple(expect(list, head)), values, notes)
        if notes is None and _are_same(views, values):
            _remember(self._received, message, known)
        return known

    def _view(self, views: list[Array], encoded: Any) -> Array:
        name, shape, content = encoded
        if min([expect(int, size) for size in expect(list, shape)], default=0) < 0:
            raise ValueError("a negative size")
        if name == "object":
            items = decode_value(expect(list, content), partial(self._view, []))
            if not all(type(item) in (str, bytes) for item in items):
                raise TypeError("a tensor of objects that are no strings")
            return np.array(items, object).reshape(shape)
        # Any other type could hold pointers.
        if not re.fullmatch(r"bool|(b?float|u?int|complex)\d\w*", name) or expect(int, content) < 0:
            raise TypeError("no type of number")
        views.append(np.ndarray(shape, decode_dtype(name), self._memory, content))
        return views[-1]

    def _map(self, descriptor: int, size: int) -> None:
        self._forget_memory()
        self._memory = mmap.mmap(descriptor, size)

    def _forget_memory(self) -> None:
        """It is unmapped when the last view goes."""
        self._memory, self._sent, self._received = b"", {}, {}

    @abstractmethod
    def _grow(self, size: int) -> None: ...


class HostLane(Lane):
    """The end that asks, and that provides the memory."""

    def __init__(self, connection: socket.socket) -> None:
        super().__init__(Channel(connection))
        self._connection = connection
        self._closing = threading.Lock()  # a closed socket's number may be another's at once

    def ask(self, head: Head, values: Sequence[Any], deadline: float | None) -> Message:
        """Return the answer, whose values are the caller's own."""
        self._deadline = deadline
        try:
            question = self._write(head, values)
        except TimeoutError as error:
            if raised_by_signal_handler(error):
                raise
            raise BrokenLaneError from error
        try:
            self._channel.send(question, deadline)
            while (answer := self._read(self._channel.receive(deadline)))[0][0] == "grow":
                self._grow(expect(int, answer[0][1]))
            return answer[0], [copied(value) for value in answer[1]], answer[2]
        except (EOFError, OSError, *DAMAGE) as error:
            if raised_by_signal_handler(error):
                raise
            answer = ((), (), None)  # a traceback must not keep the memory mapped
            raise BrokenLaneError from error.with_traceback(None)

    def hang_up(self) -> None:
        """Wake the thread that waits for an answer. Any thread may call this."""
        with self._closing, suppress(OSError):
            self._connection.shutdown(socket.SHUT_RDWR)

    def close(self, is_fork: bool = False) -> None:
        """Only the thread that has the lane may call this."""
        with nullcontext() if is_fork else self._closing:
            self._channel.close()
        self._forget_memory()

    def _grow(self, size: int) -> None:
        size = max(size + size // 4, _LEAST_BYTES)  # pages that are never touched cost nothing
        descriptor = create_shared_file(size)
        try:
            self._map(descriptor, size)
            message = json.dumps([["memory", size], [], None]).encode()
            with suppress(ConnectionError):  # the wait for the answer will tell
                self._channel.send(message, self._deadline, [descriptor])
        finally:
            os.close(descriptor)


class WorkerLane(Lane):
    """The end that answers."""

    def __init__(self, descriptor: int) -> None:
        connection = socket.socket(fileno=descriptor)
        super().__init__(Channel(connection, accepts_descriptors=True))

    def receive(self) -> Message:
        while (message := self._read(self._channel.receive()))[0][0] == "memory":
            self._take_memory(message)
        return message

    def answer(self, head: Head, values: Sequence[Any] = (), notes: Any = None) -> None:
        self._channel.send(self._write(head, values, notes))

    def _grow(self, size: int) -> None:
        self._channel.send(json.dumps([["grow", size], [], None]).encode())
        self._take_memory(self._read(self._channel.receive()))

    def _take_memory(self, message: Message) -> None:
        descriptor = self._channel.descriptors.pop(0)
        self._map(descriptor, message[0][1])
        os.close(descriptor)


def _are_same(arrays: Sequence[Array], values: Sequence[Any]) -> bool:
    return list(map(id, arrays)) == list(map(id, values))


def _remember(known: dict[Any, Any], key: object, value: object) -> None:
    if len(known) >= _LAYOUTS_KEPT:
        known.clear()
    known[key] = value


def copied(value: Any) -> Any:
    """Return a value that shares no memory with this one."""
    if type(value) is np.ndarray:
        return value.copy()
    if type(value) is dict:
        return {key: copied(item) for key, item in value.items()}
    return [copied(item) for item in value] if type(value) in (list, tuple) else value
