"""Which sessions are the engine's own, and which run on our backends."""

import gc
import weakref

import numpy as np
import onnx
import onnxruntime
import pytest
from onnxruntime.capi import onnxruntime_pybind11_state as errors

import armnn
from armnn import dropin, ort
from armnn.dropin.report import Report
from armnn.dropin.settings import COUNTERS_VARIABLE
from tests.support.models import floats, model_from, new_backend
from tests.support.opencl import require_opencl

CPU = "CPUExecutionProvider"
FEED = {"x": floats(1, -2)}
TEXT = "(float[n] x) => (y) { p = Mul(x, x) y = Neg(p) }"

Python = new_backend()
armnn.operation("Neg", target=Python.id)(lambda x: -x)
armnn.operation("Twice", target=Python.id, domain="com.acme")(lambda x: 2 * x)


@pytest.fixture(autouse=True)
def python_backend():
    """It comes after the engine."""
    with armnn.backend_registry().registered(Python.id, Python, priority=-100):
        yield
    dropin.configure()


@pytest.fixture
def report(tmp_path, monkeypatch):
    (tmp_path / "counters").mkdir()
    monkeypatch.setenv(COUNTERS_VARIABLE, str(tmp_path / "counters"))
    return lambda: Report(tmp_path / "counters").to_text()


def open_session(text=TEXT, options=None, **keywords):
    model = model_from(text, domains=["com.acme", "com.microsoft"])
    return ort.InferenceSession(model.SerializeToString(), options, **keywords)


def backends_of(session):
    """Return each layer's backend, or `None` for the engine's own session."""
    ours = session._armnn_router.session
    return ours and [placed.backend for placed in ours.placement]


def test_every_other_name_is_the_engines_own():
    ours = {"InferenceSession", "get_all_providers", "get_available_providers"}
    for name in {name for name in dir(onnxruntime) if not name.startswith("_")} - ours:
        assert getattr(ort, name) is getattr(onnxruntime, name)
    assert ort.__version__ == onnxruntime.__version__
    assert issubclass(ort.InferenceSession, onnxruntime.InferenceSession)


@pytest.mark.parametrize(
    ("keywords", "expected"),
    [
        ({}, None),
        ({"backends": "OnnxRuntime", "strict": True, "verify": False, "trust": True}, None),
        ({"options": {"OpenVino": {"threads": 1}}}, None),
        ({"backends": "SampleDynamic,OnnxRuntime"}, None),  # the first takes no layer
        ({"backends": "Missing,OnnxRuntime"}, None),
        ({"backends": [Python.id, "OnnxRuntime"]}, ["OnnxRuntime", Python.id]),
        ({"backends": "CpuRef"}, ["CpuRef"] * 2),
        ({"trust": False}, ["OnnxRuntime"] * 2),
        ({"fallback": True}, ["OnnxRuntime"] * 2),
        ({"verify": True}, ["OnnxRuntime"] * 2),
        ({"options": {"OnnxRuntime": {"threads": 1}}}, ["OnnxRuntime"] * 2),
    ],
)
def test_the_core_runs_a_model_only_if_it_has_something_to_do(keywords, expected):
    dropin.configure(**keywords)
    session = open_session("(float[n] x) => (y) { p = Tanh(x) y = Neg(p) }")
    assert backends_of(session) == expected
    np.testing.assert_allclose(session.run(None, FEED), [-np.tanh(FEED["x"])], rtol=1e-5)


def test_strict_refuses_a_missing_backend_behind_the_engine():
    dropin.configure(backends="OnnxRuntime,Missing", strict=True)
    with pytest.raises(errors.InvalidArgument, match="'Missing' is unknown"):
        open_session()


def test_trust_may_be_a_text_with_commas():
    trusted = []

    class Noting(new_backend(armnn.CompilerBackend)):
        def get_layer_support(self):
            trusted.append(self.trusted)
            return armnn.LayerSupport()

        compile = load = get_target = lambda self, *_: ""

    with armnn.backend_registry().registered(Noting.id, Noting):
        dropin.configure(backends=f"{Noting.id},CpuRef", trust=f"CpuRef,{Noting.id}")
        open_session()
    assert set(trusted) == {True}


def test_the_files_value_info_reaches_the_engine():
    text = """(float[B, S, 768] x, float[N] flat, int64[3] shape) => (float[B, S, 768] y)
        <float[B, S, 768] r, float[B, S, 768] a> {
        r = Reshape(flat, shape) a = Add(x, r) y = LayerNormalization<axis = -1>(a, g, b)
    }"""
    random = np.random.default_rng(0).random
    model = model_from(text, opset=20, weights={name: random(768, "f") for name in "gb"})
    feed = {"x": random((1, 8, 768), "f"), "flat": random(8 * 768, "f"), "shape": [1, 8, 768]}
    theirs, ours = (api.InferenceSession(model.SerializeToString()) for api in (onnxruntime, ort))
    np.testing.assert_array_equal(ours.run(None, feed), theirs.run(None, feed))


