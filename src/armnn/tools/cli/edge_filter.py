"""The model and the picture of `armnn demo`."""

import numpy as np
import onnx
from onnx import numpy_helper, parser

from armnn.ir.graph import Array

_ROWS, _COLUMNS = 15, 36

_MODEL = f"""
<ir_version: 8, opset_import: ["" : 17]>
edge_filter (float[1, 1, {_ROWS}, {_COLUMNS}] picture) => (bool[1, 1, {_ROWS}, {_COLUMNS}] edges)
{{
    [slope_x] dx = Conv <pads = [1, 1, 1, 1]> (picture, sobel_x)
    [slope_y] dy = Conv <pads = [1, 1, 1, 1]> (picture, sobel_y)
    [square_x] dx2 = Mul (dx, dx)
    [square_y] dy2 = Mul (dy, dy)
    [sum] squares = Add (dx2, dy2)
    [steepness] slope = Sqrt (squares)
    [outline] inner_slope = Mul (slope, picture)
    [threshold] edges = Greater (inner_slope, least_slope)
}}
"""


def build_edge_filter() -> onnx.ModelProto:
    """Return a Sobel filter that marks the bright pixels at which the picture is steep."""
    sobel_x = np.array([[[[-1, 0, 1], [-2, 0, 2], [-1, 0, 1]]]], np.float32)
    weights = {
        "sobel_x": sobel_x,
        "sobel_y": sobel_x.swapaxes(2, 3),
        "least_slope": np.array(0.5, np.float32),
    }
    model = parser.parse_model(_MODEL)
    model.graph.initializer.extend(numpy_helper.from_array(w, name) for name, w in weights.items())
    return model


def draw_picture() -> Array:
    """Return a house with a door, as one image of one channel."""
    y, x = np.mgrid[:_ROWS, :_COLUMNS]
    off_centre = abs(x - (_COLUMNS - 1) / 2)
    roof = (y <= 6) & (off_centre < 2 + 2.5 * y)
    walls = (y > 6) & (off_centre < 15)
    door = (y > 10) & (off_centre < 3)
    return np.array([[roof | (walls & ~door)]], np.float32)
