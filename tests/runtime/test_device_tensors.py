"""`run(keep=)` leaves outputs in their backend's memory."""

import pickle

import numpy as np
import pytest

import armnn
from tests.support.backends import (
    Boxed,
    BoxFactory,
    CountingAllocator,
    add_boxed_kernel,
    with_handles,
)
from tests.support.dlpack import needs_writable_dlpack
from tests.support.models import floats, model_from, new_backend, registry_with

STEP = """(float[2] x, float[2] past) => (float[2] y, float[2] present) {
    present = Add(past, x)  y = Neg(present) }"""


class Device:
    """A backend whose memory is poisoned when it is freed, and whose Add is right only on pairs."""

    def __init__(self, text=STEP, *, allocates=True, factory=None, **keywords):
        self.factory, self.allocator = factory or BoxFactory(), CountingAllocator()
        self.error = None
        backend = new_backend(**with_handles(self.factory))
        self.id, functions = backend.id, {"Add": self._add, "Neg": np.negative}
        for op, function in functions.items():
            if allocates:
                add_boxed_kernel(backend, op, function)
            else:
                kernel = lambda *xs, f=function: Boxed(f(*(x.values for x in xs)))  # noqa: E731
                armnn.operation(op, target=backend.id)(kernel)
        armnn.operation("Identity", target=backend.id)(lambda x: Boxed(x.values[:]))
        registry = registry_with(backend)
        registry.register_allocator(backend.id, self.allocator)
        listed = [backend.id, "CpuRef"]
        self.session = armnn.Session(model_from(text), listed, registry=registry, **keywords)

    def _add(self, a, b):
        if self.error:
            raise self.error
        return a + b if a.size == 2 else a - b

    def step(self, past):
        return self.session.run({"x": floats(1, 2), "past": past}, keep=["present"])["present"]


class SharingFactory(BoxFactory):
    imports, exports = frozenset({"host"}), "host"

    def import_tensor(self, tensor):
        return Boxed(tensor)

    def export_tensor(self, handle):
        return handle.values


@pytest.mark.parametrize("allocates", [True, False])
def test_a_loops_state_is_uploaded_once_and_never_downloaded(allocates):
    device, states = Device(allocates=allocates), [floats(0, 0)]
    for _ in range(20):
        states.append(device.step(states[-1]))
    assert (device.factory.uploads, device.factory.downloads) == (21, 20)  # each x, and each y
    assert (states[1].shape, states[1].dtype, states[1].backend) == ((2,), np.float32, device.id)
    assert [state.numpy().tolist() for state in states[1:]] == [[n, 2 * n] for n in range(1, 21)]


@pytest.mark.parametrize(("allocates", "most_buffers"), [(True, 3), (False, 1030)])
def test_memory_is_freed_with_the_last_reference(allocates, most_buffers):
    device, state, most = Device(allocates=allocates), floats(0, 0), 0
    for _ in range(2500):
        state = device.step(state)
        most = max(most, len(device.allocator.held))
    assert most <= most_buffers
    assert state.numpy().tolist() == [2500, 5000]
    del state
    assert len(device.allocator.held) == 1  # the arena


@pytest.mark.parametrize("factory", [BoxFactory, SharingFactory])
@pytest.mark.parametrize("layers", ["y = Identity(x)", "t = Neg(x)  u = Neg(t)  y = Identity(u)"])
def test_a_view_of_memory_that_is_used_again_never_changes(factory, layers):
    session = Device(f"(float[2] x) => (float[2] y) {{ {layers} }}", factory=factory()).session
    for keep in (True, False):
        x = floats(1, 2)
        first = session.run({"x": x}, keep=keep)["y"]
        x[:] = 7
        again = session.run({"x": first}, keep=keep)["y"]
        first_values = np.array(first)
        del first
        session.run({"x": x}, keep=keep)
        assert first_values.tolist() == np.asarray(again).tolist() == [1, 2]


