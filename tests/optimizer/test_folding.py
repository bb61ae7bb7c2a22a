"""Shapes that follow from `dims`, and constants that a backend asks to have folded."""

import tracemalloc
from collections import Counter

import numpy as np
import onnx
import pytest

import armnn
from armnn.compile.optimizer.folding import fold_constants, shaped_graph_of
from armnn.ir.graph.structure import with_inner_nodes
from armnn.ir.graph.tensor import shape_fits
from armnn.reference import CpuRefBackend
from armnn.testing.generation.graphs import RandomGraph
from tests.support.models import floats, model_from, registry_with
from tests.support.real_models import REAL_MODELS

W = np.arange(6, dtype=np.float32).reshape(3, 2)
NUMBERS = {"zero": [0], "one": [1], "two": [2], "back": [-1], "w": W, "yes": True}


def folding(limit, *ops):
    """Return a backend that takes these operators, or all, and notes the layers that it sees."""

    class Folding(CpuRefBackend, folding_limit=limit):
        id = "Folding"
        seen = {}  # noqa: RUF012

        def get_layer_support(self):
            return self

        def is_layer_supported(self, layer):
            self.seen[layer.name] = layer
            if ops and layer.op not in ops:
                return armnn.Support.no("not mine")
            return super().get_layer_support().is_layer_supported(layer)

    return Folding


def open_with(backend, layers, backends=("Folding", "CpuRef"), domains=(), **keywords):
    text = f"(float[N, 2] x) => (float[] y) {{ {layers} }}"
    model = model_from(text, weights=NUMBERS, domains=domains)
    return armnn.Session(model, backends, registry=registry_with(backend), **keywords)


def ops_of(session):
    return [placed.op for placed in session.placement]


def shapes_with(layers, **dims):
    model = model_from(f"(float[N, K] x) => (float[] y) {{ {layers} }}", weights=NUMBERS)
    graph = shaped_graph_of(armnn.load_model(model), dims)
    return {t.name: t.shape for node in with_inner_nodes(graph.nodes) for t in node.outputs}


HALVES = """s = Shape(x)  rows = Gather(s, zero)  k = Gather(s, one)  half = Div(k, two)
    sizes = Concat <axis = 0> (rows, half, two)"""


@pytest.mark.parametrize(
    ("layer", "whole", "without_n"),
    [
        ("y = Reshape(x, sizes)", (5, 3, 2), ("N", 3, 2)),
        ("y = ConstantOfShape(sizes)", (5, 3, 2), ("N", 3, 2)),
        ("y = Expand(two, sizes)", (5, 3, 2), (None, 3, 2)),
        ("y = Slice(x, zero, half, one)", (5, 3), ("N", 3)),
        ("m = Min(sizes, two)  y = ConstantOfShape(m)", (2, 2, 2), (None, 2, 2)),
        ("n = NonZero(sizes)  y = Cast <to = 1> (n)", (1, 3), (1, None)),
    ],
)
def test_a_shape_that_follows_from_dims_is_known(layer, whole, without_n):
    assert shapes_with(f"{HALVES}  {layer}", N=5, K=6)["y"] == whole
    assert shapes_with(f"{HALVES}  {layer}", K=6)["y"] == without_n


def test_shapes_are_followed_into_bodies_and_out_of_them():
    layers = f"""{HALVES}  wide = Greater(k, two)
        chosen = If(wide) <then_branch = first () => (float[] a) {{ a = Reshape(x, sizes) }},
            else_branch = second () => (float[] b) {{ b = Neg(x) }}>
        y = Loop(two, yes, chosen) <body = step (int64 i, bool go, float[] old)
            => (bool on, float[] new) {{ on = Identity(go)  new = Abs(old) }}>"""
    shapes = shapes_with(layers, N=5, K=6)
    assert [shapes[name] for name in ("a", "chosen", "new", "y")] == [(5, 3, 2)] * 4
    assert shapes_with(layers, N=5, K=2)["y"] == (5, 2)
    assert shapes_with(layers, N=5)["y"] is None


def test_with_dims_no_layer_of_minilm_has_an_unknown_shape():
    backend, dims = folding(0), {"batch_size": 2, "sequence_length": 16}
    minilm = REAL_MODELS["minilm"]
    with armnn.Session(minilm.path(), "Folding", registry=registry_with(backend), dims=dims):
        tensors = [t for layer in backend.seen.values() for t in (*layer.inputs, *layer.outputs)]
    assert len(backend.seen) > 400
    assert [tensor for tensor in tensors if tensor and tensor.fixed_shape is None] == []


