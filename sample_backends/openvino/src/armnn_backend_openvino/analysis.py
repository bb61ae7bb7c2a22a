"""Finds the values that must be checked in each run, so that all others can go unchecked."""

from collections.abc import Iterator

import numpy as np

import armnn

from .ranges import Range, is_integer
from .rules import RULES

# Whose results are sizes or positions, whatever they read.
_MEASURING = frozenset({"ArgMax", "ArgMin", "NonZero", "Shape", "Size"})
_NEVER_NEGATIVE = frozenset(
    {
        "Abs",
        "Exp",
        "ReduceL1",
        "ReduceL2",
        "ReduceSumSquare",
        "Relu",
        "Sigmoid",
        "Softmax",
        "Softplus",
    }
)
_SIGN_KEEPING = frozenset(
    {"Expand", "Identity", "ReduceMean", "ReduceSum", "Reshape", "Sqrt", "Squeeze", "Unsqueeze"}
)


def float_demands(graph: armnn.SubgraphView, at_outputs: Range | None) -> dict[str, Range]:
    """Return the range of each float tensor that reaches a layer which is not right for all floats."""
    demands = {tensor.name: at_outputs for tensor in graph.outputs if at_outputs}
    for layer in reversed(graph.layers):
        demand = RULES[layer.op].floats
        if demand is None:
            for name in _float_names(layer.outputs):
                if name in demands:
                    demand = demands[name] & demand
        if demand:
            for name in _float_names((*layer.inputs, *layer.captured)):
                demands[name] = demand & demands.get(name)
    return demands


def _float_names(tensors: tuple[armnn.TensorInfo | None, ...]) -> Iterator[str]:
    return (t.name for t in tensors if t and t.dtype is not None and t.dtype.kind == "f")


def mere_sizes(graph: armnn.SubgraphView) -> set[str]:
    """Return the integers that come from shapes, and serve only as shapes or indices.

    They cannot overflow 32 bits unless they describe a tensor that is as large.
    """
    from_shapes = set(graph.constants)
    for layer in graph:
        read = [tensor.name for tensor in (*layer.inputs, *layer.captured) if tensor]
        if layer.op in _MEASURING or (from_shapes.issuperset(read) and not layer.bodies):
            from_shapes.update(tensor.name for tensor in layer.outputs if tensor)

    shown = {tensor.name for tensor in graph.outputs}
    for layer in reversed(graph.layers):
        makes_floats = any(_float_names(layer.outputs))
        if (
            layer.bodies
            or (makes_floats and layer.op in ("Cast", "CastLike", "Pow", "Where"))
            or (not makes_floats and any(t.name in shown for t in layer.outputs if t))
        ) and layer.op not in ("Shape", "Size"):
            shown.update(tensor.name for tensor in (*layer.inputs, *layer.captured) if tensor)
    return {
        tensor.name
        for layer in graph
        for tensor in layer.outputs
        if tensor
        and tensor.dtype == np.int64
        and tensor.name in from_shapes
        and tensor.name not in shown
    }


class Signs:
    """Knows which floats cannot be negative, or not even 0, such as a variance plus an epsilon.

    A check in the middle of a normalization would keep OpenVINO from fusing it.
    """

    def __init__(self, graph: armnn.SubgraphView) -> None:
        self._constants = graph.constants
        self._never_negative: set[str] = set()
        self._positive: set[str] = set()
        for layer in graph:
            if (result := layer.outputs[0]) and not is_integer(result.dtype):
                if self._makes_positive(layer):
                    self._positive.add(result.name)
                if result.name in self._positive or self._makes_no_negative(layer):
                    self._never_negative.add(result.name)

    def may_leave_domain(self, layer: armnn.Layer) -> bool:
        """Tell whether the layer can make NaN or an infinity of ordinary numbers."""
        match layer.op:
            case "Sqrt":
                return not self._is_never_negative(layer.inputs[0])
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

    def _makes_positive(self, layer: armnn.Layer) -> bool:
        match layer.op:
            case "Add":
                terms = layer.inputs
                return any(map(self._is_positive, terms)) and all(
                    map(self._is_never_negative, terms)
                )
            case "Max":
                return any(map(self._is_positive, layer.inputs))
            case "Clip":
                return len(layer.inputs) > 1 and self._is_positive(layer.inputs[1])
        return layer.op in _SIGN_KEEPING and self._is_positive(layer.inputs[0])

    def _makes_no_negative(self, layer: armnn.Layer) -> bool:
        match layer.op:
            case "Mul" if layer.inputs[0] is layer.inputs[1]:
                return True
            case "Add" | "Mul":
                return all(map(self._is_never_negative, layer.inputs))
            case "Pow":
                exponent = layer.constant(1)
                return exponent is not None and not (exponent % 2).any()
        if layer.op in _SIGN_KEEPING:
            return self._is_never_negative(layer.inputs[0])
        return layer.op in _NEVER_NEGATIVE

    def _is_positive(self, tensor: armnn.TensorInfo | None) -> bool:
        if tensor and tensor.name in self._constants:
            return bool(self._constants[tensor.name].min() > 0)
        return tensor is not None and tensor.name in self._positive

    def _is_never_negative(self, tensor: armnn.TensorInfo | None) -> bool:
        if tensor and tensor.name in self._constants:
            return bool(self._constants[tensor.name].min() >= 0)
        return tensor is not None and tensor.name in self._never_negative
