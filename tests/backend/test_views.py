"""What a backend sees of a model."""

import subprocess
import sys

import numpy as np
import onnx
import pytest

import armnn
from tests.support.backends import Claims
from tests.support.models import model_from, new_backend, registry_with

WEIGHT = np.arange(1024, dtype=np.float32).reshape(32, 32)


def whole_subgraph(model):
    seen = []

    def keep(self, subgraph):
        seen.append(subgraph)
        return armnn.OptimizationViews().leave_untouched(subgraph)

    support = Claims("MatMul", "Mul", "Add", "If")
    backend = new_backend(get_layer_support=lambda self: support, optimize_subgraph_view=keep)
    armnn.optimize(armnn.load_model(model), backend.id, registry=registry_with(backend))
    (subgraph,) = seen
    return subgraph


@pytest.fixture
def subgraph():
    text = """(float[N, 32] x) => (float[N, 32] y) {
        k = Constant <value = float {2}> ()
        [product] p = MatMul(x, w)
        [scale] s = Mul(p, k)
        [sum] y = Add(p, s) }"""
    return whole_subgraph(model_from(text, weights={"w": WEIGHT}))


def test_a_layer_shows_its_constants_and_neighbours(subgraph):
    product, scale, total = subgraph
    assert product.inputs[0] == armnn.TensorInfo("x", np.dtype("float32"), ("N", 32))
    assert product.constant(0) is None
    assert product.constant(5) is None
    assert np.array_equal(product.constant(1), WEIGHT)
    assert not scale.constant(1).flags.writeable
    assert product.consumers == (scale, total)
    assert total.producers == (product, scale)
    assert scale.producers[1] is None


def test_a_part_has_its_own_inputs_and_outputs(subgraph):
    product, scale, total = subgraph
    part = subgraph.select([scale, product])
    assert part.layers == (product, scale)
    assert [tensor.name for tensor in part.inputs] == ["x"]
    assert [tensor.name for tensor in part.outputs] == ["p", "s"]
    assert set(part.constants) == {"w", "k"}
    with pytest.raises(armnn.InvalidArgumentError, match="not in this subgraph"):
        part.select([total])


def test_a_subgraph_becomes_a_model_in_each_form(subgraph, tmp_path):
    x = np.ones((2, 32), np.float32)
    inline = subgraph.to_onnx()
    onnx.checker.check_model(inline, full_check=True)
    subgraph.save(tmp_path / "part.onnx")
    as_inputs = subgraph.to_onnx(weights="inputs")
    assert subgraph.to_onnx(weights="external").ByteSize() < WEIGHT.nbytes
    assert (tmp_path / "part.onnx.data").stat().st_size == WEIGHT.nbytes
    for model, extra in [(inline, {}), (tmp_path / "part.onnx", {}), (as_inputs, {"w": WEIGHT})]:
        with armnn.Session(model, "CpuRef") as session:
            assert np.array_equal(session.run({"x": x, **extra})["y"], 3 * x @ WEIGHT)


def test_a_body_shows_what_it_takes_from_outside():
    text = """(bool c, float[32, 32] a, float[32, 32] unread) => (float[32, 32] y) {
        y = If(c) <
            then_branch = then () => (float[32, 32] t) { t = Add(a, w) },
            else_branch = else () => (float[32, 32] e) { e = Neg(w) }> }"""
    subgraph = whole_subgraph(model_from(text, weights={"w": WEIGHT}))
    (branch,) = subgraph
    assert [tensor.name for tensor in branch.captured] == ["a"]
    assert [tensor.name for tensor in subgraph.inputs] == ["c", "a"]
    assert [tensor.name for tensor in branch.bodies["else_branch"].inputs] == ["a"]
    assert np.array_equal(branch.bodies["then_branch"].layers[0].constant(1), WEIGHT)
    onnx.checker.check_model(subgraph.to_onnx(), full_check=True)


def test_the_interface_is_imported_without_onnx():
    code = "import sys, armnn; armnn.Backend, armnn.Layer; sys.exit('onnx' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
