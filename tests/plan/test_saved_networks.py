"""Saving a network, and opening it here and elsewhere."""

import pickle
import random
import struct
import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest

import armnn
from tests.support.backends import Claims, compile_on_cpu_ref
from tests.support.models import floats, model_from, new_backend, registry_with
from tests.support.toy_compiler import Toy

SPLIT = model_from(
    "(float[N] x) => (float[N] y) { a = Mul(x, w)  b = Relu(a)  c = Neg(b)  y = Add(c, a) }",
    weights={"w": floats(2)},
)
X, Y = {"x": floats(1, -3)}, [0, -6]
each_format = pytest.mark.parametrize(
    "file", sorted(Path(__file__).with_name("formats").iterdir()), ids=lambda file: file.name
)


def recording(calls, **members):
    return new_backend(Toy, note=lambda _, call: calls.append(call), **members)


def save(path, model, *backends, listed=None, **keywords):
    listed = listed or [*(backend.id for backend in backends), "CpuRef"]
    registry = registry_with(*backends)
    armnn.optimize(armnn.load_model(model), listed, registry=registry, **keywords).save(path)
    return registry


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.armnn"


def test_compiling_needs_no_device_and_loading_no_compiler(path):
    calls = []
    registry = save(path, SPLIT, backend := recording(calls))
    assert calls == ["support", "compile", "compile"]
    calls.clear()
    for source in (path, str(path), path.read_bytes()):
        with armnn.Session(source, registry=registry, strict=True) as session:
            assert session.run(X)["y"].tolist() == Y
    assert calls == ["load", "load"] * 3
    assert [p.backend for p in session.placement] == [backend.id, "CpuRef", backend.id, backend.id]
    assert session.placement[1].declined == {backend.id: "no toy"}
    assert str(session.inputs["x"]) == "float32 [N]"


def test_a_new_process_imports_neither_onnx_nor_the_optimizer(path):
    text = """(float[2] x, int64 n) => (float[2] y) { a = Sigmoid(x)  y = Loop(n, "", a) <
        body = b(int64 i, bool c, float[2] s) => (bool d, float[2] t) {
            d = Identity(c)  t = Mul(s, w) }> }"""
    save(path, model_from(text, weights={"w": floats(2, 3)}))
    code = f"""if True:
        import sys, armnn
        print(armnn.Session({str(path)!r}).run({{"x": [0, 0], "n": 2}})["y"].tolist())
        heavy = ("onnx", "armnn.compile.optimizer", "pluggy")
        print([name for name in heavy if name in sys.modules])"""
    armnn.load_dynamic_backends()
    child = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert child.stdout.splitlines() == ["[2.0, 4.5]", "[]"], child.stderr


def test_an_engine_makes_bytes_only_for_a_save(path):
    calls = []

    def compile_and_load(self, part):
        calls.append("both")
        return compile_on_cpu_ref(part)

    backend = recording(calls, compile_and_load=compile_and_load)
    registry = registry_with(backend)
    network = armnn.optimize(armnn.load_model(SPLIT), [backend.id, "CpuRef"], registry=registry)
    for _ in range(2):
        assert armnn.Session(network).run(X)["y"].tolist() == Y
    assert set(calls) == {"support", "both"}
    network.save(path)
    assert calls.count("compile") == 2
    assert armnn.Session(path, registry=registry, strict=True).run(X)["y"].tolist() == Y


def test_an_older_backend_hears_its_calls_in_the_old_order_at_each_load(path):
    class Support(Claims):
        def is_layer_supported(self, layer):
            self.asked = [*getattr(self, "asked", ()), layer]
            return super().is_layer_supported(layer)

    def get_layer_support(self):
        self.support = Support("Neg", "Add")
        return self.support

    def optimize(self, subgraph):
        assert all(layer in self.support.asked for layer in subgraph)
        return armnn.OptimizationViews().substitute(subgraph, compile_on_cpu_ref(subgraph))

    # These names were free to use in API 1.0.
    own_names = dict.fromkeys(["compile", "load", "get_target", "trusted"], "its own")
    backend = new_backend(
        get_layer_support=get_layer_support, optimize_subgraph_view=optimize, **own_names
    )
    registry = save(path, SPLIT, backend, trust=True)
    with armnn.Session(path, registry=registry, strict=True, profile=True) as session:
        assert session.run(X)["y"].tolist() == Y
    assert (session.profile.events[-1].backend, session.profile.events[-1].op) == (
        backend.id,
        "subgraph",
    )


def absent_device(self, compiled):
    raise armnn.BackendUnavailableError("no device")


