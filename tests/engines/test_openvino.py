"""OpenVino's claims, options and resources. What it shares with OnnxRuntime is in test_engines."""

import gc
import os
import subprocess
import sys
import weakref
from functools import partial

import numpy as np
import onnx
import psutil
import pytest

import armnn
import armnn_backend_openvino
from tests.support.models import floats, model_from
from tests.support.real_models import REAL_MODELS, relative_error

BOTH = ["OpenVino", "CpuRef"]
NEGATION = "(float[2] x) => (float[2] y) { y = Neg(x) }"


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("(float[2] x) => (y) { y = Hardmax(x) }", "Hardmax is not among the operators"),
        ("(double[2] x) => (y) { y = Sin(x) }", "computes in float32, and 'x' is float64"),
        ("(uint8[2] x) => (y) { y = Div(x, x) }", "float32, int32, int64, and 'x' is uint8"),
        ("(float[0] x) => (y) { y = Sin(x) }", "empty tensors, such as 'x'"),
        ("(float[] x) => (y) { y = Sin(x) }", "unknown rank, as 'x' is"),
        ("(int64[1] x) => (y) { y = Add(x, wide) }", "'wide' holds other values"),
        ("(float[2] x, int64[1] n) => (y) { y = Tile(x, n) }", "input 1 of Tile to be a constant"),
        (
            "(float[n, 2] x, float[2] g) => (y) { y = LayerNormalization<axis = 0>(x, g) }",
            "does not broadcast the scale",
        ),
        ("(float[2] x) => (y) { y = Pad(x, negative) }", "negative Pad"),
        (
            "(float[1, 1, 5] x) => (y) { y = MaxPool<kernel_shape = [2], ceil_mode = 1>(x) }",
            "MaxPool with ceil_mode=1",
        ),
        (
            """(bool c, float[2] x) => (y) { y = If(c) <
                then_branch = t () => (float[2] a) { a = Neg(x) },
                else_branch = e () => (float[2] b) { b = Hardmax(x) }
            > }""",
            "its else_branch holds the layer 'Hardmax_0' (Hardmax): Hardmax is not among",
        ),
    ],
)
def test_a_refusal_says_why(text, reason):
    weights = {"wide": np.int64([2**40]), "negative": np.int64([-1, 0])}
    placed, *_ = armnn.Session(model_from(text, weights=weights), BOTH).placement
    assert placed.backend == "CpuRef"
    assert reason in placed.declined["OpenVino"]


def test_only_the_layer_that_fails_to_compile_goes_to_the_next_backend():
    text = """(float[1, 1, 1, 1, 1] x) => (float[1, 2, 1, 1, 1] y) {
        a = Neg(x)  b = Abs(a)  c = Sqrt(b)  d = Neg(c)  e = Relu(c)
        wide = Resize(e, "", scales)
        y = Sub(wide, d)
    }"""
    model = model_from(text, weights={"scales": floats(1, 2, 1, 1, 1)})
    with armnn.Session(model, BOTH, profile=True) as session:
        assert session.run({"x": np.full((1,) * 5, 4, np.float32)})["y"].ravel().tolist() == [4, 4]
    (failed,) = (placed for placed in session.placement if placed.backend == "CpuRef")
    assert failed.op == "Resize"
    assert "it failed to compile" in failed.declined["OpenVino"]
    assert "spatial dimensions" in failed.declined["OpenVino"]
    assert sum(event.backend == "OpenVino" for event in session.profile.events) == 2


