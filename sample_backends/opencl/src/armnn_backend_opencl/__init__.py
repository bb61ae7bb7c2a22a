"""The entry module. It is imported at every start, so it imports nothing heavy."""

from typing import TYPE_CHECKING

import armnn

if TYPE_CHECKING:
    import pyopencl

PRIORITY = -30


def get_backend_id() -> str:
    return "OpenCl"


def get_version() -> tuple[int, int]:
    return (1, 1)  # a literal: the host's own constant would pass every check


def backend_factory() -> "armnn.Backend":
    try:
        from .drivers import choose_device
    except ImportError as error:
        raise armnn.BackendUnavailableError(
            f"pyopencl cannot be imported ({error}). Run: pip install pyopencl"
        ) from error
    choose_device(None)

    from .backend import OpenClBackend

    return OpenClBackend()


def get_queue(device: int | str | None = None) -> "pyopencl.CommandQueue":
    """Return the queue of all sessions with this `device` option.

    An allocator that you register for OpenCl makes its buffers in this queue's `context`.
    """
    from .device import open_device

    return open_device(device).queue
