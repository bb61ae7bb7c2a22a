"""Memory managers, allocators, strategies and lifetimes."""

import gc
import weakref

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import armnn
from tests.support.backends import (
    Boxed,
    BoxFactory,
    CountingAllocator,
    add_boxed_kernel,
    with_handles,
)
from tests.support.models import model_from, new_backend, registry_with

SIZE = 256
BYTES = 4 * SIZE
ONES = np.ones(SIZE, np.float32)


def chain(ops, size=SIZE):
    body = " ".join(f"v{i + 1} = {op.format(f'v{i}')}" for i, op in enumerate(ops))
    text = f"(float[{size}] v0) => (float[{size}] v{len(ops)}) {{ {body} }}"
    return model_from(text, weights={"w": np.float32(1)})


def on_sample(model, allocator, strategy=None, **keywords):
    registry = registry_with()
    registry.register_allocator("SampleDynamic", allocator)
    if strategy:
        registry.register_memory_optimizer_strategy("SampleDynamic", strategy)
    return armnn.Session(model, ["SampleDynamic", "CpuRef"], registry=registry, **keywords)


def result_of(session, x=ONES):
    (result,) = session.run({"v0": x}).values()
    return result


def test_a_memory_manager_serves_between_acquire_and_release():
    events = []

    class Manager(armnn.MemoryManager):
        alignment = 4096

        def acquire(self):
            events.append("acquire")

        def allocate(self, size, alignment):
            events.append(f"allocate {size}")
            return super().allocate(size, alignment)

        def free(self, buffer):
            events.append("free")

        def release(self):
            events.append("release")

    backend = new_backend(create_memory_manager=lambda _: Manager(), **with_handles(BoxFactory()))
    add_boxed_kernel(backend, "Neg", np.negative)
    with armnn.Session(chain(["Neg({})"]), backend.id, registry=registry_with(backend)) as session:
        assert events == ["acquire", "allocate 8192"]
        assert result_of(session)[0] == -1
    assert events[2:] == ["free", "release"]


@pytest.mark.parametrize(
    ("strategy", "tensors"),
    [(None, 2), (armnn.PackingStrategy(), 2), (armnn.SeparateStrategy(), 10)],
)
def test_the_strategy_decides_how_much_the_allocator_gives(strategy, tensors):
    allocator = CountingAllocator()
    with on_sample(chain(["Add({}, w)"] * 10), allocator, strategy) as session:
        for _ in range(3):
            assert np.array_equal(result_of(session), ONES * 11)
    assert (allocator.calls, allocator.peak, allocator.held) == (1, tensors * BYTES, {})


@pytest.mark.parametrize(
    ("offsets", "complaint"),
    [([0, 0, 0], "overlap"), ([0], "1 offsets for 3"), ([0, 4100, 8200], "multiple of 64")],
)
def test_an_unsafe_layout_is_refused(offsets, complaint):
    strategy = type("Careless", (), {"optimize": lambda self, blocks: offsets})()
    allocator = CountingAllocator()
    with pytest.raises(armnn.ExecutionError, match=f"SampleDynamic.*Careless.*{complaint}"):
        on_sample(chain(["Add({}, w)"] * 3), allocator, strategy)
    assert not allocator.held


@pytest.mark.parametrize("size", [SIZE, "N"])
def test_memory_is_given_back_whichever_allocation_fails(size):
    model = chain(["Add({}, w)", "Add({}, w)", "Neg({})", "Add({}, w)"], size)

    def load_and_run(allocator):
        with on_sample(model, allocator, import_enabled=False) as session:
            for _ in range(2):
                assert result_of(session)[0] == -2

    untroubled = CountingAllocator()
    load_and_run(untroubled)
    assert untroubled.calls >= 2
    for fail_at in range(1, untroubled.calls + 1):
        allocator = CountingAllocator(fail_at)
        with pytest.raises(armnn.ExecutionError, match=r"SampleDynamic.*the device is full"):
            load_and_run(allocator)
        assert not allocator.held


def test_a_failed_run_keeps_no_memory_and_the_session_goes_on():
    allocator = CountingAllocator(fail_at=3)
    with on_sample(chain(["Add({}, w)"] * 5, "N"), allocator) as session:
        with pytest.raises(armnn.ExecutionError):
            result_of(session)
        assert not allocator.held
        assert result_of(session)[0] == 6


def test_layouts_follow_changing_shapes_without_growing():
    allocator = CountingAllocator()
    with on_sample(chain(["Add({}, w)"] * 4, "N"), allocator) as session:
        for size in [*range(SIZE), *range(SIZE)]:
            for _ in range(2):
                assert np.array_equal(result_of(session, ONES[:size]), ONES[:size] * 5)
        calls = allocator.calls
        result_of(session, ONES[:-1])
        assert allocator.calls == calls
        assert allocator.held_bytes == 2 * BYTES
    assert allocator.peak <= 4 * BYTES


def test_a_size_that_depends_on_the_data_outgrows_its_place_safely():
    text = """(float[4] v0) => (float[1, ?] y) {
        keep = Cast <to=9> (v0)
        rows = Compress <axis=0> (big, keep)  flat = Flatten <axis=0> (rows)
        a = Add(flat, flat)  b = Add(a, flat)  y = Add(a, b) }"""
    model = model_from(text, weights={"big": np.ones((4, SIZE), np.float32)})
    with on_sample(model, CountingAllocator()) as session:
        for kept in (1, 1, 4, 4, 2):
            assert result_of(session, np.arange(4) < kept).tolist() == [[5] * kept * SIZE]


