"""Makes sure that the caller alone has the memory of each result, with the fewest copies."""

import inspect
from collections.abc import Container, Sequence
from typing import Any

import numpy as np
from numpy import ndarray

_FEW_VALUES = 8  # up to here, comparing each pair is faster than sorting
_may_share_memory = inspect.unwrap(np.may_share_memory)  # without the search for overrides


def owned(results: list[Any], feeds: Sequence[Any], borrowing: Container[int]) -> list[Any]:
    """Copy each result whose memory the model, a backend, the caller or another result has.

    At the positions in `borrowing`, a view may be of memory that a backend will use again.
    """
    arrays = [*feeds]  # those that no further result may overlap
    is_few = len(results) + len(feeds) <= _FEW_VALUES
    for feed in feeds:
        if type(feed) is not ndarray:
            arrays = [item for item in _flat(feeds) if type(item) is ndarray]
            is_few = len(results) + len(arrays) <= _FEW_VALUES
            break
    for index, value in enumerate(results):
        if type(value) is not ndarray:
            results[index] = _copied(value)
        elif not value.flags.writeable or (index in borrowing and value.base is not None):
            results[index] = value.copy()  # weights are read-only
        elif is_few:
            for other in arrays:
                if other is value or _may_share_memory(value, other):
                    results[index] = value.copy()
                    break
            else:
                arrays.append(value)
    if not is_few:
        _copy_overlapping(results, arrays)
    return results


def _copy_overlapping(results: list[Any], feeds: Sequence[Any]) -> None:
    values = [*results, *feeds]
    spans = sorted(
        (*_span(value), index) for index, value in enumerate(values) if type(value) is ndarray
    )
    furthest_end, holder = 0, 0
    overlapping = set()
    for start, end, index in spans:
        if start < furthest_end:
            overlapping |= {index, holder}
        if end > furthest_end:
            furthest_end, holder = end, index
    for index in overlapping:
        if index < len(results):
            results[index] = results[index].copy()


def _span(array: Any) -> tuple[int, int]:
    """Return the first address of an array's memory, and the one past its last."""
    start = end = array.__array_interface__["data"][0]
    for size, stride in zip(array.shape, array.strides, strict=True):
        reach = max(size - 1, 0) * stride
        start, end = start + min(reach, 0), end + max(reach, 0)
    return start, end + array.itemsize


def _flat(values: Sequence[Any]) -> list[Any]:
    return [item for v in values for item in (_flat(v) if type(v) is list else (v,))]


def _copied(value: Any) -> Any:
    if isinstance(value, list):
        return [item.copy() if type(item) is dict else _copied(item) for item in value]
    return value.copy() if isinstance(value, ndarray | dict) else value
