"""Backends that sleep for stated times, so far apart that no machine's noise can reorder them."""

import time

import numpy as np

import armnn
from tests.support.models import new_backend
from tests.verification.compilers import editing_compiler

FUNCTIONS = {"Sin": np.sin, "Cos": np.cos, "Abs": np.abs, "Neg": np.negative}
SLOW = 0.02


def kernels(members=None, base=armnn.Backend, **seconds):
    """Return a backend for these operators. Each takes so long, or calls that function first."""
    backend = new_backend(base, **(members or {}))
    for op, cost in seconds.items():
        armnn.operation(op, target=backend.id)(_kernel(FUNCTIONS[op], cost))
    return backend


def _kernel(function, cost):
    def kernel(x):
        result = cost(x) if callable(cost) else time.sleep(cost)
        return function(x) if result is None else result

    return kernel


def compiler(cost, edit=lambda graph: None, base=None, **members):
    """Return a backend for whole parts. One takes `cost(backend, operators)` seconds."""
    exact = editing_compiler(edit)

    def load(self, compiled):
        operators = [op for op in FUNCTIONS for _ in range(count(compiled, op))]
        workload, seconds = exact.load(self, compiled), cost(self, operators)
        return lambda *inputs: time.sleep(seconds) or workload(*inputs)

    def count(compiled, op):
        return bytes(compiled.data).count(b'"\x03' + op.encode())  # the field op_type

    bases = (exact,) if base is None else (base, exact)
    backend_id = new_backend().id
    return type(backend_id, bases, {"id": backend_id, "load": load, **members})
