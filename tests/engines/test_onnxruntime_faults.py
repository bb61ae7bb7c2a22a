"""Layers and patterns on which ONNX Runtime, called directly, is wrong or fails."""

import numpy as np
import pytest
from onnx import helper, numpy_helper

import armnn
from tests.support.models import floats, model_from
from tests.support.node_suite import find_difference
from tests.support.one_layer import one_layer as layer_of_inputs

RANDOM = np.random.default_rng(0)


def normal(*shape):
    return RANDOM.standard_normal(shape, np.float32)


def one_layer(op, x, *constants, opset=22, outputs=1, **attributes):
    """Return a model and its inputs. All inputs of the layer but the first are constants."""
    names = ["" if value is None else f"c{index}" for index, value in enumerate(constants)]
    made = [f"y{index}" for index in range(outputs)]
    graph = helper.make_graph(
        [helper.make_node(op, ["x", *names], made, **attributes)],
        "g",
        [helper.make_tensor_value_info("x", helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)],
        [helper.make_empty_tensor_value_info(name) for name in made],
        [
            numpy_helper.from_array(np.array(c), n)
            for n, c in zip(names, constants, strict=True)
            if n
        ],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)]), {"x": x}


def resize(x, scales, roi=None, **attributes):
    return one_layer("Resize", x, roi, floats(*scales), **attributes)


def classical(op, x, outputs, opset, **attributes):
    return layer_of_inputs(op, [x], attributes, outputs, "ai.onnx.ml", opset)


def scan(outputs, more=""):
    text = f"""(float[2] z, float[3, 2] x) => (y, steps) {{ y, steps = Scan(z, x) <
        num_scan_inputs = 1,
        body = b (float[2] s, float[2] e) => {outputs} {{ t = Add(s, e) {more} }}
    > }}"""
    return model_from(text), {"z": normal(2), "x": normal(3, 2)}


