"""A backend that compiles to bytes, as written for API 1.1. Never edit it."""

import json
from typing import ClassVar

import numpy as np

import armnn

FUNCTIONS = {"Twice": lambda x: 2 * x, "Relu": lambda x: np.maximum(x, 0)}


class Backend(armnn.CompilerBackend, declines_runs=True, load_options=["calls"]):
    id = "Frozen"
    default_options: ClassVar = {"calls": None}

    def get_layer_support(self):
        return self

    def is_layer_supported(self, layer):
        if layer.op == "Relu" and not self.trusted:
            return armnn.Support.doubtful("it rounds")
        return armnn.Support.yes()

    def get_target(self):
        return "frozen 1"

    def compile(self, part):
        if leaking := [layer for layer in part if layer.op == "LeakyRelu"]:
            raise armnn.UnsupportedLayerError("it leaks", layers=leaking)
        program = [[layer.op, layer.inputs[0].name, layer.outputs[0].name] for layer in part]
        return json.dumps(program).encode()

    def load(self, compiled):
        program = json.loads(bytes(compiled.data))

        def run(*inputs, cancellation):
            if np.isnan(inputs[0]).any():
                raise armnn.RunDeclinedError("it takes numbers")
            values = {tensor.name: x for tensor, x in zip(compiled.inputs, inputs, strict=True)}
            for op, x, y in program:
                self.options["calls"].append(op)
                values[y] = FUNCTIONS[op](values[x])
            return tuple(values[tensor.name] for tensor in compiled.outputs)

        return run


def get_backend_id():
    return "Frozen"


def get_version():
    return (1, 1)


def backend_factory():
    return Backend()
