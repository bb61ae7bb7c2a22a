"""`quantized_group`: an operator, with the layers that dequantize for it and quantize after it.

ONNX writes an integer convolution as `DequantizeLinear`, a `Conv` on floats, and `QuantizeLinear`.
A device that computes in integers needs to see those layers as one.
"""

import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from armnn.ir.graph import Array, Layer, TensorInfo
from armnn.ir.graph.views import graph_of, layer_of

_MOVES_VALUES = frozenset(
    """Compress Concat DepthToSpace Expand Flatten Gather GatherElements GatherND GlobalMaxPool
    Identity Max MaxPool Min ReduceMax ReduceMin Reshape Slice SpaceToDepth Split Squeeze Tile TopK
    Transpose Unsqueeze Where""".split()  # noqa: SIM905
)
# Float inputs that exporters leave as they are, by operator and position.
_SETTINGS = {"Clip": (1, 2), "Dropout": (1,), "Pad": (2,), "Resize": (1, 2)}
_BIASES = {"Conv": 2, "ConvTranspose": 2, "Gemm": 2}
# Any other attribute of a quantization layer, such as `block_size`, must be at 0.
_UNDERSTOOD_ATTRIBUTES = frozenset({"axis", "output_dtype", "saturate"})


class _NoGroupError(Exception):
    """The layers around an operator are not those of a quantized group."""


@dataclass(frozen=True, eq=False)
class QuantizedTensor:
    """Integers that stand for the real values `(integers - zero_point) * scale`.

    `scale` and `zero_point` have no dimensions if `axis` is `None`, and otherwise an element for
    each index along that axis. `low` and `high`, of the same shape, are where the integers
    saturate: at the limits of their type, or sooner behind a fused activation.
    """

    tensor: TensorInfo
    """The name, type and shape of the integers."""
    scale: Array
    """The real value of one integer step."""
    zero_point: Array
    """The integer that stands for the real value 0."""
    axis: int | None
    """The axis along which the scale and the zero point vary, or `None` if they do not."""
    low: Array
    """The least integer that the tensor may hold."""
    high: Array
    """The greatest integer that the tensor may hold."""
    _constant: Array | None = field(default=None, repr=False)
    _quantizer: "QuantizedTensor | None" = field(default=None, repr=False)  # of a float constant

    @cached_property
    def values(self) -> Array | None:
        """The read-only integers if they are constant, as weights are, else `None`."""
        if self._constant is None or self._quantizer is None:
            return self._constant
        integers = _quantize(self._constant, self._quantizer).astype(self.tensor.dtype)
        integers.flags.writeable = False
        return integers

    def dequantized(self) -> Array:
        """Return the real values of a constant, in float64."""
        if self.values is None:
            raise ValueError(f"{self.tensor.name!r} is no constant, so it has no values yet")
        scale, zero_point = (
            _along(parameter, self.axis, self.values.ndim).astype(np.float64)
            for parameter in (self.scale, self.zero_point)
        )
        return np.asarray((self.values.astype(np.float64) - zero_point) * scale)


@dataclass(frozen=True, eq=False)
class QuantizedGroup:
    """An operator on quantized tensors.

    `inputs` and `outputs` follow those of `layer`. They hold `None` for one that is omitted or has
    no real values to quantize, such as a shape, indices or the scales of a `Resize`. A bias that
    the model leaves in floats has float `values`, the scale 1 and the zero point 0.
    """

    layer: Layer
    """The operator's own layer, such as a `Conv`."""
    activation: Layer | None
    """The `Relu` or `Clip` between that layer and its `QuantizeLinear`, if there is one."""
    layers: tuple[Layer, ...]
    """All layers of the group, as `Support.yes(together=...)` takes them."""
    inputs: tuple[QuantizedTensor | None, ...]
    """The quantization of each input of `layer`."""
    outputs: tuple[QuantizedTensor | None, ...]
    """The quantization of each output of `layer`."""

    @property
    def only_moves_values(self) -> bool:
        """Whether the operator can run on the integers as they are, with nothing to rescale."""
        if self.layer.domain or self.layer.op not in _MOVES_VALUES or self.activation:
            return False
        first, *others = filter(None, (*self.inputs, *self.outputs))
        return all(
            each.axis is None
            and each.tensor.dtype == first.tensor.dtype
            and np.array_equal(each.scale, first.scale)
            and np.array_equal(each.zero_point, first.zero_point)
            for each in (first, *others)
        ) and bool(first.scale > 0)


