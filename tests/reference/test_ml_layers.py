"""Random layers of `ai.onnx.ml`, against ONNX Runtime.

Where ONNX Runtime departs from the definitions, the random layers stay away, and the last tests
state the answer.
"""

from zlib import crc32

import numpy as np
import pytest
from onnx import numpy_helper

import armnn
from armnn.reference import ml
from tests.support.one_layer import assert_agrees, one_layer

TRANSFORMS = ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO"]
MODES = ["BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ"]
WORDS = ["ant", "bee", "", "é", "fly"]
FEATURES = 3


class Draw:
    """Each method that is named after an operator returns its inputs and attributes."""

    def __init__(self, op, seed):
        self.random = np.random.default_rng([crc32(op.encode()), seed])
        self.opset, self.outputs = 1, 1

    def pick(self, *options):
        return options[self.random.integers(len(options))]

    def floats(self, count, low=-1.0, high=1.0):
        return self.random.uniform(low, high, count).tolist()

    def samples(self, *dtypes, may_be_vector=True):
        """Halves, so that some are equal to a split or a key."""
        shape = self.pick((7, FEATURES), (1, FEATURES), (FEATURES,) if may_be_vector else (2, 3))
        return (self.random.integers(-4, 5, shape) / 2).astype(self.pick(*dtypes or ["f4"]))

    def with_gaps(self, x):
        return np.where(self.random.random(x.shape) < 0.2, np.nan, x) if x.dtype.kind == "f" else x

    def words(self):
        return self.random.choice(WORDS, self.pick((6,), (2, 3))).astype(object)

    def labels(self, count, numbers="classlabels_ints"):
        self.outputs = 2
        return self.pick({"classlabels_strings": WORDS[:count]}, {numbers: [7, 3, -1, 4][:count]})

    def ArrayFeatureExtractor(self):
        x = self.pick(self.samples("f4", "f8", "i4", "i8"), self.words(), np.ones((2, 2, 3), "f4"))
        return [x, self.random.integers(0, 3, self.pick((), (4,), (2, 2)))], {}

    def Binarizer(self):
        return [self.samples()], {"threshold": self.pick(None, 0.5)}

    def CastMap(self):
        return [dict(zip([4, 0, 2], np.float32([1.5, -2.25, 3]), strict=True))], {
            "cast_to": self.pick("TO_FLOAT", "TO_INT64", "TO_STRING"),
            "map_form": self.pick("DENSE", "SPARSE"),
            "max_map": 6,
        }

    def CategoryMapper(self):
        return [self.pick(self.words(), self.samples("i8"))], {
            "cats_strings": WORDS[:3],
            "cats_int64s": [1, -1, 0],
            "default_int64": self.pick(None, 9),
            "default_string": self.pick(None, "other"),
        }

    def DictVectorizer(self):
        return self.pick(
            ([{"bee": np.float32(2), "cat": np.float32(1)}], {"string_vocabulary": WORDS}),
            ([{5: np.float32(2), 2: np.float32(1)}], {"int64_vocabulary": [2, 3, 5]}),
        )

    def FeatureVectorizer(self):
        dtype = self.pick("f4", "f8", "i8")
        inputs = [self.random.integers(9, size=(2, width)).astype(dtype) for width in (3, 2)]
        return inputs, {"inputdimensions": self.pick([3, 2], [2, 4])}

    def Imputer(self):
        x, count = self.samples("f4", "i8"), self.pick(1, FEATURES)
        if x.dtype.kind == "i":
            return [x], {"imputed_value_int64s": [7, 8, 9][:count], "replaced_value_int64": 1}
        missing = self.pick(None, 0.5, np.nan)
        fills = self.floats(count)
        return [self.with_gaps(x)], {"imputed_value_floats": fills, "replaced_value_float": missing}

    def LabelEncoder(self):
        self.opset = self.pick(1, 2, 4)
        if self.opset == 1:
            x = self.pick(self.words(), self.samples("i8"))
            default = {"default_int64": 9} if x.dtype.hasobject else {"default_string": "other"}
            return [x], {"classes_strings": WORDS[:2], **default}
        last_key = np.nan if self.opset == 4 else 2.0
        x, keys = self.pick(
            (self.words(), {"keys_strings": WORDS[:3]}),
            (self.samples("i8"), {"keys_int64s": [1, -1, 0]}),
            (self.with_gaps(self.samples()), {"keys_floats": [0.5, -1.0, last_key]}),
        )
        values = self.pick(
            {"values_strings": WORDS[2:], "default_string": self.pick(None, "other")},
            {"values_int64s": [5, 6, 7], "default_int64": self.pick(None, 9)},
            {"values_floats": self.floats(3), "default_float": self.pick(None, 2.5)},
        )
        if self.opset == 4 and x.dtype.hasobject and self.pick(True, False):
            tensors = map(numpy_helper.from_array, (np.int16([4, 5, 6]), np.int16([8])))
            values = dict(zip(("values_tensor", "default_tensor"), tensors, strict=True))
        return [x], keys | values

    def LinearClassifier(self):
        classes = self.pick(2, 2, 3, 4)
        scores = self.pick(1, 2) if classes == 2 else classes
        return [self.samples("f4", "f8", "i8")], self.labels(classes) | {
            "coefficients": self.floats(scores * FEATURES),
            "intercepts": self.floats(scores),
            "multi_class": self.pick(0, 1),
            "post_transform": self.pick(*TRANSFORMS),
        }

    def LinearRegressor(self):
        targets, transform = self.pick(1, 3), self.pick(*TRANSFORMS, "PROBIT")
        is_probit = transform == "PROBIT"  # it takes probabilities
        odds = self.pick((0.2, 0.3), (0.7, 0.8))  # near a half, ONNX Runtime loses most digits
        return [self.samples()], {
            "coefficients": self.floats(targets * FEATURES, *(-0.02, 0.02) * is_probit),
            "intercepts": self.pick(self.floats(targets, *odds), *[None] * (not is_probit)),
            "targets": targets,
            "post_transform": transform,
        }

    def Normalizer(self):
        x = self.samples("f4", "f8", "i8") * self.pick(1, 1, 0)
        return [x], {"norm": self.pick(None, "L1", "L2")}

    def OneHotEncoder(self):
        return self.pick(
            ([self.words()], {"cats_strings": WORDS[:3]}),
            ([self.words()], {"cats_strings": WORDS, "zeros": 0}),
            ([self.samples("f4", "f8", "i8")], {"cats_int64s": [1, -1, 0]}),
        )

    def Scaler(self):
        count = self.pick(1, FEATURES)
        attributes = {"offset": self.floats(count), "scale": self.floats(count)}
        return [self.samples("f4", "f8", "i4", "i8")], attributes

    def support_vectors(self, count):
        return {
            "support_vectors": self.floats(count * FEATURES),
            "kernel_type": self.pick("LINEAR", "POLY", "RBF", "SIGMOID"),
            "kernel_params": [0.4, 0.3, self.pick(2.0, 3.0, 4.0)],
        }

    def SVMClassifier(self):
        classes = self.pick(2, 2, 3, 4)
        attributes = self.labels(classes) | {"post_transform": self.pick(*TRANSFORMS)}
        if self.pick(True, False, False, False):
            coefficients = self.floats(classes * FEATURES, self.pick(-1, 0))
            attributes |= {"coefficients": coefficients, "rho": [0.1], "kernel_params": [0.0] * 3}
            return [self.samples()], attributes
        counts = self.random.integers(1, 4, classes).tolist()
        pairs = classes * (classes - 1) // 2
        attributes |= self.support_vectors(sum(counts)) | {
            "vectors_per_class": counts,
            "coefficients": self.floats((classes - 1) * sum(counts)),
            "rho": self.floats(pairs),
        }
        if self.pick(True, False):
            attributes |= {"prob_a": self.floats(pairs, -2, -0.5), "prob_b": self.floats(pairs)}
        return [self.samples("f4", "f8", "i8")], attributes

    def SVMRegressor(self):
        count = self.pick(0, 4)
        return [self.samples()], self.support_vectors(4) | {
            "n_supports": count,
            "coefficients": self.floats(count or FEATURES),
            "rho": self.floats(1),
            "one_class": self.pick(0, 1),
            "post_transform": self.pick(*TRANSFORMS),
        }

    def listed_trees(self, prefix, choose_targets, low):
        nodes, weights, modes = [], [], self.pick(MODES[:1], MODES)

        def grow(tree, depth):
            node = {"treeids": tree, "nodeids": sum(n["treeids"] == tree for n in nodes)}
            nodes.append(node)
            is_leaf = depth == 0 or self.random.random() < 0.2
            node["modes"] = "LEAF" if is_leaf else self.pick(*modes)
            node["featureids"], node["values"] = self.pick(0, 1, 2), self.pick(-1.0, 0.0, 0.5)
            node["missing_value_tracks_true"] = self.pick(0, 1)
            for side in ("truenodeids", "falsenodeids"):
                node[side] = 0 if is_leaf else grow(tree, depth - 1)
            for target in choose_targets(tree) if is_leaf else ():
                (weight,) = self.floats(1, low, 0.4)
                place = {key: node[key] for key in ("treeids", "nodeids")}
                weights.append(place | {"ids": target, "weights": weight})
            return node["nodeids"]

        for tree in range(self.pick(4, 5)):
            grow(tree, 3)
        self.opset = self.pick(1, 3)
        attributes = {f"nodes_{key}": [node[key] for node in nodes] for key in nodes[0]}
        return attributes | {f"{prefix}_{key}": [w[key] for w in weights] for key in weights[0]}

    def targets(self, count):
        """Forests weigh every target in each leaf, and boosted trees take turns."""
        return self.pick(lambda tree: range(count), lambda tree: [tree % count])

    def TreeEnsembleClassifier(self):
        classes = self.pick(2, 2, 3, 4)
        scores = classes if classes > 2 else 1
        attributes = self.listed_trees("class", self.targets(scores), self.pick(0, -0.4))
        attributes |= self.labels(classes, "classlabels_int64s") | {
            "base_values": self.pick(None, self.floats(scores)),
            "post_transform": self.pick(*TRANSFORMS),
        }
        return [self.with_gaps(self.samples("f4", "f8", "i8", may_be_vector=False))], attributes

    def TreeEnsembleRegressor(self):
        count = self.pick(1, 3)
        attributes = self.listed_trees("target", self.targets(count), -0.4) | {
            "n_targets": count,
            "aggregate_function": self.pick("SUM", "AVERAGE", "MIN", "MAX"),
            "base_values": self.pick(None, self.floats(count)),
            "post_transform": self.pick(*TRANSFORMS),
        }
        return [self.with_gaps(self.samples("f4", "f8", may_be_vector=False))], attributes

    def TreeEnsemble(self):
        self.opset, dtype, targets = 5, self.pick("f4", "f8"), self.pick(1, 3)
        nodes, leaves = [], []

        def grow(depth):
            if depth == 0 or (depth < 3 and self.random.random() < 0.2):
                leaves.append(int(self.random.integers(targets)))
                return len(leaves) - 1, 1
            number, node = len(nodes), {"featureids": self.pick(0, 1, 2)}
            nodes.append(node)
            node["missing_value_tracks_true"] = self.pick(0, 1)
            for side in ("true", "false"):
                node[f"{side}nodeids"], node[f"{side}leafs"] = grow(depth - 1)
            return number, 0

        roots = [grow(3)[0] for _ in range(self.pick(1, 3))]
        modes = self.random.integers(7, size=len(nodes), dtype=np.uint8)
        sets = [self.pick([1], [0, 2, 1]) for mode in modes if mode == 6]
        tensors = {
            "nodes_modes": modes,
            "nodes_splits": self.random.choice([-1, 0, 0.5], len(nodes)).astype(dtype),
            "leaf_weights": np.array(self.floats(len(leaves)), dtype),
            "membership_values": np.array([v for s in sets for v in (*s, np.nan)], dtype),
        }
        attributes = {f"nodes_{key}": [node[key] for node in nodes] for key in nodes[0]}
        attributes |= {name: numpy_helper.from_array(t) for name, t in tensors.items() if t.size}
        return [self.with_gaps(self.samples(dtype, may_be_vector=False))], attributes | {
            "tree_roots": roots,
            "leaf_targetids": leaves,
            "n_targets": targets,
            "aggregate_function": self.pick(0, 1, 2, 3),
            "post_transform": self.pick(0, 3),
        }

    def ZipMap(self):
        attributes = self.labels(FEATURES, "classlabels_int64s")
        self.outputs = 1
        return [self.samples()], attributes


