import gc
import sys
import weakref

import numpy as np
import onnx
import onnxruntime
import psutil
import pytest

import armnn
from armnn_backend_onnxruntime import providers
from armnn_backend_onnxruntime.backend import OnnxRuntimeBackend
from armnn_backend_onnxruntime.native import VERSION, engine
from tests.support.models import floats, model_from, new_backend, registry_with
from tests.support.real_models import ALL_MODELS, REAL_MODELS, onnxruntime_outputs
from tests.support.venvs import REPOSITORY, run

BOTH = ["OnnxRuntime", "CpuRef"]
CPU = "CPUExecutionProvider"
PRODUCT = "(float[n, 64] x) => (float[n, 64] y) { y = MatMul(x, w) }"


def product_session(**options):
    model = model_from(PRODUCT, weights={"w": np.eye(64, dtype=np.float32)})
    return armnn.Session(model, ["OnnxRuntime"], options={"OnnxRuntime": options})


def backends_by_op(session):
    return [(placed.op, placed.backend) for placed in session.placement]


@pytest.fixture
def sessions_made(monkeypatch):
    """The arguments of each of ONNX Runtime's sessions that is made with optimizations on."""
    made = []

    class Recording(engine.InferenceSession):
        def __init__(self, options, model, *rest):
            super().__init__(options, model, *rest)
            if options.graph_optimization_level.value:
                made.append((model, options))

    monkeypatch.setattr(engine, "InferenceSession", Recording)
    return made


@pytest.mark.parametrize("name", ["minilm", "minilm-quantized"])
def test_a_real_model_is_one_session_without_its_weights_in_the_message(name, sessions_made):
    armnn.Session(REAL_MODELS[name].path(), ["OnnxRuntime"]).close()
    ((message, options),) = sessions_made
    assert len(message) < 1e6
    assert options.get_session_config_entry("session.force_spinning_stop") == "1"


def test_the_cores_copy_of_the_weights_is_freed_and_the_session_still_works(tmp_path):
    seen = []

    class Watching(OnnxRuntimeBackend):
        def compile_and_load(self, part):
            seen.append(weakref.ref(part.constants["w"]))
            return super().compile_and_load(part)

    backend = new_backend(Watching)
    text = "(float[n, 64] x) => (y) { y = MatMul(x, w) }"
    model = model_from(text, weights={"w": np.eye(64, 2**15, dtype=np.float32)})
    onnx.save(model, path := tmp_path / "model.onnx")
    with armnn.Session(path, [backend.id], registry=registry_with(backend)) as loaded:
        assert [weight() is None for weight in seen] == [True]
        x = np.arange(64, dtype=np.float32)[None]
        assert (loaded.run({"x": x})["y"][:, :64] == x).all()


def test_an_output_crosses_to_python_without_a_copy_and_outlives_its_session():
    backend, seen = new_backend(), []

    @armnn.operation("Abs", target=backend.id)
    def absolute(x):
        seen.append(x)
        return np.abs(x)

    model = model_from("(float[2] x) => (float[2] y) { a = Neg(x) b = Abs(a) y = Neg(b) }")
    with armnn.Session(model, [backend.id, "OnnxRuntime"], registry=registry_with(backend)) as s:
        y = s.run({"x": floats(1, -2)})["y"]
    del s
    gc.collect()
    assert not seen[0].flags.owndata
    assert not y.flags.owndata
    assert (seen[0].tolist(), y.tolist()) == ([-1, 2], [-1, -2])


def test_a_contrib_operator_runs_and_its_type_is_found_across_a_cut():
    backend = new_backend()
    armnn.operation("Neg", target=backend.id)(lambda x: -x)
    text = "(float[2] x) => (y) { a = com.microsoft.Gelu(x) b = Neg(a) c = Neg(b) y = Relu(c) }"
    model, inputs = model_from(text, domains=["com.microsoft"]), {"x": floats(1, -2)}
    with armnn.Session(model, [backend.id, "OnnxRuntime"], registry=registry_with(backend)) as s:
        assert (s.run(inputs)["y"] == onnxruntime_outputs(model, inputs)["y"]).all()
    assert [placed.backend for placed in s.placement].count("OnnxRuntime") == 2


def test_after_a_custom_operator_it_resumes_where_a_type_is_certain():
    backend = new_backend()
    armnn.operation("Twice", target=backend.id, domain="mine")(lambda x: 2 * x)
    text = "(float[2] x) => (y) { a = mine.Twice(x) b = Relu(a) c = Add(b, w) y = Neg(c) }"
    model = model_from(text, domains=["mine"], weights={"w": floats(1, 1)})
    with armnn.Session(model, [backend.id, *BOTH], registry=registry_with(backend)) as session:
        assert session.run({"x": floats(1, -2)})["y"].tolist() == [-3, -1]
    assert backends_by_op(session)[2:] == [("Add", "OnnxRuntime"), ("Neg", "OnnxRuntime")]
    assert "value_info" in session.placement[1].declined["OnnxRuntime"]


