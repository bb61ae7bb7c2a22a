"""Finds the values that must be checked in each run, so that all others can go unchecked."""

from collections.abc import Iterable

import numpy as np

import armnn

from .conditions import shape_of
from .ranges import NUMBERS, Range, is_float
from .rules import RULES

_MEASURING = {"ArgMax", "ArgMin", "NonZero", "Shape", "Size"}
_NEEDING_VALUES = {
    *("ArgMax", "ArgMin", "GlobalAveragePool", "GlobalMaxPool", "ReduceMax", "ReduceMin"),
    *("ConvTranspose", "GridSample", "GRU", "LSTM", "Resize", "Scan"),
}
_NEVER_NEGATIVE = {"Abs", "Exp", "ReduceL2", "ReduceSumSquare", "Relu", "Sigmoid", "Softplus"}
_MOVING = {"Expand", "Gather", "Identity", "Reshape", "Slice", "Squeeze", "Transpose", "Unsqueeze"}
_SIGN_KEEPING = {"ReduceMean", "ReduceSum", "Sqrt", *_MOVING}


def float_demands(graph: armnn.SubgraphView, at_outputs: Range | None) -> dict[str, Range]:
    """Return the range of each float tensor that reaches a layer with a limited range."""
    demands = {tensor.name: at_outputs for tensor in graph.outputs if at_outputs}
    for layer in reversed(graph.layers):
        demand = RULES[layer.op].floats
        if demand in (None, NUMBERS) and layer.op not in ("Clip", "Exp"):  # an infinity goes on
            for name in _names(filter(is_float, layer.outputs)):
                if name in demands:
                    demand = demands[name] & demand
        if demand:
            for name in _names(filter(is_float, (*layer.inputs, *layer.captured))):
                demands[name] = demand & demands.get(name)
    return demands


def mere_sizes(graph: armnn.SubgraphView) -> set[str]:
    """Return the integers that come from shapes, and serve only as shapes or indices.

    They cannot overflow 32 bits unless they describe a tensor that is as large.
    """
    from_shapes = set(graph.constants)
    for layer in graph:
        if layer.op in _MEASURING or (from_shapes >= _names(layer.inputs) and not layer.bodies):
            from_shapes |= _names(layer.outputs)

    used_as_numbers = _names(graph.outputs)
    for layer in reversed(graph.layers):
        if is_float(layer.outputs[0]):
            shows_inputs = layer.op in ("Cast", "CastLike", "Pow", "Where")
        else:
            is_used = not used_as_numbers.isdisjoint(_names(layer.outputs))
            shows_inputs = is_used and layer.op not in ("Shape", "Size")
        if shows_inputs or layer.bodies:
            used_as_numbers |= _names((*layer.inputs, *layer.captured))
    return from_shapes - used_as_numbers


def _names(tensors: Iterable[armnn.TensorInfo | None]) -> set[str]:
    return {tensor.name for tensor in tensors if tensor}


def makes_something_of_nothing(layer: armnn.Layer) -> bool:
    """Tell whether an empty input can give values, which OpenVINO would then leave unset."""
    attributes = layer.attributes
    if layer.op in ("AveragePool", "Conv", "MaxPool") and "pads" in attributes:
        before, after = np.reshape(attributes["pads"], (2, -1))
        weights = shape_of(layer, 1) or ()
        kernel = [
            s if isinstance(s, int) else 1 for s in attributes.get("kernel_shape", weights[2:])
        ]
        extent = np.subtract(kernel or 1, 1) * attributes.get("dilations", 1) + 1
        return bool((before + after >= extent).any())
    if layer.op == "Pad":
        return bool(attributes["mode"] != "constant")
    return layer.op in _NEEDING_VALUES


class Signs:
    """Knows which values cannot be negative, or not even 0, such as a variance plus epsilon.

    They need no check, which in a normalization would keep OpenVINO from fusing the layers.
    """

    def __init__(self, graph: armnn.SubgraphView) -> None:
        self._constants = graph.constants
        self._never_negative: set[str] = set()
        self._positive: set[str] = set()
        for layer in graph:
            result = layer.outputs[0]
            if result is None:
                continue
            if is_float(result) and self._makes_positive(layer):
                self._positive.add(result.name)
            if result.name in self._positive or self._makes_no_negative(layer, result):
                self._never_negative.add(result.name)

    def may_leave_domain(self, layer: armnn.Layer) -> bool:
        """Tell whether the layer can make NaN or an infinity of ordinary numbers."""
        match layer.op:
            case "Sqrt":
                return not self.is_never_negative(layer.inputs[0])
            case "Log" | "Reciprocal":
                return not self._is_positive(layer.inputs[0])
            case "Div":
                divisor = layer.constant(1)
                return not (
                    self._is_positive(layer.inputs[1]) if divisor is None else divisor.all()
                )
            case "Pow":
                exponent = layer.constant(1)
                is_natural = exponent is not None and ((exponent >= 0) & (exponent % 1 == 0)).all()
                return not (is_natural or self._is_positive(layer.inputs[0]))
        return layer.op in ("Acos", "Acosh", "Asin", "Atanh", "ReduceLogSum")

    def is_never_negative(self, tensor: armnn.TensorInfo | None) -> bool:
        if tensor and tensor.name in self._constants:
            return bool(self._constants[tensor.name].min(initial=0) >= 0)
        return tensor is not None and tensor.name in self._never_negative

    def _makes_positive(self, layer: armnn.Layer) -> bool:
        match layer.op:
            case "Add":
                terms = layer.inputs
                return any(map(self._is_positive, terms)) and all(
                    map(self.is_never_negative, terms)
                )
            case "Max":
                return any(map(self._is_positive, layer.inputs))
            case "Clip":
                return len(layer.inputs) > 1 and self._is_positive(layer.inputs[1])
        return layer.op in _SIGN_KEEPING and self._is_positive(layer.inputs[0])

    def _makes_no_negative(self, layer: armnn.Layer, result: armnn.TensorInfo) -> bool:
        source = layer.inputs[0]
        is_idle_cast = layer.op == "Cast" and source is not None and source.dtype == result.dtype
        if layer.op in _MOVING or is_idle_cast:
            return self.is_never_negative(source)
        if layer.op == "Concat":
            return all(map(self.is_never_negative, layer.inputs))
        if layer.op == "ConstantOfShape":
            return bool(np.all(layer.attributes.get("value", 0) >= 0))
        if not is_float(result):  # integer arithmetic may wrap
            return layer.op in _MEASURING
        match layer.op:
            case "Mul" if layer.inputs[0] is layer.inputs[1]:
                return True
            case "Add" | "Mul":
                return all(map(self.is_never_negative, layer.inputs))
            case "Pow":
                exponent = layer.constant(1)
                return exponent is not None and not (exponent % 2).any()
        if layer.op in _SIGN_KEEPING:
            return self.is_never_negative(layer.inputs[0])
        return layer.op in _NEVER_NEGATIVE

    def _is_positive(self, tensor: armnn.TensorInfo | None) -> bool:
        if tensor and tensor.name in self._constants:
            return bool(self._constants[tensor.name].min(initial=1) > 0)
        return tensor is not None and tensor.name in self._positive