def random_layer(op, seed):
    draw = Draw(op, seed)
    inputs, attributes = getattr(draw, op)()
    return one_layer(op, inputs, attributes, draw.outputs, "ai.onnx.ml", draw.opset)


@pytest.mark.parametrize("op", ml.BUILDERS)
@pytest.mark.parametrize("seeds", [range(25), pytest.param(range(25, 300), marks=pytest.mark.slow)])
def test_random_layers_agree_with_onnxruntime(op, seeds):
    for seed in seeds:
        assert_agrees(*random_layer(op, seed))


def compute(op, x, outputs=1, opset=3, **attributes):
    model, feed = one_layer(op, [x], attributes, outputs, "ai.onnx.ml", opset)
    return [result.tolist() for result in armnn.Session(model, "CpuRef").run(feed).values()]


def test_a_label_encoder_of_opset_2_finds_nan():
    keys = {"keys_floats": [np.nan], "values_int64s": [5]}
    assert compute("LabelEncoder", np.float32([np.nan, 1]), opset=2, **keys) == [[5, -1]]


def test_two_classes_with_a_score_each_give_the_label_of_the_larger():
    leaf = {f"nodes_{key}": [0] for key in ("treeids", "nodeids", "featureids")}
    leaf |= {"nodes_truenodeids": [0], "nodes_falsenodeids": [0], "nodes_values": [0.0]}
    leaf |= {"nodes_modes": ["LEAF"], "class_treeids": [0, 0], "class_nodeids": [0, 0]}
    leaf |= {"class_ids": [0, 1], "class_weights": [0.75, 0.25], "classlabels_int64s": [5, 6]}
    x = np.ones((1, 1), np.float32)
    assert compute("TreeEnsembleClassifier", x, 2, **leaf) == [[5], [[0.75, 0.25]]]


