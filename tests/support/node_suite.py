"""Runs ONNX's node cases on a list of backends."""

import numpy as np

import armnn


def find_difference(actual, expected, rtol, atol):
    """Return how a result differs from what is expected, or `None` if it does not."""
    if expected is None or actual is None:
        return None if actual is expected else f"{actual!r} is not {expected!r}"
    if isinstance(expected, list):
        if not isinstance(actual, list) or len(actual) != len(expected):
            return f"it is not a list of {len(expected)}"
        pairs = zip(actual, expected, strict=True)
        return next(filter(None, (find_difference(a, e, rtol, atol) for a, e in pairs)), None)
    if not isinstance(actual, np.ndarray):
        return f"a {type(actual).__name__} is not an array"
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return f"{actual.dtype} {actual.shape} is not {expected.dtype} {expected.shape}"
    if "float" in expected.dtype.name or expected.dtype.kind == "c":
        wide = np.complex128 if expected.dtype.kind == "c" else np.float64
        with np.errstate(all="ignore"):
            same = np.isclose(
                actual.astype(wide), expected.astype(wide), rtol, atol, equal_nan=True
            )
    else:
        same = np.asarray(actual == expected)
    if same.all():
        return None
    first = actual[~same].flat[0], expected[~same].flat[0]
    return f"{(~same).sum()} of {same.size} values differ, first {first[0]} for {first[1]}"


def find_failure(case, backends, **session_arguments):
    """Return why a `NodeCase` fails on these backends, or `None` if it passes."""
    try:
        with armnn.Session(case.model, backends, **session_arguments) as session:
            outputs = session.run(case.inputs)
    except armnn.ArmNNError as error:
        return f"{type(error).__name__}: {error}"
    return find_difference(list(outputs.values()), case.expected, case.rtol, case.atol)
