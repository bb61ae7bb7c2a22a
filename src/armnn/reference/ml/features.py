"""The operators that prepare a model's features, or present its results."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from armnn.backend import Workload
from armnn.ir.graph import Array, Layer
from armnn.reference.ml.scores import as_rows, labels_of

# The suffixes of attribute names, for lists and for single values, and the type of their values.
_KINDS = (("strings", "string", object), ("int64s", "int64", "int64"), ("floats", "float", "f4"))


def array_feature_extractor(layer: Layer) -> Workload:
    def run(x: Array, indices: Array) -> Array:
        if (indices < 0).any():
            raise IndexError(f"the index {indices.min()} is negative")
        return np.atleast_2d(x).take(indices.ravel(), -1)

    return run


def binarizer(layer: Layer) -> Workload:
    threshold = layer.attributes["threshold"]
    return lambda x: (x > threshold).astype(x.dtype)


def feature_vectorizer(layer: Layer) -> Workload:
    widths = layer.attributes["inputdimensions"]

    def fitted(x: Array, width: int) -> Array:
        rows = x.reshape(len(x), np.prod(x.shape[1:])) if x.ndim > 1 else x.reshape(1, x.size)
        return np.pad(rows[:, :width], [(0, 0), (0, max(width - rows.shape[1], 0))])

    return lambda *inputs: np.hstack(list(map(fitted, inputs, widths))).astype(np.float32)


def imputer(layer: Layer) -> Workload:
    attributes = layer.attributes
    kind = "float" if attributes.get("imputed_value_floats") else "int64"
    fills, missing = attributes[f"imputed_value_{kind}s"], attributes[f"replaced_value_{kind}"]
    return lambda x: np.where(
        np.isnan(x) if np.isnan(missing) else x == missing, np.array(fills, x.dtype), x
    )


def normalizer(layer: Layer) -> Workload:
    norm = layer.attributes["norm"]

    def run(x: Array) -> Array:
        rows = as_rows(x).astype(np.float64)
        if norm == "MAX":
            divisors = rows.max(1, keepdims=True, initial=-np.inf)
        else:
            divisors = np.linalg.norm(rows, {"L1": 1, "L2": 2}[norm], 1, keepdims=True)
        return np.asarray(rows / np.where(divisors == 0, 1, divisors), np.float32).reshape(x.shape)

    return run


def scaler(layer: Layer) -> Workload:
    offset = np.array(layer.attributes.get("offset", 0), np.float32)
    scale = np.array(layer.attributes.get("scale", 1), np.float32)
    return lambda x: ((x - offset) * scale).astype(np.float32)


def _look_up(keys: Iterable[Any], values: Iterable[Any], default: Any, dtype: Any) -> Workload:
    """Return a workload that replaces each element. Among equal keys the last one counts."""
    # NaN equals nothing, so its key is None.
    table = {(key if key == key else None): v for key, v in zip(keys, values, strict=True)}

    def run(x: Array) -> Array:
        found = [table.get(key if key == key else None, default) for key in x.ravel().tolist()]
        return np.array(found, dtype).reshape(x.shape)

    return run


def _both_ways(attributes: Mapping[str, Any], strings: Any, numbers: Any) -> Workload:
    to_numbers = _look_up(strings, numbers, attributes["default_int64"], np.int64)
    to_strings = _look_up(numbers, strings, attributes["default_string"], object)
    return lambda x: to_numbers(x) if x.dtype.hasobject else to_strings(x)


def category_mapper(layer: Layer) -> Workload:
    attributes = layer.attributes
    return _both_ways(attributes, attributes["cats_strings"], attributes["cats_int64s"])


def label_encoder(layer: Layer) -> Workload:
    attributes = layer.attributes
    if layer.opset == 1:
        classes = attributes["classes_strings"]
        return _both_ways(attributes, classes, range(len(classes)))

    def listed(role: str) -> Array:
        for plural, _, dtype in _KINDS:
            if attributes.get(f"{role}_{plural}"):
                return np.array(attributes[f"{role}_{plural}"], dtype)
        return np.ravel(attributes[f"{role}_tensor"])

    keys, values = listed("keys"), listed("values")
    kind = {"O": "string", "i": "int64", "f": "float"}[values.dtype.kind]
    default = np.ravel(attributes.get("default_tensor", attributes[f"default_{kind}"])).item()
    return _look_up(keys.tolist(), values.tolist(), default, values.dtype)


def one_hot_encoder(layer: Layer) -> Workload:
    attributes = layer.attributes
    categories = attributes.get("cats_strings") or attributes["cats_int64s"]
    allows_others = attributes["zeros"]
    find = _look_up(categories, range(len(categories)), -1, np.intp)

    def run(x: Array) -> Array:
        positions = find(x if x.dtype.hasobject else x.astype(np.int64))
        if not allows_others and (positions < 0).any():
            raise ValueError(f"{x[positions < 0].tolist()[0]!r} is not among its categories")
        return np.asarray(positions[..., None] == np.arange(len(categories)), np.float32)

    return run


def dict_vectorizer(layer: Layer) -> Workload:
    attributes = layer.attributes
    vocabulary = attributes.get("string_vocabulary") or attributes["int64_vocabulary"]
    dtype = layer.outputs[0].dtype if layer.outputs[0] else None
    absent = "" if dtype == object else 0  # noqa: E721  (it is a dtype that is compared)
    return lambda x: np.array([[x.get(key, absent) for key in vocabulary]], dtype)


def cast_map(layer: Layer) -> Workload:
    attributes = layer.attributes
    target, length = attributes["cast_to"], attributes["max_map"]
    is_sparse = attributes["map_form"] == "SPARSE"

    def run(x: Mapping[int, Any]) -> Array:
        absent = "0.f" if target == "TO_STRING" else 0
        values = [x.get(key, absent) for key in (range(length) if is_sparse else sorted(x))]
        if target == "TO_STRING":
            return np.array([[v if isinstance(v, str) else f"{v:f}" for v in values]], object)
        numbers = np.array([[float(value) for value in values]])
        return numbers.astype(np.float32 if target == "TO_FLOAT" else np.int64)

    return run


def zip_map(layer: Layer) -> Workload:
    labels = labels_of(layer.attributes).tolist()
    return lambda scores: [dict(zip(labels, row, strict=True)) for row in as_rows(scores).tolist()]
