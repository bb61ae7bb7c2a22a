"""How CpuRef's kernels are registered, and how they treat narrow types."""

import inspect
import sys
from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar, cast

import numpy as np

from armnn.backend import operation
from armnn.errors import needing_packages
from armnn.ir.graph import Array, Layer
from armnn.plugins.registry import CPU_REF

OLDEST_OPSET = 7
NEWEST_OPSET = 29  # the last opset whose definitions the kernels were checked against

Result: TypeAlias = Any
"""An array, or the scalar that NumPy returns in place of an array without axes."""

Ints: TypeAlias = tuple[int, ...]

_NUMPY_TYPES = {
    1: "float32", 2: "uint8", 3: "int8", 4: "uint16", 5: "int16", 6: "int32", 7: "int64",
    8: "object", 9: "bool", 10: "float16", 11: "float64", 12: "uint32", 13: "uint64",
    14: "complex64", 15: "complex128",
}  # fmt: skip
_NARROW_TYPES = {
    16: "bfloat16", 17: "float8_e4m3fn", 18: "float8_e4m3fnuz", 19: "float8_e5m2",
    20: "float8_e5m2fnuz", 21: "uint4", 22: "int4", 23: "float4_e2m1fn", 24: "float8_e8m0fnu",
    25: "uint2", 26: "int2", 27: "float6_e2m3fn", 28: "float6_e3m2fn",
}  # fmt: skip

_Kernel = TypeVar("_Kernel", bound=Callable[..., Any])


def kernel(
    op: str,
    *,
    since: int = OLDEST_OPSET,
    before: int = sys.maxsize,
    supports: Callable[[Layer], str | None] | None = None,
    optional_outputs: bool = False,
) -> Callable[[_Kernel], _Kernel]:
    """Register a kernel for these opsets, and for future ones until one revises the operator."""

    def find_refusal(layer: Layer) -> str | None:
        if layer.opset > NEWEST_OPSET and (layer.since_version or 0) > NEWEST_OPSET:
            return f"its kernel is older than the {op} of opset {layer.since_version}"
        return supports(layer) if supports else None

    return operation(
        op,
        target=CPU_REF,
        opsets=range(since, before),
        supports=find_refusal,
        optional_outputs=optional_outputs,
    )


def numpy_type(element_type: int) -> np.dtype[Any]:
    """Return the type that ONNX's `TensorProto.DataType` gives this number."""
    if element_type in _NUMPY_TYPES:
        return np.dtype(_NUMPY_TYPES[element_type])
    with needing_packages(f"The type {_NARROW_TYPES[element_type]}"):
        import ml_dtypes

    scalar_type: type[np.generic] = getattr(ml_dtypes, _NARROW_TYPES[element_type])
    return np.dtype(scalar_type)


def is_integer(x: Array) -> bool:
    return x.dtype.kind in "iu"


def widened(value: Any) -> Any:
    """Return a 16-bit float array as float32, and anything else as it is."""
    is_half = isinstance(value, np.ndarray) and value.itemsize == 2 and not is_integer(value)
    return value.astype(np.float32) if is_half else value


def rounds_once(function: _Kernel) -> _Kernel:
    """Make a kernel compute 16-bit floats in float32, and return the type of its first input."""

    def wrapper(x: Array, *others: Any, **attributes: Any) -> Any:
        result = function(widened(x), *map(widened, others), **attributes)
        return result.astype(x.dtype, copy=False)

    # With functools.wraps, the runtime would inspect the signature anew for every layer.
    wrapper.__signature__ = inspect.signature(function)  # type: ignore[attr-defined]
    return cast(_Kernel, wrapper)


def as_ints(values: Array | Ints) -> Ints:
    """Read what is an attribute in older opsets and an input in newer ones."""
    return values if isinstance(values, tuple) else tuple(values.reshape(-1).tolist())


def axis_of(x: Array, axis: int) -> int:
    """Return the axis as a number of 0 or more."""
    if not -x.ndim <= axis < x.ndim:
        raise ValueError(f"an input of rank {x.ndim} has no axis {axis}")
    return axis % x.ndim


def along(values: Array, axis: int, rank: int) -> Array:
    """Shape a vector so that it broadcasts along one axis."""
    return values.reshape(values.size, *(1,) * (rank - 1 - axis % rank))


def lowest(dtype: np.dtype[Any]) -> Any:
    """Return the value that a maximum starts from."""
    if dtype.kind == "b":
        return False
    return np.iinfo(dtype).min if dtype.kind in "iu" else -np.inf


def highest(dtype: np.dtype[Any]) -> Any:
    """Return the value that a minimum starts from."""
    if dtype.kind == "b":
        return True
    return np.iinfo(dtype).max if dtype.kind in "iu" else np.inf
