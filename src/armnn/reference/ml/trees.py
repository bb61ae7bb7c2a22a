"""Ensembles of decision trees. All samples descend all trees at once, one level at a time."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from armnn.backend import Workload
from armnn.ir.graph import Array, Layer
from armnn.reference.ml.scores import TRANSFORMS, as_rows, for_both_classes, labels_of, transformed

_AGGREGATES = ("AVERAGE", "SUM", "MIN", "MAX")
# Whether a mode takes the true branch for a value that is below, at or above the split, or NaN.
_MODES = {
    "BRANCH_LEQ": (1, 1, 0, 0),
    "BRANCH_LT": (1, 0, 0, 0),
    "BRANCH_GTE": (0, 1, 1, 0),
    "BRANCH_GT": (0, 0, 1, 0),
    "BRANCH_EQ": (0, 1, 0, 0),
    "BRANCH_NEQ": (1, 0, 1, 1),
    "BRANCH_MEMBER": (0, 1, 0, 0),
    "LEAF": (0, 0, 0, 0),
}
_MEMBER, _LEAF = 6, 7
_BLOCK_WEIGHTS = 1 << 18  # samples are processed in batches, which bounds the memory


@dataclass(frozen=True, slots=True)
class _Forest:
    """Nodes and leaves in one numbering. A leaf is its own child."""

    roots: Array
    features: Array
    splits: Array
    children: Array  # [node, outcome of the comparison]
    members: Array  # the `_pairs` of a node and a value in its set
    tests_membership: Array
    targets: Array  # [node, slot]; a slot without a weight has `target_count`
    weights: Array  # [node, slot]
    target_count: int

    def scores(self, x: Array, aggregate: str) -> tuple[Array, Array]:
        """Return each target's score, and whether any leaf gave it one."""
        x = as_rows(x.astype(np.float32) if x.dtype.kind in "iu" else x)
        width = self.target_count + 1
        scores = np.full((len(x), width), np.nan if aggregate in ("MIN", "MAX") else 0.0)
        are_given = np.zeros(scores.shape, bool)
        rows = max(_BLOCK_WEIGHTS // max(len(self.roots) * self.weights.shape[1], 1), 1)
        combine = {"MIN": np.fmin, "MAX": np.fmax}.get(aggregate, np.add)
        for start in range(0, len(x), rows):
            leaves = self._descend(x[start : start + rows])
            samples = np.arange(start, start + len(leaves))[:, None, None]
            places = (samples * width + self.targets[leaves]).ravel()
            combine.at(scores.reshape(-1), places, self.weights[leaves].ravel())
            are_given.reshape(-1)[places] = True
        if aggregate == "AVERAGE":
            scores /= len(self.roots)
        return np.where(are_given, scores, 0)[:, :-1], are_given[:, :-1]

    def _descend(self, x: Array) -> Array:
        nodes: Array = np.broadcast_to(self.roots, (len(x), len(self.roots)))
        for _ in range(len(self.features) + 1):
            values, splits = np.take_along_axis(x, self.features[nodes], 1), self.splits[nodes]
            outcomes = (values >= splits).astype(np.intp) + (values > splits)
            if self.members.size:
                is_member = np.isin(_pairs(nodes, values), self.members)
                outcomes = np.where(self.tests_membership[nodes], is_member, outcomes)
            outcomes[np.isnan(values)] = 3
            nodes, parents = self.children[nodes, outcomes], nodes
            if np.array_equal(nodes, parents):
                return nodes
        raise ValueError("one of its trees has a cycle")


def _pairs(nodes: Array, values: Array) -> Array:
    """Return pairs as complex numbers, which NumPy can search."""
    pairs = nodes.astype(np.complex128)
    pairs.imag = values
    return pairs


def _build_forest(
    attributes: Mapping[str, Any],
    roots: Array,
    modes: Array,
    splits: Array,
    branches: Array,
    leaf_weights: tuple[Array, Array, Array],
    target_count: int,
) -> _Forest:
    """`branches` is [true and false, node]. Each weight has a node, a target and a value."""

    def for_each_node(values: Any, dtype: type) -> Array:
        return np.pad(np.asarray(values, dtype), (0, len(modes) - len(values)))

    is_leaf = modes == _LEAF
    takes_true = np.array(list(_MODES.values()), bool)[modes]
    takes_true[:, 3] |= for_each_node(attributes.get("nodes_missing_value_tracks_true", ()), bool)
    if_true, if_false = np.where(is_leaf, np.arange(len(modes)), branches)[..., None]

    listed = np.asarray(attributes.get("membership_values", ()), np.float64)
    is_value = ~np.isnan(listed)  # each set ends with a NaN
    owners = np.flatnonzero(modes == _MEMBER)[np.cumsum(~is_value)[is_value]]

    order = np.argsort(leaf_weights[0], kind="stable")
    nodes, ids, values = (column[order] for column in leaf_weights)
    if ((ids < 0) | (ids >= target_count)).any():
        raise ValueError(f"a leaf has a target outside the {target_count} that there are")
    slots = np.arange(len(nodes)) - np.searchsorted(nodes, nodes)
    targets = np.full((len(modes), slots.max(initial=0) + 1), target_count, np.int32)
    weights = np.zeros(targets.shape)
    targets[nodes, slots], weights[nodes, slots] = ids, values
    return _Forest(
        roots=roots,
        features=np.where(is_leaf, 0, for_each_node(attributes["nodes_featureids"], np.intp)),
        splits=for_each_node(splits, np.float64),
        children=np.where(takes_true, if_true, if_false),
        members=_pairs(owners, listed[is_value]),
        tests_membership=modes == _MEMBER,
        targets=targets,
        weights=weights,
        target_count=target_count,
    )


def tree_ensemble(layer: Layer) -> Workload:
    attributes = layer.attributes
    inner = len(attributes["nodes_modes"])
    weights = attributes["leaf_weights"]
    branches = [
        np.add(
            attributes[f"nodes_{side}nodeids"], np.multiply(attributes[f"nodes_{side}leafs"], inner)
        )
        for side in ("true", "false")
    ]
    forest = _build_forest(
        attributes,
        roots=np.array(attributes["tree_roots"]),
        modes=np.pad(attributes["nodes_modes"], (0, len(weights)), constant_values=_LEAF),
        splits=attributes["nodes_splits"],
        branches=np.pad(branches, [(0, 0), (0, len(weights))]),
        leaf_weights=(
            inner + np.arange(len(weights)),
            np.array(attributes["leaf_targetids"]),
            weights,
        ),
        target_count=attributes["n_targets"],
    )
    aggregate = _AGGREGATES[attributes["aggregate_function"]]
    transform = TRANSFORMS[attributes["post_transform"]]
    return lambda x: transformed(forest.scores(x, aggregate)[0], transform).astype(x.dtype)


def _numbers(attributes: Mapping[str, Any], name: str) -> Array:
    return np.asarray(attributes.get(f"{name}_as_tensor", attributes.get(name, ())), np.float64)


def _build_forest_from_ids(
    attributes: Mapping[str, Any], prefix: str, target_count: int
) -> _Forest:
    """Read the older form, in which a node is known by its tree's id and its own."""
    trees = np.array(attributes["nodes_treeids"], np.int64)
    keys = (trees << 32) + attributes["nodes_nodeids"]
    order = np.argsort(keys)

    def find(tree_ids: Any, node_ids: Any, is_needed: Any = True) -> Array:
        wanted = (np.asarray(tree_ids, np.int64) << 32) + np.asarray(node_ids, np.int64)
        found: Array = order.take(np.searchsorted(keys, wanted, sorter=order), mode="clip")
        if ((keys[found] != wanted) & is_needed).any():
            raise ValueError("it refers to a node that its trees lack")
        return found

    numbers = {mode: number for number, mode in enumerate(_MODES)}
    modes = np.array([numbers[mode] for mode in attributes["nodes_modes"]])
    children = [attributes["nodes_truenodeids"], attributes["nodes_falsenodeids"]]
    return _build_forest(
        attributes,
        roots=np.unique(trees, return_index=True)[1],
        modes=modes,
        splits=_numbers(attributes, "nodes_values"),
        branches=find(trees, children, modes != _LEAF),
        leaf_weights=(
            find(attributes[f"{prefix}_treeids"], attributes[f"{prefix}_nodeids"]),
            np.array(attributes[f"{prefix}_ids"]),
            _numbers(attributes, f"{prefix}_weights"),
        ),
        target_count=target_count,
    )


def tree_regressor(layer: Layer) -> Workload:
    attributes = layer.attributes
    forest = _build_forest_from_ids(attributes, "target", attributes["n_targets"])
    aggregate, transform = attributes["aggregate_function"], attributes["post_transform"]
    base = _numbers(attributes, "base_values")

    def run(x: Array) -> Array:
        scores, _ = forest.scores(x, aggregate)
        return np.asarray(transformed(scores + base if base.size else scores, transform), "float32")

    return run


def tree_classifier(layer: Layer) -> Workload:
    attributes = layer.attributes
    labels, transform = labels_of(attributes), attributes["post_transform"]
    forest = _build_forest_from_ids(attributes, "class", len(labels))
    base = _numbers(attributes, "base_values")
    scored_classes = set(attributes["class_ids"])
    has_one_score = len(labels) == 2 and len(scored_classes) == 1
    are_probabilities = bool((forest.weights >= 0).all())

    def run(x: Array) -> tuple[Array, Array]:
        scores, are_given = forest.scores(x, "SUM")
        scores[:, : base.size] += base
        are_given[:, : base.size] = True
        if has_one_score:  # the score belongs to the second class, whatever its id
            score = scores[:, list(scored_classes)]
            winners = score[:, 0].astype(np.float32) > (0.5 if are_probabilities else 0)
        else:
            winners = np.where(are_given, scores.astype(np.float32), -np.inf).argmax(1)
        if has_one_score and 0 in scored_classes:
            scores = for_both_classes(score, transform, are_probabilities)
        else:
            scores = transformed(scores, transform)
        return labels.take(winners), scores.astype(np.float32)

    return run
