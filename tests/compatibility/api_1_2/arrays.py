"""A backend around an array library, as written for API 1.2. Never edit it."""

from typing import ClassVar

import numpy as np

import armnn


class Backend(armnn.ArrayBackend, load_options=["calls"]):
    id = "Frozen"
    default_options: ClassVar = {"calls": None}

    def check_device(self):
        self.options["calls"].append("device")

    def from_numpy(self, array):
        return np.ma.array(array)

    def to_numpy(self, tensor):
        return tensor.filled()


def same_type(layer):
    return [(layer.inputs[0].dtype, layer.inputs[0].shape)]


@armnn.operation("Twice", domain="frozen", target="Frozen", dtypes=["float32"], infer=same_type)
def twice(x, *, backend):
    backend.options["calls"].append("kept" if isinstance(x, np.ma.MaskedArray) else "array")
    return x + x


def get_backend_id():
    return "Frozen"


def get_version():
    return (1, 2)


def backend_factory():
    return Backend()