TRANSPOSED = "[turn] t = Transpose(w)  [scale] u = Add(t, t)  [product] y = MatMul(x, u)"


@pytest.mark.parametrize("backends", [["Folding"], ["SampleDynamic", "Folding"]])
def test_a_transposed_weight_is_a_constant_to_a_backend_that_asks(backends):
    backend = folding(W.nbytes, "MatMul")
    session = open_with(backend, TRANSPOSED, backends)
    weight = backend.seen["product"].constant(1)
    assert weight.tolist() == (2 * W.T).tolist()
    assert (weight.flags.c_contiguous, weight.flags.writeable) == (True, False)
    assert ops_of(session) == ["MatMul"]
    assert session.run({"x": [[1, 1]]})["y"].tolist() == [[2, 10, 18]]


@pytest.mark.parametrize("limit", [0, W.nbytes - 1])
def test_nothing_is_folded_unasked_or_past_the_limit(limit):
    assert ops_of(open_with(folding(limit), TRANSPOSED)) == ["Transpose", "Add", "MatMul"]


def test_a_backend_that_is_never_asked_has_nothing_folded():
    session = open_with(folding(100), TRANSPOSED, ["CpuRef", "Folding"], strict=True)
    assert ops_of(session) == ["Transpose", "Add", "MatMul"]


def test_fixed_shapes_fold_with_their_arithmetic():
    layers = "s = Shape(x)  rows = Gather(s, zero)  to = Concat <axis = 0> (back, rows)"
    session = open_with(folding(100), f"{layers}  y = Reshape(x, to)", dims={"N": 3})
    assert ops_of(session) == ["Reshape"]
    assert session.run({"x": W})["y"].tolist() == W.reshape(2, 3).tolist()


@pytest.mark.parametrize(
    "layer",
    [
        "q = QuantizeLinear(w, half)  c = DequantizeLinear(q, half)",
        "c = RandomNormalLike(w)",
        "c = Dropout(w, half, yes)",
        "c = tests.Folded(w)",
        "c = Gather(w, far)",
    ],
    ids=["quantization", "random", "dropout", "custom", "failing"],
)
def test_some_layers_are_never_folded(layer, give_cpu_ref):
    give_cpu_ref("Folded", lambda x: x)
    constants = "half = Constant <value_float = 0.5> ()  far = Constant <value_int = 9> ()"
    session = open_with(folding(1000), f"{constants}  {layer}  y = Neg(c)", domains=["tests"])
    assert len(session.placement) == layer.count("=") + 1


def test_bodies_are_folded_and_read_what_was_folded_outside():
    layers = """t = Transpose(w)  total = ReduceSum <keepdims = 0> (x)  c = Cast <to = 9> (total)
        y = If(c) <then_branch = first () => (float[] a) { n = Neg(t)  a = MatMul(x, n) },
            else_branch = second () => (float[] b) { b = Abs(t) }>"""
    session = open_with(folding(100), layers)
    assert ops_of(session) == ["ReduceSum", "Cast", "If", "MatMul"]
    assert session.run({"x": [[1, 1]]})["y"].tolist() == [[-1, -5, -9]]
    assert session.run({"x": [[0, 0]]})["y"].tolist() == W.T.tolist()


def test_a_hint_on_a_folded_layer_is_no_error_even_when_the_network_is_placed_anew(tmp_path):
    registry = registry_with(folding(100))
    text = f"(float[N, 2] x) => (float[] y) {{ {TRANSPOSED} }}"
    model = armnn.load_model(model_from(text, weights=NUMBERS))
    hints = {"turn": "CpuRef"}
    network = armnn.optimize(model, ["Folding", "CpuRef"], registry=registry, hints=hints)
    assert ops_of(network) == ["MatMul"]
    network.save(tmp_path / "saved.armnn")
    for where in (registry, None):
        session = armnn.Session(tmp_path / "saved.armnn", registry=where)
        assert session.run({"x": [[1, 1]]})["y"].tolist() == [[2, 10, 18]]


def test_a_chain_of_constants_holds_one_result_at_a_time():
    layers = " ".join(f"v{n + 1} = Neg(v{n})" for n in range(100))
    weights = {"v0": np.ones(2**18, np.float32)}
    graph = shaped_graph_of(
        armnn.load_model(model_from(f"() => (v100) {{ {layers} }}", weights=weights)), {}
    )
    tracemalloc.start()
    try:
        folded = fold_constants(graph, 2**20)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert (folded.nodes, list(folded.constants)) == ([], ["v100"])
    assert peak < 10 * 2**20


