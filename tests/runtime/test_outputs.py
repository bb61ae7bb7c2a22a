"""Choosing outputs, metadata, and the steps that observers see."""

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st

import armnn
from armnn.runtime.ownership import owned
from tests.support.models import floats, model_from, new_backend, registry_with
from tests.support.toy_compiler import Toy

FORKED = model_from(
    """(float[N] x, float[N] z) => (float[N] y, float[N] other) {
    [first] t = Add(x, w)  [second] y = Neg(t)  [third] other = Abs(z) }""",
    weights={"w": floats(1)},
)
FEED = {"x": floats(1), "z": floats(-5)}


def test_inner_values_can_be_outputs_and_the_rest_is_dropped(each_backend):
    with armnn.Session(FORKED, [each_backend, "CpuRef"], outputs=["t", "w", "x"]) as session:
        assert [placed.layer for placed in session.placement] == ["first"]
        assert (list(session.inputs), list(session.outputs)) == (["x"], ["t", "w", "x"])
        assert str(session.outputs["t"]) == "float32 [N]"
        for feed in (FEED, {"x": [1]}):
            assert {n: v.item() for n, v in session.run(feed).items()} == {"t": 2, "w": 1, "x": 1}


def test_a_layer_that_nobody_runs_can_be_cut_off():
    text = "(float[1] x) => (float[1] y) { t = Neg(x)  y = custom.Odd(t) }"
    session = armnn.Session(model_from(text, domains=["custom"]), "CpuRef", outputs="t")
    assert session.run({"x": [1]})["t"] == -1


def test_a_run_leaves_out_the_steps_that_its_outputs_do_not_need():
    with armnn.Session(FORKED, ["SampleDynamic", "CpuRef"], profile=True) as session:
        assert session.run(FEED, outputs=["other"]) == {"other": 5}
        assert [event.name for event in session.profile.events] == ["third"]
        assert list(session.run(FEED, outputs=["other", "y"]).items()) == [("other", 5), ("y", -2)]


def test_an_unknown_output_gets_advice():
    with pytest.raises(armnn.InvalidArgumentError, match=r"'othr'.*Did you mean 'other'"):
        armnn.Session(FORKED, "CpuRef", outputs=["othr"])
    with pytest.raises(armnn.InvalidArgumentError, match=r"'t' is not among.*session's outputs="):
        armnn.Session(FORKED, "CpuRef").run(FEED, outputs=["t"])


def test_metadata_is_the_files():
    model = onnx.ModelProto.FromString(FORKED.SerializeToString())
    onnx.helper.set_model_props(model, {"character": "a\nb\n語"})
    assert armnn.Session(model, "CpuRef").metadata == {"character": "a\nb\n語"}


class Tracer:
    def __init__(self):
        self.seen = []

    def after_step(self, step, inputs, outputs):
        assert not any(value.flags.writeable for value in (*inputs.values(), *outputs.values()))
        values = {name: value.item() for name, value in (inputs | outputs).items()}
        self.seen.append((step.backend, step.layers, values))


def test_an_observer_sees_each_steps_values_on_the_host():
    tracer = Tracer()
    armnn.Session(FORKED, ["SampleDynamic", "CpuRef"], observers=[tracer]).run(FEED)
    assert tracer.seen == [
        ("SampleDynamic", ("first",), {"x": 1, "t": 2}),
        ("CpuRef", ("second",), {"t": 2, "y": -2}),
        ("CpuRef", ("third",), {"z": -5, "other": 5}),
    ]


def test_an_observers_error_is_its_own_and_no_ground_to_fall_back():
    observer = type("Observer", (), {"after_step": lambda self: {}["mine"]})()
    session = armnn.Session(
        FORKED, ["SampleDynamic", "CpuRef"], observers=[observer], fallback=True
    )
    with pytest.raises(KeyError, match="mine"):
        session.run(FEED)
    assert not session.fallbacks


@given(st.lists(st.tuples(st.integers(0, 2), st.slices(12)), min_size=2, max_size=20))
def test_no_result_shares_memory_with_an_input_or_another(views):
    buffers = [np.arange(12) + 12 * number for number in range(3)]
    feed, *given = (buffers[number][part] for number, part in views)
    results = owned(list(given), [feed], borrowing=())
    np.testing.assert_equal(results, given)
    for index, result in enumerate(results):
        assert not any(np.shares_memory(result, other) for other in (feed, *results[:index]))


@given(st.lists(st.sampled_from(["fresh", "input", "view", "twice", "short", "error"]), max_size=8))
def test_a_part_that_is_the_whole_model_is_checked_at_every_run(behaviours):
    def run(x):
        match behaviour:
            case "error":
                raise armnn.RunDeclinedError("not now")
            case "twice":
                return (same := x.copy()), same
        return {"input": x, "view": x[:], "short": x[:1].copy()}.get(behaviour, +x), +x

    text = "(float[2] x) => (float[2] y, float[2] z) { z = Abs(x)  y = Abs(x) }"
    backend = new_backend(Toy, load=lambda *_: run)
    session = armnn.Session(model_from(text), backend.id, registry=registry_with(backend))
    for behaviour in ["fresh"] * 3 + behaviours:  # results like the last ones get fewer checks
        x = floats(1, 2)
        if behaviour == "short":
            with pytest.raises(armnn.ExecutionError, match=r"\[1\] for 'z'"):
                session.run({"x": x})
            continue
        y, z = session.run({"x": x}).values()
        assert y.tolist() == z.tolist() == session.run({"x": x}, outputs=["z"])["z"].tolist()
        assert not any(np.shares_memory(*pair) for pair in ((x, y), (x, z), (y, z)))


def test_a_run_that_closes_its_session_ends_it():
    def run(x):
        if x[0]:
            session.close()
        return -x

    backend = new_backend(Toy, load=lambda *_: run)
    model = model_from("(float[1] x) => (float[1] y) { y = Abs(x) }")
    session = armnn.Session(model, backend.id, registry=registry_with(backend), profile=True)
    assert [session.run({"x": floats(x)})["y"] for x in (0, 0, 0, 0, 1)] == [0, 0, 0, 0, -1]
    assert session.profile.counters["networks_unloaded"] == 1
    with pytest.raises(armnn.InvalidArgumentError, match="closed"):
        session.run({"x": floats(0)})
