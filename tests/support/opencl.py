"""Helpers for tests that need an OpenCL driver."""

import os
import threading

import pytest

import armnn


def require_opencl():
    """Skip the calling test if OpenCl is unavailable. With REQUIRE_OPENCL=1, fail it."""
    reason = _why_unavailable()
    if reason is None:
        return
    if os.environ.get("REQUIRE_OPENCL") == "1":
        pytest.fail(f"REQUIRE_OPENCL=1, but OpenCl is unavailable: {reason}", pytrace=False)
    pytest.skip(f"OpenCl is unavailable: {reason}")


def _why_unavailable():
    # Through the loader, which tries the driver in a child process first.
    armnn.load_dynamic_backends()
    try:
        armnn.backend_registry().get_factory("OpenCl")()
    except (armnn.BackendUnavailableError, armnn.InvalidArgumentError) as error:
        return str(error)
    return None


class CountingAllocator:
    """Device buffers, of which the one numbered `fail_at` cannot be had."""

    def __init__(self, fail_at=None):
        self.fail_at = fail_at
        self.taken = 0
        self._live = {}
        self._lock = threading.Lock()

    @property
    def live_sizes(self):
        return list(self._live.values())

    def allocate(self, size, alignment):
        import pyopencl as cl

        from armnn_backend_opencl import get_queue

        with self._lock:
            if self.taken == self.fail_at:
                raise MemoryError("the device is full")
            self.taken += 1
        buffer = cl.Buffer(get_queue().context, cl.mem_flags.READ_WRITE, size)
        self._live[id(buffer)] = size
        return buffer

    def free(self, buffer):
        del self._live[id(buffer)]
        buffer.release()
