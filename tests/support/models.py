"""Small models and throw-away backends for tests."""

from itertools import count

import numpy as np
import onnx
from onnx import numpy_helper

import armnn

_backend_numbers = count()


def model_from(text, *, opset=17, domains=(), weights=None):
    """Parse a graph in ONNX's text syntax, such as `(float[2] x) => (float[2] y) { ... }`."""
    imports = ", ".join([f'"" : {opset}', *(f'"{domain}" : 1' for domain in domains)])
    model = onnx.parser.parse_model(f"<ir_version: 10, opset_import: [{imports}]> g {text}")
    for name, value in (weights or {}).items():
        model.graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
    return model


def floats(*values):
    return np.array(values, np.float32)


def new_backend(base=armnn.Backend, **members):
    """Return a Backend class with an id of its own, so that its kernels meet no other test's."""
    backend_id = f"Test{next(_backend_numbers)}"
    return type(backend_id, (base,), {"id": backend_id, **members})


def registry_with(*backend_classes):
    """Return a registry with CpuRef, the installed backends and these."""
    armnn.load_dynamic_backends()
    registry = armnn.backend_registry().copy()
    for backend_class in backend_classes:
        registry.register(backend_class.id, backend_class)
    return registry