def quantized_group(layer: Layer) -> QuantizedGroup | None:
    """Return the quantized group whose operator is this layer, or `None` if there is none.

    Each float input must come from a `DequantizeLinear`, and each float output must go to one
    `QuantizeLinear` and nowhere else, with at most a `Relu` or `Clip` between. Their scales and
    zero points are constants, for a whole tensor or along one axis.
    """
    if _is(layer, "QuantizeLinear") or _is(layer, "DequantizeLinear") or layer.bodies:
        return None
    if not any(_is(producer, "DequantizeLinear") for producer in layer.producers):
        return None
    before: list[Layer] = []
    after: list[Layer] = []
    try:
        inputs = [_read_input(layer, *each, before) for each in enumerate(layer.producers)]
        outputs = [_read_output(layer, index, after) for index in range(len(layer.outputs))]
    except _NoGroupError:
        return None
    activation = after[0] if after and not _is(after[0], "QuantizeLinear") else None
    layers = tuple(dict.fromkeys([*before, layer, *after]))
    return QuantizedGroup(layer, activation, layers, tuple(inputs), tuple(outputs))


def _read_input(
    layer: Layer, index: int, producer: Layer | None, members: list[Layer]
) -> QuantizedTensor | None:
    tensor, constant = layer.inputs[index], layer.constant(index)
    if tensor is None or not _may_be_real(tensor):
        return None
    op = "" if layer.domain else layer.op
    if constant is not None and index in _SETTINGS.get(op, ()):
        return None
    if constant is not None and index == _BIASES.get(op):
        one, zero, infinity = (np.array(value, constant.dtype) for value in (1, 0, np.inf))
        return QuantizedTensor(tensor, one, zero, None, -infinity, infinity, constant)
    if producer is None or not _is(producer, "DequantizeLinear"):
        raise _NoGroupError
    source = producer.producers[0]
    # Training tools keep weights in floats, behind a QuantizeLinear.
    if source and _is(source, "QuantizeLinear") and source.constant(0) is not None:
        members += [source, producer]
        quantizer = _describe(source, source.outputs[0])
        return _describe(producer, producer.inputs[0], source.constant(0), quantizer)
    members.append(producer)
    return _describe(producer, producer.inputs[0], producer.constant(0))


def _read_output(layer: Layer, index: int, members: list[Layer]) -> QuantizedTensor | None:
    tensor = layer.outputs[index]
    if tensor is None or not _may_be_real(tensor):
        return None
    reader = _only_reader(layer, index)
    bounds = None
    if len(layer.outputs) == 1 and (_is(reader, "Relu") or _is(reader, "Clip")):
        members.append(reader)
        bounds = _read_bounds(reader)
        reader = _only_reader(reader, 0)
    if not _is(reader, "QuantizeLinear"):
        raise _NoGroupError
    members.append(reader)
    output = _describe(reader, reader.outputs[0])
    if bounds is None:
        return output
    # Quantizing keeps the order of values, so it may as well come before the clipping.
    low, high = (
        _quantize(np.full(output.scale.shape, bound, tensor.dtype), output, axis=0)
        for bound in (min(bounds), bounds[1])
    )
    return QuantizedTensor(output.tensor, output.scale, output.zero_point, output.axis, low, high)


def _only_reader(layer: Layer, index: int) -> Layer:
    """Return an output's only reader, if the output is that reader's first input."""
    tensor = layer.outputs[index]
    readers = graph_of(layer).consumers.get(tensor.name, ()) if tensor else ()
    if tensor is None or layer.is_model_output(index) or len(readers) != 1:
        raise _NoGroupError
    reader = layer_of(graph_of(layer), readers[0])
    if reader.producers[:1] != (layer,):
        raise _NoGroupError
    return reader


