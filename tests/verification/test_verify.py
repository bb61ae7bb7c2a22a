import math
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import armnn
from armnn.verification.recording import Recording
from tests.kit.planted import FAULTS, Fusing, Planted
from tests.support.models import floats, model_from, new_backend, registry_with
from tests.verification.compilers import (
    editing_compiler,
    fuse_wrongly,
    long_chain,
    quantized_chain,
    scaling_quantizers,
)

X = floats(-2.5, -1, 0.5, 2.5, 3, -0.25)
SQUARE = X[:4].reshape(2, 2)
PLANTED = {
    "swapped operands": ("Sub(x, w)", X, X[::-1]),
    "no broadcasting": ("Mul(x, w)", X.reshape(3, 2), X[:3, None]),
    "ignored attribute": ("LeakyRelu <alpha = 0.3> (x)", X, X),
    "overflow": ("Softmax(x)", X * 100, X),
    "narrowed integers": ("Max(x, w)", np.array([2**40, 1]), np.array([5, 5])),
    "half precision": ("Sigmoid(x)", X, X),
    "ties away from zero": ("Round(x)", X, X),
    "older meaning": ("ReduceMin(x, w)", SQUARE, np.array([1])),
    "padding takes part": ("MaxPool <kernel_shape = [2], pads = [1, 1]> (x)", X[None, None], X),
}


def verified(model, backend, *faults, behind=("CpuRef",), **keywords):
    options = {backend.id: {"faults": faults}} if faults else None
    keywords = {"verify": True, "registry": registry_with(backend), **keywords}
    return armnn.Session(model, [backend.id, *behind], options=options, **keywords)


def assert_right(session, model, inputs):
    actual = session.run(inputs)
    for name, expected in armnn.Session(model, "CpuRef").run(inputs).items():
        np.testing.assert_allclose(actual[name], expected, rtol=1e-5)


def moved(session):
    return [layer for fallback in session.fallbacks for layer in fallback.layers]


@pytest.mark.parametrize("fault", [f for f, (_, rule) in FAULTS.items() if rule == "right result"])
def test_each_planted_wrong_result_is_fixed(fault, caplog):
    layer, x, w = PLANTED[fault]
    kind = "float" if x.dtype.kind == "f" else "int64"
    text = (
        f"({kind}{list(x.shape)} x) => ({kind}[{','.join('?' * x.ndim)}] y) {{ [it] y = {layer} }}"
    )
    model = model_from(text, opset=18, weights={"w": w})
    session = verified(model, Planted, fault)
    for _ in range(2):
        assert_right(session, model, {"x": x})
    assert [(f.backend, f.layers) for f in session.fallbacks] == [("Planted", ("it",))]
    assert session.placement[0].backend == "CpuRef"
    assert "'it' move from backend 'Planted'" in caplog.text
    assert ("has the shape" if fault == "older meaning" else "differs in") in caplog.text

    sound = verified(model, Planted)
    sound.run({"x": x})
    assert (sound.fallbacks, sound.placement[0].backend) == ((), "Planted")


def test_mixed_up_outputs_are_fixed():
    model = model_from("(float[6] x, float[6] z) => (float[6] a, float[6] b) {a=Relu(x) b=Relu(z)}")
    assert_right(verified(model, Fusing, "outputs in another order"), model, {"x": X, "z": -X})


def test_a_kernel_that_writes_to_its_input_moves_and_spoils_nothing():
    model = model_from("(float[6] x) => (float[6] y) { [it] a = Neg(x) y = Add(a, x) }")
    session, x = verified(model, Planted, "overwritten input"), X.copy()
    assert not session.run({"x": x})["y"].any()
    assert (moved(session), x.tolist()) == (["it"], X.tolist())


@pytest.mark.parametrize(("runs", "expected"), [(True, []), (2, ["it"])])
def test_a_number_checks_that_many_runs(runs, expected):
    model = model_from("(float[6] x) => (float[6] y) { [it] y = Sin(x) }")
    session = verified(model, Planted, "remembered result", verify=runs)
    for x in (X, -X, 2 * X):
        session.run({"x": x})
    assert moved(session) == expected


def test_one_layer_of_each_faulty_fusion_moves():
    backend, model = editing_compiler(fuse_wrongly), long_chain(1, 29, 55)
    session = verified(model, backend, behind=())  # CpuRef steps in, though it is not listed
    assert_right(session, model, {"v0": X})
    elsewhere = [placed.layer for placed in session.placement if placed.backend != backend.id]
    assert elsewhere == moved(session)
    assert {"n2"} <= set(elsewhere) <= {"n2", "n30", "n56"}
    assert "the layers 'n1' (Sin), 'n2' (Abs) together" in session.fallbacks[0].reason


