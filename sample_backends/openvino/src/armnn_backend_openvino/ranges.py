"""The values for which OpenVINO is right."""

import math
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

import armnn


@dataclass(frozen=True, slots=True)
class Range:
    """An interval that includes both ends, and never NaN."""

    low: float
    high: float

    def __and__(self, other: "Range | None") -> "Range":
        if other is None:
            return self
        return Range(max(self.low, other.low), min(self.high, other.high))

    def holds(self, values: NDArray[Any]) -> bool:
        return (
            not values.size or self.low <= values.min().item() <= values.max().item() <= self.high
        )

    def __str__(self) -> str:
        return f"{self.low:.9g} to {self.high:.9g}"


_LARGEST_FLOAT = float(np.finfo(np.float32).max)

FINITE = Range(-_LARGEST_FLOAT, _LARGEST_FLOAT)
FINITE_OR_MASKED = Range(-math.inf, _LARGEST_FLOAT)
NUMBERS = Range(-math.inf, math.inf)
INT32 = Range(-(2**31), 2**31 - 1)
# OpenVINO holds every integer in 32 bits, and passes it through float32 in many kernels.
EXACT_INTEGERS = Range(1 - 2**24, 2**24 - 1)


@cache
def exact_range(dtype: np.dtype[Any]) -> Range:
    """Return the values of an integer type that OpenVINO neither rounds nor saturates."""
    limits = np.iinfo(dtype)
    return EXACT_INTEGERS & Range(limits.min, limits.max)


def is_float(tensor: armnn.TensorInfo | None) -> bool:
    return tensor is not None and tensor.dtype is not None and tensor.dtype.kind == "f"


def is_integer(dtype: np.dtype[Any] | None) -> bool:
    return dtype is not None and dtype.kind in "iu"


def is_wide_integer(dtype: np.dtype[Any] | None) -> bool:
    return dtype is not None and dtype.kind in "iu" and dtype.itemsize > 2
