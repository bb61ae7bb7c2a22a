"""A test that takes `api` runs on the real `onnxruntime` too, so that it states its behaviour."""

import json
import queue
import threading
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnxruntime.capi import onnxruntime_pybind11_state as errors

import armnn
from armnn import ort
from tests.support.models import floats, model_from, new_backend

X = floats([1, -2], [3, 4])


def scaled(overridable=False):
    """`y = x * w` and `z = -y`."""
    also = ", float[2] w" * overridable
    text = f"(float[n, 2] x{also}) => (float[n, 2] y, float[n, 2] z) {{ y = Mul(x, w) z = Neg(y) }}"
    return model_from(text, weights={"w": floats(2, 3)})


def open_session(api, model=None, options=None, **keywords):
    return api.InferenceSession((model or scaled()).SerializeToString(), options, **keywords)


def backends_of(session):
    return [placed.backend for placed in session._runner.session.placement]


@pytest.fixture(params=["onnxruntime", "OnnxRuntime", "CpuRef"])
def api(request, monkeypatch):
    monkeypatch.setenv("ARMNN_BACKENDS", request.param)
    return onnxruntime if request.param == "onnxruntime" else ort


@pytest.fixture
def negating():
    """The id of a registered backend that runs `Neg` alone."""
    backend = new_backend()
    armnn.operation("Neg", target=backend.id)(lambda x: -x)
    with armnn.backend_registry().registered(backend.id, backend):
        yield backend.id


def test_run_returns_a_list_in_the_order_asked(api):
    session, y = open_session(api), X * [2, 3]
    for names, expected in [(None, [y, -y]), ([], [y, -y]), (("z", "y", "z"), [-y, y, -y])]:
        results = session.run(names, {"x": X})
        assert type(results) is list
        np.testing.assert_array_equal(results, expected)
    np.testing.assert_array_equal(session.run(["y"], {"x": X.tolist()}), [y])


def test_the_getters(api, tmp_path):
    text = """(float[n, ?, 2] x, string[1] s, seq(double[1]) q, float[1] w, float[1, 2] p)
        => (y, string[1] t, seq(double[1]) r, seq(map(int64, float)) m) {
        y = Mul(x, w) t = Identity(s) r = Identity(q)
        m = ai.onnx.ml.ZipMap<classlabels_int64s = [1, 2]>(p)
    }"""
    model = model_from(text, weights={"w": floats(1)}, domains=["ai.onnx.ml"])
    model.producer_name, model.doc_string, model.domain = "maker", "about", "org"
    model.model_version, model.graph.doc_string = 3, "on the graph"
    model.metadata_props.add(key="labels", value="a\nb")
    onnx.save(model, path := tmp_path / "model.onnx")
    session = api.InferenceSession(path)

    def described(arguments):
        return [(argument.name, argument.type, argument.shape) for argument in arguments]

    assert described(session.get_inputs()) == [
        ("x", "tensor(float)", ["n", None, 2]),
        ("s", "tensor(string)", [1]),
        ("q", "seq(tensor(double))", []),
        ("p", "tensor(float)", [1, 2]),
    ]
    assert described(session.get_outputs()) == [
        ("y", "tensor(float)", ["n", None, 2]),
        ("t", "tensor(string)", [1]),
        ("r", "seq(tensor(double))", []),
        ("m", "seq(map(int64,tensor(float)))", []),
    ]
    assert described(session.get_overridable_initializers()) == [("w", "tensor(float)", [1])]
    meta = session.get_modelmeta()
    assert (meta.producer_name, meta.description, meta.domain) == ("maker", "about", "org")
    assert (meta.version, meta.graph_name, meta.graph_description) == (3, "g", "on the graph")
    assert meta.custom_metadata_map == {"labels": "a\nb"}
    assert session.get_providers() == ["CPUExecutionProvider"]
    assert session._model_path == str(path)
    feed = {"x": X[None], "s": np.array(["é"]), "q": [np.ones(1)], "p": floats([0.25, 0.75])}
    _, t, r, m = session.run(None, feed)
    assert (t.tolist(), r[0].tolist(), m) == (["é"], [1], [{1: 0.25, 2: 0.75}])


