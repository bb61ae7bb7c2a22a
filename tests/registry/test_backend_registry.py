from concurrent.futures import ThreadPoolExecutor

import pytest

import armnn
from armnn.plugins.registry import environment_list, nearest


@pytest.fixture
def registry():
    return armnn.BackendRegistry()


def test_a_factory_is_not_called_until_its_user_calls_it(registry):
    calls = []
    registry.register("HelloWorld", lambda: calls.append(1))
    factory = registry.get_factory("HelloWorld")
    assert calls == []
    factory()
    assert calls == [1]


def test_a_taken_id_raises_and_the_first_stays(registry):
    registry.register("A", list, priority=3)
    with pytest.raises(armnn.InvalidArgumentError, match="'A' is already registered"):
        registry.register("A", dict)
    assert (registry.get_factory("A"), registry.get_priority("A")) == (list, 3)


@pytest.mark.parametrize(
    ("id", "factory", "priority"), [("", list, 0), (None, list, 0), ("A", 5, 0), ("A", list, "1")]
)
def test_bad_registrations_are_refused(registry, id, factory, priority):
    with pytest.raises(armnn.InvalidArgumentError):
        registry.register(id, factory, priority=priority)
    assert len(registry) == 0


def test_an_unknown_id_names_the_registered_ids_and_the_nearest(registry):
    registry.register("GpuAcc", list)
    registry.register("CpuRef", list)
    with pytest.raises(ValueError, match=r"Did you mean 'CpuRef'.*CpuRef, GpuAcc"):
        registry.get_factory("cpuref")


def test_queries(registry):
    assert (len(registry), registry.get_backend_ids_as_string()) == (0, "")
    for id in ("b", "B", "A"):
        registry.register(id, list)
    assert registry.get_backend_ids() == {"A", "B", "b"}
    assert registry.get_backend_ids_as_string() == "A, B, b"
    assert (len(registry), "A" in registry, registry.is_backend_registered("a")) == (3, True, False)


def test_deregister_drops_the_factory_the_allocator_and_the_strategy(registry):
    registry.register("A", list)
    registry.register_allocator("A", object())
    registry.register_memory_optimizer_strategy("A", object())
    registry.deregister("A")
    registry.deregister("Absent")
    assert "A" not in registry
    assert registry.get_allocators() == registry.get_memory_optimizer_strategies() == {}


@pytest.mark.parametrize(
    ("one", "many"),
    [("allocator", "allocators"), ("memory_optimizer_strategy", "memory_optimizer_strategies")],
)
def test_allocators_and_strategies(registry, one, many):
    register, get = getattr(registry, f"register_{one}"), getattr(registry, f"get_{many}")
    register("Unregistered", "first")
    with pytest.raises(armnn.InvalidArgumentError):
        register("Unregistered", "second")
    get().clear()
    assert get() == {"Unregistered": "first"}
    getattr(registry, f"deregister_{one}")("Unregistered")
    assert get() == {}


def test_the_profiling_service_counts_what_really_happened(registry):
    service = armnn.ProfilingService()
    registry.set_profiling_service(service)
    registry.register("A", list)
    registry.register("B", list)
    registry.deregister("A")
    registry.deregister("Absent")
    registry.set_profiling_service(None)
    registry.register("C", list)
    counters = service.counters
    assert (counters["backends_registered"], counters["backends_deregistered"]) == (2, 1)


def test_registered_lasts_for_the_block_even_if_it_raises(registry):
    with pytest.raises(ZeroDivisionError), registry.registered("A", list):
        len(registry.get_factory("A")()) / 0
    assert "A" not in registry


def test_a_swapped_registry_is_empty_and_comes_back_whole(registry):
    registry.register("A", list, priority=2)
    registry.register_allocator("A", "allocator")
    with registry.swapped():
        assert (len(registry), registry.get_allocators()) == (0, {})
        registry.register("B", dict)
        with registry.swapped():
            assert len(registry) == 0
        assert registry.get_backend_ids() == {"B"}
    assert registry.get_backend_ids() == {"A"}
    assert (registry.get_priority("A"), registry.get_allocators()) == (2, {"A": "allocator"})


def test_a_copy_is_alike_and_independent(registry):
    registry.register("A", list, priority=2)
    registry.register_allocator("A", "allocator")
    twin = registry.copy()
    registry.deregister("A")
    twin.register("B", list)
    assert (twin.get_priority("A"), twin.get_allocators()) == (2, {"A": "allocator"})
    assert len(registry) == 0


def test_of_many_threads_exactly_one_gets_each_id(registry):
    def claim(number):
        try:
            registry.register(f"Id{number // 8}", list)
        except armnn.InvalidArgumentError:
            return 0
        return 1

    with ThreadPoolExecutor(8) as pool:
        assert sum(pool.map(claim, range(800))) == len(registry) == 100


def test_the_process_wide_registry_makes_cpu_ref():
    assert armnn.backend_registry().get_factory("CpuRef")().id == "CpuRef"


def test_register_backend_registers_the_class():
    with armnn.backend_registry().swapped() as registry:

        @armnn.register_backend
        class Static(armnn.Backend):
            id = "Static"

        assert isinstance(registry.get_factory("Static")(), Static)
        with pytest.raises(armnn.InvalidArgumentError, match="already registered"):
            armnn.register_backend(Static)
        with pytest.raises(armnn.InvalidArgumentError, match="class with an id"):
            armnn.register_backend(object)


def test_the_operation_registry_gives_the_first_match():
    operations = armnn.OperationRegistry()
    operations.add_operation("Abs", "Foo", abs)
    operations.add_operation("Abs", "Foo", max)
    assert operations.find_operation("Abs", "Foo") is abs
    assert operations.contains("Abs", "Foo")
    assert not operations.contains("Abs", "Bar")
    assert operations.find_operation("Neg", "Foo") is None


def test_lists_in_variables_may_hold_spaces_and_a_trailing_comma(monkeypatch):
    monkeypatch.setenv("ARMNN_BACKENDS", " A , B,, ")
    assert environment_list("ARMNN_BACKENDS") == ["A", "B"]


def test_nearest():
    choices = ["CpuRef", "OpenCl"]
    assert [nearest(name, choices) for name in ("CPUREF", "OpnCl", "x")] == [*choices, None]