@pytest.mark.parametrize(
    ("change", "reason", "stays"),
    [
        ({"get_target": lambda self: "toy 2"}, "'toy 2' here, and compiled for 'toy 1'", True),
        ({"load": absent_device}, "no device", False),
        (None, "is unknown", False),
    ],
    ids=["target", "device", "missing"],
)
def test_a_network_that_does_not_fit_is_compiled_anew(path, change, reason, stays, caplog):
    backend = new_backend(Toy)
    model = model_from("(float[N] x) => (float[N] y) { y = Mul(x, w) }", weights={"w": floats(2)})
    save(path, model, backend, listed=[backend.id])
    registry = armnn.BackendRegistry()
    registry.register("CpuRef", armnn.backend_registry().get_factory("CpuRef"))
    if change is not None:
        registry.register(backend.id, type("Changed", (backend,), change))
    with pytest.raises(armnn.BackendUnavailableError, match=reason):
        armnn.Session(path, registry=registry, strict=True)
    with armnn.Session(path, registry=registry) as session:
        assert session.run(X)["y"].tolist() == [2, -6]
    assert session.placement[0].backend == (backend.id if stays else "CpuRef")
    assert "compiled anew" in caplog.messages[0]
    assert reason in caplog.messages[0]


def test_a_kernel_that_is_gone_is_noticed(path, caplog):
    backend = new_backend()
    armnn.operation("Relu", target=backend.id, supports=lambda _: gone)(lambda x: x * (x > 0))
    gone = None
    registry = save(path, SPLIT, backend)
    gone = "it is gone"
    assert armnn.Session(path, registry=registry).run(X)["y"].tolist() == Y
    assert "now declines" in caplog.text


def test_only_arguments_that_change_the_result_compile_anew(path, caplog):
    calls = []
    backend = recording(calls)
    registry = save(path, SPLIT, backend, options={backend.id: {"gain": 1.0}})

    def compiles(*backends, **keywords):
        calls.clear()
        caplog.clear()
        session = armnn.Session(path, *backends, registry=registry, **keywords)
        assert ("compiled anew" in caplog.text) == (calls != ["load", "load"])
        return calls != ["load", "load"], session

    assert not compiles([backend.id, "CpuRef", "SampleDynamic"])[0]
    assert not compiles(options={backend.id: {"gain": 1.0, "threads": 8}})[0]
    assert compiles(trust=True)[0]
    assert compiles(["SampleDynamic", backend.id, "CpuRef"])[1].placement[-1].backend != backend.id
    assert compiles(options={backend.id: {"gain": 0.0}})[1].run(X)["y"].tolist() == [0, 0]
    assert compiles(outputs=["b"])[1].run(X)["b"].tolist() == [2, 0]
    with pytest.raises(armnn.InvalidArgumentError, match=r"got the shape \[2\]"):
        compiles(dims={"N": 3})[1].run(X)


def test_a_fixed_dimension_stays_fixed(path):
    save(path, SPLIT, dims={"N": 2})
    assert armnn.Session(path, dims={"N": 2}).run(X)["y"].tolist() == Y
    assert armnn.Session(path, outputs=["a"]).run(X)["a"].tolist() == [2, -6]
    with pytest.raises(armnn.InvalidArgumentError, match="'N' fixed at 2"):
        armnn.Session(path, dims={"N": 3})


@pytest.mark.parametrize("nameless", [{}, {"dim_param": "?"}, {"dim_value": -1}])
def test_a_dimension_without_a_symbol_is_fixed_by_its_axis(nameless, path):
    model = model_from("(float[?, ?] x) => (float[?, ?] y) { t = Neg(x)  y = Abs(t) }")
    for dimension in model.graph.input[0].type.tensor_type.shape.dim:
        dimension.MergeFrom(onnx.TensorShapeProto.Dimension(**nameless))
    with pytest.raises(armnn.InvalidArgumentError, match=r"dimensions are: x\[0\], x\[1\]"):
        armnn.Session(model, "CpuRef", dims={"x[2]": 2})
    save(path, model, dims={"x[1]": 2})
    for session in armnn.Session(path), armnn.Session(path, outputs=["t"]):
        (result,) = session.run({"x": np.ones((3, 2))}).values()
        assert result.shape == (3, 2)
        with pytest.raises(armnn.InvalidArgumentError, match=r"got the shape \[2, 3\]"):
            session.run({"x": np.ones((2, 3))})


