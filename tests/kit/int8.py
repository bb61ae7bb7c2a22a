"""A backend that runs DequantizeLinear, Conv, QuantizeLinear as one integer unit, and no less."""

from types import MappingProxyType

import numpy as np

import armnn
from tests.support.models import model_from


def quantized_conv_model():
    random = np.random.default_rng(0)
    model = model_from(
        """(int8[batch, 3, 8, 8] x) => (int8[batch, 4, 6, 6] y) {
            real_x = DequantizeLinear(x, x_scale, x_zero)
            real_w = DequantizeLinear(w, w_scale)
            real_y = Conv(real_x, real_w)
            y = QuantizeLinear(real_y, y_scale, y_zero)
        }""",
        weights={
            "w": random.integers(-127, 128, (4, 3, 3, 3), np.int8),
            "x_scale": np.float32(0.02),
            "w_scale": np.float32(0.01),
            "y_scale": np.float32(0.13),
            "x_zero": np.int8(5),
            "y_zero": np.int8(-3),
        },
    )
    return model, {"x": random.integers(-128, 128, (2, 3, 8, 8), np.int8)}


def _pattern_around(conv):
    """Return the four layers of the pattern, if this Conv is the middle of one."""
    is_plain = conv.op == "Conv" and conv.attributes == {"auto_pad": "NOTSET", "group": 1}
    around = [*conv.producers, *conv.consumers]
    if not is_plain or [layer and layer.op for layer in around] != [
        "DequantizeLinear",
        "DequantizeLinear",
        "QuantizeLinear",
    ]:
        return None
    data, weights, quantize = around
    needed = [(data, 1), (data, 2), (weights, 0), (weights, 1), (quantize, 1), (quantize, 2)]
    if any(layer.constant(index) is None for layer, index in needed):
        return None
    return data, weights, conv, quantize


class Int8Accelerator(armnn.Backend):
    id = "Int8"
    default_options = MappingProxyType({"forgets_the_zero_point": False})

    def get_layer_support(self):
        return self

    def is_layer_supported(self, layer):
        near = [layer, *layer.consumers, *filter(None, layer.producers)]
        if any(layer in (_pattern_around(conv) or ()) for conv in near):
            return armnn.Support.yes()
        return armnn.Support.no("it runs only a Conv between quantized tensors")

    def optimize_subgraph_view(self, subgraph):
        views = armnn.OptimizationViews()
        for pattern in filter(None, map(_pattern_around, subgraph)):
            views.substitute(subgraph.select(pattern), self._compile(*pattern))
        return views

    def _compile(self, data, weights, conv, quantize):
        x_zero = 0 if self.options["forgets_the_zero_point"] else data.constant(2)
        kernel, y_zero = weights.constant(0).astype(np.int32), quantize.constant(2)
        factor = float(data.constant(1)) * float(weights.constant(1)) / float(quantize.constant(1))

        def run(x):
            centred = x.astype(np.int32) - x_zero
            windows = np.lib.stride_tricks.sliding_window_view(centred, kernel.shape[2:], (2, 3))
            sums = np.einsum("nchwij,ocij->nohw", windows, kernel)
            return np.clip(np.rint(sums * factor) + y_zero, -128, 127).astype(np.int8)

        return run