def test_an_operator_that_the_engine_lacks_goes_to_a_later_backend():
    session = open_session("(float[n] x) => (y) <float[n] t> { t = com.acme.Twice(x) y = Abs(t) }")
    assert backends_of(session) == [Python.id, "OnnxRuntime"]
    assert session.run(None, FEED)[0].tolist() == [2, 4]
    with pytest.raises(errors.Fail, match="not a registered function"):
        open_session("(float[n] x) => (y) { y = com.acme.Thrice(x) }")


def test_a_provider_list_may_name_backends(monkeypatch):
    assert ort.get_available_providers()[-1] == ort.get_all_providers()[-1] == CPU
    assert Python.id in ort.get_available_providers()
    session = open_session(providers=[Python.id, CPU])
    assert backends_of(session) == ["OnnxRuntime", Python.id]
    assert session.get_providers() == [Python.id, CPU]
    for providers, expected in [
        ([CPU, Python.id], None),
        (ort.get_available_providers(), None),
        ([("OpenVino", {"threads": 1})], ["OpenVino"] * 2),
        ([CPU], None),
    ]:
        session.set_providers(providers)
        assert backends_of(session) == expected
        assert session.run(None, FEED)[0].tolist() == [-1, -4]
    monkeypatch.setenv("ARMNN_BACKENDS", f"{Python.id},CpuRef")
    assert backends_of(open_session(providers=ort.get_available_providers())) == [
        "CpuRef",
        Python.id,
    ]


def test_a_backend_that_does_not_start_is_not_listed():
    def absent():
        raise armnn.BackendUnavailableError("no device")

    with armnn.backend_registry().registered("Absent", absent, priority=-100):
        session = open_session(providers=["Absent", Python.id, CPU])
    assert session.get_providers() == [Python.id, CPU]


def test_options_reach_the_engines_part_and_are_a_warning_for_the_others():
    text = "(float[n] x) => (y) { g = com.microsoft.Gelu(x) y = Neg(g) }"
    model = model_from(text, domains=["com.microsoft"]).SerializeToString()
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("optimization.enable_gelu_approximation", "1")
    options.intra_op_num_threads, options.enable_cpu_mem_arena = 1, False
    with pytest.warns(UserWarning, match=f"enable_gelu_approximation.*run on {Python.id}"):
        session = ort.InferenceSession(model, options, [Python.id])
    assert session._armnn_router._session_keywords()["options"] == {
        "OnnxRuntime": {
            "threads": 1,
            "session_options": {
                "enable_cpu_mem_arena": False,
                "optimization.enable_gelu_approximation": "1",
            },
        }
    }
    expected = onnxruntime.InferenceSession(model, options).run(None, FEED)
    np.testing.assert_array_equal(session.run(None, FEED), expected)


def test_the_engines_converter_keeps_its_disabled_optimizers(tmp_path):
    text = "(float[1, 16, 8, 8] x) => (y) { c = Conv(x, w) y = Neg(c) }"
    model = model_from(text, weights={"w": np.ones((16, 16, 3, 3), "f")}).SerializeToString()
    options = ort.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "m.ort")
    for providers in ([CPU], [Python.id, CPU]):
        ort.InferenceSession(model, options, providers, disabled_optimizers=["NchwcTransformer"])
        assert b"ReorderOutput" not in (tmp_path / "m.ort").read_bytes()


def test_what_goes_to_the_engine_shows_in_the_report(report, tmp_path):
    dropin.configure(backends=[Python.id, "OnnxRuntime"])
    options = ort.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "model.ort")
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
    open_session(options=options)
    assert ort.InferenceSession(tmp_path / "model.ort").run(None, FEED)[0].tolist() == [-1, -4]
    options = ort.SessionOptions()
    options.set_load_cancellation_flag(False)
    open_session(options=options).run(None, FEED)
    for words in (".ort format", "optimized_model_filepath", "set_load_cancellation_flag"):
        assert words in report()
    assert report().count("OnnxRuntime: the whole model, in the engine's own session") == 3


def test_every_kind_of_run_is_counted(report):
    for providers in ([CPU], [Python.id]):
        session, value = (
            open_session(providers=providers),
            ort.OrtValue.ortvalue_from_numpy(FEED["x"]),
        )
        session.run(None, FEED)
        session.run_with_ort_values(None, {"x": value})
        binding = session.io_binding()
        binding.bind_ortvalue_input("x", value)
        binding.bind_output("y")
        session.run_with_iobinding(binding)
    assert report().count(": 3 runs\n") == 2


def test_fallbacks_are_counted(report):
    def decline(x):
        raise armnn.RunDeclinedError("it is busy")

    backend = new_backend()
    armnn.operation("Neg", target=backend.id)(decline)
    with armnn.backend_registry().registered(backend.id, backend):
        for session in (open_session(), open_session()):
            session.run(None, FEED)
            session.run(None, FEED)
    assert f"  {backend.id} left a step to another 4 times: it is busy" in report()


