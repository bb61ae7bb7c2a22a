"""Tells which integers ONNX Runtime handles safely."""

import numpy as np

import armnn

from .native import VERSION

_LARGEST = 2**31 - 1
_MOST_LAYERS_TRACED = 64
_SIZE_PRODUCERS = frozenset({"ArgMax", "ArgMin", "NonZero", "Shape", "Size"})
_PASSING_ON_FIRST_INPUT = frozenset(
    {"Cast", "Div", "Expand", "Gather", "Identity", "Neg", "ReduceMax", "ReduceProd", "ReduceSum"}
    | {"Reshape", "Slice", "Split", "Squeeze", "Unsqueeze"}
)
_COMBINING_ALL_INPUTS = frozenset({"Add", "Concat", "Max", "Min", "Mod", "Mul", "Sub"})


def is_small(layer: armnn.Layer, index: int) -> bool:
    """Tell whether an input is worked out from sizes, small constants and narrow types alone.

    Such values stay far from the ends of their type, and float64 holds them exactly.
    """
    waiting = [(layer, index)]
    traced: set[armnn.Layer] = set()
    while waiting and len(traced) <= _MOST_LAYERS_TRACED:
        reader, position = waiting.pop()
        tensor, producer = reader.inputs[position], reader.producers[position]
        if (constant := reader.constant(position)) is not None:
            if not (np.abs(constant.astype(np.float64)) <= _LARGEST).all():
                return False
        elif producer in traced or (tensor and _is_narrow_integer(tensor)):
            continue
        elif producer is None or producer.domain != "":
            return False
        elif producer.op in _PASSING_ON_FIRST_INPUT or producer.op in _COMBINING_ALL_INPUTS:
            traced.add(producer)
            count = len(producer.inputs) if producer.op in _COMBINING_ALL_INPUTS else 1
            waiting += [(producer, position) for position in range(count)]
        elif producer.op not in _SIZE_PRODUCERS:
            return False
    return not waiting


def survives_conversion_to_uint8(layer: armnn.Layer) -> bool:
    """ONNX Runtime up to 1.28 aborts on int8 weights that have no zero point."""
    index = int(layer.op == "MatMulInteger")
    weights = layer.constant(index)
    is_int8 = weights is not None and weights.dtype == np.int8
    return VERSION >= (1, 29) or not is_int8 or any(layer.inputs[index + 2 :])


def _is_narrow_integer(tensor: armnn.TensorInfo) -> bool:
    return tensor.dtype is not None and tensor.dtype.kind in "biu" and tensor.dtype.itemsize <= 2
