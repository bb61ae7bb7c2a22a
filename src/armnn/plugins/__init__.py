"""The plug-in system: the registries, the loader and child processes. It needs no NumPy."""

import _signal  # type: ignore[import-not-found]  # `signal` takes a millisecond to import
from collections.abc import Callable


def python_signal_handlers() -> dict[int, Callable[..., object]]:
    """Return the application's signal handlers. Without any, the loader can skip `signals`."""
    return {
        number: handler
        for number, handler in enumerate(map(_signal.getsignal, range(1, _signal.NSIG)), start=1)
        if callable(handler) and handler is not _signal.default_int_handler
    }
