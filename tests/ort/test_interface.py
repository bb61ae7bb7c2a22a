"""A test that takes `api` runs on the real `onnxruntime` too, so that it states its behaviour.

It also runs with a Python kernel in the model, on `CpuRef`, and in one test without the engine.
"""

import json
import queue
import sys
import threading
import time
from pathlib import Path

import numpy as np
import onnx
import pytest

import armnn
from armnn import ort
from armnn.ort.engine import IS_INSTALLED
from armnn.ort.engine import api as onnxruntime
from tests.support.models import floats, model_from, new_backend
from tests.support.venvs import REPOSITORY, run
from tests.support.without_onnxruntime import HIDE_THE_ENGINE

X = floats([1, -2], [3, 4])
CPU = "CPUExecutionProvider"
errors = ort.capi.onnxruntime_pybind11_state
needs_engine = pytest.mark.skipif(not IS_INSTALLED, reason="it needs onnxruntime")

Python = new_backend()
for op, kernel in {"Neg": np.negative, "Add": np.add, "Identity": np.copy}.items():
    armnn.operation(op, target=Python.id)(lambda *inputs, kernel=kernel: kernel(*inputs))


def scaled(overridable=False):
    """`y = x * w` and `z = -y`."""
    also = ", float[2] w" * overridable
    text = f"(float[n, 2] x{also}) => (float[n, 2] y, float[n, 2] z) {{ y = Mul(x, w) z = Neg(y) }}"
    return model_from(text, weights={"w": floats(2, 3)})


def open_session(api, model=None, options=None, **keywords):
    return api.InferenceSession((model or scaled()).SerializeToString(), options, **keywords)


WAYS = {
    "onnxruntime": "",
    "engine": "OnnxRuntime",
    "kernel": f"{Python.id},OnnxRuntime,CpuRef",
    "reference": "CpuRef",
}


@pytest.fixture(params=WAYS if IS_INSTALLED else ["reference"])
def api(request, monkeypatch, negating):
    monkeypatch.setenv("ARMNN_BACKENDS", WAYS[request.param])
    return onnxruntime if request.param == "onnxruntime" else ort


@pytest.fixture
def negating():
    """The id of a registered backend of Python kernels, which comes after the engine."""
    with armnn.backend_registry().registered(Python.id, Python, priority=-100):
        yield Python.id


@needs_engine
def test_this_file_passes_without_the_engine():
    arguments = [__file__, "-q", "-p", "no:cacheprovider", "-p", "no:hypothesispytest"]
    code = f"{HIDE_THE_ENGINE}\nimport pytest\nraise SystemExit(pytest.main({arguments}))"
    output = run(sys.executable, "-c", code, cwd=REPOSITORY).stdout
    assert " passed" in output
    assert "it needs onnxruntime" in output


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


@needs_engine
@pytest.mark.parametrize("api", ["onnxruntime", "engine", "kernel"], indirect=True)
def test_a_kernels_error_keeps_its_class_and_text(api):
    model = model_from("(float[2] x, int64[1] i) => (y) { n = Neg(x) y = Gather(n, i) }")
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


@pytest.mark.parametrize("api", ["reference"], indirect=True)
def test_sessions_of_one_moment_each_write_their_own_profile(api, tmp_path, monkeypatch):
    options = api.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "trace")
    monkeypatch.setattr("armnn.ort.runner.time.time_ns", lambda: 2 * 10**18)
    for runs in (1, 2):
        session = open_session(api, options=options)
        for _ in range(runs):
            session.run(None, {"x": X})
        assert all(
            "dur" in event for event in json.loads(Path(session.end_profiling()).read_text())
        )
    assert sorted(len(json.loads(file.read_text())) for file in tmp_path.glob("trace*")) == [2, 4]


@needs_engine
def test_the_optimized_model_is_written(api, tmp_path):
    options = api.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "optimized.onnx")
    open_session(api, options=options)
    assert len(onnx.load(tmp_path / "optimized.onnx").graph.node) == 2


