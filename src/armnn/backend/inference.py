"""`infer=`: how a backend states the types of a custom operator's results."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from armnn.backend.binding import Constraints, find_opset_refusal, find_type_refusal
from armnn.errors import ExecutionError
from armnn.ir.graph import Layer, TensorInfo
from armnn.ir.graph.tensor import Shape
from armnn.plugins.registry.operations import find_kernels

Infer: TypeAlias = Callable[
    [Layer], Sequence[tuple[DTypeLike | None, Sequence[int | str | None] | None]]
]
"""Returns a `(dtype, shape)` for each output of a layer. `None` stands for what is unknown."""


class TypeInference(ABC):
    """The `infer` functions of one backend. A backend in a worker implements this itself."""

    @abstractmethod
    def can_infer(self, domain: str, op: str) -> bool:
        """Tell whether some kernel of this operator has an `infer` function."""

    @abstractmethod
    def infer(self, layer: Layer) -> list[TensorInfo] | None:
        """Return the types of the layer's outputs, or `None` if no function is for this layer."""


class KernelInference(TypeInference):
    """The functions that were given to `@operation` in this process."""

    def __init__(self, target: str) -> None:
        self._target = target

    def can_infer(self, domain: str, op: str) -> bool:
        return bool(self._declarations(domain, op))

    def infer(self, layer: Layer) -> list[TensorInfo] | None:
        for declared in self._declarations(layer.domain, layer.op):
            is_refused = find_opset_refusal(declared, layer) or find_type_refusal(
                declared, layer.inputs, ()
            )
            if declared.infer and not is_refused:
                return _read_types(declared.infer(layer), layer)
        return None

    def _declarations(self, domain: str, op: str) -> list[Constraints]:
        return [
            declared
            for _, declared in find_kernels(op, self._target)
            if isinstance(declared, Constraints) and declared.infer and declared.domain == domain
        ]


def type_inference_of(backend: Any) -> TypeInference:
    return backend if isinstance(backend, TypeInference) else KernelInference(backend.id)


def _read_types(returned: Any, layer: Layer) -> list[TensorInfo]:
    """Types past the layer's last output are dropped, as a kernel's optional outputs are."""
    try:
        types = [
            (None if dtype is None else _read_dtype(dtype), _read_shape(shape))
            for dtype, shape in returned
        ]
        if len(types) < len(layer.outputs):
            raise ValueError("too few types")
    except (TypeError, ValueError) as error:
        raise ExecutionError(
            f"it returned {returned!r}, not a list with a (dtype, shape) for each of the "
            f"{len(layer.outputs)} outputs, in which a size is 0 or more, a symbol or None"
        ) from error
    return [
        TensorInfo(tensor.name, dtype, shape)
        for tensor, (dtype, shape) in zip(layer.outputs, types, strict=False)
        if tensor
    ]


def _read_dtype(value: DTypeLike) -> np.dtype[Any]:
    dtype = np.dtype(value)
    return np.dtype(object) if dtype.kind in "UT" else dtype  # strings are objects at run time


def _read_shape(shape: Any) -> Shape:
    if shape is None:
        return None
    sizes = tuple(s if s is None or isinstance(s, str) else operator.index(s) for s in shape)
    if isinstance(shape, str) or any(type(s) is int and not 0 <= s < 2**63 for s in sizes):
        raise ValueError("not a shape")
    return sizes
