"""`ArrayBackend` runs kernels on a library's own tensors."""

import numpy as np
import pytest

import armnn
from tests.support.dlpack import needs_writable_dlpack
from tests.support.models import floats, model_from, new_backend, registry_with


class Tensor:
    """Like PyTorch's, it has types of its own."""

    def __init__(self, values):
        self.values, self.shape, self.dtype = values, list(values.shape), f"lib.{values.dtype}"


class HostTensor(Tensor):
    def __dlpack__(self, **keywords):
        return self.values.__dlpack__(**keywords)

    def __dlpack_device__(self):
        return (1, 0)


class DeviceTensor(Tensor):
    def __dlpack_device__(self):
        return (2, 0)


def open_session(kind, layers):
    conversions = []

    def from_numpy(self, array):
        assert array.flags.c_contiguous
        conversions.append(("in", array))
        return kind(array.copy() if kind is DeviceTensor else array)

    def to_numpy(self, tensor):
        conversions.append(("out", tensor.values))
        return tensor.values.copy() if kind is DeviceTensor else tensor.values

    backend = new_backend(armnn.ArrayBackend, from_numpy=from_numpy, to_numpy=to_numpy)
    id = backend.id
    armnn.operation("Add", target=id)(lambda a, b: kind(a.values + b.values))
    armnn.operation("Identity", target=id)(lambda x: x)
    armnn.operation("Abs", target=id)(
        lambda x: kind(np.lib.stride_tricks.as_strided(abs(x.values), strides=[0]))
    )
    armnn.pattern("Neg(x) * y", target=id)(lambda x, y: kind(-x.values * y.values))
    text = f"(float[2] x) => (float[2] y) {{ {layers} }}"
    model = model_from(text, weights={"w": floats(1, 2)})
    return armnn.Session(model, [id], registry=registry_with(backend)), conversions


@pytest.mark.parametrize(
    "kind", [Tensor, pytest.param(HostTensor, marks=needs_writable_dlpack), DeviceTensor]
)
def test_tensors_stay_in_the_library_between_layers_and_runs(kind):
    session, conversions = open_session(kind, "s = Add(x, w)  n = Neg(s)  y = Mul(n, w)")
    state = session.run({"x": floats(0, 9, 0)[::-2]}, keep=True)["y"]
    conversions.clear()
    for _ in range(2):
        state = session.run({"x": state}, keep=True)["y"]
    assert conversions == []
    assert state.numpy().tolist() == [-1, -12]


@pytest.mark.parametrize("kind", [Tensor, HostTensor, DeviceTensor])
@pytest.mark.parametrize("source", ["x", "w"])
@pytest.mark.parametrize("keep", [True, False])
def test_a_result_shares_no_memory_with_an_input_or_a_weight(kind, source, keep):
    session, _ = open_session(kind, f"y = Identity({source})")
    y = session.run({"x": (x := floats(1, 2))}, keep=keep)["y"]
    x[:] = 7
    assert np.asarray(y).tolist() == [1, 2]
    if not keep:
        y[:] = 7
        assert session.run({"x": floats(1, 2)})["y"].tolist() == [1, 2]


def test_each_element_of_a_broadcast_result_is_the_callers_own():
    session, _ = open_session(HostTensor, "y = Abs(x)")
    y = session.run({"x": floats(1, 1)})["y"]
    y[0] = 7
    assert y.tolist() == [7, 1]


@needs_writable_dlpack
@pytest.mark.parametrize("keep", [True, False])
def test_host_memory_is_shared_in_both_directions(keep):
    session, conversions = open_session(HostTensor, "y = Add(x, w)")
    conversions.clear()
    y = session.run({"x": HostTensor(x := floats(1, 2))}, keep=keep)["y"]
    (_, given), (_, made) = conversions  # the second is to learn the library's type
    assert np.shares_memory(given, x)
    assert np.shares_memory(made, np.from_dlpack(y))
