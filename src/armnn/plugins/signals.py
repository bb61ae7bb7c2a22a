"""Keeps an exception from the application's signal handler apart from a backend's own errors.

Python runs a signal handler in the middle of whatever the main thread is doing. So an
application's deadline can raise `TimeoutError` inside a backend's import or a file operation,
where the core would take it for a failure of that operation and carry on.
"""

import _signal  # type: ignore[import-not-found]  # `signal` takes a millisecond to import
import os
import sys
import threading
from collections.abc import Callable
from contextlib import ContextDecorator
from functools import partial
from itertools import pairwise
from types import CodeType, FrameType
from typing import Any

from armnn.plugins import python_signal_handlers

_HAS_VARARGS = 0x04  # `inspect.CO_VARARGS`
_SIGACTION_BYTES = 512  # more than `struct sigaction` takes on any platform


class _HandlerRaised(KeyboardInterrupt):
    """Carries a handler's exception past every `except` clause that lets Ctrl-C pass."""


class _Block(ContextDecorator):
    """One use of `passing_signal_errors`."""

    def __init__(self) -> None:
        self.raised: list[BaseException] = []
        self.is_running = False  # while handlers are being swapped, an exception is only recorded
        self.pid: int | None = None
        """The process that is inside the block. In a fork, the block may never end."""
        self._wrappers: dict[int, _WrappedHandler] = {}

    def _recreate_cm(self) -> "_Block":
        return _Block()

    def __enter__(self) -> None:
        if not _unwrapped_handlers() or threading.current_thread() is not threading.main_thread():
            return
        self.pid = os.getpid()
        try:
            self.wrap_handlers()
        except BaseException:
            self.__exit__()
            raise
        self.is_running = True
        if self.raised:
            self.__exit__()

    def __exit__(self, *exc_info: object) -> None:
        self.is_running = False
        try:
            self.restore_handlers()
        finally:
            self.pid, self._wrappers = None, {}
        # Native code may have turned `_HandlerRaised` into another error, or swallowed it.
        if self.raised:
            raise self.raised.pop()

    def wrap_handlers(self) -> None:
        for number, handler in _unwrapped_handlers().items():
            self._wrappers[number] = _WrappedHandler(handler, self)
            _replace_handler(number, self._wrappers[number])

    def restore_handlers(self) -> None:
        for number, wrapper in self._wrappers.items():
            if _signal.getsignal(number) is wrapper:
                _replace_handler(number, wrapper.handler)


class _WrappedHandler:
    def __init__(self, handler: Callable[..., object], block: _Block) -> None:
        self.handler = handler
        self._block = block

    @property
    def is_active(self) -> bool:
        """False if a fork inherited the wrapper, or if code in the block kept it to chain to it."""
        return self._block.pid == os.getpid()

    def __call__(self, number: int, frame: FrameType | None) -> None:
        block = self._block
        try:
            self.handler(number, frame)
        except BaseException as error:
            if isinstance(error, KeyboardInterrupt) or not self.is_active:
                raise
            block.raised.append(error)
            # A signal may arrive just after the block has been entered, or as it is being left.
            if block.is_running and not (frame and frame.f_code in _ENTERING_AND_LEAVING):
                raise _HandlerRaised from None
        if self.is_active and block.is_running:  # the handler may have installed another one
            block.wrap_handlers()


_ENTERING_AND_LEAVING = (_Block.__enter__.__code__, _Block.__exit__.__code__)


def passing_signal_errors() -> _Block:
    """Let a signal handler's exception leave the block unchanged, whatever the block catches.

    The handlers are wrapped for the length of the block. That is too slow for a run, which uses
    `raised_by_signal_handler` after a failure instead.
    """
    return _Block()


def raised_by_signal_handler(error: BaseException) -> bool:
    """Tell whether the error's traceback passes through a signal handler."""
    handlers = {_code_of(handler) for handler in python_signal_handlers().values()}
    entry = error.__traceback__
    # The first entry is the frame that caught the error. A handler may itself call the core.
    while entry is not None and entry.tb_next is not None:
        caller, entry = entry.tb_frame, entry.tb_next
        if entry.tb_frame.f_code in handlers or _is_removed_handler(entry.tb_frame, caller):
            return True
    return False


def _is_removed_handler(frame: FrameType, caller: FrameType) -> bool:
    """Recognize a handler that has uninstalled itself, by the two arguments that Python passes.

    They are a signal's number, followed by the very frame that the signal interrupted.
    """
    code, variables = frame.f_code, frame.f_locals
    arguments = [variables.get(name) for name in code.co_varnames[: code.co_argcount]]
    if code.co_flags & _HAS_VARARGS:
        rest = variables.get(code.co_varnames[code.co_argcount + code.co_kwonlyargcount])
        arguments += rest if isinstance(rest, tuple) else ()
    return any(
        second is caller and type(first) is int and 0 < first < _signal.NSIG
        for first, second in pairwise(arguments)
    )


def _unwrapped_handlers() -> dict[int, Callable[..., object]]:
    return {
        number: handler
        for number, handler in python_signal_handlers().items()
        if not (isinstance(handler, _WrappedHandler) and handler.is_active)
    }


def _code_of(handler: Any) -> CodeType | None:
    """Return the code that a call of the handler enters first, if it is written in Python."""
    while isinstance(handler, partial):
        handler = handler.func
    return getattr(handler, "__code__", None) or getattr(handler.__call__, "__code__", None)


def _replace_handler(number: int, handler: Callable[..., object]) -> None:
    """Change which Python function handles a signal, and nothing else about the signal."""
    if sys.platform == "win32":
        _signal.signal(number, handler)
        return
    import ctypes

    # `signal()` also clears SA_RESTART, and drops a handler that native code has chained in front.
    sigaction, action = ctypes.CDLL(None).sigaction, ctypes.create_string_buffer(_SIGACTION_BYTES)
    sigaction(number, None, action)
    _signal.signal(number, handler)
    sigaction(number, action, None)
