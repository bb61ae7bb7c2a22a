"""What backends are told of a value's shape is true of every run."""

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

import armnn
from armnn.compile.formats.model import graph_of
from armnn.ir.graph.structure import with_inner_nodes
from armnn.ir.graph.tensor import shape_fits
from tests.support.models import model_from

NUMBERS = {"zero": [0], "one": [1], "two": [2], "back": [-1], "first": 0, "second": 1, "yes": True}


def told(model):
    """Return the shape that backends see for each value, in bodies too."""
    graph = graph_of(armnn.load_model(model), {})
    values = (t for node in with_inner_nodes(graph.nodes) for t in (*node.reads, *node.outputs))
    return {tensor.name: tensor.shape for tensor in values if tensor}


def random_sizes(random):
    """Return layers that compute `sizes`, a vector, from the shape of `x` and the vector `k`."""
    steps = [
        "a{n} = Cast <to = 9> ({v})  {out} = Cast <to = 7> (a{n})",
        "a{n} = Cast <to = 6> ({v})  {out} = Cast <to = 7> (a{n})",
        "{out} = Add({v}, one)",
        "{out} = Concat <axis = 0> ({v}, two)",
        "{out} = Concat <axis = 0> (k, {v})",
        "{out} = Gather({v}, back)",
        "{out} = Slice({v}, zero, two)",
        "a{n} = Concat <axis = 0> ({v}, two)  {out} = Slice(a{n}, k, two)",
        "{out} = Slice({v}, zero, k)",
        "a{n} = Gather({v}, first)  {out} = Unsqueeze(a{n}, zero)",
        "a{n} = Unsqueeze({v}, zero)  {out} = Gather(a{n}, first)",
        "a{n} = Unsqueeze({v}, zero)  b{n} = Concat <axis = 0> (a{n}, a{n})"
        "  {out} = Gather(b{n}, second)",
        "a{n} = Unsqueeze({v}, one)  b{n} = Add(a{n}, {v})  c{n} = Size(b{n})"
        "  {out} = Unsqueeze(c{n}, zero)",
    ]
    names = ["v0", *(f"v{n}" for n in range(1, random.integers(1, 4))), "sizes"]
    layers = [
        random.choice(steps).format(n=n, v=names[n], out=names[n + 1])
        for n in range(len(names) - 1)
    ]
    return "  ".join(["v0 = Shape(x)", *layers])


def test_random_arithmetic_on_shapes_never_gives_a_wrong_one():
    fixed = 0
    for seed in range(250):
        layers = random_sizes(np.random.default_rng(seed))
        text = (
            f"(float[2, 3] x, int64[1] k) => (float[] y) {{ {layers}  y = ConstantOfShape(sizes) }}"
        )
        model = model_from(text, weights=NUMBERS)
        (y,) = ReferenceEvaluator(model).run(
            None, {"x": np.ones((2, 3), np.float32), "k": np.array([1])}
        )
        shape = told(model)["y"]
        assert shape_fits(y.shape, shape), layers
        fixed += shape == y.shape
    assert fixed > 25  # or knowing nothing would pass


@pytest.mark.parametrize(
    ("layer", "actual"),
    [
        ("y = Slice(x, zero, one, axes)", (4, 1, 1, 1)),
        ("y = Slice(x, zero, two, zero, axes)", (1, 1, 3, 1)),
        ("y = Squeeze(x, axes)", (4, 1, 3)),
        ("y = ReduceSum <keepdims = 0> (x, axes)", (4, 1, 1)),
    ],
)
@pytest.mark.parametrize("source", ["axes = Identity(k)", "axes = tests.Unknown(k)"])
def test_an_optional_input_of_unknown_shape_or_type_is_not_taken_for_none(layer, actual, source):
    text = f"(float[4, 1, 3, 1] x, int64[] k) => (float[] y) {{ {source}  {layer} }}"
    assert shape_fits(actual, told(model_from(text, domains=["tests"], weights=NUMBERS))["y"])


