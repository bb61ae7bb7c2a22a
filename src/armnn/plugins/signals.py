"""Keeps an exception from the application's signal handler apart from a backend's own errors.

Python runs a signal handler in the middle of whatever the main thread is doing. So an
application's deadline can raise `TimeoutError` inside a backend's import or a file operation,
where the core would take it for a failure of that operation and carry on.
"""

import _signal  # type: ignore[import-not-found]  # `signal` takes a millisecond to import
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from types import CodeType, FrameType
from typing import Any

_SIGACTION_BYTES = 512  # more than `struct sigaction` takes on any platform


class _HandlerRaised(KeyboardInterrupt):
    """Carries a handler's exception past every `except` clause that lets Ctrl-C pass."""


class _Block:
    """One use of `passing_signal_errors`."""

    def __init__(self) -> None:
        self.raised: list[BaseException] = []
        self.is_running = False  # while handlers are being swapped, an exception is only recorded
        self.has_ended = False


class _WrappedHandler:
    def __init__(self, handler: Callable[..., object], block: _Block) -> None:
        self.handler = handler
        self.block = block

    def __call__(self, number: int, frame: FrameType | None) -> None:
        try:
            self.handler(number, frame)
        except BaseException as error:
            # The block has ended if code inside it kept this wrapper, to chain to it.
            if isinstance(error, KeyboardInterrupt) or self.block.has_ended:
                raise
            self.block.raised.append(error)
            if self.block.is_running:
                raise _HandlerRaised from None


@contextmanager
def passing_signal_errors() -> Iterator[None]:
    """Let a signal handler's exception leave the block unchanged, whatever the block catches.

    The handlers are wrapped for the length of the block. That is too slow for a run, which uses
    `raised_by_signal_handler` after a failure instead.
    """
    block = _Block()
    wrapped = {
        number: _WrappedHandler(handler, block)
        for number, handler in _python_handlers()
        if not isinstance(handler, _WrappedHandler) or handler.block.has_ended
    }
    if not wrapped or not _is_main_thread():
        yield
        return
    try:
        try:
            for number, wrapper in wrapped.items():
                _replace_handler(number, wrapper)
            block.is_running = True
            if block.raised:
                raise _HandlerRaised
            yield
        finally:
            block.is_running = False
            for number, wrapper in wrapped.items():
                if _signal.getsignal(number) is wrapper:
                    _replace_handler(number, wrapper.handler)
    except BaseException:  # native code may have turned `_HandlerRaised` into another error
        if not block.raised:
            raise
    finally:
        block.has_ended = True
    if block.raised:
        raise block.raised.pop()


def raised_by_signal_handler(error: BaseException) -> bool:
    """Tell whether the error's traceback passes through a signal handler that is installed."""
    handlers = {_code_of(handler) for _, handler in _python_handlers()}
    entry = error.__traceback__
    # The first entry is the frame that caught the error. A handler may itself call the core.
    while entry is not None and (entry := entry.tb_next) is not None:
        if entry.tb_frame.f_code in handlers:
            return True
    return False


def _python_handlers() -> Iterator[tuple[int, Callable[..., object]]]:
    for number in range(1, _signal.NSIG):
        handler = _signal.getsignal(number)
        if callable(handler) and handler is not _signal.default_int_handler:
            yield number, handler


def _code_of(handler: Any) -> CodeType | None:
    """Return the code that a call of the handler enters first, if it is written in Python."""
    while isinstance(handler, partial):
        handler = handler.func
    return getattr(handler, "__code__", None) or getattr(handler.__call__, "__code__", None)


def _is_main_thread() -> bool:
    import threading

    return threading.current_thread() is threading.main_thread()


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
