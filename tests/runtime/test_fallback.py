"""Steps that are declined or fail during a run."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx.helper import make_node

import armnn
from tests.support.backends import (
    BoxFactory,
    Claims,
    CountingAllocator,
    add_boxed_kernel,
    with_handles,
)
from tests.support.models import floats, model_from, new_backend, registry_with
from tests.support.toy_compiler import Toy

MODEL = model_from(
    "(float[N] x) => (float[N] y) { a = Add(x, w)  [flip] b = Neg(a)  y = Mul(b, a) }",
    weights={"w": floats(1)},
)


def negating(error):
    """Return a backend whose Neg raises on large values."""

    def neg(x):
        if x.max() > 100:
            raise error
        return -x

    backend = new_backend()
    armnn.operation("Neg", target=backend.id)(neg)
    return backend


def open_session(*backends, model=MODEL, last=("CpuRef",), **keywords):
    listed = [*(backend.id for backend in backends), *last]
    return armnn.Session(model, listed, registry=registry_with(*backends), **keywords)


def y_of(session, x):
    return session.run({"x": [x]})["y"].item()


def test_a_declined_run_is_counted_shown_and_told(caplog):
    heard = []
    observer = type("Observer", (), {"on_fallback": lambda _, fallback: heard.append(fallback)})
    backend = negating(armnn.RunDeclinedError("too large"))
    with open_session(backend, profile=True, observers=[observer()]) as session:
        assert [y_of(session, x) for x in (1, 199, 2, 199)] == [-4, -40_000, -9, -40_000]
    assert session.fallbacks == (armnn.Fallback(backend.id, "too large", 2, ("flip",)),)
    assert [fallback.count for fallback in heard] == [1, 2]
    assert len(caplog.messages) == 1
    events = [(event.kind, event.backend) for event in session.profile.events if event.op == "Neg"]
    assert (
        events == [("workload", backend.id), ("workload", "CpuRef"), ("fallback", backend.id)] * 2
    )


def test_a_declined_run_goes_down_the_list_and_then_to_cpu_ref():
    model = model_from("(float[N] x) => (float[N] y) { y = Neg(x) }")
    first, second = (negating(armnn.RunDeclinedError(why)) for why in ("one", "two"))
    with open_session(first, second, model=model, last=()) as session:
        assert y_of(session, 200) == -200
    assert {(f.backend, f.reason) for f in session.fallbacks} == {
        (first.id, "one"),
        (second.id, "two"),
    }


def test_a_failure_falls_back_only_on_request_and_only_to_listed_backends():
    backend = negating(OSError("bus error"))
    with open_session(backend) as session, pytest.raises(armnn.ExecutionError, match="bus error"):
        y_of(session, 200)
    with open_session(backend, fallback=True) as session:
        assert y_of(session, 199) == -40_000
    assert session.fallbacks[0].reason == "OSError: bus error"
    model = model_from("(float[N] x) => (float[N] y) { y = Neg(x) }")
    with open_session(backend, model=model, last=["SampleDynamic"], fallback=True) as session:
        with pytest.raises(armnn.ExecutionError, match=r"bus error.*No other backend") as failure:
            y_of(session, 200)
        assert isinstance(failure.value.__cause__, OSError)
        assert not session.fallbacks


def test_a_compiled_part_of_a_saved_network_falls_back(tmp_path):
    def declining(*inputs):
        raise armnn.RunDeclinedError("not today")

    backend = new_backend(Toy, load=lambda *_: declining)
    registry = registry_with(backend)
    armnn.optimize(armnn.load_model(MODEL), backend.id, registry=registry).save(tmp_path / "m")
    with armnn.Session(tmp_path / "m", registry=registry) as session:
        assert y_of(session, 2) == -9
    assert len(session.fallbacks[0].layers) == 3


def test_a_step_inside_a_rewrite_falls_back_too():
    def in_two_layers(subgraph):
        x, y = subgraph.inputs[0].name, subgraph.outputs[0].name
        nodes = [make_node("Abs", [x], ["own"]), make_node("Neg", ["own"], [y])]
        yield armnn.Rewrite(subgraph.layers, nodes)

    backend = negating(armnn.RunDeclinedError("too large"))
    backend.get_optimizations = lambda _: [in_two_layers]
    armnn.operation("Abs", target=backend.id)(np.abs)
    with open_session(backend) as session:
        assert [y_of(session, 1), y_of(session, 199)] == [-4, -40_000]
    assert session.fallbacks[0].backend == backend.id


class UnsteadyFactory(BoxFactory):
    def __init__(self, may_fail):
        super().__init__()
        self.may_fail = may_fail

    def upload(self, array, handle):
        self.may_fail()
        super().upload(array, handle)

    def download(self, handle):
        self.may_fail()
        return super().download(handle)


@settings(max_examples=60)
@given(st.sets(st.integers(1, 24), max_size=8), st.sampled_from([OSError, armnn.RunDeclinedError]))
def test_a_device_may_fail_at_any_call(failing_calls, error):
    calls = []

    def may_fail(*inputs):
        calls.extend([None] * is_loaded)
        if len(calls) in failing_calls:
            raise error("unsteady")

    backend = new_backend(**with_handles(UnsteadyFactory(may_fail)))
    add_boxed_kernel(backend, "Add", lambda a, b: may_fail() or a + b)
    add_boxed_kernel(backend, "Mul", lambda a, b: may_fail() or a * b)
    registry, allocator, is_loaded = registry_with(backend), CountingAllocator(), False
    registry.register_allocator(backend.id, allocator)
    listed = [backend.id, "CpuRef"]
    with armnn.Session(MODEL, listed, registry=registry, fallback=error is OSError) as session:
        is_loaded = True
        assert [y_of(session, x) for x in range(4)] == [-1, -4, -9, -16]
    assert bool(session.fallbacks) == any(call <= len(calls) for call in failing_calls)
    assert not allocator.held


def test_an_inferred_shape_is_no_ground_to_refuse_a_right_result(monkeypatch):
    from armnn.compile.formats import model as reading

    def misjudging(*arguments):
        inferred = infer_types(*arguments)
        for value in (*inferred.graph.value_info, *inferred.graph.output):
            value.type.tensor_type.shape.dim[0].dim_value = 7
        return inferred

    infer_types = reading.infer_types
    monkeypatch.setattr(reading, "infer_types", misjudging)
    compiler = new_backend(Toy, get_layer_support=lambda _: Claims("Mul"))
    with open_session(negating(None), compiler) as session:
        assert [y_of(session, 1), y_of(session, 2)] == [-4, -9]
    assert not session.fallbacks