LEAF = {f"nodes_{key}ids": [0] for key in ("tree", "node", "feature", "truenode", "falsenode")}
LEAF |= {"nodes_values": [0.0], "nodes_modes": ["LEAF"]}
SAME = {"auto_pad": "SAME_UPPER"}
KEYS = normal(1, 1, 3, 4)
GROUPED = """(float[1, 16] x, uint8[1, 1, 8] w, float[1] s, uint8[1] zero, int32[16] group) => (y) {
    y = com.microsoft.MatMulNBits<K = 16, N = 1, block_size = 16>(x, w, s, zero, group)
}"""
GROUPED_INPUTS = {"x": normal(1, 16), "w": np.ones((1, 1, 8), np.uint8), "s": floats(1)}
GROUPED_INPUTS |= {"zero": np.uint8([3]), "group": np.zeros(16, np.int32)}
DECLINED = {
    "packed zero points": (model_from(GROUPED, domains=["com.microsoft"]), GROUPED_INPUTS),
    "dilations out": one_layer("Conv", normal(1, 1, 6), normal(1, 1, 2), dilations=[2], **SAME),
    "goes negative": one_layer("LpPool", normal(1, 1, 6), kernel_shape=[1], strides=[3], **SAME),
    "three dimensions": one_layer("MaxPool", normal(1, 1, 2, 2, 2, 2), kernel_shape=[2] * 4),
    "one zero point": one_layer(
        "MatMulInteger", np.ones((2, 3), np.uint8), np.ones((3, 2), np.uint8), np.uint8([1, 0])
    ),
    "empty sum": one_layer("MatMul", np.ones((2, 0), np.uint32), np.ones((0, 2), np.uint32)),
    "first string": one_layer("Gather", np.array([["a", "b"]], object), 0),
    "fails on float64": one_layer(
        "GRU", np.ones((1, 1, 1)), np.ones((1, 3, 1)), np.ones((1, 3, 1)), hidden_size=1
    ),
    "scatter reduction": one_layer(
        "ScatterElements", np.float16([1, 2]), [0], np.float16([3]), reduction="add"
    ),
    "four dimensions": one_layer("LRN", normal(1, 5, 3), size=3),
    "reflects only once": one_layer("Pad", normal(3), [4, 0], mode="reflect"),
    "steps backward": one_layer("Slice", normal(5), [-1], [2**63 - 1], [0], [-1]),
    "shorter than the keys": one_layer("Attention", KEYS, KEYS, KEYS, normal(3, 2), opset=24),
    "does not crop": resize(
        normal(4), [1], floats(0.3, 0.6), coordinate_transformation_mode="tf_crop_and_resize"
    ),
    "ignores a scale": resize(normal(2, 6), [1, 1.1], mode="linear"),
    "cannot resize the axes": resize(normal(1, 2, 5), [1, 1, 2], mode="cubic"),
    "see later keys": layer_of_inputs(
        "Attention", [KEYS[:, :, :1], KEYS, KEYS, None, KEYS, KEYS], {"is_causal": 1}, 3
    ),
    "swaps the numbers": classical(
        "TreeEnsemble",
        np.ones((1, 1)),
        1,
        5,
        post_transform=1,
        n_targets=2,
        tree_roots=[0],
        leaf_targetids=[0],
        nodes_featureids=[0],
        nodes_truenodeids=[0],
        nodes_falsenodeids=[0],
        nodes_trueleafs=[1],
        nodes_falseleafs=[1],
        nodes_modes=numpy_helper.from_array(np.uint8([0])),
        nodes_splits=numpy_helper.from_array(np.zeros(1)),
        leaf_weights=numpy_helper.from_array(np.ones(1)),
    ),
    "with two classes": classical(
        "TreeEnsembleClassifier",
        normal(1, 1),
        2,
        3,
        class_treeids=[0, 0],
        class_nodeids=[0, 0],
        class_ids=[0, 1],
        class_weights=[0.75, 0.25],
        classlabels_int64s=[5, 6],
        **LEAF,
    ),
    "needs opset 29": one_layer("Gemm", normal(2, 2, 3), normal(3, 2), opset=29),
}
DOUBTED = {
    "power of two": one_layer("DFT", normal(1, 400, 1)),
    "kills the process": one_layer("Div", np.int32([-(2**31), 4]), np.int32([-1, 2])),
    "in float64": one_layer("ReduceSum", np.int64([2**60, 1])),
    "in float32": one_layer("Shrink", np.int32([2**24 + 1])),
    "may overflow": one_layer("ReduceLogSumExp", floats(1e4, 1), opset=28),
    "interpolated integers": resize(np.int8([[0, 9]]), [1, 2], mode="cubic"),
    "saturate": layer_of_inputs(
        "MatMulInteger", [np.full((2, 16), 255, np.uint8), np.full((16, 2), 127, np.int8)], {}
    ),
    "result unset": layer_of_inputs(
        "MatMulInteger", [np.ones((2, 0), np.uint8), np.ones((0, 2), np.uint8)], {}
    ),
    "key NaN": classical(
        "LabelEncoder", floats(np.nan), 1, 2, keys_floats=[np.nan], values_int64s=[5]
    ),
    "drops the base value": classical(
        "TreeEnsembleRegressor",
        normal(1, 1),
        1,
        3,
        n_targets=2,
        base_values=[1.0, 2.0],
        target_treeids=[0],
        target_nodeids=[0],
        target_ids=[0],
        target_weights=[0.5],
        **LEAF,
    ),
}
CLAIMED = {
    "SAME padding": one_layer("Conv", normal(1, 1, 6), normal(1, 1, 2), **SAME),
    "dilation": one_layer("AveragePool", normal(1, 1, 6), kernel_shape=[2], dilations=[2]),
    "a power of two": one_layer("DFT", normal(1, 64, 1)),
    "a constant divisor": one_layer("Div", np.int32([-(2**31), 4]), np.int32([3, -2])),
    "a reflection": one_layer("Pad", normal(3), [2, 0], mode="reflect"),
    "an image resized": resize(normal(1, 2, 4, 4), [1, 1, 2, 1.5], mode="cubic"),
    "a Scan": scan("(float[2] t, float[2] u)", "u = Identity(e)"),
    "constant int8": one_layer(
        "MatMulInteger",
        np.full((2, 16), 255, np.uint8),
        np.full((16, 2), 127, np.int8),
        np.uint8(0),
        np.int8(0),
    ),
    "Gemm as it always was": one_layer("Gemm", normal(2, 3), normal(3, 2), opset=29),
    "an unchanged operator": one_layer("Relu", normal(2), opset=29),
}


def placement_if_right(model, inputs):
    with armnn.Session(model, ["CpuRef"]) as reference:
        expected = list(reference.run(inputs).values())
    with armnn.Session(model, ["OnnxRuntime", "CpuRef"], strict=True) as session:
        assert find_difference(list(session.run(inputs).values()), expected, 1e-4, 1e-5) is None
    return session.placement


def backends_if_right(model, inputs):
    return {placed.backend for placed in placement_if_right(model, inputs)}


@pytest.mark.parametrize("reason", DECLINED)
def test_a_faulty_layer_is_declined_with_its_reason(reason):
    with pytest.raises(armnn.UnsupportedLayerError, match=reason):
        armnn.Session(DECLINED[reason][0], ["OnnxRuntime"])


