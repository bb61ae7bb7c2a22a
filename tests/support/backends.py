"""Parts for backends that test the long form of the interface."""

import threading

import numpy as np

import armnn


class Claims:
    """Layer support for the named operators."""

    def __init__(self, *ops):
        self.ops = ops

    def is_layer_supported(self, layer):
        return armnn.Support.yes() if layer.op in self.ops else armnn.Support.no("not mine")


def compile_on_cpu_ref(part):
    """Return a workload for a part of a subgraph, made from its ONNX form."""
    session = armnn.Session(part.to_onnx(), "CpuRef")
    names = [tensor.name for tensor in part.inputs]
    return lambda *inputs: tuple(session.run(dict(zip(names, inputs, strict=True))).values())


class CountingAllocator:
    """Host memory that is filled with NaNs whenever nobody may read it."""

    def __init__(self, fail_at=None):
        self.fail_at = fail_at
        self.calls = self.peak = 0
        self.held = {}
        self._lock = threading.Lock()

    @property
    def held_bytes(self):
        return sum(buffer.nbytes for buffer in list(self.held.values()))

    def allocate(self, size, alignment):
        with self._lock:
            self.calls += 1
            if self.calls == self.fail_at:
                raise MemoryError("the device is full")
            buffer = armnn.MemoryManager().allocate(size, alignment)
            buffer.fill(0xFF)
            self.held[id(buffer)] = buffer
            self.peak = max(self.peak, self.held_bytes)
            return buffer

    def free(self, buffer):
        with self._lock:
            self.held.pop(id(buffer)).fill(0xFF)


class Boxed:
    """A tensor that NumPy cannot see into."""

    def __init__(self, values):
        self.values, self.shape, self.dtype = values, values.shape, values.dtype


class BoxFactory(armnn.TensorHandleFactory):
    """Memory that can only be copied to and from."""

    id = "Box"

    def __init__(self):
        self.uploads = self.downloads = 0

    def create_handle(self, shape, dtype, buffer, offset):
        return Boxed(np.ndarray(shape, dtype, buffer, offset))

    def upload(self, array, handle):
        self.uploads += 1
        handle.values[...] = array

    def download(self, handle):
        self.downloads += 1
        return handle.values.copy()


def with_handles(factory, preferences=None):
    """Return the members of a backend whose tensors live in this factory."""
    return {
        "register_tensor_handle_factories": lambda _, registry: registry.register_factory(factory),
        "get_handle_factory_preferences": lambda _: preferences or [factory.id],
    }


def values_of(handle):
    return handle.values if isinstance(handle, Boxed) else handle


def add_boxed_kernel(backend, op, function):
    @armnn.operation(op, target=backend.id)
    def kernel(*inputs, allocate):
        result = function(*map(values_of, inputs))
        output = allocate(result.shape, result.dtype)
        values_of(output)[...] = result
        return output