def test_repeated_runs_still_check_their_inputs(api):
    session = open_session(api)
    for x in (X, X + 1, X + 2, X + 3, X[:1], X):
        np.testing.assert_array_equal(session.run(["z"], {"x": x}), [x * [-2, -3]])
    with pytest.raises(errors.InvalidArgument):
        session.run(None, {"x": X.astype(np.float64)})


def test_an_added_initializer_reaches_a_branch(api):
    text = """(float[2] x, bool c) => (float[2] y) { y = If(c) <
        then_branch = t () => (float[2] p) <float[2] w = {1, 1}> { p = Add(x, w) },
        else_branch = e () => (float[2] q) { q = Neg(x) }
    > }"""
    options, w = api.SessionOptions(), api.OrtValue.ortvalue_from_numpy(floats(5, 5))
    options.add_initializer("w", w)
    session = open_session(api, model_from(text), options)
    assert session.run(None, {"x": floats(1, 2), "c": np.array(True)})[0].tolist() == [6, 7]


def test_linked_weights_load_with_a_dimension_override(api, tmp_path):
    onnx.save(scaled(), tmp_path / "m", save_as_external_data=True, location="w", size_threshold=0)
    (tmp_path / "snapshot").mkdir()
    for name in ("m", "w"):
        (tmp_path / "snapshot" / name).symlink_to(tmp_path / name)
    options = api.SessionOptions()
    options.add_free_dimension_override_by_name("n", 2)
    session = api.InferenceSession(tmp_path / "snapshot" / "m", options)
    np.testing.assert_array_equal(session.run(["y"], {"x": X}), [X * [2, 3]])


def test_a_session_keeps_its_model_when_the_file_is_overwritten(api, tmp_path):
    text = "(float[2] x, float k) => (y) { t = Add(x, w) y = Mul(t, k) }"
    onnx.save(model_from(text, weights={"w": floats(1, 1)}), path := tmp_path / "m.onnx")
    session = api.InferenceSession(path)
    onnx.save(model_from(text, weights={"w": floats(9, 9)}), path)
    assert session.run(None, {"x": floats(1, 2), "k": floats(2)})[0].tolist() == [4, 6]


@pytest.mark.parametrize("api", ["reference"], indirect=True)
def test_external_weights_that_have_changed_are_never_read(api, tmp_path):
    model = model_from("(float k) => (y) { y = Mul(w, k) }", weights={"w": floats(1, 1)})
    onnx.save(model, tmp_path / "m", save_as_external_data=True, location="w", size_threshold=0)
    session = api.InferenceSession(tmp_path / "m")
    time.sleep(0.02)  # file times are coarse
    (tmp_path / "w").write_bytes(floats(9, 9).tobytes())
    assert session.run(None, {"k": np.array(2, "f")})[0].tolist() == [2, 2]
    with pytest.raises(errors.InvalidProtobuf, match="'w' cannot be read or has changed"):
        session.run(None, {"k": floats(2)})


def test_an_output_that_was_taken_from_a_binding_is_filled_again(api):
    session, x = open_session(api), X.copy()
    binding = api.IOBinding(session)
    binding.bind_cpu_input("x", x)
    binding.bind_output("y")
    session.run_with_iobinding(binding)
    (y,) = binding.get_outputs()
    x[:] = 10
    session.run_with_iobinding(binding)
    assert y.numpy().tolist() == [[20, 30]] * 2
    binding.bind_output("y")  # which asks for new memory
    x[:] = 1
    session.run_with_iobinding(binding)
    assert (y.numpy()[0, 0], binding.copy_outputs_to_cpu()[0][0, 0]) == (20, 2)


def test_binding_an_output_to_a_missing_device_leaves_it_on_the_host(api):
    session = open_session(api)
    binding = session.io_binding()
    binding.bind_cpu_input("x", X)
    binding.bind_output("y", "cuda")
    session.run_with_iobinding(binding)
    np.testing.assert_array_equal(binding.get_outputs()[0].numpy(), X * [2, 3])


@pytest.mark.filterwarnings("ignore:The config entries")
def test_a_config_entry_of_the_programs_own_is_kept(api):
    options = api.SessionOptions()
    options.add_session_config_entry("MINE", "1")
    session = open_session(api, options=options)
    assert session.get_session_options().get_session_config_entry("MINE") == "1"


