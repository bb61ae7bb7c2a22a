"""A step channel carries one thread's steps: tensors in shared memory, the rest in messages.

Each message has a head, such as `("run", 3)`, some values, and optional notes in plain JSON. The
tensors of an answer overwrite those of its request.
"""

import json
import mmap
import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from armnn.errors import ArmNNError
from armnn.ir.graph import Array
from armnn.ir.plan.values import decode_dtype, decode_value, encode_value
from armnn.plugins.processes import Channel
from armnn.plugins.processes.logs import Levels, LogForwarder, get_levels, receive_past_records
from armnn.plugins.processes.replies import ERROR, decode_error, encode_error, expect
from armnn.plugins.processes.shared_memory import SharedMemory

Head: TypeAlias = tuple[Any, ...]
Answer: TypeAlias = tuple[list[Any], Any]
"""The values and the notes."""

# The heads that the two ends use between themselves.
_DONE, _GROW, _MEMORY, _SETTINGS = "done", "grow", "memory", "settings"

_ALIGNMENT = 64
_LEAST_BYTES = 2**16
_MOST_BYTES = 2**46  # a request for more can only come from a damaged worker
_LAYOUTS_KEPT = 256
_ALWAYS_KEPT_BYTES = 2**24
_SMALL_STEPS_TO_SHRINK = 64  # in a row, each using under a quarter of the memory


class _Message(NamedTuple):
    head: Head
    values: Sequence[Any]  # their arrays are views of the shared memory
    notes: Any
    size: int  # of the arrays together


class _Layout(NamedTuple):
    message: bytes
    views: list[Array]
    size: int


class _StepChannel(ABC):
    """One end. Most messages have the types and shapes of an earlier one, and cost only a copy."""

    def __init__(self, channel: Channel) -> None:
        self.channel = channel
        self._mapping: mmap.mmap | bytes = b""
        self._sent: dict[object, _Layout] = {}
        self._received: dict[bytes, _Message] = {}

    def _write(self, head: Head, values: Sequence[Any], notes: Any = None) -> _Layout:
        """Copy the values' arrays into the shared memory, and return the message to send."""
        try:
            key = (head, *[(value.dtype, value.shape) for value in values])
        except AttributeError:  # a sequence, a map or an empty optional
            key = None
        if notes is None and (layout := self._sent.get(key)):
            arrays = values
        else:
            arrays, layout = self._lay_out(head, values, notes)
            if key and notes is None and _are_same(arrays, values):
                _remember(self._sent, key, layout)
        for view, array in zip(layout.views, arrays):  # noqa: B905  (equal lengths, and faster)
            view[...] = array
        return layout

    def _lay_out(
        self, head: Head, values: Sequence[Any], notes: Any
    ) -> tuple[list[Array], _Layout]:
        arrays: list[Array] = []
        offsets = [0]
        encoded = encode_value(tuple(values), partial(_place, arrays, offsets))
        if offsets[-1] >= len(self._mapping):
            self._grow(offsets[-1] + 1)
        views: list[Array] = [
            np.ndarray(array.shape, array.dtype.newbyteorder("="), self._mapping, offset)
            for array, offset in zip(arrays, offsets, strict=False)
        ]
        return arrays, _Layout(json.dumps([head, encoded, notes]).encode(), views, offsets[-1])

    def _read(self, data: bytes) -> _Message:
        """Raises one of `DAMAGE`, unless every array lies inside the shared memory."""
        head, encoded, notes = json.loads(data)
        views: list[Array] = []
        values = decode_value(expect(list, encoded), partial(self._view, views))
        size = sum(view.nbytes for view in views)
        message = _Message(tuple(expect(list, head)), values, notes, size)
        is_step = message.head[0] not in (_GROW, _MEMORY, _SETTINGS)
        if is_step and notes is None and _are_same(views, values):
            _remember(self._received, data, message)
        return message

    def _view(self, views: list[Array], encoded: Any) -> Array:
        name, shape, content = encoded
        if min([expect(int, size) for size in expect(list, shape)], default=0) < 0:
            raise ValueError("a negative size")
        if name == "object":
            items = decode_value(expect(list, content), partial(self._view, []))
            if not all(type(item) in (str, bytes) for item in items):
                raise TypeError("a tensor of objects that are not strings")
            return np.array(items, object).reshape(shape)
        # Any other type could hold pointers.
        if not re.fullmatch(r"bool|(b?float|u?int|complex)\d\w*", name) or expect(int, content) < 0:
            raise TypeError("not a numeric type")
        views.append(np.ndarray(shape, decode_dtype(name), self._mapping, content))
        return views[-1]

    def _use_mapping(self, mapping: mmap.mmap | bytes) -> None:
        """The old mapping is released with its last view."""
        self._mapping, self._sent, self._received = mapping, {}, {}

    @abstractmethod
    def _grow(self, size: int) -> None: ...


