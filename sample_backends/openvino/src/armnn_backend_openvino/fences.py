"""Decides where OpenVINO may not fuse layers.

Its fusions match operators, and take axes, shapes and the order of operands for granted. Most have
no switch, so the places where those matter get a fence (`Editor.fence`).
"""

from collections import defaultdict
from collections.abc import Container

import numpy as np

import armnn

from .analysis import open_sizes
from .conditions import is_pointwise, shape_of
from .quantized import has_channels_along
from .ranges import is_float

_ARITHMETIC = {
    "Add",
    "Div",
    "Max",
    "Mean",
    "Min",
    "Mul",
    "Pow",
    "PRelu",
    "Reciprocal",
    "Sub",
    "Sum",
}
_CHANNEL_KEEPING = {
    *("BatchNormalization", "Clip", "Erf", "Gelu", "HardSigmoid", "HardSwish", "Identity"),
    *("LeakyRelu", "Relu", "Sigmoid", "Tanh", *_ARITHMETIC),
}
_CONVOLUTIONS = ("Conv", "ConvTranspose")
_PRODUCTS = ("Gemm", "MatMul", "MatMulNBits")
_RESHAPING = {"Expand", "Flatten", "Identity", "Reshape", "Squeeze", "Transpose", "Unsqueeze"}
_ROUNDING = {
    *("Cast", "CastLike", "Ceil", "Floor", "Round"),
    *("Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"),
}
# The constants of GELU and hard swish, which OpenVINO recognizes to within 0.01 at worst.
_KNOWN_NUMBERS = np.array([0.044715, 1 / 6, 0.5, 0.5**0.5, (2 / np.pi) ** 0.5, 1, 2**0.5, 2, 3, 6])


