"""Linear models and support vector machines."""

from collections.abc import Callable, Mapping
from itertools import combinations, pairwise
from typing import Any

import numpy as np

from armnn.backend import Workload
from armnn.ir.graph import Array, Layer
from armnn.reference.kernels.activations import sigmoid
from armnn.reference.kernels.common import Result
from armnn.reference.ml.scores import as_rows, for_both_classes, labels_of, transformed


def _affine(coefficients: Any, intercepts: Any, count: int) -> Callable[[Array], Array]:
    weights, offsets = np.reshape(coefficients, (count, -1)).T, np.array(intercepts)
    return lambda x: as_rows(x) @ weights + offsets


def linear_regressor(layer: Layer) -> Workload:
    attributes = layer.attributes
    targets, transform = attributes["targets"], attributes["post_transform"]
    intercepts = attributes.get("intercepts", ())
    score = _affine(
        attributes["coefficients"], intercepts if len(intercepts) == targets else 0, targets
    )
    return lambda x: transformed(score(x), transform).astype(np.float32)


def linear_classifier(layer: Layer) -> Workload:
    attributes = layer.attributes
    labels, transform = labels_of(attributes), attributes["post_transform"]
    intercepts = attributes.get("intercepts") or (0,) * len(labels)
    score = _affine(attributes["coefficients"], intercepts, len(intercepts))
    widens = len(intercepts) == 1 and len(labels) == 2
    if len(intercepts) == 1 and not widens:
        labels = np.array(["0", "1"] if labels.dtype.hasobject else [0, 1], labels.dtype)

    def run(x: Array) -> tuple[Array, Array]:
        scores = score(x)
        winners = scores.argmax(1) if scores.shape[1] > 1 else scores[:, 0] > 0
        if widens:
            scores = for_both_classes(scores, transform, are_probabilities=True)
        else:
            scores = transformed(scores, transform)
        return labels.take(winners), scores.astype(np.float32)

    return run


def _similarities(attributes: Mapping[str, Any], count: int) -> Callable[[Array], Result]:
    """Return the kernel function, from samples to one column for each support vector."""
    vectors = np.reshape(attributes["support_vectors"], (count, -1))
    gamma, offset, degree = attributes.get("kernel_params") or (0, 0, 0)
    lengths = (vectors**2).sum(1)
    functions: dict[str, Callable[[Array], Result]] = {
        "LINEAR": lambda x: x @ vectors.T,
        "POLY": lambda x: (gamma * (x @ vectors.T) + offset) ** degree,
        "SIGMOID": lambda x: np.tanh(gamma * (x @ vectors.T) + offset),
        "RBF": lambda x: np.exp(-gamma * ((x**2).sum(1)[:, None] - 2 * x @ vectors.T + lengths)),
    }
    function = functions[attributes["kernel_type"]]
    return lambda x: function(as_rows(x).astype(np.float64))


def svm_regressor(layer: Layer) -> Workload:
    attributes = layer.attributes
    count, finds_outliers = attributes["n_supports"], attributes["one_class"]
    expand = _similarities(attributes, count) if count else as_rows
    score = _affine(attributes["coefficients"], attributes["rho"][0], 1)

    def run(x: Array) -> Array:
        scores = score(expand(x))
        return (np.where(scores > 0, 1, -1) if finds_outliers else scores).astype(np.float32)

    return run


def svm_classifier(layer: Layer) -> Workload:
    """One machine for each pair of classes, laid out as LIBSVM does."""
    attributes = layer.attributes
    labels, transform = labels_of(attributes), attributes["post_transform"]
    bounds = np.cumsum([0, *attributes.get("vectors_per_class", ())])
    if not bounds[-1]:
        return _linear_svm(attributes, labels, transform)
    expand = _similarities(attributes, bounds[-1])
    coefficients = np.reshape(attributes["coefficients"], (len(labels) - 1, -1))
    vectors = [slice(*ends) for ends in pairwise(bounds)]
    pairs = list(combinations(range(len(labels)), 2))
    rho, slopes, shifts = (np.array(attributes.get(n, ())) for n in ("rho", "prob_a", "prob_b"))

    def run(x: Array) -> tuple[Array, Array]:
        similarities = expand(x)
        scores = np.empty((len(similarities), len(pairs)))
        votes = np.zeros((len(similarities), len(labels)), np.int64)
        for pair, (first, second) in enumerate(pairs):
            scores[:, pair] = (
                similarities[:, vectors[first]] @ coefficients[second - 1, vectors[first]]
                + similarities[:, vectors[second]] @ coefficients[first, vectors[second]]
                + rho[pair]
            )
            votes[:, first] += scores[:, pair] > 0
            votes[:, second] += ~(scores[:, pair] > 0)
        if slopes.size:
            odds = np.clip(sigmoid(-(scores * slopes + shifts)), 1e-7, 1 - 1e-7)
            scores = transformed(_class_probabilities(odds, len(labels)), transform)
        elif len(labels) == 2:
            scores = for_both_classes(scores, transform, are_probabilities=transform != "NONE")
        else:
            scores = transformed(scores, transform)
        return labels[votes.argmax(1)], scores.astype(np.float32)

    return run


def _linear_svm(attributes: Mapping[str, Any], labels: Array, transform: str) -> Workload:
    score = _affine(attributes["coefficients"], attributes["rho"][0], len(labels))
    least = 0.5 if min(attributes["coefficients"]) >= 0 else 0
    favours_second = len(labels) == 2 and not attributes.get("prob_a")

    def run(x: Array) -> tuple[Array, Array]:
        scores = score(x)
        winners = np.where(favours_second & (scores.max(1) > least), 1, scores.argmax(1))
        return labels[winners], transformed(scores, transform).astype(np.float32)

    return run


def _class_probabilities(odds: Array, classes: int) -> Array:
    """Turn the probabilities of pairs of classes into one probability for each class.

    This is the second method of Wu, Lin and Weng (2004). It stops where LIBSVM does, well short of
    the exact solution, so that the results are those of the library that trained the model.
    """
    wins = np.zeros((len(odds), classes, classes))
    first, second = np.triu_indices(classes, 1)
    wins[:, first, second], wins[:, second, first] = odds, 1 - odds
    q = (wins**2).sum(1)[:, None] * np.eye(classes) - wins * wins.swapaxes(1, 2)
    p = np.full((len(odds), classes), 1 / classes)
    for _ in range(100):
        gradient = (q @ p[..., None])[..., 0]
        residual = gradient - (p * gradient).sum(1, keepdims=True)
        is_open = np.abs(residual).max(1) >= 0.005 / classes
        if not is_open.any():
            break
        for index in range(classes):
            gradient = (q @ p[..., None])[..., 0]
            step = ((p * gradient).sum(1) - gradient[:, index]) / q[:, index, index]
            p[:, index] += step * is_open
            p /= p.sum(1, keepdims=True)
    return p
