"""Placement inside `If`, `Loop` and `Scan`."""

import numpy as np
import pytest

import armnn
from tests.support.backends import CountingAllocator
from tests.support.models import floats, model_from, new_backend, registry_with

NESTED = model_from(
    """(float[2] x, int64 n) => (float[2] y, float[?, 2] all) {
    [loop] y, all = Loop(n, "", x) <body = b(int64 i, bool c, float[2] s)
        => (bool d, float[2] t, float[2] each) {
        d = Identity(c)  is_first = Less(i, one)
        [choice] t = If(is_first) <
            then_branch = p() => (float[2] u) { [sum] u = Add(s, w) },
            else_branch = q() => (float[2] v) { r = Add(s, x)  [flip] v = Neg(r) }>
        each = Add(t, t) }> }""",
    weights={"w": floats(10, 20), "one": np.int64(1)},
)
FEED = {"x": floats(1, 2), "n": 3}


def check(session):
    outputs = session.run(FEED)
    assert outputs["y"].tolist() == [11, 22]
    assert outputs["all"].tolist() == [[22, 44], [-24, -48], [22, 44]]
    return {placed.layer: placed for placed in session.placement}


def with_neg(kernel):
    backend = new_backend()
    armnn.operation("Neg", target=backend.id)(kernel)
    return backend


@pytest.mark.parametrize("engine", ["OnnxRuntime", "CpuRef"])
def test_a_kernel_is_called_inside_a_body_and_the_engine_gets_the_rest(engine, tmp_path):
    calls = []
    backend = with_neg(lambda x: calls.append(1) or -x)
    registry = registry_with(backend)
    network = armnn.optimize(armnn.load_model(NESTED), [backend.id, engine], registry=registry)
    network.save(tmp_path / "m")
    for source in (network, tmp_path / "m"):
        placement = check(armnn.Session(source, registry=registry, strict=True))
        assert (placement["flip"].backend, placement["sum"].backend) == (backend.id, engine)
        assert placement["flip"].within == (("loop", "body"), ("choice", "else_branch"))
        assert placement["loop"].backend == ("CpuRef" if engine == "CpuRef" else "(core)")
    assert len(calls) == 4


def test_otherwise_the_engine_keeps_it_whole():
    pytest.importorskip("onnxruntime")  # the newest Python has none
    backend = new_backend()
    listed, registry = [backend.id, "OnnxRuntime"], registry_with(backend)
    session = armnn.Session(NESTED, listed, registry=registry, profile=True)
    placement = check(session)
    assert len(session.profile.events) == 1
    assert {placed.backend for placed in placement.values()} == {"OnnxRuntime"}
    assert placement["flip"].declined == {backend.id: "it has no kernel for Neg"}


def test_a_hint_reaches_into_a_body():
    pytest.importorskip("onnxruntime")  # the newest Python has none
    session = armnn.Session(NESTED, ["OnnxRuntime", "CpuRef"], hints={"flip": "CpuRef"})
    placement = check(session)
    assert (placement["flip"].backend, placement["sum"].backend) == ("CpuRef", "OnnxRuntime")
    session = armnn.Session(NESTED, ["OnnxRuntime", "CpuRef"], hints={"loop": "CpuRef"})
    assert {placed.backend for placed in check(session).values()} == {"CpuRef"}


def test_a_backend_with_its_own_memory_works_in_a_body():
    registry, allocator = registry_with(), CountingAllocator()
    registry.register_allocator("SampleDynamic", allocator)
    with armnn.Session(NESTED, ["SampleDynamic", "CpuRef"], registry=registry) as session:
        for _ in range(3):
            assert check(session)["sum"].backend == "SampleDynamic"
    assert allocator.calls
    assert not allocator.held


def test_a_failure_in_a_body_blames_its_own_backend_and_can_fall_back():
    backend = with_neg(lambda x: 1 / 0)
    listed, registry = [backend.id, "CpuRef"], registry_with(backend)
    with pytest.raises(armnn.ExecutionError, match=f"'loop'.*'choice'.*{backend.id}.*'flip'") as e:
        armnn.Session(NESTED, listed, registry=registry).run(FEED)
    assert "CpuRef" not in str(e.value)
    assert isinstance(e.value.__cause__, ZeroDivisionError)
    check(session := armnn.Session(NESTED, listed, registry=registry, fallback=True))
    assert [(f.layers, f.count) for f in session.fallbacks] == [(("flip",), 2)]
