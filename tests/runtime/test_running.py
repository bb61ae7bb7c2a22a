"""Results, failing kernels, threads and closing."""

import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import armnn
from armnn.testing import mock_import
from tests.support.backends import CountingAllocator
from tests.support.models import floats, model_from, new_backend, registry_with

NEG = model_from("(float[N, 2] x) => (float[N, 2] y) { [flip] y = Neg(x) }")
MIXED = model_from(
    "(float[N] x) => (float[N] y) { a = Add(x, x) b = Add(a, x) c = Neg(b) y = Add(c, a) }"
)


@pytest.mark.parametrize(
    ("fault", "complaint"),
    [
        (lambda x: 1 / 0, "ZeroDivisionError"),
        (lambda x: (x, x), "2 outputs, not 1"),
        (lambda x: None, "NoneType"),
        (lambda x: 1.0, "float.*not a NumPy array"),
        (lambda x: x.astype(np.float64), "float64.*not float32"),
        (lambda x: x[:, :1], r"\[1, 1\].*not \[N, 2\]"),
        (lambda x: x[0], r"\[2\].*not \[N, 2\]"),
    ],
)
def test_a_bad_kernel_is_named_and_the_session_still_works(fault, complaint):
    backend = new_backend()
    armnn.operation("Neg", target=backend.id)(lambda x: -x if x.any() else fault(x))
    with armnn.Session(NEG, backend.id, registry=registry_with(backend)) as session:
        with pytest.raises(armnn.ExecutionError, match=f"{backend.id}.*'flip'.*{complaint}"):
            session.run({"x": [[0, 0]]})
        assert session.run({"x": [[1, 2]]})["y"].tolist() == [[-1, -2]]


@pytest.mark.parametrize("backend", ["CpuRef", "SampleDynamic"])
def test_the_caller_owns_every_result(backend):
    text = """(float[2] x)
        => (float[2] t, float[2] x, float[2] w, float[2] s, float[2] u, float[2] v) {
        s = Add(x, w)  t = Transpose(s)  u = Identity(x)  v = Transpose(w) }"""
    x = floats(1, 2)
    with armnn.Session(
        model_from(text, weights={"w": floats(5, 5)}), [backend, "CpuRef"]
    ) as session:
        first = session.run({"x": x})
        assert list(first) == list(session.outputs) == ["t", "x", "w", "s", "u", "v"]
        for number, result in enumerate(first.values()):
            result.fill(-number)
        second = session.run({"x": x})
    assert [result[0] for result in first.values()] == [0, -1, -2, -3, -4, -5]
    assert [result[0] for result in second.values()] == [6, 1, 5, 6, 1, 5]


def test_arithmetic_overflows_in_silence():
    with armnn.Session(MIXED, ["SampleDynamic", "CpuRef"]) as session, np.errstate(all="raise"):
        assert np.isnan(session.run({"x": [3e38]})["y"])


@pytest.mark.parametrize("backend", ["CpuRef", "SampleDynamic", "MockImport"])
def test_eight_threads_share_a_session(backend):
    def work(seed):
        random = np.random.default_rng(seed)
        inputs = [random.integers(99, size=random.integers(1, 5) * 5000) for _ in range(40)]
        results = [session.run({"x": x})["y"] for x in inputs]
        return all(np.array_equal(y, -x) for x, y in zip(inputs, results, strict=True))

    with (
        mock_import(),
        armnn.Session(MIXED, [backend, "CpuRef"]) as session,
        ThreadPoolExecutor(8) as pool,
    ):
        assert session.placement[0].backend == backend
        assert all(pool.map(work, range(8)))


def test_closing_waits_for_a_run_under_way():
    started, may_finish = threading.Event(), threading.Event()
    backend = new_backend()

    @armnn.operation("Neg", target=backend.id)
    def neg(x):
        started.set()
        may_finish.wait(60)
        return -x

    registry, allocator = registry_with(backend), CountingAllocator()
    registry.register_allocator("SampleDynamic", allocator)
    session = armnn.Session(MIXED, ["SampleDynamic", backend.id], registry=registry)
    with ThreadPoolExecutor(2) as pool:
        run = pool.submit(session.run, {"x": [1, 2]})
        started.wait(60)
        close = pool.submit(session.close)
        with pytest.raises(TimeoutError):
            close.result(0.1)
        may_finish.set()
    assert run.result()["y"].tolist() == [-1, -2]
    assert not allocator.held


def test_closing_one_session_or_runtime_leaves_the_others_alone():
    backends, model = ["SampleDynamic", "CpuRef"], armnn.load_model(MIXED)
    sessions = [armnn.Session(model, backends) for _ in range(2)]
    runtimes = [armnn.Runtime() for _ in range(2)]
    networks = [runtime.load_network(armnn.optimize(model, backends)) for runtime in runtimes]
    sessions[0].close()
    runtimes[0].close()
    for closed, still_open in (sessions, networks):
        assert still_open.run({"x": [1]})["y"] == -1
        with pytest.raises(armnn.InvalidArgumentError, match="closed"):
            closed.run({"x": [1]})


def test_an_optimized_network_loads_many_times():
    network = armnn.optimize(armnn.load_model(MIXED), ["SampleDynamic", "CpuRef"])
    with armnn.Runtime() as runtime:
        first, second = runtime.load_network(network), runtime.load_network(network)
        first.unload()
        assert second.run({"x": [1]})["y"].tolist() == [-1]
    with armnn.Session(network) as session:
        assert session.run({"x": [2]})["y"].tolist() == [-2]
        assert session.placement == network.placement


def test_a_long_alternating_chain_meets_no_recursion_limit():
    body = " ".join(f"a{i} = Add(v{i}, w) v{i + 1} = Neg(a{i})" for i in range(1500))
    model = model_from(f"(float v0) => (float v1500) {{ {body} }}", weights={"w": np.float32(1)})
    with armnn.Session(model, ["SampleDynamic", "CpuRef"]) as session:
        assert session.run({"v0": 7})["v1500"] == 7
        assert len(session.transfers) == 2999


def test_a_session_with_its_own_registry_does_not_pickle():
    with (
        armnn.Session(NEG, "CpuRef", registry=registry_with()) as session,
        pytest.raises(armnn.InvalidArgumentError, match="registry of its own"),
    ):
        pickle.dumps(session)