def test_what_a_getter_returns_is_a_copy(api):
    session = open_session(api)
    session.get_inputs()[0].shape[0] = 1
    session.get_modelmeta().custom_metadata_map["a"] = "b"
    assert session.get_inputs()[0].shape == ["n", 2]
    assert session.get_modelmeta().custom_metadata_map == {}


def test_malformed_provider_options_fall_back_to_the_cpu(api):
    session = open_session(api, providers=[CPU], provider_options={"device_id": 0})
    np.testing.assert_array_equal(session.run(["y"], {"x": X}), [X * [2, 3]])


@pytest.mark.filterwarnings("ignore:Specified provider")
def test_a_provider_that_is_skipped_is_not_listed(api):
    assert open_session(api, providers=["CUDA", CPU]).get_providers() == [CPU]


@pytest.mark.parametrize("dtype", ["S12", "U5", object])
def test_strings_of_any_type(api, dtype):
    session = open_session(api, model_from("(string[n] x) => (string[n] y) { y = Identity(x) }"))
    x = np.array(["Grüße".encode() if dtype == "S12" else "Grüße"], dtype)
    assert session.run(None, {"x": x})[0].tolist() == ["Grüße"]


def test_a_model_with_a_sparse_output(api):
    from_array = onnx.numpy_helper.from_array
    sparse = onnx.helper.make_sparse_tensor(
        from_array(floats(7), "y"), from_array(np.int64([1])), [1, 3]
    )
    model = model_from("() => () { }")
    model.graph.node.append(onnx.helper.make_node("Constant", [], ["y"], sparse_value=sparse))
    model.graph.output.append(onnx.helper.make_sparse_tensor_value_info("y", 1, [1, 3]))
    session = open_session(api, model)
    assert session.get_outputs()[0].name == "y"
    if IS_INSTALLED:
        assert session.run(None, {})[0].values().tolist() == [7]


@pytest.mark.filterwarnings("ignore:Specified provider")
def test_the_engines_refusal_reaches_the_program(api):
    options = api.SessionOptions()
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    with pytest.raises((errors.Fail, errors.InvalidArgument, errors.NotImplemented)):
        open_session(api, options=options, providers=["QNNExecutionProvider"])


@needs_engine
def test_what_only_the_engine_has_works_on_any_session(api):
    session = open_session(api)
    assert isinstance(session, onnxruntime.InferenceSession)
    assert session.get_tuning_results() == session._sess.get_tuning_results() == []
    with pytest.raises(RuntimeError, match="Unknown Provider Type: Nothing"):
        session.set_providers(["Nothing"])


@needs_engine
def test_values_that_are_no_tensors_come_from_the_engine(api):
    text = "(float[1] x) => (seq(float[1]) y) { n = Neg(x) y = SequenceConstruct(n, n) }"
    session, x = open_session(api, model_from(text)), api.OrtValue.ortvalue_from_numpy(floats(1))
    assert session.run_with_ort_values(None, {"x": x})[0].is_tensor_sequence()
    binding = session.io_binding()
    binding.bind_ortvalue_input("x", x)
    binding.bind_output("y")
    session.run_with_iobinding(binding)
    assert binding.copy_outputs_to_cpu() == [[-1, -1]]


@needs_engine
@pytest.mark.parametrize("api", ["onnxruntime", "engine", "kernel"], indirect=True)
def test_the_seed_gives_the_same_numbers_with_the_cache(api, monkeypatch, tmp_path):
    text = """(float[3] x) => (y) {
        a = RandomUniform<shape = [3]>() b = RandomNormal<shape = [3]>() n = Neg(x) y = Sum(n, a, b)
    }"""
    monkeypatch.setattr("armnn.ort.observing.seeds", [])
    draws = []
    for folder in ("", tmp_path, tmp_path):
        monkeypatch.setenv("ARMNN_NETWORK_CACHE", str(folder))
        api.set_seed(1)
        session = open_session(api, model_from(text))
        draws.append(session.run(None, {"x": floats(0, 0, 0)})[0].tolist())
    assert draws == draws[:1] * 3
