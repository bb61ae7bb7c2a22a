"""What a test does on a machine without an OpenCL driver."""

import os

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
