"""Backend contexts, the profiling service and `profile=True`."""

import json

import numpy as np
import pytest

import armnn
from tests.support.backends import CountingAllocator
from tests.support.models import model_from, new_backend, registry_with

MODEL = model_from("(float[2] x) => (float[2] y) { [neg] a = Neg(x)  [add] y = Add(a, a) }")
X = {"x": [1, 2]}
HOOKS = [
    f"{when}_{stage}"
    for stage in ("load_network", "run", "unload_network")
    for when in ("before", "after")
]


def listener(heard, raising_in=None, kernel=np.negative):
    def hook(name):
        def method(self, event):
            heard.append((name, event))
            if name == raising_in:
                raise OSError("bus error")

        return method

    context = type("Context", (armnn.BackendContext,), {name: hook(name) for name in HOOKS})
    backend = new_backend(create_backend_context=lambda self, options: context())
    armnn.operation("Neg", target=backend.id)(kernel)
    return backend


def open_session(backend, registry=None, **keywords):
    registry = registry or registry_with(backend)
    return armnn.Session(MODEL, [backend.id, "SampleDynamic"], registry=registry, **keywords)


def test_a_context_hears_each_stage_of_its_own_network():
    heard = []
    backend = listener(heard)
    model, registry = armnn.load_model(MODEL), registry_with(backend)
    with armnn.Runtime() as runtime:
        first, second = (
            runtime.load_network(armnn.optimize(model, [backend.id, "CpuRef"], registry=registry))
            for _ in range(2)
        )
        first.run(X)
        first.unload()
        first.unload()
        assert second.run(X)["y"].tolist() == [-2, -4]
    for network in (first, second):
        assert [name for name, event in heard if event.network_id == network.id] == HOOKS


def test_after_run_hears_of_the_failure():
    heard = []
    with open_session(listener(heard, kernel=lambda x: 1 / 0)) as session:
        with pytest.raises(armnn.ExecutionError) as failure:
            session.run(X)
        assert (heard[-1][0], heard[-1][1].error) == ("after_run", failure.value)


@pytest.mark.parametrize("hook", HOOKS)
def test_a_hook_that_raises_is_named_and_leaks_nothing(hook):
    backend = listener([], raising_in=hook)
    registry, allocator = registry_with(backend), CountingAllocator()
    registry.register_allocator("SampleDynamic", allocator)
    with (
        pytest.raises(armnn.ExecutionError, match=f"{backend.id}.*{hook}.*bus error"),
        open_session(backend, registry) as session,
    ):
        session.run(X)
    assert not allocator.held


def test_a_hook_with_a_wrong_signature_is_refused_at_load():
    backend = listener([])
    context = type("Context", (), {"before_run": lambda self, network, run: None})
    backend.create_backend_context = lambda self, options: context()
    with pytest.raises(armnn.ExecutionError, match=r"(?s)before_run.*network"):
        open_session(backend)


def counting_backend(waits):
    class Counters(armnn.BackendProfilingContext):
        def __init__(self, launches):
            self.launches = launches

        def synchronize(self):
            waits.append(True)

        def report_counters(self):
            return {"launches": self.launches}

    backend = new_backend(
        default_options={"launches": 1},
        create_backend_profiling_context=lambda _, options, service: Counters(options["launches"]),
    )
    armnn.operation("Neg", target=backend.id)(np.negative)
    return backend


def test_the_service_counts_loads_runs_and_a_backends_counters():
    waits = []
    backend = counting_backend(waits)
    registry, service = registry_with(), armnn.ProfilingService()
    registry.set_profiling_service(service)
    registry.register(backend.id, backend)
    with open_session(backend, registry, options={backend.id: {"launches": 5}}) as session:
        session.run(X)
        session.run(X)
    assert session.profile is None
    assert not waits
    assert service.counters == {
        "backends_registered": 1,
        "backends_deregistered": 0,
        "networks_loaded": 1,
        "networks_unloaded": 1,
        "runs": 2,
        f"{backend.id}.launches": 10,
    }


def test_a_profile_times_each_workload_and_transfer(tmp_path):
    waits = []
    backend = counting_backend(waits)
    with open_session(backend, profile=True) as session:
        session.run(X)
        session.profile.clear()
        session.run(X)
    events = session.profile.events
    assert [(event.kind, event.name, event.op, event.backend) for event in events] == [
        ("workload", "neg", "Neg", backend.id),
        ("transfer", "a", "import", "SampleDynamic"),
        ("workload", "add", "Add", "SampleDynamic"),
        ("transfer", "y", "import", "SampleDynamic"),
    ]
    assert len(waits) == session.profile.counters["runs"] == 2
    session.profile.save_chrome_trace(tmp_path / "trace.json")
    trace = json.loads((tmp_path / "trace.json").read_bytes())["traceEvents"]
    assert [(item["name"], item["ph"], item["dur"]) for item in trace] == [
        (event.name, "X", event.duration_ns / 1000) for event in events
    ]
    assert all(item["dur"] > 0 for item in trace)
