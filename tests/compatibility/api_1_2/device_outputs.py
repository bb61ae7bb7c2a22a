"""A compiler that keeps outputs on its device, as written for API 1.2. Never edit it."""

from typing import ClassVar

import numpy as np

import armnn


class Handle:
    def __init__(self, values):
        self.values, self.shape, self.dtype = values, values.shape, values.dtype


class Handles(armnn.TensorHandleFactory):
    id = "Frozen"

    def create_handle(self, shape, dtype, buffer, offset):
        return Handle(np.ndarray(shape, dtype, buffer, offset))

    def upload(self, array, handle):
        handle.values[...] = array

    def download(self, handle):
        return handle.values.copy()


class Backend(armnn.CompilerBackend, load_options=["calls"]):
    id = "Frozen"
    default_options: ClassVar = {"calls": None}

    def check_device(self):
        self.options["calls"].append("device")

    def get_target(self):
        return "frozen 2"

    def compile(self, part):
        return bytes([2 ** len(part)])

    def load(self, compiled):
        def run(x, *, device_outputs):
            is_handle = isinstance(x, Handle)
            self.options["calls"].append("kept" if is_handle else "array")
            y = (x.values if is_handle else x) * compiled.data[0]
            return Handle(y) if 0 in device_outputs else y

        return run

    def create_memory_manager(self):
        return armnn.MemoryManager(garbage_collected=True)

    def register_tensor_handle_factories(self, registry):
        registry.register_factory(Handles())

    def get_handle_factory_preferences(self):
        return [armnn.HOST_FACTORY_ID, Handles.id]


@armnn.operation(
    "Twice",
    domain="frozen",
    target="Frozen",
    dtypes=["float32"],
    infer=lambda layer: [("float32", layer.inputs[0].shape)],
)
def twice(x):
    return 2 * x


def get_backend_id():
    return "Frozen"


def get_version():
    return (1, 2)


def backend_factory():
    return Backend()
