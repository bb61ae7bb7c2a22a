"""An entry module for three backends that can be installed, and that go wrong on demand.

Their `Sub` swaps its operands if the option `wrong_from` is at most the tensor's size. Their `Max`
declines every run with the option `declines`, and fails with `fails`.
"""

import json
import os
from pathlib import Path
from typing import ClassVar

import numpy as np

import armnn
from tests.support.backends import Boxed, BoxFactory, Claims, values_of

FUNCTIONS = {"Add": np.add, "Sub": np.subtract, "Max": np.maximum, "Neg": np.negative}
OPTIONS = {"wrong_from": None, "declines": False, "fails": False}
OPTIONS["table"] = os.environ.get("FLAWED_TABLE")  # a default that names a file


def note(event):
    if path := os.environ.get("FLAWED_LOG"):
        with Path(path).open("a") as file:
            print(event, file=file)


def compute(options, op, *inputs):
    if op == "Max" and (options["declines"] or options["fails"]):
        raise armnn.RunDeclinedError("busy") if options["declines"] else OSError("bus error")
    is_wrong = op == "Sub" and inputs[0].size >= (options["wrong_from"] or np.inf)
    return FUNCTIONS[op](*(inputs[::-1] if is_wrong else inputs))


class Flawed(armnn.Backend):
    """Runs layer by layer."""

    id = "Flawed"
    default_options: ClassVar = OPTIONS

    def get_layer_support(self):
        return Claims(*FUNCTIONS)

    def create_workload_factory(self, arguments):
        return self

    def create_workload(self, layer):
        op = layer.op
        return lambda *inputs: compute(self.options, op, *inputs)


class FlawedDevice(Flawed):
    """Has memory of its own."""

    id = "FlawedDevice"

    def get_layer_support(self):
        return Claims("Sub", "Max", "Add")

    def register_tensor_handle_factories(self, registry):
        registry.register_factory(BoxFactory())

    def get_handle_factory_preferences(self):
        return [BoxFactory.id]

    def create_workload(self, layer):
        op = layer.op

        def run(*inputs, allocate):
            result = compute(self.options, op, *map(values_of, inputs))
            output: Boxed = allocate(result.shape, result.dtype)
            output.values[...] = result
            return output

        return run


class FlawedCompiler(armnn.CompilerBackend):
    id = "FlawedCompiler"
    default_options: ClassVar = OPTIONS

    def get_layer_support(self):
        return Claims("Sub", "Max", "Neg")

    def get_target(self):
        return os.environ.get("FLAWED_TARGET", "chip 1")

    def compile(self, part):
        note("compile")
        constants = {name: value.tolist() for name, value in part.constants.items()}
        calls = [[x.op, [t.name for t in x.inputs], x.outputs[0].name] for x in part]
        return json.dumps([constants, calls]).encode()

    def load(self, compiled):
        constants, calls = json.loads(bytes(compiled.data))

        def run(*inputs):
            values = {name: np.float32(value) for name, value in constants.items()}
            values |= {t.name: x for t, x in zip(compiled.inputs, inputs, strict=True)}
            for op, reads, makes in calls:
                values[makes] = compute(self.options, op, *(values[name] for name in reads))
            return tuple(values[tensor.name] for tensor in compiled.outputs)

        return run


CLASSES = [Flawed, FlawedDevice, FlawedCompiler]


def install(folder):
    """Lay out a distribution for each of the backends, as pip would."""
    from tests.support.distributions import write_backend

    for each in CLASSES:
        factory = (
            f"def backend_factory():\n    from {__name__} import {each.id} as B\n    return B()"
        )
        write_backend(folder, each.id, api=(1, 1), after=factory)
