"""The source of every decision in a generated case.

A case is a function of a list of small numbers, in which 0 always picks the simplest option. So
it can be replayed in another process, and shrunk by lowering the numbers. Hypothesis works this
way too, but would add its plug-in to every pytest run where the core is installed.
"""

import math
import random
from collections.abc import Sequence
from functools import cache
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from armnn.ir.graph import Array
from armnn.reference.comparison.tolerance import float_limits, is_float

_T = TypeVar("_T")
Shape: TypeAlias = tuple[int, ...]

_MOST_ELEMENTS = 4096
_HUGE_ELEMENTS = 300_000
_KINDS_OF_SIZES = ("small", "large", "small", "empty", "small", "least", "large", "small")
_WORDS = np.array(["", "a", "b", "word", "two words", "ünï"], object)


_SPECIAL_VALUES = np.array([0, -1, math.inf, -math.inf, math.nan, -3, 1, -0.5, 2])
_SHORT = 3  # fewer elements than any vector register holds
SPECIAL_CASES = 1 + len(_SPECIAL_VALUES) // _SHORT
"""One long tensor with each pair of special values, then short ones that have each value once."""


class MisfitError(Exception):
    """The layers that were drawn do not fit their inputs, so others must be drawn."""


class Draw:
    """Makes random decisions and records them, or replays recorded ones."""

    def __init__(
        self, seed: str, turn: int, replayed: Sequence[int] | None, values_seed: int
    ) -> None:
        """The kinds of values and of sizes go by `turn`, so that a few cases meet them all."""
        self.choices: list[int] = []
        self.size_positions: list[int] = []  # which of the choices are sizes
        self.dtype: np.dtype[Any] = np.dtype(np.float32)
        self.opset = 0
        self.is_huge = False  # so that native code runs long enough for threads to meet in it
        self.special_case: int | None = None  # which of the `SPECIAL_CASES` this is
        self._special_tensors = 0
        self._random = random.Random(seed)
        self._replayed = replayed
        self._values = np.random.default_rng([self._random.getrandbits(32), values_seed])
        self.style = self.choice(["halves", "uniform", "extreme"], proposed=turn + 2)
        self._sizes = self.choice(_KINDS_OF_SIZES, proposed=turn)

    def _record(self, proposed: int, highest: int) -> int:
        if self._replayed is not None:
            position = len(self.choices)
            replayed = self._replayed[position] if position < len(self._replayed) else 0
            proposed = min(replayed, highest)
        self.choices.append(proposed)
        return proposed

    def integer(self, low: int, high: int) -> int:
        """Return a number from `low` to `high`, both included."""
        return low + self._record(self._random.randint(0, high - low), high - low)

    def choice(self, options: Sequence[_T], *, proposed: int | None = None) -> _T:
        """Return one of the options, of which the first is the simplest."""
        index = self._random.randrange(len(options)) if proposed is None else proposed
        return options[self._record(index % len(options), len(options) - 1)]

    def chance(self, probability: float = 0.5) -> bool:
        return bool(self._record(int(self._random.random() < probability), 1))

    def optional(self, *options: _T) -> _T | None:
        """Return one of the options, or `None` to leave an attribute at its default."""
        return self.choice([None, *options])

    def permutation(self, items: Sequence[_T]) -> list[_T]:
        left = list(items)
        return [left.pop(self.integer(0, len(left) - 1)) for _ in items]

    def size(self, least: int = 1, *, may_be_empty: bool = False, most: int = 37) -> int:
        """Return the length of an axis. Large ones pass the usual vector widths and tiles."""
        if may_be_empty and self._sizes == "empty" and self.chance(0.7):
            return 0
        self.size_positions.append(len(self.choices))
        return self.integer(least, max(most if self._sizes == "large" else 0, least + 3))

    def shape(self, least_rank: int = 0, most_rank: int = 5, *, may_be_empty: bool = True) -> Shape:
        if self.special_case is not None:
            return (_SHORT if self.special_case else len(_SPECIAL_VALUES) ** 2,)
        if self.is_huge:
            rank = self.integer(1, most_rank)
            most = round(_HUGE_ELEMENTS ** (1 / rank))
            return tuple(1 + self._record(most, most) for _ in range(rank))
        rank = least_rank if self._sizes == "least" else self.integer(least_rank, most_rank)
        most = min(67, round(_MOST_ELEMENTS ** (1 / max(rank, 1))))
        return tuple(self.size(may_be_empty=may_be_empty, most=most) for _ in range(rank))

    def broadcastable_to(self, shape: Shape) -> Shape:
        """Return the shape, or one with fewer axes or with axes of length 1."""
        if self.is_huge or self.special_case is not None or not self.chance(0.6):
            return shape
        kept = shape[self.integer(0, len(shape)) :]
        return tuple(1 if self.chance(0.4) else size for size in kept)

    def signed(self, axis: int, rank: int) -> int:
        """Return the axis, perhaps counted from the end, which opset 11 brought."""
        return axis - rank if self.opset >= 11 and self.chance(0.4) else axis

    def axis(self, rank: int) -> int:
        return self.signed(self.integer(0, rank - 1), rank)

    def axes(self, rank: int, least: int = 1) -> list[int]:
        chosen = self.permutation(range(rank))[: self.integer(least, rank)]
        return [self.signed(axis, rank) for axis in chosen]

    def tensor(
        self,
        shape: Shape,
        low: float = -3,
        high: float = 3,
        *,
        dtype: DTypeLike | None = None,
        extremes: Sequence[float] = (),
    ) -> Array:
        """Return values from `low` to `high`, and in some cases `extremes` among them."""
        dtype = self.dtype if dtype is None else np.dtype(dtype)
        if dtype.hasobject:
            return np.array(self._values.choice(_WORDS, shape), object)
        if dtype.kind == "b":
            return np.asarray(self._values.random(shape) < 0.5)
        if self.special_case is not None and is_float(dtype):
            return self._special_tensor(shape, self.special_case).astype(dtype)
        values: Array
        if dtype.kind in "iu":
            low = max(math.ceil(low), np.iinfo(dtype.name).min)
            values = self._values.integers(low, math.floor(high), shape, endpoint=True)
        elif self.style == "halves":  # with zeros, ties, and values on the thresholds
            values = self._values.integers(math.ceil(2 * low), int(2 * high) + 1, shape) / 2
        else:
            values = self._values.uniform(low, high, shape)
        tensor = np.asarray(values).astype(dtype)
        if extremes and self.style == "extreme":
            picked = self._values.choice(np.array(extremes, dtype), shape)
            tensor = np.where(self._values.random(shape) < 0.5, picked, tensor)
        return tensor

    def _special_tensor(self, shape: Shape, case: int) -> Array:
        positions, count = np.arange(math.prod(shape)), len(_SPECIAL_VALUES)
        if case:
            positions += _SHORT * (case + self._special_tensors)
        elif self._special_tensors % 2:
            positions //= count
        self._special_tensors += 1
        return _SPECIAL_VALUES[positions % count].reshape(shape)

    def anything(self, shape: Shape) -> Array:
        """Return a tensor for an operator that is defined on every value."""
        special = [math.inf, -math.inf, math.nan] if is_float(self.dtype) else []
        return self.tensor(shape, -9, 9, extremes=[*self.extremes(), *special])

    def spread(self, shape: Shape) -> Array:
        """Return evenly spaced values in any order, so that neighbours are seldom alike."""
        count = math.prod(shape)
        if not is_float(self.dtype):
            return self.tensor(shape, -100, 100)
        return self._values.permutation(np.linspace(-3, 3, count)).reshape(shape).astype(self.dtype)

    def distinct_indices(self, shape: Shape, size: int, axis: int) -> Array:
        """Return indices below `size`, of which none comes twice along the axis."""
        full = (*shape[:axis], size, *shape[axis + 1 :])
        order = np.argsort(self._values.random(full), axis).astype(np.int64)
        return order.take(range(shape[axis]), axis)

    def extremes(self, low: float = -math.inf, high: float = math.inf) -> list[float]:
        """Return the type's finite extreme values from `low` to `high`."""
        return [value for value in _extremes(self.dtype) if low <= value <= high]


@cache
def _extremes(dtype: np.dtype[Any]) -> list[float]:
    # Those next to a power of two do not survive a detour through a narrower type.
    magnitudes: list[float] = [0, 20, 100, 10_000, 2**24 + 1, 2**30 + 1, 2**40 + 1, 2**53 + 1]
    if dtype.kind in "iu":
        low, high = int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)
        magnitudes += [high, high // 2, math.isqrt(high), -low]
        return [v for size in magnitudes for v in (size, -size) if low <= v <= high]
    if not is_float(dtype):
        return []
    limits = float_limits(dtype)
    magnitudes += [1e-4, limits.smallest, limits.largest]
    return [v for size in magnitudes if size <= limits.largest for v in (float(size), -float(size))]