@pytest.mark.parametrize(("transform", "expected"), [(1, [0.75, 0.25]), (2, [0.75, 0.5])])
def test_a_tree_ensembles_transforms_are_numbered_as_defined(transform, expected):
    stump = {f"nodes_{side}nodeids": [0] for side in ("true", "false")}
    stump |= {f"nodes_{side}leafs": [1] for side in ("true", "false")}
    stump |= {"nodes_featureids": [0], "tree_roots": [0], "leaf_targetids": [0], "n_targets": 2}
    tensors = {
        "nodes_modes": np.uint8([0]),
        "nodes_splits": np.zeros(1),
        "leaf_weights": np.log([3]),
    }
    stump |= {name: numpy_helper.from_array(value) for name, value in tensors.items()}
    (scores,) = compute("TreeEnsemble", np.ones((1, 1)), opset=5, post_transform=transform, **stump)
    assert scores[0] == pytest.approx(expected)


def test_maps_of_text_become_tensors():
    assert compute("CastMap", {4: "1.5", 0: "-2"}, opset=1) == [[[-2, 1.5]]]
    assert compute("DictVectorizer", {5: "five"}, int64_vocabulary=[2, 5]) == [[["", "five"]]]


def test_a_tree_with_a_cycle_is_an_error_and_no_hang():
    attributes = {"n_targets": 1, "target_weights": [1.0], "nodes_values": [0.0] * 3}
    attributes |= {f"nodes_{key}": [0] * 3 for key in ("treeids", "featureids")}
    attributes |= {f"nodes_{side}nodeids": [1, 0, 0] for side in ("true", "false")}
    attributes |= {"nodes_nodeids": [0, 1, 2], "nodes_modes": [*MODES[:2], "LEAF"]}
    attributes |= {"target_treeids": [0], "target_nodeids": [2], "target_ids": [0]}
    with pytest.raises(armnn.ExecutionError, match="has a cycle"):
        compute("TreeEnsembleRegressor", np.ones((1, 1), np.float32), **attributes)
