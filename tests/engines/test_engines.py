"""What both engines must show. Choose one with `-k OnnxRuntime` or `-k OpenVino`."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import pytest

import armnn
from armnn.testing import conformance_tests
from tests.support.models import floats, model_from, new_backend, registry_with
from tests.support.real_models import REAL_MODELS, onnxruntime_outputs, relative_error

LEAST_CASES_BY_ITSELF = {"OnnxRuntime": 1400, "OpenVino": 900}
TELEMETRY_SWITCHES = {
    "OnnxRuntime": ("onnxruntime", "ORT_DISABLE_TELEMETRY"),
    "OpenVino": ("openvino", "OPENVINO_TELEMETRY_OPTOUT"),
}

pytestmark = pytest.mark.parametrize("engine", list(LEAST_CASES_BY_ITSELF))


def share_of(engine, session):
    return np.mean([placed.backend == engine for placed in session.placement])


def test_node_suite(engine, pytestconfig):
    walk = subprocess.run(
        [sys.executable, "-m", "tests.engines.walk_node_suite", engine],
        cwd=pytestconfig.rootpath,
        capture_output=True,
        text=True,
    )
    assert walk.returncode == 0, f"the process ended after:\n{walk.stderr[-1500:]}"
    outcomes = [json.loads(line) for line in walk.stdout.splitlines()]
    passed = [outcome for outcome in outcomes if outcome["failure"] is None]
    by_itself = sum(outcome["by_itself"] for outcome in passed)
    print(f"{engine}: {len(passed)} of {len(outcomes)} pass, {by_itself} on the engine alone")

    assert len(outcomes) >= 1970
    assert {o["name"]: o["wrong"] for o in outcomes if o["wrong"]} == {}
    assert len(passed) >= 0.97 * len(outcomes), [o["name"] for o in outcomes if o["failure"]]
    assert by_itself >= LEAST_CASES_BY_ITSELF[engine]


def test_conformance(engine, tmp_path):
    operators = ["Add", "Conv", "Div", "Gather", "MatMul", "ReduceMean", "Reshape", "Softmax"]
    conformance_tests(engine, operators=operators, generated=4, jobs=1)(tmp_path)


@pytest.mark.slow
def test_conformance_in_depth(engine, tmp_path):
    conformance_tests(engine, seed=1)(tmp_path)


@cache
def direct_outputs(name):
    return onnxruntime_outputs(REAL_MODELS[name], REAL_MODELS[name].inputs())


@pytest.mark.parametrize("name", ["resnet18", "minilm", "piper"])
def test_a_real_model_agrees_with_onnx_runtime(engine, name):
    model = REAL_MODELS[name]
    with armnn.Session(model.path(), [engine, "CpuRef"], strict=True) as session:
        outputs = session.run(model.inputs())
    assert share_of(engine, session) > 0.95
    assert list(outputs) == list(direct_outputs(name))
    for key, expected in direct_outputs(name).items():
        assert relative_error(outputs[key], expected) < 1e-4


def test_the_quantized_model_is_nearer_to_onnx_runtime_than_to_the_float_model(engine):
    """Each layer rounds to 8 bits anew, so a last-digit difference can grow to a whole step.

    Two right answers then differ by rounding noise, and less than quantization itself costs.
    """
    model = REAL_MODELS["minilm-quantized"]
    with armnn.Session(model.path(), [engine, "CpuRef"], strict=True) as session:
        (output,) = session.run(model.inputs()).values()
    (quantized,) = direct_outputs("minilm-quantized").values()
    (exact,) = direct_outputs("minilm").values()
    cost_of_quantization = relative_error(quantized, exact)
    assert share_of(engine, session) > 0.5
    assert relative_error(output, quantized) < cost_of_quantization
    assert relative_error(output, exact) < 1.2 * cost_of_quantization


def python_softmax():
    backend = new_backend()

    @armnn.operation("Softmax", target=backend.id)
    def softmax(x, *, axis=-1):
        powers = np.exp(x - x.max(axis, keepdims=True))
        return powers / powers.sum(axis, keepdims=True)

    return backend


def test_minilm_with_its_softmax_layers_in_python(engine):
    model, backend = REAL_MODELS["minilm"], python_softmax()
    listed = [backend.id, engine, "CpuRef"]
    with armnn.Session(model.path(), listed, registry=registry_with(backend)) as session:
        outputs = session.run(model.inputs())
    assert [p.op for p in session.placement if p.backend == backend.id] == ["Softmax"] * 6
    assert share_of(engine, session) > 0.95
    assert {transfer.kind for transfer in session.transfers} == {"direct"}
    for key, expected in direct_outputs("minilm").items():
        assert relative_error(outputs[key], expected) < 1e-4


def test_eight_threads_with_differing_shapes_each_get_their_own_answer(engine):
    rng = np.random.default_rng(0)
    w = rng.standard_normal((64, 64), np.float32) / 8
    text = """(float[n, 64] x) => (float[n, 64] y) {
        a = MatMul(x, w)
        b = Softmax(a)
        y = MatMul(b, w)
    }"""
    backend = python_softmax()
    model, listed = model_from(text, weights={"w": w}), [backend.id, engine]
    batches = [rng.standard_normal((1 + 37 * n, 64), np.float32) for n in range(8)]

    with armnn.Session(model, listed, registry=registry_with(backend)) as session:

        def run_many(x):
            return [session.run({"x": x + n % 3})["y"] for n in range(40)]

        with ThreadPoolExecutor(8) as pool:
            answers = list(pool.map(run_many, batches))

    for x, ys in zip(batches, answers, strict=True):
        for n, y in enumerate(ys):
            powers = np.exp((x + n % 3) @ w)
            expected = powers / powers.sum(-1, keepdims=True) @ w
            np.testing.assert_allclose(y, expected, rtol=1e-3, atol=1e-5)


def test_an_if_runs_whole_and_reads_outer_values(engine):
    text = """(bool c, float[2] x) => (float[2] y) {
        a = Relu(x)
        y = If(c) <
            then_branch = t () => (float[2] sum) { sum = Add(a, w) },
            else_branch = e () => (float[2] product) { product = Mul(x, w) }
        >
    }"""
    with armnn.Session(model_from(text, weights={"w": floats(10, 20)}), [engine]) as session:
        assert session.run({"c": True, "x": floats(-1, 2)})["y"].tolist() == [10, 22]
        assert session.run({"c": False, "x": floats(-1, 2)})["y"].tolist() == [-10, 40]


def test_a_loop_runs_whole(engine):
    text = """(float[2] x, float[2] step) => (float[2] y, float[3, 2] all) {
        y, all = Loop(count, go, x) <
            body = b (int64 i, bool going, float[2] old) => (bool on, float[2] new, float[2] each) {
                on = Identity(going)
                new = Add(old, step)
                each = Neg(new)
            }
        >
    }"""
    model = model_from(text, weights={"count": np.int64(3), "go": True})
    with armnn.Session(model, [engine]) as session:
        outputs = session.run({"x": floats(0, 1), "step": floats(1, 10)})
    assert outputs["y"].tolist() == [3, 31]
    assert outputs["all"].tolist() == [[-1, -11], [-2, -21], [-3, -31]]


def test_a_scan_gives_the_right_answer(engine):
    text = """(float[2] start, float[3, 2] x) => (float[2] total, float[3, 2] sums) {
        total, sums = Scan(start, x) <
            num_scan_inputs = 1,
            body = b (float[2] old, float[2] row) => (float[2] new, float[2] each) {
                new = Add(old, row)
                each = Identity(new)
            }
        >
    }"""
    x = np.arange(6, dtype=np.float32).reshape(3, 2)
    with armnn.Session(model_from(text), [engine, "CpuRef"], strict=True) as session:
        outputs = session.run({"start": floats(0, 0), "x": x})
    assert outputs["total"].tolist() == x.sum(0).tolist()
    assert outputs["sums"].tolist() == x.cumsum(0).tolist()


def test_an_unknown_operator_in_a_body_is_declined_with_its_name(engine):
    text = """(bool c, float[2] x) => (float[2] y) {
        y = If(c) <
            then_branch = t () => (float[2] a) { a = nobody.Frobnicate(x) },
            else_branch = e () => (float[2] b) { b = Neg(x) }
        >
    }"""
    with pytest.raises(armnn.UnsupportedLayerError, match=f"{engine}: .*Frobnicate"):
        armnn.Session(model_from(text, domains=["nobody"]), [engine])


def test_inputs_may_be_strided_or_read_only_and_outputs_are_the_callers(engine):
    model = model_from("(float[3] x) => (float[3] y) { y = Neg(x) }")
    frozen = floats(1, 2, 3)
    frozen.flags.writeable = False
    with armnn.Session(model, [engine]) as session:
        first = session.run({"x": frozen})["y"]
        second = session.run({"x": floats(6, 0, 5, 0, 4)[::-2]})["y"]
        second += 1
        third = session.run({"x": np.broadcast_to(np.float32(7), 3)})["y"]
    assert [y.tolist() for y in (first, second, third)] == [[-1, -2, -3], [-3, -4, -5], [-7] * 3]


@pytest.mark.parametrize(
    ("type_name", "a", "b"),
    [
        ("int64", np.int64(2**40), np.int64(2**60 + 1)),
        ("double", np.float64(1), np.float64(2**-40)),
        ("uint8", np.uint8(200), np.uint8(200)),
    ],
)
def test_no_type_is_narrowed(engine, type_name, a, b):
    text = f"({type_name}[1] a, {type_name}[1] b) => ({type_name}[1] y) {{ y = Add(a, b) }}"
    inputs = {"a": np.array([a]), "b": np.array([b])}
    with armnn.Session(model_from(text), [engine, "CpuRef"], strict=True) as session:
        assert session.run(inputs)["y"] == inputs["a"] + inputs["b"]


def test_the_default_precision_is_full_float32(engine):
    x, w = np.random.default_rng(0).standard_normal((2, 128, 128), np.float32)
    text = "(float[128, 128] x) => (float[128, 128] y) { y = MatMul(x, w) }"
    with armnn.Session(model_from(text, weights={"w": w}), [engine]) as session:
        assert relative_error(session.run({"x": x})["y"], x.astype(np.float64) @ w) < 1e-6


def test_the_engine_is_imported_on_first_use_and_after_its_telemetry_is_off(engine):
    module, switch = TELEMETRY_SWITCHES[engine]
    # The finder ends the process at the import, so the engine never starts without its switch.
    script = f"""
import os, sys
import armnn

class Watch:
    def find_spec(self, name, path, target=None):
        if name == {module!r}:
            print("imported with", os.environ.get({switch!r}), flush=True)
            os._exit(0)

sys.meta_path.insert(0, Watch())
print(armnn.load_dynamic_backends(only=[{engine!r}], isolate="never").loaded, flush=True)
armnn.backend_registry().get_factory({engine!r})()
"""
    environment = {key: value for key, value in os.environ.items() if key != switch}
    child = subprocess.run(
        [sys.executable, "-c", script], env=environment, capture_output=True, text=True
    )
    assert child.stdout.splitlines() == [f"({engine!r},)", "imported with 1"], child.stderr
