"""Finds out whether the engine's 8-bit products saturate on this CPU."""

from functools import cache

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from .sessions import trial_session
from .settings import EXACT_PRODUCTS, Settings

_TERMS = 64


def without_saturation(settings: Settings) -> Settings:
    """Add the engine's switch for exact products, but only if they need it: it is much slower."""
    if not (settings.exact_int8_products and _products_saturate()):
        return settings
    options = {EXACT_PRODUCTS: 1, **settings.session_options}
    return settings._replace(session_options=options)


@cache
def _products_saturate() -> bool:
    """On x86 without VNNI, pairs of products of uint8 and int8 are added in 16 bits."""
    x, weights = np.full((4, _TERMS), 255, np.uint8), np.full((_TERMS, 16), 127, np.int8)
    graph = helper.make_graph(
        [helper.make_node("MatMulInteger", ["x", "weights"], ["y"])],
        "saturation",
        [helper.make_tensor_value_info("x", TensorProto.UINT8, x.shape)],
        [helper.make_tensor_value_info("y", TensorProto.INT32, None)],
        [numpy_helper.from_array(weights, "weights")],
    )
    model = helper.make_model(graph, ir_version=7, opset_imports=[helper.make_opsetid("", 13)])
    (y,) = trial_session(model.SerializeToString()).run(["y"], {"x": x}, None)
    return bool((y != 255 * 127 * _TERMS).any())
