"""A backend that rewrites and compiles subgraphs, as written for API 1.0. Never edit it."""

from typing import ClassVar

import numpy as np
from onnx.helper import make_node

import armnn

PRIORITY = 5


def twice_as_mul(subgraph):
    for layer in subgraph.layers:
        if (layer.domain, layer.op) == ("frozen", "Twice"):
            node = make_node("Mul", [layer.inputs[0].name, "two"], [layer.outputs[0].name])
            yield armnn.Rewrite([layer], [node], {"two": np.array(2, np.float32)})


class Backend(armnn.Backend):
    id = "Frozen"
    default_options: ClassVar = {"calls": None}

    def get_layer_support(self):
        return self

    def is_layer_supported(self, layer):
        return armnn.Support.no("it has bodies") if layer.bodies else armnn.Support.yes()

    def get_optimizations(self):
        return [twice_as_mul]

    def optimize_subgraph_view(self, subgraph):
        views = armnn.OptimizationViews()
        for layer in subgraph:
            if layer.op == "LeakyRelu":
                views.fail([layer], "it leaks")
            elif layer.op == "Relu":
                views.leave_untouched([layer])
            else:
                part = subgraph.select([layer])
                views.substitute(part, self.compile(part), constants=list(part.constants.values()))
        return views

    def compile(self, part):
        engine = armnn.Session(part.to_onnx(weights="inline"), "CpuRef")
        names = [tensor.name for tensor in part.inputs]
        return lambda *values: tuple(engine.run(dict(zip(names, values, strict=False))).values())

    def create_workload_factory(self, arguments):
        return self

    def create_workload(self, layer):
        return lambda x: self.options["calls"].append("Relu") or np.maximum(x, 0)


def get_backend_id():
    return "Frozen"


def get_version():
    return (1, 0)


def backend_factory():
    return Backend()