@pytest.mark.parametrize(
    ("declared", "step", "expected"),
    [
        ("[N, 3]", "Neg(old)", ("N", 3)),
        ("[]", "Neg(old)", ("N", 3)),
        ("[1, 3]", "Neg(old)", ("N", 3)),
        ("[N, 3]", "Concat <axis = 1> (old, x)", ("N", None)),
        ("[]", "Concat <axis = 0> (old, x)", (None, 3)),
        ("[N, 3]", "Unsqueeze(old, zero)", None),
    ],
)
def test_a_carried_value_keeps_only_the_sizes_that_no_step_changes(declared, step, expected):
    text = f"""(float[N, 3] x, int64 steps) => (float[] y) {{
        y = Loop(steps, yes, x) <body = step (int64 i, bool go, float{declared} old)
            => (bool on, float{declared} new) {{ on = Identity(go)  new = {step} }}> }}"""
    model = model_from(text, weights=NUMBERS)
    shapes = told(model)
    assert (shapes["old"], shapes["y"]) == (expected, expected)


def test_the_declared_shapes_of_a_sequences_tensors_are_not_believed():
    text = """(float[N] x, float[3] z) => (float[] y, float[] only) <seq(float[1]) start> {
        start = SequenceConstruct(x)  only = SequenceAt(start, first)
        all = Loop(two, yes, start) <body = step (int64 i, bool go, seq(float[1]) old)
            => (bool on, seq(float[1]) new) { on = Identity(go)  new = SequenceInsert(old, z) }>
        y = SequenceAt(all, second) }"""
    shapes = told(model_from(text, weights=NUMBERS))
    assert shapes["only"] == ("N",)
    assert shape_fits((3,), shapes["y"])


def test_a_scans_stale_declarations_are_not_believed():
    text = """(float[5, N] x) => (float[] y) {
        y = Scan(x) <num_scan_inputs = 1,
            body = step (float[1] row) => (float[1] out) { out = Neg(row) }> }"""
    assert told(model_from(text))["row"] == ("N",)


@pytest.mark.parametrize("equation", ["ij,ij->ij", "...j,...j->...j", "i...,i...->i..."])
def test_an_einsum_broadcasts(equation):
    text = f"""(float[1, 1] a, float[2, N] b) => (float[] y) {{
        y = Einsum <equation = "{equation}"> (a, b) }}"""
    assert shape_fits((2, 3), told(model_from(text))["y"])


def test_types_are_known_behind_an_stft_of_a_signal_of_rank_two():
    text = '(float[2, 40] x) => (float[] y) { s = STFT(x, hop, "", length)  y = Neg(s) }'
    assert told(model_from(text, weights={"hop": 5, "length": 20}))["y"] == (2, 5, 11, 2)


@pytest.mark.parametrize(
    ("layer", "shape"),
    [
        ("y = com.microsoft.MatMulNBits<K = 8, N = 5, block_size = 16>(x, u, x)", ("n", 3, 5)),
        ("y = SimplifiedLayerNormalization(x, x)", ("n", 3, 8)),
        ('a, "", "", y = com.microsoft.SkipSimplifiedLayerNormalization(x, x, x)', ("n", 3, 8)),
        ("a, k, y = com.microsoft.GroupQueryAttention(x, x, x)", (None,) * 4),
        ("y = com.microsoft.EmbedLayerNormalization(u, u, x)", (None,) * 3),
        ("y = com.microsoft.GatherBlockQuantized(u, u, x)", None),
    ],
)
def test_the_results_of_onnx_runtimes_extra_operators_have_types(layer, shape):
    text = f"(float16[n, 3, 8] x, uint8[5, 1, 8] u) => (z) {{ {layer}  z = Neg(y) }}"
    graph = graph_of(armnn.load_model(model_from(text, domains=["com.microsoft"])), {})
    assert (graph.outputs[0].dtype, graph.outputs[0].shape) == (np.float16, shape)
