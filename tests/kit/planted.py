"""Backends with faults that the option `faults` switches on. The kit's child imports them."""

import ctypes
import os
import time
from types import MappingProxyType

import numpy as np

import armnn
from tests.support.backends import Claims, compile_on_cpu_ref

# Each fault, with the operator that has it and the rule that it breaks.
FAULTS = {
    "swapped operands": ("Sub", "right result"),
    "no broadcasting": ("Mul", "right result"),
    "ignored attribute": ("LeakyRelu", "right result"),
    "wrong dtype": ("Sqrt", "no error"),
    "overwritten input": ("Neg", "inputs unchanged"),
    "kept input": ("Identity", "inputs unchanged"),
    "reused buffer": ("Abs", "outputs not overwritten"),
    "shared state": ("Floor", "threads"),
    "crash": ("Ceil", "no crash"),
    "ignored strides": ("Relu", "strided inputs"),
    "no empty tensors": ("Tanh", "no error"),
    "no scalars": ("Cos", "no error"),
    "overflow": ("Softmax", "right result"),
    "narrowed integers": ("Max", "right result"),
    "half precision": ("Sigmoid", "right result"),
    "ties away from zero": ("Round", "right result"),
    "remembered result": ("Sin", "stable results"),
    "remembered shape": ("Atan", "stable results"),
    "older meaning": ("ReduceMin", "right result"),
    "padding takes part": ("MaxPool", "right result"),
}


class Planted(armnn.Backend):
    id = "Planted"
    default_options = MappingProxyType({"faults": ()})

    def __init__(self):
        self.state = {}

    def has(self, fault):
        return fault in self.options["faults"]


def kernel(op, dtypes=("float32",), **constraints):
    return armnn.operation(op, target=Planted.id, dtypes=dtypes, **constraints)


@kernel("Sub")
def sub(a, b, *, backend):
    return b - a if backend.has("swapped operands") else a - b


@kernel("Mul")
def mul(a, b, *, backend):
    if backend.has("no broadcasting"):
        shape = np.broadcast_shapes(a.shape, b.shape)
        return np.resize(a, shape) * np.resize(b, shape)
    return a * b


@kernel("LeakyRelu")
def leaky_relu(x, *, alpha, backend):
    return np.where(x > 0, x, x * (0.01 if backend.has("ignored attribute") else alpha))


@kernel("Sqrt")
def sqrt(x, *, backend):
    return np.sqrt(x.astype(np.float64) if backend.has("wrong dtype") else x)


@kernel("Neg")
def neg(x, *, backend):
    return np.negative(x, out=x if backend.has("overwritten input") and x.flags.writeable else None)


@kernel("Identity")
def identity(x, *, backend):
    if backend.has("kept input") and x.flags.writeable:
        earlier, backend.state["scratch"] = backend.state.get("scratch", x), x
        if earlier.shape == x.shape:
            earlier[...] = x
    return x.copy()


@kernel("Abs")
def absolute(x, *, backend, layer):
    if backend.has("reused buffer"):
        return np.abs(x, out=backend.state.setdefault((layer.name, x.shape), np.empty_like(x)))
    return np.abs(x)


@kernel("Floor")
def floor(x, *, backend):
    state = backend.state if backend.has("shared state") else {}
    return np.floor(x, out=state.setdefault(x.shape, np.empty(x.shape, x.dtype))).copy()


@kernel("Ceil")
def ceil(x, *, backend):
    if backend.has("crash") and x.ndim == 2:
        ctypes.string_at(0)
    return np.ceil(x)


@kernel("Sign")
def sign(x, *, backend):
    if backend.has("hang"):
        time.sleep(600)
    return np.sign(x)


@kernel("Relu")
def relu(x, *, backend):
    if backend.has("ignored strides"):
        x = x.ravel("K").reshape(x.shape)
    return np.maximum(x, 0)


@kernel("Tanh")
def tanh(x, *, backend):
    if backend.has("no empty tensors"):
        x = np.minimum(x, x.max())
    return np.tanh(x)


@kernel("Cos")
def cos(x, *, backend):
    return np.cos(np.ascontiguousarray(x) if backend.has("no scalars") else x)


@kernel("Softmax")
def softmax(x, *, axis, backend):
    top = 0 if backend.has("overflow") else x.max(axis, keepdims=True, initial=-np.inf)
    powers = np.exp(x - top)
    return powers / powers.sum(axis, keepdims=True)


