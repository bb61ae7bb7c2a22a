"""Reads a run's inputs as the engine does, which differs from a `Session` in a few points."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from armnn.ir.graph import Array, TensorInfo
from armnn.ort.exceptions import new_exception
from armnn.ort.kept import tensor_in
from armnn.ort.memory import is_sparse, to_host
from armnn.ort.metadata import NodeArg, element_name


class Changes(NamedTuple):
    """The inputs for which a run needs another model than the file declares."""

    fed: frozenset[str]  # initializers
    unshaped: frozenset[str]  # scalars, for which the engine takes any shape


class FeedReader:
    def __init__(
        self,
        inputs: Mapping[str, TensorInfo],
        overridable: Mapping[str, TensorInfo],
        arguments: Sequence[NodeArg],
    ) -> None:
        self._inputs, self._arguments = inputs, arguments
        self._tensors = {**inputs, **overridable}
        self._usual: list[tuple[str, Any, bool]] = [
            (tensor.name, tensor.dtype, tensor.shape == ()) for tensor in inputs.values()
        ]
        self.may_need_changes = bool(overridable) or any(t.shape == () for t in inputs.values())

    def is_usual(self, feed: Any) -> bool:
        """Tell whether a `Session` takes the feed as it is."""
        if type(feed) is not dict or len(feed) != len(self._usual):
            return False
        for name, dtype, is_scalar in self._usual:
            value = feed.get(name)
            if type(value) is not np.ndarray or value.dtype is not dtype:
                return False
            if dtype.hasobject or (is_scalar and value.ndim):
                return False
        return True

    def read(self, feed: Mapping[str, Any]) -> tuple[dict[str, Any], Changes]:
        check_required_inputs(self._arguments, feed)
        values: dict[str, Any] = {n: None for n, t in self._inputs.items() if t.kind == "optional"}
        for name, value in feed.items():
            if name not in self._tensors:
                raise new_exception("InvalidArgument", f"Invalid input name: {name}")
            values[name] = _convert(tensor_in(value) or to_host(value), self._tensors[name])
        unshaped = (n for n, v in values.items() if self._tensors[n].shape == () and np.ndim(v))
        return values, Changes(frozenset(values.keys() - self._inputs.keys()), frozenset(unshaped))


def check_required_inputs(inputs: Sequence[NodeArg], feed: Mapping[str, Any]) -> None:
    required = (argument.name for argument in inputs if not argument.type.startswith("optional"))
    if missing := [name for name in required if name not in feed]:
        raise ValueError(f"Required inputs ({missing}) are missing from input feed ({list(feed)}).")


def read_for_recording(feed: Mapping[str, Any]) -> dict[str, Any] | None:
    """Return the inputs of a run that the engine has accepted, as a `Session` takes them."""
    if any(map(is_sparse, feed.values())):
        return None
    values = {name: to_host(value) for name, value in feed.items()}
    return {
        name: _as_strings(value) if _is_text(value) else value for name, value in values.items()
    }


def _convert(value: Any, tensor: TensorInfo) -> Any:
    """Unlike a `Session`, the engine converts any list and any object, and no array of numbers."""
    expected = tensor.dtype
    if expected is None:
        return value
    if isinstance(value, list):
        value = np.array(value, expected)
    if not isinstance(value, np.ndarray):
        return value
    if expected.hasobject and _is_text(value):
        return _as_strings(value)
    if value.dtype is not expected and value.dtype.name != expected.name:
        raise new_exception(
            "InvalidArgument",
            f"Unexpected input data type for {tensor.name!r}. Actual: "
            f"(tensor({element_name(value.dtype)})) , expected: (tensor({element_name(expected)}))",
        )
    return value


def _is_text(value: Any) -> bool:
    if not isinstance(value, np.ndarray):
        return False
    return value.dtype.kind in "OSUT" or value.dtype.type is np.void


def _as_strings(array: Array) -> Array:
    if array.dtype.kind in "UT":
        return array.astype(object)
    items = array.ravel().tolist()
    if array.dtype.kind != "O":
        return np.array(list(map(bytes.decode, items)), object).reshape(array.shape)
    try:
        "".join(items)  # the fastest way to see that each one is a str
    except TypeError:
        return np.array(list(map(str, items)), object).reshape(array.shape)
    return array