@pytest.mark.parametrize("reason", DOUBTED)
def test_a_doubtful_layer_goes_to_the_next_backend_unless_there_is_none_or_it_is_trusted(
    reason, caplog
):
    model, inputs = DOUBTED[reason]
    (placed,) = placement_if_right(model, inputs)
    assert reason in placed.declined["OnnxRuntime"]
    with armnn.Session(model, ["OnnxRuntime", "CpuRef"], trust=True) as session:
        assert (session.placement[0].backend, caplog.text) == ("OnnxRuntime", "")
    armnn.Session(model, ["OnnxRuntime"]).close()
    assert reason in caplog.text


def test_trusted_it_still_passes_on_what_it_has_no_kernel_for():
    text = "(double[1] x, float[1, 5, 3] z) => (y, n) { y = Acosh(x) n = LRN<size = 3>(z) }"
    with armnn.Session(model_from(text), ["OnnxRuntime", "CpuRef"], trust=True) as session:
        assert [placed.backend for placed in session.placement] == ["CpuRef", "OnnxRuntime"]


@pytest.mark.parametrize("case", CLAIMED)
def test_its_sound_neighbour_is_claimed(case):
    assert backends_if_right(*CLAIMED[case]) == {"OnnxRuntime"}


@pytest.mark.parametrize("last", ["e", "s", "t"])
def test_a_scan_whose_body_does_not_write_an_output_is_left_to_the_core(last):
    placed, _ = placement_if_right(*scan(f"(float[2] t, float[2] {last})"))
    assert "leaves an output unwritten" in placed.declined["OnnxRuntime"]


def test_arithmetic_on_sizes_is_claimed():
    text = """(float[a, b] x) => (int64[2] y) {
        shape = Shape(x)
        count = ReduceProd(shape)
        y = Div(count, shape)
    }"""
    assert backends_if_right(model_from(text), {"x": normal(2, 3)}) == {"OnnxRuntime"}


def test_the_rules_reach_into_bodies():
    text = """(bool c, int64[2] x) => (int64[1] y) {
        y = If(c) <
            then_branch = t () => (int64[1] a) { [total] a = ReduceSum(x) },
            else_branch = e () => (int64[1] b) { b = ReduceMax(x) }
        >
    }"""
    placed, *_ = placement_if_right(model_from(text), {"c": True, "x": np.int64([2**60, 1])})
    assert "then_branch holds the layer 'total'" in placed.declined["OnnxRuntime"]


NORMALIZATION = """
    mean = ReduceMean<axes = [-1]>(x)
    deviation = Sub(x, mean)
    raised = Pow(deviation, power)
    moment = ReduceMean<axes = [-1]>(raised)
    safe = Add(moment, tiny)
    root = Sqrt(safe)
    scaled = Div(deviation, root)
    weighted = Mul(scaled, v)
    y = Add(weighted, v)
"""
WEIGHTS = {"tiny": np.float32(1e-5), "v": normal(4), "one": floats([[1]]), "none": [0, 1, 1]}


@pytest.mark.parametrize(
    "nodes",
    [
        NORMALIZATION,
        "t = Transpose<perm = [1, 0]>(x) y = MatMul(t, v)",
        "inverse = Div(one, x) y = Mul(inverse, v)",
        "row = Unsqueeze(x, first) empty = Expand(row, none) y = Neg(empty)",
    ],
    ids=["fourth power", "vector", "reciprocal", "expand"],
)
def test_a_faulty_fusion_is_switched_off_and_the_layers_stay(nodes):
    weights = WEIGHTS | {"power": np.float32(4), "first": [0]}
    model = model_from(f"(float[4, 4] x) => (y) {{ {nodes} }}", weights=weights)
    assert backends_if_right(model, {"x": normal(4, 4)}) == {"OnnxRuntime"}


def test_layers_that_fail_to_compile_only_together_all_stay(caplog):
    """ONNX Runtime fuses the Cast into a LayerNormalization of int8, which it then refuses."""
    text = f"(int8[4, 4] n) => (y) {{ x = Cast<to = 1>(n) {NORMALIZATION} }}"
    model = model_from(text, weights=WEIGHTS | {"power": np.float32(2)})
    inputs = {"n": np.arange(16, dtype=np.int8).reshape(4, 4)}
    assert backends_if_right(model, inputs) == {"OnnxRuntime"}
    assert "in several parts, since they compile only apart" in caplog.text


def test_a_matmul_with_quantized_weights_keeps_its_input_in_float32():
    text = "(float[4, 64] x) => (y) { w = DequantizeLinear(q, scale) y = MatMul(x, w) }"
    weights = {"q": RANDOM.integers(-99, 99, (64, 32), np.int8), "scale": np.float32(0.01)}
    model = model_from(text, opset=21, weights=weights)
    assert backends_if_right(model, {"x": normal(4, 64)}) == {"OnnxRuntime"}