@kernel("Max", dtypes=["int64"])
def maximum(*inputs, backend):
    if backend.has("narrowed integers"):
        inputs = [x.astype(np.int32) for x in inputs]
    return np.max(np.broadcast_arrays(*inputs), axis=0).astype(np.int64)


@kernel("Sigmoid")
def sigmoid(x, *, backend):
    result = 1 / (1 + np.exp(-x))
    return result.astype(np.float16).astype(x.dtype) if backend.has("half precision") else result


@kernel("Round")
def round_(x, *, backend):
    if backend.has("ties away from zero"):
        return np.where(np.abs(x) % 1 == 0.5, x + np.sign(x) / 2, np.rint(x))
    return np.rint(x)


@kernel("Sin")
def sin(x, *, backend, layer):
    if backend.has("remembered result"):
        return backend.state.setdefault((layer.name, x.shape), np.sin(x)).copy()
    return np.sin(x)


@kernel("Atan")
def atan(x, *, backend, layer):
    if backend.has("remembered shape"):
        x = np.resize(x, backend.state.setdefault(layer.name, x.shape))
    return np.arctan(x)


@kernel("ReduceMin", opsets=range(13, 30))
def reduce_min(x, given=None, *, axes=None, keepdims, backend):
    if given is not None and not backend.has("older meaning"):  # an input since opset 18
        axes = tuple(given) or None
    return np.min(x, axes, keepdims=bool(keepdims), initial=np.inf)


@kernel("MaxPool")
def max_pool(x, *, kernel_shape, pads=None, backend):
    rank = len(kernel_shape)
    pads = pads or (0,) * 2 * rank
    widths = [(0, 0), (0, 0), *zip(pads[:rank], pads[rank:], strict=True)]
    x = np.pad(x, widths, constant_values=0 if backend.has("padding takes part") else -np.inf)
    windows = np.lib.stride_tricks.sliding_window_view(x, kernel_shape, tuple(range(2, 2 + rank)))
    return windows.max(tuple(range(-rank, 0)))


class Fusing(Planted):
    """Compiles whole subgraphs, and is right on each layer alone."""

    id = "Fusing"
    driver_is_up = False

    def get_layer_support(self):
        if self.has("support query kills"):
            return type("Support", (), {"is_layer_supported": lambda self, layer: os._exit(3)})()
        if self.has("support query returns a bool"):
            return type("Support", (), {"is_layer_supported": lambda self, layer: True})()
        return Claims("Relu")

    def optimize_subgraph_view(self, subgraph):
        compiled = compile_on_cpu_ref(subgraph)

        def workload(*inputs):
            if self.has("one driver for all") and not Fusing.driver_is_up:
                raise RuntimeError("the driver is shut down")
            outputs = compiled(*inputs)
            return outputs[::-1] if self.has("outputs in another order") else outputs

        return armnn.OptimizationViews().substitute(subgraph, workload)

    def create_memory_manager(self):
        return _Driver()


class _Driver(armnn.MemoryManager):
    def acquire(self):
        Fusing.driver_is_up = True

    def release(self):
        Fusing.driver_is_up = False


class Careless(Planted):
    """Is right on each layer alone, in one run."""

    id = "Careless"


@armnn.operation("Mul", target=Careless.id, dtypes=["float32"])
def careless_mul(a, b, *, backend, layer):
    if backend.has("wrong behind Add") and any(p and p.op == "Add" for p in layer.producers):
        return a * b * np.float32(1.001)
    if backend.has("sizes are not checked") and a.ndim == b.ndim > 0:
        common = [
            slice(None if 1 in sizes else min(sizes))
            for sizes in zip(a.shape, b.shape, strict=True)
        ]
        a, b = a[tuple(common)], b[tuple(common)]
    return a * b


@armnn.operation("Add", target=Careless.id, dtypes=["float32"])
def careless_add(a, b, *, backend):
    return np.minimum(a + b, 100) if backend.has("wrong above 100") else a + b


class Custom(Planted):
    id = "Custom"


@armnn.operation("Twice", target=Custom.id, domain="acme")
def twice(x, *, backend):
    return x * 2.01 if backend.has("imprecise") else x * 2
