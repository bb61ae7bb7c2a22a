from functools import partial

import numpy as np
import onnx
import pytest
from onnx import helper

import armnn
from tests.kit.planted import Custom, Fusing, Planted
from tests.support.models import floats, model_from, new_backend
from tests.support.real_models import REAL_MODELS
from tests.verification.compilers import (
    editing_compiler,
    fuse_wrongly,
    long_chain,
    quantized_chain,
    scaling_quantizers,
)


@pytest.fixture
def compare(cli, tmp_path):
    """Run `armnn compare` on a backend class, with some of its planted faults switched on."""

    def run(model, backend, *arguments, fault=None, status=0):
        if isinstance(model, str):
            weights = {"w": floats(1, 2, 3, 4)}
            onnx.save(model_from(model, domains=["acme"], weights=weights), tmp_path / "model.onnx")
            model = tmp_path / "model.onnx"
        if fault:
            arguments += ("--option", f'{backend.id}.faults=["{fault}"]')
        with armnn.backend_registry().registered(backend.id, backend):
            return cli("compare", model, "--backends", backend.id, *arguments, status=status).output

    return run


def minilm_backend(erf):
    backend = new_backend()
    for op, kernel in {"Add": np.add, "Div": np.divide, "MatMul": np.matmul, "Erf": erf}.items():
        armnn.operation(op, target=backend.id, dtypes=["float32"])(kernel)
    return backend


def precise_erf(x):
    """Abramowitz and Stegun's formula 7.1.26, which is within 1.5e-7."""
    t = 1 / (1 + 0.3275911 * np.abs(x))
    series = np.polyval([1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592, 0], t)
    return (np.sign(x) * (1 - series * np.exp(-x * x))).astype(x.dtype)


@pytest.fixture
def minilm(tmp_path):
    np.savez(tmp_path / "inputs.npz", **REAL_MODELS["minilm"].inputs(batch=2, length=16))
    return REAL_MODELS["minilm"].path(), tmp_path / "inputs.npz"


def test_one_wrong_kernel_is_found_in_minilm(compare, minilm):
    path, inputs = minilm
    backend = minilm_backend(lambda x: np.tanh(1.12838 * x + 0.1009 * x**3))  # within 4e-4
    output = compare(path, backend, "-i", inputs, status=1)
    first_erf = next(node for node in onnx.load(path).graph.node if node.op_type == "Erf")
    assert f"The first that is wrong: layer {first_erf.name!r} (Erf) on {backend.id}." in output
    assert "by up to 0.0003" in output
    assert output.endswith(" 6 wrong.\n")  # one for each of its six blocks, and nothing after them


def test_minilm_with_right_kernels_has_nothing_wrong(compare, minilm):
    path, inputs = minilm
    assert compare(path, minilm_backend(precise_erf), "-i", inputs).endswith(" 0 wrong.\n")


CHAIN = "(float[4] x) => (float[4] y) { a = Abs(x) [culprit] b = Sub(a, w) y = Mul(b, w) }"


def test_layers_that_pass_an_error_on_are_not_blamed(compare):
    output = compare(CHAIN, Planted, fault="swapped operands", status=1)
    assert "layer 'culprit' (Sub) on Planted" in output
    assert "the output 'y' differs by up to" in output
    assert "3 compared, 1 wrong" in output


def test_a_stated_tolerance_replaces_the_operators_own(compare):
    assert "0 wrong" in compare(CHAIN, Planted, "--atol", 100, fault="swapped operands")


def test_a_fusion_is_found_in_a_long_compiled_part(compare, tmp_path):
    onnx.save(long_chain(49), tmp_path / "chain.onnx")
    output = compare(tmp_path / "chain.onnx", editing_compiler(fuse_wrongly), status=1)
    assert "The first that is wrong: the layers 'n49' (Sin), 'n50' (Abs) together" in output


def test_drift_is_told_from_a_fault(compare, tmp_path):
    model, inputs = quantized_chain()
    onnx.save(model, tmp_path / "chain.onnx")
    np.savez(tmp_path / "inputs.npz", **inputs)
    run = partial(compare, tmp_path / "chain.onnx")
    drifting = editing_compiler(scaling_quantizers(1 + 5e-5))
    assert "Drift, and no fault: the 24 layers" in run(drifting, "-i", tmp_path / "inputs.npz")
    faulty = editing_compiler(scaling_quantizers(1.02, "x3"))
    output = run(faulty, "-i", tmp_path / "inputs.npz", status=1)
    assert "The first that is wrong: layer 'q2' (QuantizeLinear)" in output


def test_layers_that_are_off_only_together_are_named_together(compare):
    model = """(float[4] x, float[4] z) => (float[4] a, float[4] b) {
        [one] a = Relu(x) [two] b = Relu(z)
    }"""
    output = compare(model, Fusing, fault="outputs in another order", status=1)
    assert "the layers 'one' (Relu), 'two' (Relu) together on Fusing" in output


def test_a_kernel_that_writes_to_its_input_is_found(compare):
    model = "(float[4] x) => (float[4] y) { a = Exp(x) [culprit] b = Neg(a) y = Add(a, b) }"
    output = compare(model, Planted, fault="overwritten input", status=1)
    assert "layer 'culprit' (Neg) on Planted.\n  its input 'a' has changed" in output


@pytest.mark.parametrize(("factor", "status"), [(-1, 0), (-2, 1)])
def test_the_steps_of_one_rewrite_are_judged_together(compare, factor, status):
    def split_sub(subgraph):
        for layer in subgraph:
            (a, b), (result,) = layer.inputs, layer.outputs
            nodes = [
                helper.make_node("Mul", [b.name, "factor"], ["negated"]),
                helper.make_node("Add", [a.name, "negated"], [result.name]),
            ]
            yield armnn.Rewrite([layer], nodes, {"factor": floats(factor)})

    backend = new_backend(get_optimizations=lambda self: [split_sub])
    for op, kernel in {"Add": np.add, "Mul": np.multiply, "Sub": np.subtract}.items():
        armnn.operation(op, target=backend.id)(kernel)
    model = "(float[4] x) => (float[4] y) { [split] y = Sub(x, w) }"
    output = compare(model, backend, status=status)
    assert f"1 compared, {status} wrong" in output
    assert ("layer 'split' (Sub)" in output) == bool(status)


def test_a_layer_that_raises_is_named(compare):
    model = "(float[4] x) => (float[4] y) { [culprit] y = Sqrt(x) }"
    output = compare(model, Planted, fault="wrong dtype", status=1)
    assert "The run ended early: Backend 'Planted' failed on layer 'culprit'" in output


def test_a_custom_operator_is_left_out_and_the_rest_compared(compare):
    backend = new_backend()
    armnn.operation("Twice", target=backend.id, domain="acme")(lambda x: x * 2)
    armnn.operation("Neg", target=backend.id)(np.negative)
    model = "(float[4] x) => (float[4] y) { a = Neg(x) [own] y = acme.Twice(a) }"
    output = compare(model, backend)
    assert "Not compared: layer 'own' (acme.Twice)" in output
    assert "1 compared, 0 wrong, 1 not compared" in output


def test_comparing_nothing_is_an_error(compare):
    assert "there is nothing to compare" in compare(CHAIN, Custom, status=1)


def test_an_unknown_backend_is_not_skipped(compare):
    assert "'Absent' is unknown" in compare(CHAIN, Planted, "-b", "Planted,Absent", status=1)