class Fences:
    """The fences of one graph or body."""

    def __init__(self, graph: armnn.SubgraphView) -> None:
        self._normalizing = {layer for last in graph for layer in _normalization_ending_in(last)}
        self._channel_axes: dict[armnn.Layer | None, int | None] = {}
        self._open_sizes = defaultdict(frozenset, open_sizes(graph))
        self._constants = graph.constants
        self._weights = set(graph.constants)  # and all that OpenVINO may fold into one
        for layer in graph:
            self._channel_axes[layer] = self._find_channel_axis(layer)
            is_size = layer.op in ("Shape", "Size")
            if is_size or all(t.name in self._weights for t in filter(None, layer.inputs)):
                self._weights.update(tensor.name for tensor in filter(None, layer.outputs))

    def fenced_inputs(self, layer: armnn.Layer) -> list[int]:
        if layer in self._normalizing:
            return []
        if _is_reduction(layer):
            # OpenVINO would reduce before it reshapes, and lose count of the axes.
            return [0] if (source := layer.producers[0]) and source.op in _RESHAPING else []
        if layer.op in _CONVOLUTIONS:
            # OpenVINO would take a gain along the last axis for one along the channels.
            return [0] if self._channel_axes.get(layer.producers[0]) == -1 else []
        if layer.op == "PRelu" and self._channel_axes.get(layer.producers[0]) == -1:
            # Fused into a product that has one row, a PRelu takes its slopes along the wrong axis.
            return [0]
        if layer.op == "Abs":
            # OpenVINO would move the Abs in front of a Concat, for all of the Concat's consumers.
            return [0] if _find_before(layer, "Concat", {*_RESHAPING, "Cast", "Slice"}) else []
        if layer.op not in _ARITHMETIC or not is_float(layer.outputs[0]):
            return []
        return [
            index
            for index in range(len(layer.inputs))
            if layer.constant(index) is None
            and (
                (_is_widened(layer, index) and self._has_weights_beside(layer, index))
                or self._has_vector_across_channels(layer, index)
                or self._is_added_to_other_sizes(layer, index)
                or _needs_true_division(layer, index)
                or self._follows_an_offset(layer, index)
                or _has_nearly_known_number(layer)
            )
        ]

    def is_result_fenced(self, layer: armnn.Layer) -> bool:
        if layer.op == "MaxPool":
            # OpenVINO would apply a GELU before the maximum, though GELU is not monotonic.
            return any(c.op not in ("Add", "Concat", "Conv", "MaxPool") for c in layer.consumers)
        if layer.op in ("Cast", "CastLike"):
            # OpenVINO takes a size to be the same after any cast.
            return any(tensor and tensor.dtype == np.bool_ for tensor in layer.outputs)
        if layer.op == "Pad":
            # OpenVINO merges a Pad rightly only into a convolution whose kernel is wider than 1.
            return not all(map(_takes_padding, layer.consumers))
        if layer.op in _PRODUCTS and _has_a_vector(layer):
            return True  # OpenVINO loses track of the channels' axis
        if layer.op == "DequantizeLinear" and shape_of(layer, 1) not in ((), (1,)):
            return not all(has_channels_along(reader, layer) for reader in layer.consumers)
        if layer.op == "Transpose" and (data := layer.inputs[0]):
            # OpenVINO would use one packed copy for a stack of matrices and for its transpose.
            return data.name in self._weights and len(data.shape or ()) > 2
        if layer in self._normalizing:
            return layer.op == "Div" and not all(map(_is_plain_gain, layer.consumers))
        return _is_reduction(layer)  # every norm and softmax pattern contains a reduction

    def _find_channel_axis(self, layer: armnn.Layer) -> int | None:
        """Return the axis, counted from the end, along which a bias or a gain may be fused."""
        if layer.op in _CONVOLUTIONS:
            return 1 - len(shape_of(layer, 0) or ())
        if layer.op in (*_PRODUCTS, "LayerNormalization") or layer in self._normalizing:
            return -1
        inherited = map(self._channel_axes.get, layer.producers)
        return next(filter(None, inherited), None) if layer.op in _CHANNEL_KEEPING else None

    def _has_weights_beside(self, layer: armnn.Layer, index: int) -> bool:
        """Tell whether another operand is a weight or a single number, which fusions absorb."""
        return any(
            other.name in self._weights or set(other.shape or [0]) == {1}
            for other in _others(layer, index)
        )

    def _is_added_to_other_sizes(self, layer: armnn.Layer, index: int) -> bool:
        """A sum that is fused into a convolution fails if the other operand needs broadcasting."""
        own, axis = layer.inputs[index], self._channel_axes.get(layer.producers[index])
        if layer.op not in ("Add", "Sum") or own is None or axis in (None, -1):
            return False
        sizes = self._open_sizes
        addends = (other for other in _others(layer, index) if other.name not in self._constants)
        return any(sizes[other.name] != sizes[own.name] for other in addends)

    def _follows_an_offset(self, layer: armnn.Layer, index: int) -> bool:
        """OpenVINO turns (x - a) * b into x * b - a * b, which loses a small difference.

        After a product or a convolution that is the usual folding of a bias, and no loss.
        """
        offset = layer.producers[index]
        if offset is None or offset.op not in ("Add", "Sub") or self._channel_axes.get(offset):
            return False
        return all(
            any(tensor and tensor.name in self._weights for tensor in each.inputs)
            for each in (offset, layer)
        )

    def _has_vector_across_channels(self, layer: armnn.Layer, index: int) -> bool:
        """OpenVINO takes any vector for a bias or a gain if it has as many values as channels."""
        channel_axis = self._channel_axes.get(layer.producers[index])
        for other in _others(layer, index):
            shape = other.fixed_shape or ()
            axes = [axis - len(shape) for axis, size in enumerate(shape) if size > 1]
            if len(axes) == 1 and axes != [channel_axis]:
                return True
        return False


def _others(layer: armnn.Layer, index: int) -> list[armnn.TensorInfo]:
    return [tensor for place, tensor in enumerate(layer.inputs) if tensor and place != index]


def _find_before(layer: armnn.Layer, op: str, between: Container[str]) -> armnn.Layer | None:
    """Return the nearest earlier layer of `op`, looking only through the operators `between`."""
    waiting = [layer]
    for current in waiting:
        for producer in filter(None, current.producers):
            if producer.op == op:
                return producer
            if producer.op in between and producer not in waiting:
                waiting.append(producer)
    return None