@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize(("op", "gates"), [("GRU", 3), ("LSTM", 4)])
def test_a_recurrent_layer_agrees_with_cpuref(op, gates, direction):
    draw = partial(np.random.default_rng(0).standard_normal, dtype=np.float32)
    ways = 2 if direction == "bidirectional" else 1
    weights = {
        "w": draw((ways, gates * 4, 3)),
        "r": draw((ways, gates * 4, 4)),
        "b": draw((ways, gates * 8)),
    }
    text = f"""(float[t, 2, 3] x, float[{ways}, 2, 4] h) => (y, last) {{
        y, last = {op}<hidden_size = 4, direction = "{direction}">(x, w, r, b, "", h)
    }}"""
    model, inputs = (
        model_from(text, weights=weights),
        {"x": draw((5, 2, 3)), "h": draw((ways, 2, 4))},
    )
    session = armnn.Session(model, ["OpenVino"])
    outputs = session.run(inputs)
    for name, expected in armnn.Session(model, ["CpuRef"]).run(inputs).items():
        assert relative_error(outputs[name], expected) < 1e-5
    assert not session.fallbacks


@pytest.mark.slow
@pytest.mark.parametrize("name", REAL_MODELS)
def test_a_real_model_is_one_call_that_never_needs_cpuref(name):
    model = REAL_MODELS[name]
    with armnn.Session(model.path(), ["OpenVino"], profile=True) as session:
        session.run(model.inputs())
    assert len(session.profile.events) == 1
    assert not session.fallbacks


@pytest.fixture
def compiled_models(monkeypatch):
    import openvino

    compile_model, compiled = openvino.Core.compile_model, []

    def recording(*arguments):
        compiled.append(compile_model(*arguments))
        return compiled[-1]

    monkeypatch.setattr(openvino.Core, "compile_model", recording)
    return compiled


def test_the_number_of_threads_reaches_the_engine(compiled_models):
    for threads in (1, 2):
        armnn.Session(model_from(NEGATION), BOTH, options={"OpenVino": {"threads": threads}})
    one, two, *on_one_core = compiled_models
    assert int(one.get_property("NUM_STREAMS")) == 0  # the calling thread does all the work
    assert two.get_property("INFERENCE_NUM_THREADS") == (1 if on_one_core else 2)


def test_reduced_precision_is_what_the_engine_would_choose(compiled_models):
    import openvino

    x, w = np.random.default_rng(0).standard_normal((2, 64, 64), np.float32)
    model = model_from("(float[64, 64] x) => (y) { y = MatMul(x, w) }", weights={"w": w})
    session = armnn.Session(model, ["OpenVino"], options={"OpenVino": {"precision": "reduced"}})
    assert relative_error(session.run({"x": x})["y"], x @ w) < 1e-2
    key = "INFERENCE_PRECISION_HINT"
    assert compiled_models[0].get_property(key) == openvino.Core().get_property("CPU", key)


@pytest.mark.parametrize(
    ("key", "value"),
    [("threads", -1), ("threads", "2"), ("device", "cpu"), ("device", 0), ("precision", "int4")],
)
def test_a_bad_option_is_named(key, value):
    with pytest.raises(armnn.InvalidArgumentError, match=f"{key!r} of OpenVino .* not {value!r}"):
        armnn.Session(model_from(NEGATION), BOTH, options={"OpenVino": {key: value}})


def test_an_npu_needs_reduced_precision_and_says_so(monkeypatch, caplog):
    import openvino

    compile_model, asked = openvino.Core.compile_model, []

    def on_the_cpu(core, model, device, config):
        asked.append((device, config.get("INFERENCE_PRECISION_HINT")))
        return compile_model(core, model, "CPU", config)

    monkeypatch.setattr(openvino.Core, "compile_model", on_the_cpu)
    monkeypatch.setattr(openvino.Core, "available_devices", ["CPU", "NPU"])
    monkeypatch.setattr(openvino.Core, "get_property", lambda *_: "none")
    for precision, backend in [("float32", "CpuRef"), ("reduced", "OpenVino")]:
        options = {"OpenVino": {"device": "NPU", "precision": precision}}
        session = armnn.Session(model_from(NEGATION), BOTH, options=options)
        assert session.placement[0].backend == backend
    assert "NPU computes in float16 at best" in caplog.text
    assert asked == [("NPU", None)]


