"""A backend that claims quantized groups, as written for API 1.1. Never edit it."""

import io
from typing import ClassVar

import numpy as np

import armnn


class Backend(armnn.CompilerBackend, declines_runs=False, load_options=["calls"]):
    id = "Frozen"
    default_options: ClassVar = {"calls": None}

    def get_layer_support(self):
        return self

    def is_layer_supported(self, layer):
        group = armnn.quantized_group(layer)
        if layer.op != "Mul" or group is None or group.only_moves_values:
            return armnn.Support.no("it multiplies integers")
        if group.inputs[1].values is None or group.inputs[0].axis is not None:
            return armnn.Support.no("it multiplies by constants")
        return armnn.Support.yes(together=group.layers)

    def get_target(self):
        return "frozen 1"

    def compile(self, part):
        (group,) = filter(None, map(armnn.quantized_group, part))
        (x, factor), (y,) = group.inputs, group.outputs
        assert (group.layer.op, group.activation.op) == ("Mul", "Relu")
        assert (part.inputs, part.outputs) == ((x.tensor,), (y.tensor,))
        gain = x.scale * factor.dequantized() / y.scale
        archive = io.BytesIO()
        np.savez(archive, gain, x.zero_point, y.zero_point, y.low, y.high)
        return archive.getbuffer()

    def load(self, compiled):
        gain, x_zero, y_zero, low, high = np.load(io.BytesIO(compiled.data)).values()
        dtype = compiled.outputs[0].dtype

        def run(x):
            self.options["calls"].append("Mul")
            return np.clip(np.rint((x.astype(int) - x_zero) * gain) + y_zero, low, high).astype(
                dtype
            )

        return run


def get_backend_id():
    return "Frozen"


def get_version():
    return (1, 1)


def backend_factory():
    return Backend()
