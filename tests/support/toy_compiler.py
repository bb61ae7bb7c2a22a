"""A small real compiler, from elementwise layers to JSON. It also serves as an entry module."""

import json
import os
from typing import ClassVar

import numpy as np

import armnn

OPERATORS = {"Abs": np.abs, "Add": np.add, "Mul": np.multiply, "Neg": np.negative}


class Toy(armnn.CompilerBackend, load_options=["threads"]):
    id = "Toy"
    default_options: ClassVar = {"gain": 1.0, "threads": 1, "anything": None}

    def note(self, call):
        """Hears of each call. Tests replace it, or read the file that TOY_CALLS names."""
        if path := os.environ.get("TOY_CALLS"):
            with open(path, "a") as file:  # noqa: PTH123
                print(call, file=file)

    def get_layer_support(self):
        self.note("support")
        if os.environ.get("TOY_ABSENT"):
            raise armnn.BackendUnavailableError("there is no toy")
        return self

    def is_layer_supported(self, layer):
        return armnn.Support.yes() if layer.op in OPERATORS else armnn.Support.no("no toy")

    def get_target(self):
        return os.environ.get("TOY_TARGET", "toy 1")

    def compile(self, part):
        self.note("compile")
        program = {
            "constants": {name: value.tolist() for name, value in part.constants.items()},
            "calls": [[x.op, [t.name for t in x.inputs], x.outputs[0].name] for x in part],
            "gain": self.options["gain"],
        }
        return json.dumps(program).encode()

    def load(self, compiled):
        self.note("load")
        program = json.loads(bytes(compiled.data))
        constants = {name: np.float32(value) for name, value in program["constants"].items()}

        def run(*inputs):
            values = constants | {t.name: x for t, x in zip(compiled.inputs, inputs, strict=True)}
            for op, reads, makes in program["calls"]:
                values[makes] = OPERATORS[op](*(values[name] for name in reads))
            return tuple(values[t.name] * np.float32(program["gain"]) for t in compiled.outputs)

        return run


def get_backend_id():
    return "Toy"


def get_version():
    return (1, 1)


def backend_factory():
    return Toy()
