"""A backend with its own memory and contexts, as written for API 1.0. Never edit it."""

from typing import ClassVar

import numpy as np

import armnn


class Handle:
    def __init__(self, array):
        self.array, self.shape, self.dtype = array, array.shape, array.dtype


class Handles(armnn.TensorHandleFactory):
    id = "FrozenMemory"
    imports = frozenset({"host"})
    exports = "host"

    def create_handle(self, shape, dtype, buffer, offset):
        return Handle(np.ndarray(shape, dtype, buffer, offset))

    def upload(self, array, handle):
        handle.array[...] = array

    def download(self, handle):
        return handle.array.copy()

    def import_tensor(self, tensor):
        return Handle(tensor)

    def export_tensor(self, handle):
        return handle.array


class Memory(armnn.MemoryManager):
    alignment = 16

    def acquire(self):
        self.buffers = {}

    def allocate(self, size, alignment):
        buffer = bytearray(size)
        self.buffers[id(buffer)] = buffer
        return buffer

    def free(self, buffer):
        del self.buffers[id(buffer)]

    def release(self):
        assert not self.buffers


class Context(armnn.BackendContext):
    def __init__(self, calls):
        self.calls = calls

    def after_run(self, event):
        if event.network_id and event.error is None:
            self.calls.append("Relu")


class Counters(armnn.BackendProfilingContext):
    def report_counters(self):
        return {"launches": 1}


class Backend(armnn.Backend):
    id = "Frozen"
    default_options: ClassVar = {"calls": None}

    def create_memory_manager(self):
        return Memory()

    def register_tensor_handle_factories(self, registry):
        registry.register_factory(Handles())

    def get_handle_factory_preferences(self):
        return ["FrozenMemory"]

    def create_backend_context(self, options):
        return Context(options["calls"])

    def create_backend_profiling_context(self, options, profiling):
        return Counters()


@armnn.operation("Relu", target="Frozen")
def relu(x, *, allocate):
    y = allocate(x.shape, x.dtype)
    np.maximum(x.array, 0, out=y.array)
    return y


@armnn.operation("Twice", target="Frozen", domain="frozen")
def twice(x, *, allocate):
    scratch = allocate(x.shape, x.dtype, output=None)
    y = allocate(x.shape, x.dtype, output=0)
    scratch.array[...] = x.array
    np.add(x.array, scratch.array, out=y.array)
    return y


def get_backend_id():
    return "Frozen"


def get_version():
    return (1, 0)


def backend_factory():
    return Backend()
