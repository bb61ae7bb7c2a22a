"""Decides which quantized layers OpenVINO may run on its integer kernels.

OpenVINO moves scales and zero points past any neighbouring layer, and gets many cases wrong. So
only the groups that quantization tools write are left to it, with fences all around them. Every
other quantization is spelled out, and its neighbours are computed in float32.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

import armnn

from .conditions import input_of, shape_of
from .engine import IS_ARM, int8_products_may_saturate
from .ranges import Range, is_float

_SCALING = ("Div", "Gemm", "Mul", "Sub")
_SEVEN_BITS = Range(-64, 64)
_PLAIN_GEMM = {"alpha": 1, "beta": 1, "transA": 0}

_Parameters = tuple[float, int, np.dtype[np.generic]]  # the scale, the zero point and its type


class IntegerKernels:
    """The groups `DequantizeLinear`, operator, optional activation, `QuantizeLinear` of a graph."""

    def __init__(self, graph: armnn.SubgraphView, *, is_body: bool) -> None:
        # One integer kernel makes OpenVINO move scales in the whole model, bodies included.
        has_control_flow = is_body or any(layer.bodies for layer in graph)
        self._operators = set() if has_control_flow else set(filter(_has_integer_kernel, graph))
        activations = {
            consumer
            for layer in self._operators
            for consumer in layer.consumers
            if consumer.op in ("Clip", "Relu") and _is_only_quantized(consumer)
        }
        self._members = self._operators | activations

    def __contains__(self, layer: armnn.Layer) -> bool:
        return layer in self._members

    def fuses(self, quantize: armnn.Layer) -> bool:
        """Tell whether a `QuantizeLinear` makes the input or the output of an integer kernel."""
        consumers = (layer for dequantize in quantize.consumers for layer in dequantize.consumers)
        return _is_paired(quantize) and (
            quantize.producers[0] in self._members or not self._operators.isdisjoint(consumers)
        )

    def fenced_inputs(self, layer: armnn.Layer) -> list[int]:
        """Return the inputs through which a value enters or leaves the integer kernels."""
        if layer in self._members:
            return []
        if layer.op == "QuantizeLinear" and self.fuses(layer):
            source = layer.producers[0]
            return [] if source is None or source in self._members else [0]
        return [
            index
            for index, source in enumerate(layer.producers)
            if source and (source in self._members or self._looks_dequantized(source))
        ]

    def _looks_dequantized(self, layer: armnn.Layer) -> bool:
        """Beside integer kernels, OpenVINO takes any product with a constant for a scale."""
        if layer.op == "DequantizeLinear":
            return layer.constant(0) is None
        if not self._operators or not is_float(layer.outputs[0]):
            return False
        has_constant = any(layer.constant(index) is not None for index in range(len(layer.inputs)))
        is_scaling = layer.op in _SCALING or layer.op.endswith("Normalization")
        return layer.op == "Neg" or (has_constant and is_scaling)


def has_channels_along(consumer: armnn.Layer, dequantize: armnn.Layer) -> bool:
    """OpenVINO takes the scales of weights to be those of the output's channels."""
    axis, rank = dequantize.attributes["axis"], len(shape_of(dequantize, 0) or ())
    if consumer.op == "MatMul":
        channels = 1 if rank == 2 else None
    elif consumer.op == "Gemm":
        channels = 0 if consumer.attributes["transB"] else 1
    else:
        channels = 0 if consumer.op == "Conv" else None
    is_weights = consumer.producers[0] is not dequantize
    return is_weights and (rank == 1 or axis % max(rank, 1) == channels)


def _has_integer_kernel(layer: armnn.Layer) -> bool:
    if IS_ARM:  # there an int8 product may give nothing but zeros
        return False
    if layer.op not in ("Add", "Conv", "Gemm", "MatMul", "MaxPool"):
        return False
    given = _input_parameters(layer, 0)
    if given is None:
        return False
    if layer.op == "MaxPool":
        return _is_only_quantized(layer) and set(map(_parameters, layer.consumers)) == {given}
    if layer.op == "Add":
        other = _input_parameters(layer, 1)
        is_alike = other is not None and other[2] == given[2]
        return is_alike and shape_of(layer, 0) == shape_of(layer, 1)
    if any(layer.attributes.get(name, usual) != usual for name, usual in _PLAIN_GEMM.items()):
        return False
    weights = _symmetric_weights(layer)
    if weights is None or len(shape_of(layer, 0) or ()) < 2:
        return False
    # Without VNNI, pairs of products are added in 16 bits, and int8 inputs cost the weights a bit.
    return not int8_products_may_saturate() or (given[2] == np.uint8 and _SEVEN_BITS.holds(weights))


def _symmetric_weights(product: armnn.Layer) -> NDArray[Any] | None:
    """Return constant int8 weights with no zero point, and one scale or one for each channel."""
    source = product.producers[1]
    if source is None or source.op != "DequantizeLinear":
        return None
    weights, scales, zero_point = map(source.constant, range(3))
    if weights is None or scales is None or weights.dtype != np.int8 or not (scales > 0).all():
        return None
    if input_of(source, 2) and (zero_point is None or zero_point.any()):
        return None
    is_usual = product.op == "Conv" or weights.ndim == 2
    return (
        weights if is_usual and (scales.size == 1 or has_channels_along(product, source)) else None
    )


def _input_parameters(layer: armnn.Layer, index: int) -> _Parameters | None:
    """Return the quantization of an input that comes from a matching pair of layers."""
    dequantize = layer.producers[index]
    if dequantize is None or dequantize.op != "DequantizeLinear":
        return None
    quantize = dequantize.producers[0]
    return _parameters(quantize) if quantize and _is_paired(quantize) else None


def _is_only_quantized(layer: armnn.Layer) -> bool:
    return bool(layer.consumers) and all(map(_is_paired, layer.consumers))


def _is_paired(quantize: armnn.Layer) -> bool:
    """Tell whether the layer is a `QuantizeLinear` that each of its consumers undoes."""
    own = _parameters(quantize) if quantize.op == "QuantizeLinear" else None
    found = {c.op == "DequantizeLinear" and _parameters(c) for c in quantize.consumers}
    return own is not None and found == {own}


def _parameters(layer: armnn.Layer) -> _Parameters | None:
    scale, zero_point = layer.constant(1), layer.constant(2)
    if input_of(layer, 2) is None:
        zero_point = np.zeros((), np.uint8)
    if scale is None or zero_point is None or scale.size != 1 or not scale.item() > 0:
        return None
    return scale.item(), zero_point.item(), zero_point.dtype
