"""Tells the integers that count elements from those that may be anything."""

import numpy as np

import armnn

_LARGEST = 2**31 - 1
_MOST_LAYERS_TRACED = 64
_SIZE_MAKERS = frozenset({"ArgMax", "ArgMin", "NonZero", "Shape", "Size"})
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
        tensor, maker = reader.inputs[position], reader.producers[position]
        if (constant := reader.constant(position)) is not None:
            if not (np.abs(constant.astype(np.float64)) <= _LARGEST).all():
                return False
        elif maker in traced or (tensor and _is_narrow_integer(tensor)):
            continue
        elif maker is None or maker.domain != "":
            return False
        elif maker.op in _PASSING_ON_FIRST_INPUT or maker.op in _COMBINING_ALL_INPUTS:
            traced.add(maker)
            count = len(maker.inputs) if maker.op in _COMBINING_ALL_INPUTS else 1
            waiting += [(maker, position) for position in range(count)]
        elif maker.op not in _SIZE_MAKERS:
            return False
    return not waiting


def _is_narrow_integer(tensor: armnn.TensorInfo) -> bool:
    return tensor.dtype is not None and tensor.dtype.kind in "biu" and tensor.dtype.itemsize <= 2