def test_an_exported_tensor_lasts_as_long_as_a_view_of_it_and_no_longer():
    allocator = CountingAllocator()
    with on_sample(chain(["Add({}, w)", "Identity({})", "Neg({})"] * 10), allocator) as session:
        assert np.array_equal(result_of(session), ONES)
    assert allocator.peak == BYTES

    text = """(float[256] v0) => (float[256] y, float[256] view) {
        a = Add(v0, v0)  view = Transpose(a)  b = Add(v0, v0)  c = Add(b, b)  y = Sub(c, view) }"""
    with on_sample(model_from(text), allocator) as session:
        results = [session.run({"v0": ONES * scale}) for scale in (1, 2)]
    assert [(r["y"][0], r["view"][0]) for r in results] == [(2, 2), (4, 4)]


def boxed_session(ops, **kernels):
    backend = new_backend(**with_handles(BoxFactory()))
    add_boxed_kernel(backend, "Neg", np.negative)
    for op, kernel in kernels.items():
        armnn.operation(op, target=backend.id)(kernel)
    return armnn.Session(chain(ops), backend.id, registry=registry_with(backend))


def test_scratch_memory_is_apart_from_inputs_and_outputs():
    def kernel(x, *, allocate):
        scratch, output = allocate([SIZE], "float32", output=None), allocate(x.shape, x.dtype)
        scratch.values[...], output.values[...] = 10, 100
        output.values[...] += scratch.values + x.values
        return output

    with boxed_session(["Abs({})"], Abs=kernel) as session:
        assert [result_of(session)[0] for _ in range(3)] == [111] * 3


def test_only_a_workload_without_allocate_may_return_a_view():
    def subtract(a, b, *, allocate):
        output = allocate(a.shape, a.dtype)
        output.values[...] = a.values - b.values
        return output

    ops = ["Neg({})", "Identity({})", "Sub({0}, {0})", "Sub(v2, {})"]
    with boxed_session(ops, Identity=lambda x: Boxed(x.values), Sub=subtract) as session:
        assert result_of(session)[0] == -1
    with (
        boxed_session(ops, Identity=lambda x, *, allocate: x, Sub=subtract) as session,
        pytest.raises(armnn.ExecutionError, match="not the handle from allocate"),
    ):
        result_of(session)


def test_a_tensor_is_freed_after_its_last_use():
    made, alive = [], []
    backend = new_backend()

    @armnn.operation("Neg", target=backend.id)
    def neg(x):
        alive.append(sum(reference() is not None for reference in made))
        made.append(weakref.ref(result := -x))
        return result

    model = chain(["Neg({})"] * 4)
    with armnn.Session(model, backend.id, registry=registry_with(backend)) as session:
        result_of(session)
    assert alive == [0, 1, 1, 1]


def test_weights_go_at_close_without_the_cycle_collector(tmp_path):
    weights = []
    backend = new_backend()

    def remember(layer):
        weights.append(weakref.ref(layer.constant(1)))

    armnn.operation("Add", target=backend.id, supports=remember)(lambda a, b, *, layer: a + b)
    text = "(float[1024] v0) => (float[1024] y) { y = Add(v0, w) }"
    model = model_from(text, weights={"w": np.ones(1024, np.float32)})
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    registry = registry_with(backend)
    gc.disable()
    try:
        with armnn.Session(tmp_path / "model.onnx", backend.id, registry=registry):
            assert weights[0]() is not None
        assert weights[0]() is None
    finally:
        gc.enable()


def test_a_forgotten_session_gives_its_memory_back():
    allocator = CountingAllocator()
    session = on_sample(chain(["Add({}, w)"]), allocator)
    assert allocator.held
    del session
    assert not allocator.held


blocks = st.builds(
    lambda size, first, length: armnn.MemoryBlock(size * 64, first, first + length),
    st.integers(1, 9),
    st.integers(0, 12),
    st.integers(0, 6),
)


@pytest.mark.parametrize("strategy", [armnn.PackingStrategy(), armnn.SeparateStrategy()])
@given(blocks=st.lists(blocks, max_size=20))
def test_no_strategy_gives_a_byte_to_two_live_tensors(strategy, blocks):
    offsets = strategy.optimize(blocks)
    cells = [
        (step, offset + byte)
        for block, offset in zip(blocks, offsets, strict=True)
        for step in range(block.first, block.last + 1)
        for byte in range(0, block.size, 64)
    ]
    assert len(cells) == len(set(cells))
    assert all(offset % 64 == 0 for offset in offsets)


@pytest.mark.parametrize("size", ["N", "256"])
def test_no_buffer_is_larger_than_the_device_allows(size):
    class Small(armnn.MemoryManager):
        def allocate(self, size, alignment):
            assert size <= 1024
            return super().allocate(size, alignment)

    backend = new_backend(
        create_memory_manager=lambda _: Small(max_buffer_size=1024), **with_handles(BoxFactory())
    )
    add_boxed_kernel(backend, "Add", np.add)
    text = f"(float[{size}] x) => (float[{size}] y) {{ a = Add(x, x) b = Add(a, x) y = Add(a, b) }}"
    with armnn.Session(model_from(text), backend.id, registry=registry_with(backend)) as session:
        for _ in range(3):
            assert session.run({"x": np.ones(256)})["y"].tolist() == [5] * 256
