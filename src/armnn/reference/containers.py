"""Operators on sequences, optionals and maps that `onnx.reference` lacks or gets wrong.

`@operation` kernels take tensors only, so these have a table of their own.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from armnn.backend import Workload
from armnn.graph import Array, Layer
from armnn.reference import ml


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


BUILDERS: dict[tuple[str, str], Callable[[Layer], Workload]] = {
    ("", "Identity"): lambda layer: _unchanged,
    ("", "Optional"): lambda layer: _unchanged,
    ("", "OptionalGetElement"): lambda layer: _get_element,
    ("", "OptionalHasElement"): lambda layer: _has_element,
    ("", "SequenceInsert"): lambda layer: _insert,
    **{("ai.onnx.ml", op): builder for op, builder in ml.BUILDERS.items()},
}
"""For each domain and operator, what makes a layer's workload."""
