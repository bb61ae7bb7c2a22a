"""The generated compiler on graphs of many layers."""

from importlib import import_module

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import TensorProto, helper, numpy_helper

import armnn
from armnn.tools.cli import main
from tests.support.models import floats, model_from, registry_with

UNARY, BINARY = ["Relu", "Sigmoid", "Tanh"], ["Add", "Sub", "Mul", "Div"]
UNCLAIMED = "Neg"
SHAPES = [(), (1,), (3,), (2, 1), (2, 3)]


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    folder = tmp_path_factory.mktemp("compiler")
    CliRunner().invoke(main, ["new", "Fusing", "--kind", "compiler", "--output-dir", str(folder)])
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder / "armnn-backend-fusing" / "src")
        return registry_with(import_module("armnn_backend_fusing.backend").FusingBackend)


def run_fused(model, inputs, registry):
    """Return the outputs, and the number of layers in each of the backend's workloads."""
    with armnn.Session(model, ["Fusing", "CpuRef"], registry=registry, profile=True) as session:
        outputs = session.run(inputs)
        events = session.profile.events
    return outputs, [len(event.layers) for event in events if event.backend == "Fusing"]


@st.composite
def graphs(draw):
    """Draw a graph with forks, dead layers, constants and broadcasting, and inputs for it."""
    random = np.random.default_rng(draw(st.integers(0, 100)))
    values = {
        name: np.asarray(random.uniform(-2, 2, draw(st.sampled_from(SHAPES))), np.float32)
        for name in ("a", "b", "constant")
    }
    shapes = {name: value.shape for name, value in values.items()}
    nodes = []
    for number in range(draw(st.integers(1, 10))):
        op = draw(st.sampled_from([*UNARY, *BINARY, UNCLAIMED]))
        operands = [draw(st.sampled_from(list(shapes))) for _ in range(1 + (op in BINARY))]
        shapes[f"t{number}"] = np.broadcast_shapes(*(shapes[name] for name in operands))
        nodes.append(helper.make_node(op, operands, [f"t{number}"]))
    made = st.sampled_from([node.output[0] for node in nodes])
    outputs = draw(st.lists(made, min_size=1, max_size=3, unique=True))

    def declared(names):
        return [helper.make_tensor_value_info(n, TensorProto.FLOAT, shapes[n]) for n in names]

    constant = numpy_helper.from_array(values.pop("constant"), "constant")
    graph = helper.make_graph(nodes, "drawn", declared(values), declared(outputs), [constant])
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), values


@settings(max_examples=60)
@given(graphs())
def test_any_graph_agrees_with_the_reference(registry, graph):
    model, inputs = graph
    with armnn.Session(model, ["CpuRef"]) as reference:
        expected = reference.run(inputs)
    with armnn.Session(model, ["Fusing", "CpuRef"], registry=registry) as session:
        outputs = session.run(inputs)
        assert all((p.backend == "Fusing") == (p.op != UNCLAIMED) for p in session.placement)
    for name, value in expected.items():
        np.testing.assert_allclose(outputs[name], value, rtol=1e-4, atol=1e-5, strict=True)


def test_strided_tensors_of_many_blocks_and_empty_ones(registry):
    model = model_from(
        "(float[n, m] x, float[m] b) => (float[n, m] y) { t = Sub(x, b) y = Relu(t) }"
    )
    large = np.random.default_rng(0).standard_normal((700, 600), np.float32)
    large[::7, ::5] = np.nan
    for x in (large.T[::-2], large[:0]):
        b = np.arange(x.shape[1], dtype=np.float32) / 700
        outputs, workloads = run_fused(model, {"x": x, "b": b}, registry)
        np.testing.assert_array_equal(outputs["y"], np.maximum(x - b, 0), strict=True)
        assert workloads == [2]


def test_a_chain_with_more_operands_than_numpy_takes_runs(registry):
    layers = " ".join(f"t{i + 1} = Add(t{i}, c{i})" for i in range(100))
    model = model_from(
        f"(float[1] t0) => (float[1] t100) {{ {layers} }}",
        weights={f"c{i}": floats(i) for i in range(100)},
    )
    outputs, workloads = run_fused(model, {"t0": floats(0)}, registry)
    assert outputs["t100"].tolist() == [sum(range(100))]
    assert workloads == [100]


@pytest.mark.parametrize("name", ["1/0", "Add", "arr_0", 'a "b"\n'])
def test_any_name_in_a_model_will_do(registry, name):
    model = model_from("(float[1] x) => (float[1] y) { t = Add(x, x) y = Mul(t, x) }")
    first, second = model.graph.node
    first.name = first.output[0] = second.input[0] = name
    outputs, workloads = run_fused(model, {"x": floats(3)}, registry)
    assert outputs["y"].tolist() == [18]
    assert workloads == [2]