def test_it_outlives_its_session_and_serves_any_other():
    device = Device()
    state = device.step(floats(0, 0))
    assert Device().step(state).numpy().tolist() == [2, 4]
    device.session.close()
    assert not device.allocator.held
    on_host = armnn.Session(model_from(STEP), "CpuRef").run({"x": state, "past": state}, keep=True)
    assert (on_host["y"].backend, np.from_dlpack(on_host["y"]).tolist()) == ("CpuRef", [-2, -4])
    assert pickle.loads(pickle.dumps(state)).numpy().tolist() == [1, 2]


def test_nobody_can_change_it():
    session = armnn.Session(
        model_from("(float[2] x) => (float[2] y) { y = Identity(x) }"), "CpuRef"
    )
    tensor = session.run({"x": (x := floats(1, 2))}, keep=True)["y"]
    x[0] = tensor.numpy()[0] = session.run({"x": tensor})["y"][0] = 7
    assert not np.asarray(tensor).flags.writeable
    assert tensor.numpy().tolist() == [1, 2]


def test_a_fallback_reads_it():
    device = Device(fallback=True)
    state, device.error = device.step(floats(0, 0)), OSError("bus error")
    state, device.error = device.step(state), None
    assert device.step(state).numpy().tolist() == [3, 6]
    assert len(device.session.fallbacks) == 1


def test_a_check_reads_it_and_it_survives_a_move(default_check):
    device = Device(STEP.replace("[2]", "[n]"))
    state = device.step(floats(0, 0))
    fixed = device.session.run({"x": floats(1), "past": floats(1)}, keep=True)["present"]
    assert (fixed.backend, fixed.numpy()) == ("CpuRef", 2)
    assert device.step(state).numpy().tolist() == [2, 4]


def test_it_is_lost_with_its_device():
    device = Device()
    state, device.error = device.step(floats(0, 0)), armnn.BackendUnavailableError("unplugged")
    with pytest.raises(armnn.ExecutionError, match="unplugged"):
        device.step(state)
    device.error = None
    for use in (state.numpy, lambda: device.step(state)):
        with pytest.raises(armnn.ExecutionError, match="are lost: unplugged"):
            use()


@pytest.mark.parametrize("keep", [["nope"], 3, ["y"]])
def test_a_bad_name_is_refused(keep):
    with pytest.raises(armnn.InvalidArgumentError, match=r"nope|list of names|leaves out"):
        Device().session.run({"x": [1, 2], "past": [1, 2]}, outputs=["present"], keep=keep)


@needs_writable_dlpack
def test_an_output_in_exported_host_memory_is_not_copied():
    made = []

    class Noting(SharingFactory):
        def export_tensor(self, handle):
            made.append(handle.values)
            return handle.values

    backend = new_backend(**with_handles(factory := Noting()))
    add_boxed_kernel(backend, "Neg", np.negative)
    model = model_from("(float[2] x) => (float[2] y) { y = Neg(x) }")
    with armnn.Session(model, backend.id, registry=registry_with(backend)) as session:
        results = [session.run({"x": floats(n, n)})["y"] for n in range(3)]
    assert all(map(np.shares_memory, results, made))
    assert (factory.downloads, [y[0] for y in results]) == (0, [0, -1, -2])


@pytest.mark.parametrize("keep", [True, False])
def test_no_view_is_given_of_memory_that_a_workload_took_from_its_manager(keep):
    class Memory(armnn.MemoryManager):
        def release(self):
            buffer[:] = np.nan

    buffer = floats(0, 0)
    backend = new_backend(
        **with_handles(SharingFactory()), create_memory_manager=lambda _: Memory()
    )
    armnn.operation("Neg", target=backend.id)(lambda x: Boxed(np.negative(x.values, out=buffer)))
    model = model_from("(float[2] x) => (float[2] y) { y = Neg(x) }")
    with armnn.Session(model, backend.id, registry=registry_with(backend)) as session:
        y = np.asarray(session.run({"x": floats(1, 2)}, keep=keep)["y"])
    assert y.tolist() == [-1, -2]
