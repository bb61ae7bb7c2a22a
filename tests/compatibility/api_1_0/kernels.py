"""A backend of NumPy kernels, as written for API 1.0. Never edit it."""

from typing import ClassVar

import numpy as np

import armnn


class Backend(armnn.Backend):
    id = "Frozen"
    default_options: ClassVar = {"calls": None}


@armnn.operation("Relu", target="Frozen", dtypes=["float32"])
def relu(x, *, backend, layer):
    backend.options["calls"].append(layer.op)
    return np.maximum(x, 0)


@armnn.operation("LeakyRelu", target="Frozen", opsets=range(16, 22), supports=lambda layer: None)
def leaky_relu(x, *, alpha):
    return np.where(x > 0, x, alpha * x)


@armnn.operation("Twice", target="Frozen", domain="frozen", optional_outputs=True)
def twice(x, unused=None):
    return x * 2, x


def get_backend_id():
    return "Frozen"


def get_version():
    return (1, 0)


def backend_factory():
    return Backend()