@pytest.mark.parametrize("seeds", [range(25), pytest.param(range(25, 300), marks=pytest.mark.slow)])
def test_random_graphs_keep_their_answers_and_have_the_shapes_that_were_told(seeds):
    registry, counts = registry_with(folding(2**20)), Counter()
    for seed in seeds:
        case = RandomGraph(0, seed).build()
        model, inputs = armnn.load_model(case.model), case.runs[0]
        sizes = (zip(t.shape or (), inputs[n].shape, strict=False) for n, t in model.inputs.items())
        dims = {name: size for pairs in sizes for name, size in pairs if isinstance(name, str)}
        dims = dict(list(dims.items())[seed % 2 :])
        told = [t for node in shaped_graph_of(model, dims).nodes for t in node.outputs if t]
        names = list(dict.fromkeys([*model.outputs, *(tensor.name for tensor in told)]))
        plain = armnn.Session(model, "CpuRef", outputs=names)
        try:
            expected = plain.run(inputs)
        except armnn.ExecutionError:  # not every run of the generator's is valid
            continue
        for tensor in told:
            assert shape_fits(np.shape(expected[tensor.name]), tensor.shape), (seed, tensor.name)
        folded = armnn.Session(model, "Folding", registry=registry, dims=dims)
        for name, value in folded.run(inputs).items():
            np.testing.assert_allclose(value, expected[name], 1e-4, 1e-5, err_msg=f"seed {seed}")
        counts.update(graphs=1, folded=len(folded.placement) < len(plain.placement))
    assert counts["graphs"] > 0.8 * len(seeds)
    assert counts["folded"] > 0.1 * len(seeds)


def test_an_exported_part_declares_its_inner_values_without_symbols():
    parts = []

    class Exporting(CpuRefBackend):
        id = "Exporting"

        def optimize_subgraph_view(self, subgraph):
            parts.append(subgraph.to_onnx())
            return super().optimize_subgraph_view(subgraph)

    open_with(Exporting, f"{HALVES}  r = Reshape(x, sizes)  y = Neg(r)", "Exporting", dims={"N": 4})
    open_with(Exporting, "r = Relu(x)  y = Neg(r)", "Exporting")
    for part, shape in zip(parts, [(4, 1, 2), (None, 2)], strict=True):
        onnx.checker.check_model(part, full_check=True)
        assert onnx.helper.make_tensor_value_info("r", 1, shape) in part.graph.value_info


def fussy(least):
    class Fussy(CpuRefBackend, least_part_layers=least):
        id = "Fussy"

        def get_layer_support(self):
            return self

        def is_layer_supported(self, layer):
            return armnn.Support.no("no") if layer.op == "Add" else armnn.Support.yes()

    return Fussy


PARTS = "[a] a = Neg(x)  [b] b = Add(a, a)  [c] c = Neg(b)  [d] y = Relu(c)"


@pytest.mark.parametrize(
    ("layers", "others", "hints", "kept"),
    [
        (PARTS, "CpuRef", {}, "cd"),
        (PARTS, "CpuRef", {"a": "Fussy"}, "acd"),
        (PARTS, "SampleDynamic", {}, "acd"),
        ("[a] y = Neg(x)", "CpuRef", {}, "a"),
    ],
    ids=["too small", "hinted", "no other takes it", "the whole model"],
)
def test_a_part_that_is_not_worth_a_transfer_moves_on(layers, others, hints, kept):
    session = open_with(fussy(2), layers, ["Fussy", others], hints=hints)
    assert "".join(p.layer for p in session.placement if p.backend == "Fussy") == kept
    if "a" not in kept:
        assert "not worth a transfer, with fewer than 2" in session.placement[0].declined["Fussy"]
    x = floats(-1, 2)[None]
    assert session.run({"x": x})["y"].tolist() == ([[0, 4]] if layers == PARTS else [[1, -2]])


@pytest.mark.parametrize("keyword", ["folding_limit", "least_part_layers"])
def test_a_limit_that_is_no_number_is_refused_where_it_is_written(keyword):
    with pytest.raises(armnn.InvalidArgumentError, match=f"{keyword} is a whole number"):
        type("Wrong", (armnn.Backend,), {}, **{keyword: "1 MB"})
