"""Makes sure that the caller alone has the memory of each result, with the fewest copies."""

from collections.abc import Container, Sequence
from typing import Any

import numpy as np

_FEW_VALUES = 8  # up to here, comparing each pair is faster than sorting


def owned(results: list[Any], feeds: Sequence[Any], borrowing: Container[int]) -> list[Any]:
    """Copy each result whose memory the model, a backend, the caller or another result has.

    At the positions in `borrowing`, a view may be of memory that a backend will use again.
    """
    ndarray = np.ndarray
    others = [*feeds]
    is_few = len(results) + len(feeds) <= _FEW_VALUES
    for feed in feeds:
        if type(feed) is list:
            others, is_few = [item for item in _flat(feeds) if type(item) is ndarray], False
            break
    for index, value in enumerate(results):
        if type(value) is not ndarray:
            results[index] = _copied(value)
            continue
        is_view = value.base is not None
        if not value.flags.writeable or (is_view and index in borrowing):  # weights: read-only
            results[index] = value.copy()
        elif is_few:
            for other in others:
                if other is value or (
                    type(other) is ndarray
                    and (is_view or other.base is not None)
                    and np.may_share_memory(value, other)
                ):
                    results[index] = value.copy()
                    break
            else:
                others.append(value)
    if not is_few:
        _copy_overlapping(results, others)
    return results


def _copy_overlapping(results: list[Any], feeds: Sequence[Any]) -> None:
    values = [*results, *feeds]
    spans = sorted(
        (*_span(value), index) for index, value in enumerate(values) if type(value) is np.ndarray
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
    return value.copy() if isinstance(value, np.ndarray | dict) else value
