"""Layers whose sizes ONNX's inference, left to itself, misjudges."""

import numpy as np
import pytest

from tests.support.models import floats, model_from
from tests.support.node_suite import find_difference
from tests.support.real_models import onnxruntime_outputs

WEIGHTS = {"w": floats(1, 2)[None, None], "odd": floats(1, 1, 0.7), "even": floats(1, 1, 0.6)}


@pytest.mark.parametrize("opset", [13, 21, 22])
@pytest.mark.parametrize(
    "layers",
    [
        "y = MaxPool <kernel_shape = [1], strides = [2], ceil_mode = 1> (x)",
        "y = AveragePool <kernel_shape = [3], strides = [5], pads = [0, 2], ceil_mode = 1> (x)",
        'y = MaxPool <kernel_shape = [3], strides = [2], auto_pad = "VALID", ceil_mode = 1> (x)',
        "y = AveragePool <kernel_shape = [11], strides = [2]> (x)",
        'y = ConvTranspose <strides = [2], auto_pad = "SAME_UPPER", output_padding = [1]> (x, w)',
        'y = ConvTranspose <strides = [3], auto_pad = "SAME_LOWER"> (x, w)',
        'a = Resize(x, "", odd)  y = Resize(a, "", even)',
    ],
)
def test_the_result_is_onnxruntimes(run, layers, opset):
    text = f"(float[1, 1, 10] x) => (float[] y) {{ {layers} }}"
    model = model_from(text, opset=opset, weights=WEIGHTS)
    x = np.arange(10, dtype=np.float32)[None, None]
    expected = list(onnxruntime_outputs(model, {"x": x}).values())
    assert find_difference(run(model, x=x), expected, 1e-6, 0) is None
