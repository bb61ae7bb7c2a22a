"""`infer=` gives the layers behind a custom operator their types."""

import numpy as np
import pytest

import armnn
from tests.support.distributions import Site
from tests.support.models import floats, model_from, new_backend, registry_with

HALVES = (
    "(float[n, 8] x) => (float[?, ?] y) { h = acme.Half(x)  q = acme.Half(h)  r = Relu(q) "
    " y = Neg(r) }"
)
X = np.arange(-8, 8, dtype=np.float32).reshape(2, 8)


def half(x):
    return x[..., : x.shape[-1] // 2]


def half_type(layer):
    x = layer.inputs[0]
    return [(x.dtype, (*x.shape[:-1], x.shape[-1] // 2))]


def open_session(text=HALVES, infer=half_type, *, after=(), **keywords):
    """Return a session whose first backend takes Neg on float32, and the types that it saw."""
    first, custom, seen = new_backend(), new_backend(), set()

    def note(layer):
        seen.add(str(layer.inputs[0]))

    armnn.operation("Neg", target=first.id, dtypes=["float32"], supports=note)(np.negative)
    armnn.operation("Half", domain="acme", target=custom.id, dtypes="float32", infer=infer)(half)
    listed = [first.id, custom.id, *(backend.id for backend in after), "CpuRef"]
    registry = registry_with(first, custom, *after)
    model = model_from(text, domains=["acme"])
    return armnn.Session(model, listed, registry=registry, **keywords), seen


@pytest.mark.parametrize(("dims", "shape"), [({}, "[n, 2]"), ({"n": 2}, "[2, 2]")])
def test_an_earlier_backend_sees_the_types_behind_a_later_ones_operators(dims, shape):
    session, seen = open_session(dims=dims)
    assert seen == {f"float32 {shape}"}
    assert session.run({"x": X})["y"].tolist() == [[0, 0], [0, -1]]


@pytest.mark.parametrize(
    "layers",
    [
        """r = If(c) <then_branch = t () => (a) { a = acme.Half(x) },
                      else_branch = e () => (b) { b = acme.Half(x) }>""",
        """h = acme.Half(x)  r = If(c) <then_branch = t () => (a) { a = Abs(h) },
                      else_branch = e () => (b) { b = Relu(h) }>""",
    ],
)
def test_types_pass_into_and_out_of_bodies(layers):
    _, seen = open_session(f"(float[n, 8] x, bool c) => (float[?, ?] y) {{ {layers} y = Neg(r) }}")
    assert seen == {"float32 [n, 4]"}


def test_a_symbol_that_the_model_lacks_promises_nothing():
    _, seen = open_session(infer=lambda layer: [("float32", ["n", "half"])])
    assert seen == {"float32 [n, ?]"}


def test_no_backend_is_started_behind_the_one_that_takes_the_operator():
    idle = new_backend(get_layer_support=lambda self: pytest.fail("it was started"))
    text = "(float[n, 8] x) => (float[?, ?] y) { h = acme.Half(x)  q = acme.Half(h)  y = Neg(q) }"
    assert open_session(text, after=[idle])[1] == {"float32 [n, 2]"}


@pytest.mark.parametrize(
    "infer", [lambda layer: 1 / 0, lambda layer: ("float32", [2]), lambda layer: [("f", [-1])]]
)
def test_a_broken_function_is_reported(infer, caplog):
    open_session(HALVES.replace("q = acme.Half(h)", "q = Abs(h)"), infer)
    assert "its infer function failed on layer" in caplog.text
    with pytest.raises(armnn.UnsupportedLayerError, match="its infer function failed"):
        open_session(HALVES, infer)


def test_it_is_for_custom_operators_only():
    with pytest.raises(armnn.InvalidArgumentError, match="domain="):
        armnn.operation("Relu", target="Any", infer=half_type)


def test_a_function_without_a_signature_is_a_kernel():
    backend = new_backend()
    armnn.operation("Max", target=backend.id)(max)
    model = model_from("(float a, float b) => (float y) { y = Max(a, b) }")
    session = armnn.Session(model, backend.id, registry=registry_with(backend))
    assert session.run({"a": floats(1)[0], "b": floats(2)[0]})["y"] == 2


ENTRY = """
def get_backend_id(): return "Acme"
def get_version(): return (1, 2)
def backend_factory():
    from .backend import Acme
    return Acme()
"""
BACKEND = """
import armnn

class Acme(armnn.Backend):
    id = "Acme"

def half_type(layer):
    x = layer.inputs[0]
    return [(x.dtype, (x.shape[0], x.shape[1] // 2))]

@armnn.operation("Half", domain="acme", target="Acme", dtypes=["float32"], infer=half_type)
def half(x):
    return x[:, : x.shape[1] // 2]
"""
APPLICATION = """
    listed, results = ["OnnxRuntime", "Acme"], []
    armnn.optimize(armnn.load_model("model.onnx"), listed).save("model.armnn")
    for source, keywords in [
        ("model.onnx", {"workers": ["Acme"]}),
        ("model.onnx", {"cache": "cache", "verify": True}),
        ("model.onnx", {"cache": "cache", "verify": True}),
        ("model.armnn", {"strict": True}),
    ]:
        with armnn.Session(source, listed, **keywords) as session:
            y = session.run({"x": [list(range(8))]})["y"].tolist()
            results.append([y, [layer.backend for layer in session.placement]])
    answer(results)
"""


def test_onnxruntime_gets_the_layers_behind_it_in_workers_caches_and_saved_networks(tmp_path):
    site = Site(tmp_path)
    site.install("Acme", ENTRY, modules={"backend.py": BACKEND})
    (tmp_path / "model.onnx").write_bytes(model_from(HALVES, domains=["acme"]).SerializeToString())
    placement = ["Acme", "Acme", "OnnxRuntime", "OnnxRuntime"]
    variables = {"PYTHONPATH": str(site.folder)}
    assert site.run(APPLICATION, environment=variables) == [[[[0, -1]], placement]] * 4
