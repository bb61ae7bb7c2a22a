"""Finds the values that must be checked in each run, so that all others can go unchecked."""

from collections.abc import Iterable

import numpy as np

import armnn

from .conditions import shape_of
from .ranges import NUMBERS, Range, is_float
from .rules import rule_of

MEASURING = {"ArgMax", "ArgMin", "NonZero", "Shape", "Size"}
MOVING = {"Expand", "Gather", "Identity", "Reshape", "Slice", "Squeeze", "Transpose", "Unsqueeze"}
_SUMMING = {"Add", "Conv", "ConvTranspose", "Gemm", "MatMul", "MatMulNBits", "Sub", "Sum"}
_SCALE_KEEPING = {
    *("AveragePool", "Concat", "Flatten", "GlobalAveragePool", "MaxPool", "Mul", "ReduceMean"),
    *("Resize", "Split", "Tanh", *MOVING),
}
_NEEDING_VALUES = {
    *("ArgMax", "ArgMin", "GlobalAveragePool", "GlobalMaxPool", "ReduceMax", "ReduceMin"),
    *("ConvTranspose", "GridSample", "GRU", "LSTM", "Resize", "Scan"),
}


def float_demands(graph: armnn.SubgraphView, at_outputs: Range | None) -> dict[str, Range]:
    """Return the range of each float tensor that reaches a layer with a limited range."""
    demands = {tensor.name: at_outputs for tensor in graph.outputs if at_outputs}
    for layer in reversed(graph.layers):
        demand = rule_of(layer).floats
        if demand in (None, NUMBERS) and layer.op not in ("Clip", "Exp"):  # an infinity goes on
            for name in _names(filter(is_float, layer.outputs)):
                if name in demands:
                    demand = demands[name] & demand
        if demand:
            for name in _names(filter(is_float, (*layer.inputs, *layer.captured))):
                demands[name] = demand & demands.get(name)
    return demands


def inputs_that_must_hold_values(graph: armnn.SubgraphView) -> list[tuple[int, ...]]:
    """Return the groups of inputs which, if all are empty, leave a layer without needed values."""
    sources = {tensor.name: {place} for place, tensor in enumerate(graph.inputs)}
    groups = set()
    for layer in graph:
        for index, tensor in enumerate((*layer.inputs, *layer.captured)):
            if tensor and tensor.name in sources and not rule_of(layer).takes_empty_at(index):
                groups.add(tuple(sorted(sources[tensor.name])))
        match layer.op:
            case "Concat":
                joined = _names(layer.inputs)
            case "Identity" | "Slice":
                joined = _names(layer.inputs[:1])
            case "ConstantOfShape" if (shape := layer.producers[0]) and shape.op == "Shape":
                joined = _names(shape.inputs)
            case _:
                continue
        if joined <= sources.keys():
            places = {place for name in joined for place in sources[name]}
            sources |= dict.fromkeys(_names(layer.outputs), places)
    return sorted(groups)


def shape_arithmetic(graph: armnn.SubgraphView) -> set[str]:
    """Return the integers that come from shapes, and serve only as shapes or indices.

    They cannot overflow 32 bits unless they describe a tensor that is as large.
    """
    from_shapes = set(graph.constants)
    for layer in graph:
        if layer.op in MEASURING or (from_shapes >= _names(layer.inputs) and not layer.bodies):
            from_shapes |= _names(layer.outputs)

    used_as_numbers = _names(graph.outputs)
    for layer in reversed(graph.layers):
        if is_float(layer.outputs[0]):
            reveals_inputs = layer.op in ("Cast", "CastLike", "Pow", "Where")
        else:
            is_used = not used_as_numbers.isdisjoint(_names(layer.outputs))
            reveals_inputs = is_used and layer.op not in ("Shape", "Size")
        if reveals_inputs or layer.bodies:
            used_as_numbers |= _names((*layer.inputs, *layer.captured))
    return from_shapes - used_as_numbers


def magnified(graph: armnn.SubgraphView) -> set[str]:
    """Return the values whose tiny absolute error a later layer, such as Log, may magnify.

    The other values only reach sums and quantizations, whose own rounding is as large.
    """
    names = _names(graph.outputs)
    for layer in reversed(graph.layers):
        if layer.op in _SUMMING:
            constants = map(layer.constant, range(len(layer.inputs)))
            magnifies = any(
                c is not None and c.size == 1 and abs(c.item()) < 0.01 for c in constants
            )
        elif layer.op in _SCALE_KEEPING:
            magnifies = not names.isdisjoint(_names(layer.outputs))
        else:  # a quantization rounds by far more
            magnifies = layer.op not in ("QuantizeLinear", "Shape", "Size")
        if magnifies:
            names |= _names((*layer.inputs, *layer.captured))
    return names


def open_sizes(graph: armnn.SubgraphView) -> dict[str, frozenset[object]]:
    """Return for each value the open sizes of all the inputs that it comes from."""
    sizes: dict[str, frozenset[object]] = {
        tensor.name: frozenset(
            size or (tensor.name, axis)
            for axis, size in enumerate([None] if tensor.shape is None else tensor.shape)
            if not isinstance(size, int)
        )
        for tensor in graph.inputs
    }
    for layer in graph:
        read = _names((*layer.inputs, *layer.captured))
        joined = frozenset[object]().union(*(sizes.get(name, ()) for name in read))
        sizes |= dict.fromkeys(_names(layer.outputs), joined)
    return sizes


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