def test_every_kind_of_value_comes_back(path):
    text = """(float[1, 2] x, seq(float[?]) s) => (seq(map(string, float)) z, string[2] t,
            float[2] h, optional(float[2]) o, float[?] c, float[0] e) {
        z = ai.onnx.ml.ZipMap<classlabels_strings = ["ä", "b"]>(x)
        t = Identity(words)  h = Cast<to = 1>(narrow)  o = Optional()
        c = ConcatFromSequence<axis = 0>(s)  e = Abs(empty) }"""
    weights = {
        "words": np.array(["één", ""], object),
        "narrow": np.array([1.5, -2], ml_dtypes.bfloat16),
        "empty": floats(),
    }
    model = model_from(text, domains=["ai.onnx.ml"], weights=weights)
    element = onnx.helper.make_tensor_type_proto(onnx.TensorProto.FLOAT, [2])
    model.graph.node[3].attribute.append(onnx.helper.make_attribute("type", element))
    onnx.helper.set_model_props(model, {"voice": "ljspeech"})
    save(path, model)
    feed = {"x": [[1, 2]], "s": [[1], [2, 3]]}
    for source in (path, armnn.load_model(path)):
        with armnn.Session(source, "CpuRef") as session:
            np.testing.assert_equal(session.run(feed), armnn.Session(model, "CpuRef").run(feed))
        assert session.metadata == {"voice": "ljspeech"}


def test_weights_are_aligned_and_outlive_a_new_save(path):
    seen = []
    backend = new_backend()
    armnn.operation("Mul", target=backend.id)(lambda x, w: seen.append(w) or x * w)
    model = model_from(
        "(float[1] x) => (float[4096] y) { y = Mul(x, w) }", weights={"w": np.ones(4096, "f")}
    )
    registry = save(path, model, backend)
    with armnn.Session(path, registry=registry) as session:
        save(path, SPLIT)
        assert session.run({"x": [3]})["y"].sum() == 3 * 4096
    assert seen[0].ctypes.data % 64 == 0


def test_a_failed_save_leaves_the_old_file(path):
    save(path, SPLIT)
    before, backend = path.read_bytes(), new_backend(Toy)
    with pytest.raises(armnn.InvalidArgumentError, match=r"'anything'.*cannot be saved"):
        save(path, SPLIT, backend, options={backend.id: {"anything": print}})
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]
    with pytest.raises(FileNotFoundError, match=r"nowhere.+model\.armnn'$"):
        save(path.parent / "nowhere" / "model.armnn", SPLIT)


def test_a_network_and_a_session_on_it_can_be_pickled():
    network = armnn.optimize(armnn.load_model(SPLIT), ["SampleDynamic", "CpuRef"])
    for session in (
        armnn.Session(pickle.loads(pickle.dumps(network))),
        pickle.loads(pickle.dumps(armnn.Session(network))),
    ):
        assert session.run(X)["y"].tolist() == Y
        assert session.placement == network.placement


def test_a_file_that_is_cut_off_says_so(path):
    save(path, SPLIT)
    whole = path.read_bytes()
    for size in (2, 8, 31, 32, 100, len(whole) // 2, len(whole) - 1):
        path.write_bytes(whole[:size])
        with pytest.raises(armnn.ModelError, match=r"model\.armnn.*cut off"):
            armnn.Session(path)


def test_a_later_format_says_so(path):
    save(path, SPLIT)
    whole = path.read_bytes()
    with pytest.raises(armnn.ModelError, match=r"later format 7.*Upgrade"):
        armnn.Session(whole[:8] + struct.pack("<I", 7) + whole[12:])


@each_format
def test_no_damage_goes_unnoticed(file):
    whole, rng = file.read_bytes(), random.Random(0)
    with pytest.raises(armnn.ModelError, match="other bytes follow"):
        armnn.Session(whole + b"\n")
    for index in range(len(whole)):
        damaged = bytearray(whole)
        damaged[index] ^= 1 << rng.randrange(8)
        with pytest.raises(armnn.ModelError, match=r"damaged|cut off|later format|not an ONNX"):
            armnn.load_model(damaged)


@each_format
@pytest.mark.parametrize("has_toy", [True, False])
def test_a_file_of_each_format_still_opens(file, has_toy):
    """The files never change. Each has compiled parts, layers, a body, strings and options."""
    registry = armnn.BackendRegistry()
    registry.register("CpuRef", armnn.backend_registry().get_factory("CpuRef"))
    if has_toy:
        registry.register("Toy", Toy)
    with armnn.Session(file, registry=registry, strict=has_toy) as session:
        outputs = session.run({"x": [[1, -2]], "c": True})
    assert outputs["y"].tolist() == [[-4, 3]]
    assert outputs["label"].tolist() == ["früh"]
    assert session.metadata == {"kept": "whole"}
    assert ("Toy" in {placed.backend for placed in session.placement}) == has_toy