class HostStepChannel(_StepChannel):
    """The end that sends requests, and that provides the memory."""

    def __init__(self, channel: Channel, number: int) -> None:
        super().__init__(channel)
        self.number = number
        self.is_abandoned = False
        self._memory: SharedMemory | None = None
        self._deadline: float | None = None
        self._levels: Levels | None = None
        self._is_stoppable = False
        self._small_steps = 0

    def ask(
        self, head: Head, values: Sequence[Any], deadline: float | None, is_stoppable: bool
    ) -> Answer | ArmNNError:
        """Return the answer, whose values are the caller's own, or the error that the step raised.

        After any exception, such as OSError or one of `DAMAGE`, the channel is of no more use.
        """
        self._deadline, channel = deadline, self.channel
        if (levels := get_levels()) is not self._levels or is_stoppable is not self._is_stoppable:
            self._levels, self._is_stoppable = levels, is_stoppable
            channel.send(_bare_message(_SETTINGS, levels, is_stoppable), deadline)
        request = self._write(head, values)
        channel.send(request.message, deadline)
        while True:
            data = receive_past_records(channel.receive, deadline)
            if answer := self._received.get(data):
                break
            if data.startswith(ERROR):
                return decode_error(data)
            if (answer := self._read(data)).head[0] != _GROW:
                break
            if not 0 < expect(int, answer.head[1]) < _MOST_BYTES:
                raise ValueError("an impossible size")
            self._grow(answer.head[1])
        if answer.head != (_DONE,):
            raise ValueError("not an answer")
        outputs = list(map(copied, answer.values))
        if len(self._mapping) > _ALWAYS_KEPT_BYTES:
            self._shrink_if_unused(max(request.size, answer.size))
        return outputs, answer.notes

    def abandon(self) -> None:
        """Stop waiting for the answer, and give this channel up. Any thread may call this."""
        self.is_abandoned = True
        self.channel.hang_up()

    def release_memory(self) -> None:
        self._use_mapping(b"")
        if self._memory:
            self._memory.close()

    def _shrink_if_unused(self, used: int) -> None:
        """One huge run must not hold its memory for the rest of the session."""
        self._small_steps = self._small_steps + 1 if used < len(self._mapping) // 4 else 0
        if self._small_steps >= _SMALL_STEPS_TO_SHRINK:
            self._small_steps = 0
            self.release_memory()  # the next request makes a smaller one

    def _grow(self, size: int) -> None:
        size = max(size + size // 4, _LEAST_BYTES)  # pages that are never touched cost nothing
        self.release_memory()
        self._memory = SharedMemory.create(size)
        self._use_mapping(self._memory.map(0, size, is_writable=True))
        self.channel.send(_bare_message(_MEMORY, size), self._deadline, [self._memory.handle])


class WorkerStepChannel(_StepChannel):
    """The end that answers."""

    def __init__(self, channel: Channel, logs: LogForwarder) -> None:
        super().__init__(channel)
        self.is_stoppable = False
        """Whether the last request is from a run with a time-out or a cancellation."""
        self._logs = logs

    def receive(self) -> tuple[Head, Sequence[Any]]:
        """Return the next request. Its arrays are valid until the answer is sent."""
        while True:
            data = self.channel.receive()
            head, values, _, _ = self._received.get(data) or self._read(data)
            if head[0] == _MEMORY:
                self._take_memory(head)
            elif head[0] == _SETTINGS:
                self._logs.set_levels(head[1])
                self.is_stoppable = head[2]
            else:
                return head, values

    def answer(self, values: Sequence[Any], notes: Any) -> None:
        message = self._write((_DONE,), values, notes).message
        if self._logs.waiting:
            self._logs.flush()
        self.channel.send(message)

    def fail(self, error: BaseException) -> None:
        self._logs.flush()
        self.channel.send(encode_error(error))

    def _grow(self, size: int) -> None:
        self.channel.send(_bare_message(_GROW, size))
        self._take_memory(self._read(self.channel.receive()).head)

    def _take_memory(self, head: Head) -> None:
        memory = SharedMemory.from_handle(self.channel.handles.pop(0))
        self._use_mapping(memory.map(0, head[1], is_writable=True))


def _place(arrays: list[Array], offsets: list[int], array: Array) -> Any:
    """Give an array the next offset, and return its description. Strings go in the message."""
    if array.dtype.hasobject or array.dtype.kind in "UST":
        items = tuple(array.ravel().tolist())
        return ["object", array.shape, encode_value(items, partial(_place, arrays, offsets))]
    arrays.append(array)
    offsets.append(offsets[-1] + array.nbytes + -array.nbytes % _ALIGNMENT)
    return [array.dtype.name, array.shape, offsets[-2]]


def _bare_message(*head: object) -> bytes:
    return json.dumps([head, [], None]).encode()


def _are_same(arrays: Sequence[Array], values: Sequence[Any]) -> bool:
    return list(map(id, arrays)) == list(map(id, values))


def _remember(known: dict[Any, Any], key: object, value: object) -> None:
    if len(known) >= _LAYOUTS_KEPT:
        known.clear()
    known[key] = value


def copied(value: Any) -> Any:
    """Return an equal value that shares no memory with the given one."""
    if type(value) is np.ndarray:
        return value.copy()
    if type(value) is dict:
        return {key: copied(item) for key, item in value.items()}
    return [copied(item) for item in value] if type(value) in (list, tuple) else value
