"""Layers of `ai.onnx.ml` that ONNX Runtime computes wrongly."""

from typing import Any

import numpy as np

import armnn

from .rulebook import DTypes, known_doubt, known_fault


@known_fault.add("TreeEnsemble")
def _swapped_transforms(layer: armnn.Layer, dtypes: DTypes) -> str | None:
    if layer.attributes["post_transform"] in (1, 2):
        return "ONNX Runtime swaps the numbers of the softmax and the logistic function"
    return None


@known_fault.add("TreeEnsembleClassifier")
def _two_classes_scored_apart(layer: armnn.Layer, dtypes: DTypes) -> str | None:
    attributes = layer.attributes
    labels = attributes.get("classlabels_int64s") or attributes.get("classlabels_strings", ())
    if len(labels) == 2 and (any(attributes["class_ids"]) or len(_base_values(layer)) == 2):
        return "with two classes, ONNX Runtime is right only if the first has all the weights"
    return None


@known_doubt.add("TreeEnsembleRegressor")
def _base_value_without_a_weight(layer: armnn.Layer, dtypes: DTypes) -> str | None:
    attributes = layer.attributes
    weights_of_all = attributes["n_targets"] * list(attributes["nodes_modes"]).count("LEAF")
    is_sparse = attributes["n_targets"] > 1 and len(attributes["target_ids"]) < weights_of_all
    if is_sparse and any(_base_values(layer)):
        return "ONNX Runtime drops the base value of a target to which no reached leaf adds"
    return None


def _base_values(layer: armnn.Layer) -> Any:
    return layer.attributes.get("base_values_as_tensor", layer.attributes.get("base_values", ()))


@known_doubt.add("LabelEncoder")
def _nan_as_a_key(layer: armnn.Layer, dtypes: DTypes) -> str | None:
    if layer.since_version == 2 and np.isnan(layer.attributes.get("keys_floats", ())).any():
        return "ONNX Runtime never finds the key NaN"
    return None
