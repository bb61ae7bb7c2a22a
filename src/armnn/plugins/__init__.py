"""The plug-in system: the registries, the loader and child processes. It needs no NumPy.

This file holds the little that every start needs, since each further module costs start-up time.
"""

import _signal  # type: ignore[import-not-found]  # `signal` takes a millisecond to import
from collections.abc import Callable

__version__ = "1.2.0"
API_VERSION = (1, 2)
"""The version of the Backend API, which applications see as `armnn.BACKEND_API_VERSION`."""


def python_signal_handlers() -> dict[int, Callable[..., object]]:
    """Return the application's signal handlers. Without any, the loader can skip `signals`."""
    return {
        number: handler
        for number, handler in enumerate(map(_signal.getsignal, range(1, _signal.NSIG)), start=1)
        if callable(handler) and handler is not _signal.default_int_handler
    }