def test_a_layer_that_fails_to_compile_alone_is_given_back():
    """The support query knows this kind of layer from the first, and so claims the second."""
    text = """(float[2, 2] x, float[1, 1, 2] row) => (float[2, 2] y, z) {
        a = Resize<mode = "cubic">(x, "", flat)
        y = Neg(a)
        b = Neg(row)
        c = Resize<mode = "cubic">(b, "", wide)
        z = Neg(c)
    }"""
    model = model_from(text, weights={"flat": floats(1, 1), "wide": floats(1, 1, 2)})
    model.graph.input[1].type.tensor_type.ClearField("shape")  # so that no rule foresees it
    inputs = {"x": np.eye(2, dtype=np.float32), "row": floats([[1, 2]])}
    with armnn.Session(model, BOTH) as session, armnn.Session(model, ["CpuRef"]) as reference:
        np.testing.assert_allclose(session.run(inputs)["z"], reference.run(inputs)["z"])
    (given_back,) = (placed for placed in session.placement if placed.backend == "CpuRef")
    assert given_back.declined["OnnxRuntime"].startswith("it failed to compile: ")
    assert ".h:" not in given_back.declined["OnnxRuntime"]


def test_bfloat16_stays_inside_a_part_or_goes_to_the_next_backend():
    inside = "(float[1] x) => (float[1] y) { b = Cast<to = 16>(x) y = Cast<to = 1>(b) }"
    with armnn.Session(model_from(inside), ["OnnxRuntime"]) as session:
        assert session.run({"x": floats(257)})["y"] == 256
    leaving = "(float[1] x) => (bfloat16[1] y) { a = Neg(x) b = Cast<to = 16>(a) y = Identity(b) }"
    with armnn.Session(model_from(leaving), BOTH) as session:
        assert session.run({"x": floats(257)})["y"] == -256
    assert [placed.backend for placed in session.placement] == ["OnnxRuntime", "CpuRef", "CpuRef"]
    assert "cannot exchange bfloat16" in session.placement[1].declined["OnnxRuntime"]


def test_sequences_and_strings_cross():
    text = """(seq(float[1]) xs, float[1] x, string[1] s) => (seq(float[1]) ys, string[2] t) {
        ys = SequenceInsert(xs, x)
        t = Concat<axis = 0>(s, s)
    }"""
    with armnn.Session(model_from(text), ["OnnxRuntime"]) as session:
        outputs = session.run({"xs": [floats(1)], "x": floats(2), "s": ["é"]})
    assert [y.tolist() for y in outputs["ys"]] == [[1], [2]]
    assert outputs["t"].tolist() == ["é", "é"]


def test_nothing_is_printed_when_it_refuses_warns_or_fails(capfd):
    text = "(float[2] x, int64[1] i, double[1] d) => (y, z) { y = Gather(x, i) z = Acosh(d) }"
    model = model_from(text, weights={"unused": floats(1)})
    with armnn.Session(model, BOTH) as session, pytest.raises(armnn.ExecutionError, match="bounds"):
        session.run({"x": floats(1, 2), "i": [5], "d": [1.0]})
    assert backends_by_op(session) == [("Gather", "OnnxRuntime"), ("Acosh", "CpuRef")]
    assert capfd.readouterr() == ("", "")


def test_threads_sets_how_many_are_started():
    process = psutil.Process()
    before = {thread.id for thread in process.threads()}
    with product_session(threads=5):
        assert len({thread.id for thread in process.threads()} - before) == 4  # and the caller's


@pytest.mark.parametrize(
    "options",
    [
        {"providers": "CPUExecutionProvider"},
        {"providers": [["CPUExecutionProvider", {}]]},
        {"precision": "reduced", "optimization": "basic"},
        {"session_options": {"execution_mode": 1, "session.intra_op.allow_spinning": 0}},
    ],
)
def test_good_options(options):
    with product_session(**options) as session:
        assert session.run({"x": np.ones((1, 64))})["y"].sum() == 64


@pytest.mark.parametrize(
    "options",
    [
        {"threads": -1},
        {"threads": True},
        {"precision": "float8"},
        {"optimization": ["all"]},
        {"providers": []},
        {"providers": [("CPUExecutionProvider", 1)]},
        {"providers": ["cuda"]},
        {"session_options": {"enable_mem_patterns": False}},
        {"session_options": ["enable_mem_pattern"]},
        {"disabled_optimizers": 3},
    ],
)
def test_a_bad_option_is_named(options):
    with pytest.raises(armnn.InvalidArgumentError, match=repr(*options)):
        product_session(**options)


def test_a_provider_that_is_not_installed_makes_it_unavailable():
    missing = min(set(onnxruntime.get_all_providers()) - set(onnxruntime.get_available_providers()))
    with pytest.raises(armnn.BackendUnavailableError, match=f"has no {missing}"):
        product_session(providers=[missing])


