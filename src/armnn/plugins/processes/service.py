"""The child's side of calls. `calls` has the host's side."""

import io
import json
import pickle
import pkgutil
from collections.abc import Callable, Sequence
from typing import Any

from armnn.plugins.processes.channel import Channel, close_handle, open_channel
from armnn.plugins.processes.logs import LogForwarder
from armnn.plugins.processes.replies import PROGRESS, RESULT, encode_error
from armnn.plugins.processes.shared_memory import SharedMemory

EXIT = b"exit"
"""The message that asks a child to exit."""


class Service:
    """An object in a child process, whose public methods the host calls one at a time."""

    returns_json = False
    """Whether the results are JSON and not pickles. The host then unpickles nothing."""

    logs: LogForwarder
    _channel: Channel

    def handle(self, method: str, arguments: Sequence[Any]) -> Any:
        """Make one call. A subclass overrides this to do something around every call."""
        return getattr(self, method)(*arguments)

    def report_progress(self, value: object) -> None:
        """Pass a value to the caller's `on_progress` now. It arrives even if a crash follows."""
        self._channel.send(PROGRESS + self._encode(value))

    def before_exit(self) -> None:
        """Called when the host has asked the child to exit."""

    def _encode(self, value: object) -> bytes:
        return json.dumps(value).encode() if self.returns_json else pickle.dumps(value)


def serve(channel: Channel, service: str | Callable[[], Service]) -> None:
    """Answer calls until the host says to exit. Only a fork is given a function and not a name."""
    logs = LogForwarder(keeps_own_handlers=isinstance(service, str))
    logs.use_channel(channel)
    instance: Service = (pkgutil.resolve_name(service) if isinstance(service, str) else service)()
    instance.logs, instance._channel = logs, channel
    while (request := channel.receive()) != EXIT:
        reply = _answer(instance, request, channel.handles)
        logs.flush()
        channel.send(reply)
        del request, reply  # either may be large
    instance.before_exit()


def _answer(service: Service, request: bytes, handles: list[int]) -> bytes:
    count, own_handles = request[0], handles[: request[0]]
    del handles[:count]  # any others belong to a request that is not read yet
    try:
        levels, method, arguments = _Unpickler(request[1:], own_handles).load()
        service.logs.set_levels(levels)
        return RESULT + service._encode(service.handle(method, arguments))
    except Exception as error:
        return encode_error(error)
    finally:
        for handle in own_handles:
            close_handle(handle)


class _Unpickler(pickle.Unpickler):
    def __init__(self, data: bytes, handles: list[int]) -> None:
        super().__init__(io.BytesIO(data))
        self._handles = handles

    def persistent_load(self, kind: str) -> Channel | SharedMemory:
        opening = open_channel if kind == "channel" else SharedMemory.from_handle
        return opening(self._handles.pop(0))