def _takes_padding(layer: armnn.Layer) -> bool:
    is_wide = layer.op == "Conv" and not is_pointwise(layer)
    return is_wide and layer.attributes["auto_pad"] == "NOTSET"


def _has_a_vector(product: armnn.Layer) -> bool:
    return any(len(shape_of(product, index) or ()) == 1 for index in (0, 1))


def _is_reduction(layer: armnn.Layer) -> bool:
    return layer.op.startswith(("Reduce", "Global"))


def _needs_true_division(layer: armnn.Layer, index: int) -> bool:
    """Fused into the layer before it, any division becomes a product with 1 / constant."""
    if layer.op == "Div":
        return index == 1 or any(reader.op in _ROUNDING for reader in layer.consumers)
    return layer.op == "Reciprocal"


def _has_nearly_known_number(layer: armnn.Layer) -> bool:
    for value in map(layer.constant, range(len(layer.inputs))):
        if value is not None and value.size == 1:
            distances = abs(value.item() - _KNOWN_NUMBERS)
            if ((distances > 1e-5 * _KNOWN_NUMBERS) & (distances < 0.011)).any():
                return True
    return False


def _is_widened(layer: armnn.Layer, index: int) -> bool:
    """Tell whether another operand gives the result axes or sizes that this one lacks."""
    own, result = shape_of(layer, index), layer.outputs[0]
    if own is None:
        return any(other.fixed_shape for other in _others(layer, index))
    wide = (result and result.shape) or ()
    return len(own) < len(wide) or any(a == 1 != b for a, b in zip(own, wide, strict=False))


def _normalization_ending_in(division: armnn.Layer) -> list[armnn.Layer]:
    """Return the layers of `x / sqrt(mean(x * x) + epsilon)` along the last axis, if it is that.

    If `x` is a value less its mean, those layers belong to it. OpenVINO fuses both forms rightly.
    """
    root = _producer(division, 1, "Sqrt") if division.op == "Div" else None
    total = root and _producer(root, 0, "Add")
    variance = total and _mean_of_last_axis(total, 0)
    square = variance and variance.producers[0]
    if not (root and total and variance and square and _is_one_number(total, 1)):
        return []
    x = division.inputs[0]
    is_power = square.op == "Pow" and _is_one_number(square, 1) and square.constant(1) == 2
    is_product = square.op == "Mul" and square.inputs[1] == x
    if square.inputs[0] != x or not (is_power or is_product):
        return []
    layers = [division, root, total, variance, square]
    centring = _producer(division, 0, "Sub")
    mean = centring and _mean_of_last_axis(centring, 1)
    if centring and mean and mean.inputs[0] == centring.inputs[0]:
        layers += [centring, mean]
    return layers


def _producer(layer: armnn.Layer, index: int, op: str) -> armnn.Layer | None:
    producer = layer.producers[index]
    return producer if producer and producer.op == op else None


def _mean_of_last_axis(layer: armnn.Layer, index: int) -> armnn.Layer | None:
    mean = _producer(layer, index, "ReduceMean")
    if mean is None or not mean.attributes["keepdims"]:
        return None
    axes = np.ravel(mean.attributes.get("axes", mean.constant(1))).tolist()
    return mean if len(axes) == 1 and _is_last_axis(mean, axes[0]) else None


def _is_last_axis(layer: armnn.Layer, axis: int) -> bool:
    return axis in (-1, len(shape_of(layer, 0) or ()) - 1)


def _is_one_number(layer: armnn.Layer, index: int) -> bool:
    value = layer.constant(index)
    return value is not None and value.shape in ((), (1,))


def _is_plain_gain(layer: armnn.Layer) -> bool:
    """Tell whether a norm's consumer is no Mul, or multiplies by a vector along the last axis."""
    if layer.op != "Mul":
        return layer.op not in _RESHAPING
    return any(
        gain is not None and gain.shape == (shape_of(layer, 1 - index) or [None])[-1:]
        for index, gain in enumerate(map(layer.constant, (0, 1)))
    )