def test_a_layer_moves_on_from_a_second_wrong_backend():
    second = new_backend()
    armnn.operation("Sub", target=second.id)(np.add)
    model = model_from("(float[6] x, float[6] z) => (float[6] y) { y = Sub(x, z) }")
    registry, behind = registry_with(Planted, second), (second.id, "CpuRef")
    session = verified(model, Planted, "swapped operands", registry=registry, behind=behind)
    assert_right(session, model, {"x": X, "z": X * X})
    assert [fallback.backend for fallback in session.fallbacks] == ["Planted", second.id]


def test_a_fault_in_a_branch_is_fixed():
    model = model_from("""(float[6] x, bool c) => (float[6] y) { y = If(c) <
        then_branch = t () => (float[6] b) { a = Sin(x) [inner] b = Abs(a) },
        else_branch = e () => (float[6] d) { [other] d = Neg(x) }> }""")
    backend = editing_compiler(
        lambda graph: [
            fuse_wrongly(g) for g in (graph, *(a.g for n in graph.node for a in n.attribute))
        ]
    )
    session = verified(model, backend)
    assert_right(session, model, {"x": X, "c": np.array(True)})
    places = {placed.layer: placed.backend for placed in session.placement}
    assert (places["inner"], places["other"]) == ("CpuRef", backend.id)


def test_drift_raises_no_alarm():
    model, inputs = quantized_chain()
    session = verified(model, editing_compiler(scaling_quantizers(1 + 5e-5)))
    actual, expected = session.run(inputs), armnn.Session(model, "CpuRef").run(inputs)
    assert np.mean(actual["x6"] != expected["x6"]) > 0.05
    assert session.fallbacks == ()


def test_a_fault_as_small_as_the_drift_is_found_in_its_group():
    model, inputs = quantized_chain()
    session = verified(model, editing_compiler(scaling_quantizers(1.02, "x3")))
    assert_right(session, model, inputs)
    assert moved(session) == ["q2"]


@pytest.mark.parametrize(("edit", "expected"), [(lambda graph: None, []), (fuse_wrongly, ["it"])])
def test_layers_behind_a_random_one_are_still_checked(edit, expected):
    text = "(float[64] x) => (float[64] y) { r = RandomNormalLike(x) s = Sin(r) [it] y = Abs(s) }"
    session = verified(model_from(text), editing_compiler(edit))
    assert session.run({"x": np.zeros(64, np.float32)})["y"].min() >= 0
    assert moved(session) == expected


def test_what_cpuref_cannot_run_is_reported_as_unchecked(caplog):
    backend = new_backend()
    armnn.operation("Twice", target=backend.id, domain="acme")(lambda x: x * 2)
    model = model_from("(float[6] x) => (float[6] y) { [own] y = acme.Twice(x) }", domains=["acme"])
    assert verified(model, backend).run({"x": X})["y"].tolist() == (2 * X).tolist()
    assert f"Layers 'own' on backend '{backend.id}' are unchecked" in caplog.text


def test_threads_all_get_the_right_answer_and_later_runs_are_not_watched(monkeypatch):
    model = long_chain(1)
    session = verified(model, editing_compiler(fuse_wrongly))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: assert_right(session, model, {"v0": X}), range(4)))
    monkeypatch.delattr(Recording, "wrap")
    assert_right(session, model, {"v0": X})
    session.close()
    with pytest.raises(armnn.InvalidArgumentError, match="unloaded"):
        session.run({"v0": X})


def test_a_failed_run_is_not_a_checked_one():
    model = long_chain(1)
    session = verified(model, editing_compiler(fuse_wrongly))
    with pytest.raises(armnn.InvalidArgumentError, match="v0"):
        session.run({})
    with pytest.raises(armnn.RunTimeoutError):
        session.run({"v0": X}, timeout=0)
    assert_right(session, model, {"v0": X})


def test_a_pickled_session_verifies_where_it_lands():
    model, backend = long_chain(1), editing_compiler(fuse_wrongly)
    armnn.load_dynamic_backends()
    with armnn.backend_registry().registered(backend.id, backend):
        session = pickle.loads(pickle.dumps(armnn.Session(model, backend.id, verify=True)))
        assert_right(session, model, {"v0": X})


@pytest.mark.parametrize("value", [-1, "yes", math.inf])
def test_a_bad_value_is_refused(value):
    with pytest.raises(armnn.InvalidArgumentError, match="verify is True, False or a number"):
        armnn.Session(long_chain(), "CpuRef", verify=value)