def test_without_its_device_the_backend_is_skipped(caplog):
    options = {"OpenVino": {"device": "GPU.99"}}
    session = armnn.Session(model_from(NEGATION), BOTH, options=options)
    assert session.placement[0].backend == "CpuRef"
    assert "OpenVINO finds no device 'GPU.99', only CPU" in caplog.text


@pytest.mark.parametrize("size", ["2", "n"])
def test_outputs_outlive_later_runs_and_the_session(size):
    text = f"(float[{size}] x) => (y, z, same) {{ y = Neg(x)  z = Neg(x)  same = Identity(x) }}"
    with armnn.Session(model_from(text), ["OpenVino"]) as session:
        runs = [session.run({"x": floats(n, n)}) for n in range(4)]
    del session
    gc.collect()
    for n, outputs in enumerate(runs):
        assert [y.tolist() for y in outputs.values()] == [[-n, -n], [-n, -n], [n, n]]


def test_it_keeps_no_layer_and_so_no_weights_of_other_backends(monkeypatch):
    backend_class = type(armnn_backend_openvino.backend_factory())
    compile_subgraph, seen = backend_class.compile_and_load, []

    def watching(self, subgraph):
        seen.extend(map(weakref.ref, (subgraph, *subgraph)))
        return compile_subgraph(self, subgraph)

    monkeypatch.setattr(backend_class, "compile_and_load", watching)
    session = armnn.Session(model_from(NEGATION), ["OpenVino"])
    gc.collect()
    assert [reference() for reference in seen] == [None, None]
    assert session.run({"x": floats(1, 2)})["y"].tolist() == [-1, -2]


@pytest.mark.slow
def test_a_model_over_2_gib_runs_and_its_weights_are_held_once(tmp_path):
    rows, columns = 2**20 + 2**16, 512
    with (tmp_path / "table").open("wb") as file:
        file.seek((rows - 1) * columns * 4)
        file.write(np.full(columns, 3, np.float32).tobytes())
    model = model_from("(int64[2] i) => (y) { rows = Gather(table, i)  y = Add(rows, rows) }")
    table = model.graph.initializer.add(name="table", dims=[rows, columns])
    table.data_type, table.data_location = onnx.TensorProto.FLOAT, onnx.TensorProto.EXTERNAL
    table.external_data.add(key="location", value="table")
    onnx.save(model, tmp_path / "model.onnx")

    before = psutil.Process().memory_info().rss
    with armnn.Session(tmp_path / "model.onnx", ["OpenVino"]) as session:
        y = session.run({"i": np.int64([0, rows - 1])})["y"]
        grown = psutil.Process().memory_info().rss - before
    assert y.tolist() == [[0] * columns, [6] * columns]
    assert grown < 1.25 * rows * columns * 4


def test_telemetry_is_off_outside_ci_too(tmp_path):
    script = """
from openvino_telemetry import Telemetry
from openvino_telemetry.utils.sender import TelemetrySender
import armnn_backend_openvino

sent = []
TelemetrySender.send = lambda *message: sent.append(message)  # nothing can leave the process
armnn_backend_openvino.backend_factory()
print(Telemetry().backend.app_name, Telemetry().consent, len(sent))
"""
    silencers = ("CI", "TF_BUILD", "JENKINS_URL", "OPENVINO_TELEMETRY_OPTOUT")
    environment = {key: value for key, value in os.environ.items() if key not in silencers}
    child = subprocess.run(
        [sys.executable, "-c", script],
        env=environment | {"HOME": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert child.stdout.split() == ["OpenVINO", "False", "0"], child.stderr
    assert not any(tmp_path.iterdir())  # no client id is written


def test_int64_that_is_a_long_long_to_numpy_runs_on_the_engine():
    model = model_from("(int64[2] x) => (int64[2] y) { y = Add(x, x) }")
    with armnn.Session(model, ["OpenVino"]) as session:
        for _ in range(2):
            assert session.run({"x": np.array([1, 2], np.longlong)})["y"].tolist() == [2, 4]
        assert session.fallbacks == ()