@pytest.mark.parametrize(
    ("names", "feed", "error"),
    [
        (None, {}, ValueError),
        (None, {"x": X, "other": X}, errors.InvalidArgument),
        (None, {"x": X.astype(np.float64)}, errors.InvalidArgument),
        (None, {"x": X[0]}, errors.InvalidArgument),
        (["other"], {"x": X}, errors.InvalidArgument),
    ],
)
def test_a_bad_run_raises_the_engines_class(api, names, feed, error):
    with pytest.raises(error):
        open_session(api).run(names, feed)


def test_a_bad_model_raises_the_engines_class(api, tmp_path):
    with pytest.raises(errors.NoSuchFile):
        api.InferenceSession(tmp_path / "missing.onnx")
    with pytest.raises(errors.InvalidProtobuf):
        api.InferenceSession(b"no model at all")
    with pytest.raises(TypeError):
        api.InferenceSession(3)


@pytest.mark.parametrize("api", [onnxruntime, ort])
def test_a_kernels_error_keeps_its_class_and_text(api):
    model = model_from("(float[2] x, int64[1] i) => (y) { y = Gather(x, i) }")
    with pytest.raises(errors.InvalidArgument, match="out of data bounds"):
        open_session(api, model).run(None, {"x": X[0], "i": np.int64([5])})


def test_an_initializer_that_is_an_input_takes_a_new_value(api):
    session = open_session(api, scaled(overridable=True))
    for feed, w in [({}, [2, 3]), ({"w": floats(5, 7)}, [5, 7]), ({}, [2, 3])]:
        np.testing.assert_array_equal(session.run(["y"], {"x": X, **feed}), [X * w])


def test_one_symbol_may_have_two_sizes(api):
    text = "(float[n] a, float[n] b) => (y, s) { y = Concat<axis = 0>(a, b) s = Shape(b) }"
    y, s = open_session(api, model_from(text)).run(None, {"a": floats(1), "b": floats(2, 3)})
    assert (y.tolist(), s.tolist()) == ([1, 2, 3], [2])


def test_a_scalar_takes_any_shape_and_a_string_any_object(api):
    text = "(int64 x, string[2] s) => (int64 y, string[2] t) { y = Neg(x) t = Identity(s) }"
    session, objects = open_session(api, model_from(text)), np.array(["a", np.nan], object)
    for x, y in [(np.array(1), -1), (np.array([1]), [-1]), ([[2.5]], [[-2]])]:
        results = session.run(None, {"x": x, "s": objects})
        assert [result.tolist() for result in results] == [y, ["a", "nan"]]


def test_an_output_that_is_listed_twice_is_returned_twice(api):
    session = open_session(api, model_from("(float[1] x) => (y, x, y) { y = Neg(x) }"))
    assert [output.name for output in session.get_outputs()] == ["y", "x", "y"]
    assert session.run(None, {"x": floats(1)}) == [-1, 1, -1]


def test_an_optional_input_may_be_left_out(api):
    model = model_from("(optional(float[1]) x) => (bool y) { y = OptionalHasElement(x) }", opset=18)
    session = open_session(api, model)
    assert [session.run(None, feed)[0] for feed in ({}, {"x": floats(1)})] == [False, True]


def test_options_that_change_the_model(api):
    options, w = api.SessionOptions(), api.OrtValue.ortvalue_from_numpy(floats(5, 7))
    options.add_initializer("w", w)
    options.add_free_dimension_override_by_name("n", 2)
    session = open_session(api, options=options)
    assert session.get_inputs()[0].shape == [2, 2]
    np.testing.assert_array_equal(session.run(["y"], {"x": X}), [X * [5, 7]])


