"""A pytest plug-in that fits the tests, and not the product, to the oldest dependencies."""

import numpy as np
import pytest

import armnn

_assert_allclose = np.testing.assert_allclose


def assert_allclose(actual, desired, *arguments, strict=False, **keywords):
    """NumPy 1.26 lacks `strict`."""
    if strict:
        actual, desired = np.asarray(actual), np.asarray(desired)
        assert (actual.dtype, actual.shape) == (desired.dtype, desired.shape)
    _assert_allclose(actual, desired, *arguments, **keywords)


np.testing.assert_allclose = assert_allclose


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    """Skip, by name, a test whose model is of an opset that the old onnx rightly refuses."""
    try:
        return (yield)
    except armnn.ModelError as error:
        if "the installed onnx knows" not in str(error):
            raise
        pytest.skip(f"{item.name} needs a newer onnx")