QUANTIZED = "q = QuantizeLinear(x, step, zero) d = DequantizeLinear(q, step, zero)"
BRANCH = "b () => (u) { u = Neg(t) }"


@pytest.mark.parametrize(
    ("nodes", "x", "zero"),
    [
        (f"y = Neg(z) x = Transpose(y) {QUANTIZED}", normal(2, 3), np.uint8(0)),
        (
            f"x = Neg(z) {QUANTIZED} t = Transpose(d) s = ReduceSum(z) c = Cast<to = 9>(s) "
            f"y = If(c) <then_branch = {BRANCH}, else_branch = {BRANCH}>",
            normal(2, 3),
            np.uint8(0),
        ),
        (
            f"x = Abs(z) {QUANTIZED} t = Transpose(d) y = MatMul(t, d)",
            9 * normal(16, 2),
            np.int8(-9),
        ),
        (f"x = Abs(z) {QUANTIZED} t = Transpose(d) y = MatMul(t, d)", normal(0, 9), np.uint8(0)),
    ],
    ids=["an output before it", "a branch after it", "saturation", "an empty sum"],
)
def test_a_quantization_changes_nothing_around_it(nodes, x, zero):
    outputs = "y, d" if nodes.startswith("y") else "y"
    weights = {"step": np.float32(1 / 64), "zero": zero}
    model = model_from(f"(float[a, b] z) => ({outputs}) {{ {nodes} }}", weights=weights)
    assert backends_if_right(model, {"z": x}) == {"OnnxRuntime"}


@pytest.mark.parametrize("steps", [84.7, 100.3, 255, 256])
def test_a_quantized_softmax_is_no_step_off(steps):
    text = """(uint8[32, 3] q) => (y) {
        x = DequantizeLinear(q, step)  p = Softmax(x)  y = QuantizeLinear(p, fine)
    }"""
    model = model_from(text, weights={"step": np.float32(0.01), "fine": np.float32(1 / steps)})
    backends = backends_if_right(model, {"q": RANDOM.integers(0, 256, (32, 3), np.uint8)})
    assert ("CpuRef" in backends) == (steps != 256)


def test_a_loop_whose_optimized_form_it_cannot_read_is_saved_all_the_same(tmp_path):
    text = """(int64 n, bool go, optional(seq(float)) start) => (seq(float) end) {
        end = Loop(n, go, start) <body = b (int64 i, bool on, optional(seq(float)) old) => (
            bool more, seq(float) new
        ) {
            more = Identity(on)  has = OptionalHasElement(old)  none = Not(has)
            so_far = If(none) <
                then_branch = t () => (seq(float) first) {
                    zero = Constant<value = float {0}>()  first = SequenceConstruct(zero)
                },
                else_branch = e () => (seq(float) same) { same = OptionalGetElement(old) }
            >
            number = Cast<to = 1>(i)  new = SequenceInsert(so_far, number)
        }>
    }"""
    armnn.optimize(armnn.load_model(model_from(text)), "OnnxRuntime").save(tmp_path / "net")
    inputs = {"n": 2, "go": True, "start": [np.float32(7)]}
    assert armnn.Session(tmp_path / "net", strict=True).run(inputs)["end"] == [7, 0, 1]


@pytest.mark.parametrize("in_a_body", [False, True])
def test_a_group_norm_keeps_its_digits_when_the_mean_is_large(in_a_body):
    layers = "y = GroupNormalization<num_groups = 2>(x, s, b)"
    if in_a_body:
        layers = f"""z = If(c) <
            then_branch = t () => (float[N, 4, 16] y) {{ {layers} }},
            else_branch = e () => (float[N, 4, 16] w) {{ w = Neg(x) }}
        >"""
    text = f"(float[N, 4, 16] x, bool c) => ({'z' if in_a_body else 'y'}) {{ {layers} }}"
    model = model_from(text, opset=21, weights={"s": floats(1, 2, 3, 4), "b": floats(0, 1, 0, 1)})
    x = np.float32(RANDOM.integers(-8, 9, (3, 4, 16)) / 4 + 512)
    groups = np.float64(x).reshape(3, 2, -1)
    scaled = (groups - groups.mean(2, keepdims=True)) / np.sqrt(groups.var(2, keepdims=True) + 1e-5)
    expected = scaled.reshape(x.shape) * [[1], [2], [3], [4]] + [[0], [1], [0], [1]]
    (y,) = armnn.Session(model, "OnnxRuntime").run({"x": x, "c": True}).values()
    np.testing.assert_allclose(y, expected, atol=1e-4)
