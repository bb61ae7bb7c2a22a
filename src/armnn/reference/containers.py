"""Operators on sequences and optionals.

`@operation` kernels take tensors only, so these have a table of their own.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from armnn.backend import Workload
from armnn.ir.graph import Array, Layer
from armnn.reference.kernels.shapes import split_tensor


def _unchanged(value: Any = None) -> Any:
    return value


def _get_element(optional: Any) -> Any:
    if optional is None:
        raise ValueError("the optional is empty")
    return optional


def _has_element(optional: Any = None) -> Array:
    return np.array(optional is not None)


def _insert(sequence: list[Array], tensor: Array, position: Array | None = None) -> list[Array]:
    index = len(sequence) if position is None else position.item()
    if abs(index) > len(sequence):
        raise IndexError(f"position {index} is outside a sequence of {len(sequence)}")
    return [*sequence[:index], tensor, *sequence[index:]]


def _erase(sequence: list[Array], position: Array | None = None) -> list[Array]:
    rest = list(sequence)
    del rest[-1 if position is None else position.item()]
    return rest


def _join(layer: Layer) -> Workload:
    join = np.stack if layer.attributes["new_axis"] else np.concatenate
    return partial(join, axis=layer.attributes["axis"])


def _split(layer: Layer) -> Workload:
    axis, keeps_axis = layer.attributes["axis"], layer.attributes["keepdims"]

    def run(x: Array, split: Array | None = None) -> list[Array]:
        if split is not None and split.ndim:
            return list(split_tensor(x, split, axis=axis))
        step = 1 if split is None else split.item()
        parts = np.split(x, range(step, x.shape[axis], step), axis) if x.shape[axis] else []
        return [part.squeeze(axis) for part in parts] if split is None and not keeps_axis else parts

    return run


BUILDERS: dict[str, Callable[[Layer], Workload]] = {
    "ConcatFromSequence": _join,
    "Identity": lambda layer: _unchanged,
    "Optional": lambda layer: _unchanged,
    "OptionalGetElement": lambda layer: _get_element,
    "OptionalHasElement": lambda layer: _has_element,
    "SequenceAt": lambda layer: lambda sequence, position: sequence[position.item()],
    "SequenceConstruct": lambda layer: lambda *tensors: list(tensors),
    "SequenceEmpty": lambda layer: list,
    "SequenceErase": lambda layer: _erase,
    "SequenceInsert": lambda layer: _insert,
    "SequenceLength": lambda layer: lambda sequence: np.array(len(sequence), np.int64),
    "SplitToSequence": _split,
}
"""For each operator, the function that makes a layer's workload."""
