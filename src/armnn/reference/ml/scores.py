"""What classifiers and regressors share: their input, their labels and `post_transform`."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from armnn.ir.graph import Array
from armnn.reference.kernels.activations import sigmoid, softmax
from armnn.reference.kernels.common import Result

TRANSFORMS = ("NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT")


def as_rows(x: Array) -> Array:
    """Return a matrix with one row for each sample. A vector is one sample."""
    if x.ndim not in (1, 2):
        raise ValueError(f"its input has rank {x.ndim}, not 1 or 2")
    return np.atleast_2d(x)


def labels_of(attributes: Mapping[str, Any]) -> Array:
    if strings := attributes.get("classlabels_strings"):
        return np.array(strings, object)
    numbers = attributes.get("classlabels_ints") or attributes["classlabels_int64s"]
    return np.array(numbers, np.int64)


def transformed(scores: Array, transform: str) -> Result:
    """Apply `post_transform` to each row."""
    if transform == "PROBIT":
        return _probit(scores)
    if transform == "NONE" or scores.shape[1] == 1:
        return scores
    if transform == "LOGISTIC":
        return sigmoid(scores)
    if transform == "SOFTMAX_ZERO":  # a score of zero stays zero
        return softmax(np.where(np.abs(scores) > 1e-7, scores, -np.inf), 1)
    if transform == "SOFTMAX":
        return softmax(scores, 1)
    raise ValueError(f"{transform!r} is not a post_transform")


def for_both_classes(scores: Array, transform: str, are_probabilities: bool) -> Result:
    """Widen the second class's column of scores to one for each class. Only LOGISTIC applies."""
    if transform == "LOGISTIC":
        return sigmoid(np.hstack([-scores, scores]))
    return np.hstack([1 - scores if are_probabilities else -scores, scores])


def _probit(p: Array) -> Result:
    """The normal quantile by Winitzki's inverse of erf, which is the one that engines use."""
    a = 0.147
    log = np.log(4 * p * (1 - p))
    shift = 2 / (np.pi * a) + log / 2
    return np.sign(p - 0.5) * np.sqrt(2 * (np.sqrt(shift**2 - log / a) - shift))