@pytest.mark.parametrize("source", ["folder", "memory"])
def test_the_external_weights_of_a_model_in_bytes(api, source, tmp_path):
    model = model_from("(float[n] x) => (y) { y = Add(x, w) }", weights={"w": np.ones(300, "f")})
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, location="w.bin")
    options, data = api.SessionOptions(), (tmp_path / "w.bin").read_bytes()
    if source == "folder":
        key = "session.model_external_initializers_file_folder_path"
        options.add_session_config_entry(key, str(tmp_path))
    elif hasattr(options, "add_external_initializers_from_files_in_memory"):
        options.add_external_initializers_from_files_in_memory(["w.bin"], [data], [len(data)])
    else:
        pytest.skip("this ONNX Runtime is too old")
    session = api.InferenceSession((tmp_path / "m.onnx").read_bytes(), options)
    assert session.run(None, {"x": floats(1)})[0].tolist() == [2] * 300


def test_run_async_calls_back_with_results_or_an_error(api):
    options, calls = api.SessionOptions(), queue.Queue()
    options.intra_op_num_threads = 2
    session = open_session(api, options=options)
    for x in (X, X[0]):
        session.run_async(["z"], {"x": x}, lambda *arguments: calls.put(arguments), "mine")
        results, user_data, error = calls.get(timeout=60)
        assert (len(results), user_data, bool(error)) == (x is X, "mine", x is not X)


def test_terminate_stops_a_run_until_it_is_cleared(api):
    text = """(int64 n, float[1] x) => (float[1] y) { y = Loop(n, "", x) <
        body = b (int64 i, bool c, float[1] s) => (bool d, float[1] t) {
            d = Identity(c) t = Neg(s)
        }
    > }"""
    session, options = open_session(api, model_from(text)), api.RunOptions()
    threading.Timer(0.05, setattr, (options, "terminate", True)).start()
    for steps in (2**62, 1):
        with pytest.raises(errors.Fail, match="terminate flag"):
            session.run(None, {"n": np.array(steps), "x": floats(1)}, options)
    options.terminate = False
    assert session.run(None, {"n": np.array(3), "x": floats(1)}, options)[0] == -1


def test_an_ortvalue_shares_its_array(api):
    x = X.copy()
    value = api.OrtValue.ortvalue_from_numpy(x)
    assert (value.shape(), value.data_type(), value.element_type()) == ([2, 2], "tensor(float)", 1)
    assert (value.device_name(), value.data_ptr()) == ("cpu", x.ctypes.data)
    assert (value.is_tensor(), value.has_value(), value.tensor_size_in_bytes()) == (True, True, 16)
    value.update_inplace(2 * X)
    session = open_session(api)
    (y,) = session.run_with_ort_values(["y"], {"x": value})
    np.testing.assert_array_equal([x, y.numpy()], [2 * X, 2 * X * [2, 3]])
    np.testing.assert_array_equal(session.run(["y"], {"x": value}), [y.numpy()])
    assert api.OrtValue.ortvalue_from_shape_and_type([3], 7).data_type() == "tensor(int64)"


def test_bfloat16_goes_in_as_an_ortvalue(api):
    model = model_from("(bfloat16[1] x) => (float[1] y) { y = Cast<to = 1>(x) }")
    value = api.OrtValue.ortvalue_from_numpy_with_onnx_type(np.uint16([0x4040]), 16)
    assert open_session(api, model).run(None, {"x": value})[0] == 3


def test_a_binding_reads_and_writes_the_callers_memory(api):
    session, x, y = open_session(api), X.copy(), np.zeros_like(X)
    binding = session.io_binding()
    binding.bind_input("x", "cpu", 0, np.float32, x.shape, x.ctypes.data)
    binding.bind_output("z")
    binding.bind_output("y", "cpu", 0, np.float32, y.shape, y.ctypes.data)
    for _ in range(2):
        x += 1
        session.run_with_iobinding(binding)
        np.testing.assert_array_equal(y, x * [2, 3])
        np.testing.assert_array_equal(binding.copy_outputs_to_cpu(), [-y, y])
    assert binding.get_outputs()[1].data_ptr() == y.ctypes.data

    binding.clear_binding_outputs()
    binding.bind_cpu_input("x", X)
    binding.bind_ortvalue_output("y", api.OrtValue.ortvalue_from_numpy(floats(1, 2)))
    with pytest.raises(RuntimeError, match="Error in execution"):
        session.run_with_iobinding(binding)