def test_a_kernel_gets_the_engines_own_session():
    inner, backend = model_from("(float[n] x) => (y) { y = Neg(x) }"), new_backend()

    @armnn.operation("Neg", target=backend.id)
    def negate(x):
        return ort.InferenceSession(inner.SerializeToString()).run(None, {"x": x})[0]

    with armnn.backend_registry().registered(backend.id, backend):
        assert open_session().run(None, FEED)[0].tolist() == [-1, -4]


@pytest.mark.parametrize("providers", [[CPU], [Python.id]])
def test_a_session_is_freed_without_the_garbage_collector(providers):
    gc.disable()
    try:
        session = open_session(providers=providers)
        held = [weakref.ref(each) for each in (session, session._armnn_router.session) if each]
        del session
        assert not any(each() for each in held)
    finally:
        gc.enable()


@pytest.mark.parametrize(
    "backends", [["OpenVino", "CpuRef"], ["OnnxRuntime"], [Python.id, "CpuRef"]]
)
def test_a_saved_network_keeps_its_own_backends_and_trust(backends, tmp_path, caplog):
    network = armnn.optimize(armnn.load_model(model_from(TEXT)), backends)
    network.save(tmp_path / "m.armnn")
    options = ort.SessionOptions()
    options.intra_op_num_threads, options.enable_cpu_mem_arena = 1, False
    for keywords in ({}, {"strict": True}, {"backends": backends}):
        dropin.configure(**keywords)
        session = ort.InferenceSession(tmp_path / "m.armnn", options, [CPU])
        assert backends_of(session) == [placed.backend for placed in network.placement]
        assert session.run(None, FEED)[0].tolist() == [-1, -4]
    assert not caplog.records


def test_strict_refuses_a_saved_network_for_another_target(tmp_path, monkeypatch):
    armnn.optimize(armnn.load_model(model_from(TEXT)), "OnnxRuntime").save(tmp_path / "m.armnn")
    monkeypatch.setattr("armnn_backend_onnxruntime.saved.describe_target", lambda _: "elsewhere")
    dropin.configure(strict=True)
    with pytest.raises(errors.Fail, match=rf"(?s)(?=.*elsewhere)(?=.*{onnxruntime.__version__})"):
        ort.InferenceSession(tmp_path / "m.armnn")


def test_strict_refuses_a_saved_network_for_other_backends(tmp_path):
    armnn.optimize(armnn.load_model(model_from(TEXT)), "OnnxRuntime").save(tmp_path / "m.armnn")
    dropin.configure(backends="CpuRef", strict=True)
    with pytest.raises(Exception, match=r"OnnxRuntime.*CpuRef"):
        ort.InferenceSession(tmp_path / "m.armnn")


def test_a_wrong_kernel_is_corrected_by_the_default_check(default_check, report):
    wrong = new_backend()
    armnn.operation("Neg", target=wrong.id)(lambda x: x)
    with armnn.backend_registry().registered(wrong.id, wrong):
        assert open_session().run(None, FEED)[0].tolist() == [-1, -4]
    assert "1 run\n  OnnxRuntime: 2 layers" in report()
    assert f"{wrong.id} left a step" in report()


def test_a_model_whose_file_is_gone_still_reaches_the_engine_if_it_was_kept(tmp_path):
    onnx.save(model_from("(float x) => (y) { y = Neg(x) }"), tmp_path / "m.onnx")
    session = ort.InferenceSession(tmp_path / "m.onnx", providers=[Python.id])
    (tmp_path / "m.onnx").unlink()
    assert session.get_tuning_results() == []


@pytest.mark.parametrize("way", ["binding", "values"])
def test_a_result_that_is_fed_back_stays_on_its_device(way):
    require_opencl()
    dropin.configure(backends="OpenCl", import_enabled=False, profile=True)
    session = open_session("(float[2] x) => (y) { y = Add(x, x) }")
    state, binding = ort.OrtValue.ortvalue_from_numpy(FEED["x"]), session.io_binding()
    for _ in range(8):
        if way == "binding":
            binding.bind_ortvalue_input("x", state)
            binding.bind_output("y")
            session.run_with_iobinding(binding)
            (state,) = binding.get_outputs()
        else:
            (state,) = session.run_with_ort_values(None, {"x": state})
        assert (state.shape(), state.data_type()) == ([2], "tensor(float)")
    events = session._armnn_router.session.profile.events
    assert sum(event.kind == "transfer" for event in events) == 1

    dropin.configure()
    assert open_session().run(None, {"x": state})[0].tolist() == [-(2**16), -(2**18)]
    state.update_inplace(floats(3, 4))
    assert session.run(None, {"x": state})[0].tolist() == [6, 8]
