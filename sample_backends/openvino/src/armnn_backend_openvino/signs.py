"""Finds the values that cannot be negative, which need no check in a run."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

import armnn

from .analysis import MEASURING, MOVING
from .ranges import is_float

_NEVER_NEGATIVE = {"Abs", "Exp", "ReduceL2", "ReduceSumSquare", "Relu", "Sigmoid", "Softplus"}
_SIGN_KEEPING = {"ReduceMean", "ReduceSum", "Sqrt", *MOVING}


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
                is_natural = (
                    exponent is not None and _are_multiples(exponent, 1) and (exponent >= 0).all()
                )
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
        is_redundant_cast = (
            layer.op == "Cast" and source is not None and source.dtype == result.dtype
        )
        if layer.op in MOVING or is_redundant_cast:
            return self.is_never_negative(source)
        if layer.op == "Concat":
            return all(map(self.is_never_negative, layer.inputs))
        if layer.op == "ConstantOfShape":
            return bool(np.all(layer.attributes.get("value", 0) >= 0))
        if not is_float(result):  # integer arithmetic may wrap
            return layer.op in MEASURING
        match layer.op:
            case "Mul" if layer.inputs[0] is layer.inputs[1]:
                return True
            case "Add" | "Mul":
                return all(map(self.is_never_negative, layer.inputs))
            case "Pow":
                exponent = layer.constant(1)
                return exponent is not None and _are_multiples(exponent, 2)
        if layer.op in _SIGN_KEEPING:
            return self.is_never_negative(layer.inputs[0])
        return layer.op in _NEVER_NEGATIVE

    def _is_positive(self, tensor: armnn.TensorInfo | None) -> bool:
        if tensor and tensor.name in self._constants:
            return bool(self._constants[tensor.name].min(initial=1) > 0)
        return tensor is not None and tensor.name in self._positive


def _are_multiples(values: NDArray[Any], of: int) -> bool:
    return bool(np.isfinite(values).all() and not (values % of).any())
