"""Turns what people pass into the arrays that a model declares, if that keeps their meaning."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from armnn.errors import InvalidArgumentError, describe
from armnn.ir.graph import Array, TensorInfo, format_shape
from armnn.ir.graph.tensor import elements_of, shape_fits
from armnn.plugins.signals import raised_by_signal_handler
from armnn.runtime.device_tensors import DeviceTensor


class InputReader:
    """Checks and converts the inputs of one network."""

    def __init__(
        self,
        tensors: Sequence[TensorInfo],
        *,
        optional: Iterable[str] = (),
        checks_symbols: bool = True,
    ) -> None:
        """`optional` names inputs that may be given, even if no output needs them."""
        self._tensors = tensors
        self._names = [tensor.name for tensor in tensors]
        self._known_names = {*self._names, *optional}
        places: dict[str, list[tuple[int, int]]] = {}
        for index, tensor in enumerate(tensors if checks_symbols else ()):
            for axis, size in enumerate(tensor.shape or ()):
                if isinstance(size, str):
                    places.setdefault(size, []).append((index, axis))
        self._shared_symbols = {symbol: found for symbol, found in places.items() if len(found) > 1}
        # Arrays of the types and shapes that passed last time need no second check.
        self._last_passed: list[tuple[str, object, object]] = [(n, None, None) for n in self._names]

    def read(self, inputs: Mapping[str, Any]) -> list[Any]:
        """Return the values in the model's order."""
        expected = self._last_passed
        if type(inputs) is not dict or len(inputs) != len(expected):
            return self._read_and_check(inputs)
        feeds = []
        for name, dtype, shape in expected:
            value = inputs.get(name)
            if type(value) is not np.ndarray or value.dtype is not dtype or value.shape != shape:
                return self._read_and_check(inputs)
            feeds.append(value)
        return feeds

    def _read_and_check(self, inputs: Mapping[str, Any]) -> list[Any]:
        if not isinstance(inputs, Mapping):
            raise InvalidArgumentError(
                f"Expected a dict with the inputs {self._names}, got {type(inputs).__name__}."
            )
        if not self._known_names.issuperset(inputs) or any(n not in inputs for n in self._names):
            raise self._wrong_names(inputs)
        feeds = [_convert(inputs[tensor.name], tensor) for tensor in self._tensors]
        self._check_symbols(feeds)
        if all(type(feed) is np.ndarray and not feed.dtype.hasobject for feed in feeds):
            self._last_passed = [
                (name, feed.dtype, feed.shape)
                for name, feed in zip(self._names, feeds, strict=True)
            ]
        return feeds

    def _check_symbols(self, feeds: Sequence[Array]) -> None:
        for symbol, ((first, first_axis), *others) in self._shared_symbols.items():
            size = feeds[first].shape[first_axis]
            for index, axis in others:
                if feeds[index].shape[axis] != size:
                    raise InvalidArgumentError(
                        f"Input {self._names[index]!r}: expected {size} for the dimension "
                        f"{symbol!r}, as in {self._names[first]!r}, "
                        f"got the shape {format_shape(feeds[index].shape)}."
                    )

    def _wrong_names(self, inputs: Mapping[str, Any]) -> InvalidArgumentError:
        missing = [name for name in self._names if name not in inputs]
        unknown = [name for name in inputs if name not in self._known_names]
        faults = [f"missing {missing}"] * bool(missing) + [f"unknown {unknown}"] * bool(unknown)
        return InvalidArgumentError(
            f"Expected the inputs {self._names}, got {list(inputs)}: {'; '.join(faults)}."
        )


def _convert(value: Any, tensor: TensorInfo) -> Any:
    if type(value) is DeviceTensor:
        fits = value.dtype == tensor.dtype and shape_fits(value.shape, tensor.shape)
        return value if fits else _convert(np.asarray(value), tensor)
    try:
        if tensor.kind != "tensor":
            return _convert_container(value, tensor)
        array = _as_array(value)
        if tensor.dtype is not None:
            array = _cast(array, tensor.dtype)
    except Exception as error:  # an object's own __array__ or __dlpack__ may raise anything
        if raised_by_signal_handler(error):
            raise
        got = error if isinstance(error, _MisfitError) else f"no array ({describe(error)})"
        message = f"Input {tensor.name!r}: expected {tensor}, got {got}."
        raise InvalidArgumentError(message) from error
    if not shape_fits(array.shape, tensor.shape):
        raise InvalidArgumentError(
            f"Input {tensor.name!r}: expected {tensor}, got the shape {format_shape(array.shape)}."
        )
    return array


class _MisfitError(Exception):
    """Its text says what came."""


def _convert_container(value: Any, tensor: TensorInfo) -> Any:
    if tensor.kind == "map":
        return dict(value)
    (element,) = elements_of(tensor)
    if tensor.kind == "optional":
        return None if value is None else _convert(_on_host(value), element)
    if not isinstance(value, list | tuple):
        raise _MisfitError(f"{type(value).__name__}, which is no list")
    return [_convert(_on_host(item), element) for item in value]


def _on_host(value: Any) -> Any:
    return np.asarray(value) if type(value) is DeviceTensor else value


def _as_array(value: Any) -> Array:
    if type(value) is np.ndarray:
        return value
    # Nobody has a masked array before its module is imported, and a run should import nothing.
    if (masked := sys.modules.get("numpy.ma")) and masked.is_masked(value):
        raise _MisfitError("a masked array; fill it first")
    if hasattr(value, "__dlpack__") and not hasattr(value, "__array__"):
        return np.from_dlpack(value)
    return np.asarray(value)


def _cast(array: Array, dtype: np.dtype[Any]) -> Array:
    if dtype.hasobject:
        strings = array.astype(object, copy=False)
        if not {str}.issuperset(map(type, items := strings.ravel().tolist())):
            for item in (item for item in items if not isinstance(item, str)):
                raise _MisfitError(f"{item!r}, which is no str")
        return strings
    if array.dtype == dtype:
        return array
    if array.dtype.hasobject:  # Python numbers, perhaps too large for any NumPy integer
        for item in array.flat:
            if not isinstance(item, int | float | np.number | np.bool_):
                raise _MisfitError(f"{item!r}, which is no number")
    elif array.dtype.kind in "USTMm":
        raise _MisfitError(f"{array.dtype}, which holds no numbers")
    if array.dtype.kind == "c" and dtype.kind != "c":
        raise _MisfitError(f"{array.dtype}, whose imaginary part would be lost")

    with np.errstate(all="ignore"):
        converted = array.astype(dtype)
        if "float" in dtype.name or dtype.kind == "c":
            # Rounding keeps a value's meaning. Overflow does not.
            wide = array.astype(
                np.complex128 if array.dtype.kind == "c" else np.float64, copy=False
            )
            changed = np.isfinite(wide) & ~np.isfinite(converted)
        else:
            changed = (converted != array) | (converted.astype(array.dtype) != array)
    if changed.any():
        raise _MisfitError(f"the value {array[changed].flat[0]}, which {dtype} cannot hold")
    return converted