def test_a_missing_provider_is_a_warning(api):
    with pytest.warns(UserWarning, match="'CUDAExecutionProvider' is not in available"):
        session = open_session(api, providers=["CUDAExecutionProvider", "CPUExecutionProvider"])
    assert session.get_providers() == ["CPUExecutionProvider"]


def test_a_profile_and_the_optimized_model_are_written(api, tmp_path):
    options = api.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "trace")
    options.optimized_model_filepath = str(tmp_path / "optimized.onnx")
    session = open_session(api, options=options)
    session.run(None, {"x": X})
    assert all("dur" in event for event in json.loads(Path(session.end_profiling()).read_text()))
    assert len(onnx.load(tmp_path / "optimized.onnx").graph.node) == 2


def test_a_provider_list_may_name_backends(negating, monkeypatch):
    cpu = "CPUExecutionProvider"
    assert ort.get_available_providers().index(negating) > ort.get_available_providers().index(cpu)
    session = open_session(ort, providers=[negating, cpu])
    assert (backends_of(session), session.get_providers()) == (
        ["OnnxRuntime", negating],
        [negating, cpu],
    )
    session.set_providers([cpu, negating])
    assert backends_of(session) == ["OnnxRuntime"] * 2
    session.set_providers([("OpenVino", {"threads": 1})])
    assert backends_of(session) == ["OpenVino"] * 2
    monkeypatch.setenv("ARMNN_BACKENDS", f"{negating},CpuRef")
    session.set_providers(ort.get_available_providers())
    assert backends_of(session) == ["CpuRef", negating]


def test_options_reach_the_engine_or_are_a_warning(negating):
    text = "(float[n] x) => (y, z) { y = Mul(x, x) z = Neg(x) }"
    answers = []
    for api in (onnxruntime, ort):
        for level in ("ORT_DISABLE_ALL", "ORT_ENABLE_ALL"):
            options = api.SessionOptions()
            options.graph_optimization_level = getattr(api.GraphOptimizationLevel, level)
            options.add_session_config_entry("optimization.enable_gelu_approximation", "1")
            model = model_from(
                "(float[n] x) => (y) { y = com.microsoft.Gelu(x) }", domains=["com.microsoft"]
            )
            answers.append(open_session(api, model, options).run(None, {"x": X[0]})[0].tolist())
    assert answers[:2] == answers[2:]
    with pytest.warns(UserWarning, match=f"enable_gelu_approximation.*run on {negating}"):
        open_session(ort, model_from(text), options, providers=[negating])
    with pytest.warns(UserWarning, match="to no backend"):
        ort.RunOptions().add_run_config_entry("qnn.lora_config", "x")
    with pytest.raises(RuntimeError, match="host memory"):
        ort.OrtValue.ortvalue_from_numpy(X, "cuda")


def test_the_engine_alone_runs_what_the_core_cannot_load(tmp_path):
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "model.ort")
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    open_session(onnxruntime, options=options)
    with pytest.warns(UserWarning, match=r"runs this model alone.*\.ort format"):
        session = ort.InferenceSession(tmp_path / "model.ort")
    assert session.get_inputs()[0].name == "x"
    np.testing.assert_array_equal(session.run(["y"], {"x": X}, ort.RunOptions()), [X * [2, 3]])


def test_repeated_runs_still_check_their_inputs(api):
    session = open_session(api)
    for x in (X, X + 1, X + 2, X + 3, X[:1], X):
        np.testing.assert_array_equal(session.run(["z"], {"x": x}), [x * [-2, -3]])
    with pytest.raises(errors.InvalidArgument):
        session.run(None, {"x": X.astype(np.float64)})