@pytest.mark.parametrize(("precision", "use_tf32"), [("float32", "0"), ("reduced", "1")])
def test_cuda_uses_tf32_only_on_request(precision, use_tf32, monkeypatch):
    cuda, asked = "CUDAExecutionProvider", []

    class WithoutDriver(engine.InferenceSession):
        """Like the GPU build on a machine without CUDA, it goes on with the CPU."""

        def initialize_session(self, providers, options, disabled):
            asked.append(list(zip(providers, options, strict=True)))
            super().initialize_session([CPU], [{}], disabled)

    monkeypatch.setattr(engine, "get_available_providers", lambda: [cuda])
    monkeypatch.setattr(engine, "InferenceSession", WithoutDriver)
    monkeypatch.setattr(onnxruntime, "preload_dlls", lambda: asked.append("NVIDIA's libraries"))
    providers._preload_nvidia_libraries.cache_clear()
    with pytest.raises(armnn.BackendUnavailableError, match=f"cannot start {cuda}"):
        product_session(providers=[(cuda, {"device_id": 1})], precision=precision)
    assert asked == ["NVIDIA's libraries", [(cuda, {"use_tf32": use_tf32, "device_id": "1"})]]


def test_trusted_and_with_the_cpu_listed_it_goes_on_without_a_provider(caplog):
    options = {"OnnxRuntime": {"providers": ["CANNExecutionProvider", CPU]}}
    model = model_from("(float[1] x) => (y) { y = Neg(x) }")
    with armnn.Session(model, ["OnnxRuntime"], options=options, trust=True) as session:
        assert session.run({"x": floats(1)})["y"] == -1
    assert "goes on without CANNExecutionProvider" in caplog.text


@pytest.mark.parametrize("name", ["minilm-quantized", "silero"])
def test_trusted_it_gives_the_engines_own_bits_from_the_cache_too(name, tmp_path):
    model = ALL_MODELS[name]
    expected = onnxruntime_outputs(model, model.inputs())
    keywords = {"trust": True, "options": {"OnnxRuntime": {"threads": 1}}}
    for cache in (False, tmp_path, tmp_path):
        with armnn.Session(model.path(), ["OnnxRuntime"], cache=cache, **keywords) as session:
            np.testing.assert_equal(session.run(model.inputs()), expected)


@pytest.mark.skipif(VERSION < (1, 32), reason="older versions copy them")
def test_a_saved_parts_weights_are_not_copied(tmp_path):
    table = np.arange(2**24, dtype=np.float32).reshape(-1, 64)
    model = model_from("(int64 i) => (y) { y = Gather(table, i) }", weights={"table": table})
    armnn.optimize(armnn.load_model(model), ["OnnxRuntime"]).save(tmp_path / "model.armnn")
    before = psutil.Process().memory_info().rss
    with armnn.Session(tmp_path / "model.armnn", strict=True) as session:
        assert psutil.Process().memory_info().rss - before < table.nbytes / 2
        (tmp_path / "model.armnn").unlink()
        gc.collect()
        np.testing.assert_array_equal(session.run({"i": -1})["y"], table[-1])


def test_a_time_out_stops_it_inside_a_part():
    text = """(int64 n, float[1] x) => (float[1] y) { y = Loop(n, "", x) <
        body = b (int64 i, bool c, float[1] s) => (bool d, float[1] t) { d = Not(no) t = Neg(s) }
    > }"""
    with armnn.Session(model_from(text, weights={"no": False}), ["OnnxRuntime"]) as session:
        with pytest.raises(armnn.RunTimeoutError):
            session.run({"n": 2**62, "x": floats(1)}, timeout=0.05)
        assert session.run({"n": 3, "x": floats(1)}, timeout=600)["y"] == -1


@pytest.mark.slow
def test_a_model_over_two_gibibytes(tmp_path):
    rows, row_bytes = 2**19 + 1, 4096
    with (tmp_path / "table.data").open("wb") as file:
        file.seek((rows - 1) * row_bytes)  # what is skipped reads as zeros
        file.write(np.full(1024, 7, np.float32).tobytes())
    model = model_from("(int64[2] i) => (float[2, 1024] y) { y = Gather(table, i) }")
    table = model.graph.initializer.add(name="table", data_type=1, dims=[rows, 1024])
    table.data_location = onnx.TensorProto.EXTERNAL
    table.external_data.add(key="location", value="table.data")
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    with armnn.Session(tmp_path / "model.onnx", ["OnnxRuntime"]) as session:
        assert session.run({"i": [0, rows - 1]})["y"].mean(1).tolist() == [0, 7]


@pytest.mark.parametrize("ending", ["pass", "session.close()"])
def test_a_forked_child_runs_the_session_and_exits(ending):
    code = f"""if True:
        import faulthandler, os, signal, sys, time
        import numpy as np
        from tests.engines.test_onnxruntime import product_session
        session, inputs = product_session(threads=3), {{"x": np.ones((4096, 64))}}
        session.run(inputs)
        time.sleep(0.5)  # until the engine's threads sleep, one may hold a lock at the fork
        if not (child := os.fork()):
            faulthandler.register(signal.SIGALRM, chain=True)
            signal.alarm(60)
            assert session.run(inputs)["y"].all()
            {ending}
            sys.exit(0)
        sys.exit(os.waitpid(child, 0)[1] != 0)"""
    run(sys.executable, "-c", code, cwd=REPOSITORY)