def _read_bounds(activation: Layer) -> tuple[float, float]:
    if activation.op == "Relu":
        return 0.0, np.inf
    bounds = [activation.attributes.get("min", -np.inf), activation.attributes.get("max", np.inf)]
    for index, tensor in enumerate(activation.inputs[1:]):
        if tensor:
            value = activation.constant(index + 1)
            if value is None or value.size != 1:
                raise _NoGroupError
            bounds[index] = value.item()
    if np.isnan(bounds).any():
        raise _NoGroupError
    return bounds[0], bounds[1]


def _describe(
    layer: Layer,
    integers: TensorInfo | None,
    constant: Array | None = None,
    quantizer: QuantizedTensor | None = None,
) -> QuantizedTensor:
    """Return the integer side of a `QuantizeLinear` or a `DequantizeLinear`."""
    if integers is None or integers.dtype is None:
        raise _NoGroupError
    if any(value for name, value in layer.attributes.items() if name not in _UNDERSTOOD_ATTRIBUTES):
        raise _NoGroupError
    scale, zero_point = layer.constant(1), layer.constant(2)
    if scale is None or (zero_point is None and any(layer.inputs[2:])):
        raise _NoGroupError
    # Tools give the scale 0 to a channel of zeros, but nothing can be divided by it.
    is_usable = scale > 0 if layer.op == "QuantizeLinear" else scale >= 0
    if not np.all(is_usable & np.isfinite(scale)):
        raise _NoGroupError
    axis = _read_axis(layer, integers, scale)
    if zero_point is None:
        zero_point = np.zeros(scale.shape, integers.dtype)
    if zero_point.size != scale.size:
        raise _NoGroupError
    shape = () if axis is None else scale.shape
    low, high = (np.full(shape, limit, np.int64) for limit in _limits(integers.dtype))
    scale, zero_point = scale.reshape(shape), zero_point.reshape(shape)
    return QuantizedTensor(integers, scale, zero_point, axis, low, high, constant, quantizer)


def _read_axis(layer: Layer, integers: TensorInfo, scale: Array) -> int | None:
    if scale.size == 1:
        return None
    axis: int = layer.attributes.get("axis", 1)
    shape = integers.shape
    if shape is None or scale.ndim != 1 or not -len(shape) <= axis < len(shape):
        raise _NoGroupError
    if isinstance(shape[axis], int) and shape[axis] != scale.size:
        raise _NoGroupError
    return axis % len(shape)


def _limits(dtype: np.dtype[Any]) -> tuple[int, int]:
    # By name, since NumPy has no `iinfo` for the types of 2 and 4 bits.
    found = re.fullmatch(r"(u?)int(\d+)", dtype.name)
    if found is None:
        raise _NoGroupError
    count = 2 ** int(found[2])
    return (0, count - 1) if found[1] else (-count // 2, count // 2 - 1)


def _quantize(reals: Array, like: QuantizedTensor, axis: int | None = None) -> Array:
    """Do what `QuantizeLinear` does, with a result in int64."""
    scale, zero_point, low, high = (
        _along(parameter, like.axis if axis is None else axis, reals.ndim)
        for parameter in (like.scale, like.zero_point.astype(np.int64), like.low, like.high)
    )
    with np.errstate(over="ignore"):
        steps = np.rint((reals / scale).astype(np.float64)) + zero_point
    return np.asarray(np.fmin(np.fmax(steps, low), high)).astype(np.int64)


def _along(parameter: Array, axis: int | None, rank: int) -> Array:
    if axis is None or parameter.ndim == 0:
        return parameter
    return parameter.reshape(-1, *[1] * (rank - axis - 1))


def _may_be_real(tensor: TensorInfo) -> bool:
    return tensor.dtype is None or "float" in tensor.dtype.name


def _is(layer: Layer | None, op: str) -> bool:
    return layer is not None and layer.op == op and not layer.domain
