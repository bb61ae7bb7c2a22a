"""Finds out whether the engine's 8-bit products saturate on this CPU."""

from functools import cache

import numpy as np

from .sessions import trial_session
from .settings import EXACT_PRODUCTS, Settings

# `y = MatMulInteger(x, w)` for uint8 [4, 64] and int8 [64, 16] weights that are all 127, written
# out so that loading a saved part needs no onnx.
PRODUCT_MODEL = (
    bytes.fromhex("08073acc080a180a01780a0177120179220d4d61744d756c496e746567657212")
    + bytes.fromhex("01672a8c080840081010034201774a8008")
    + bytes([127] * 64 * 16)
    + bytes.fromhex("5a130a0178120e0a0c080212080a0208040a02084062090a")
    + bytes.fromhex("017912040a02080642040a00100d")
)


def without_saturation(settings: Settings) -> Settings:
    """Add the engine's switch for exact products, but only if they need it: it is much slower."""
    if not (settings.exact_int8_products and _products_saturate()):
        return settings
    options = {EXACT_PRODUCTS: 1, **settings.session_options}
    return settings._replace(session_options=options)


@cache
def _products_saturate() -> bool:
    """On x86 without VNNI, pairs of products of uint8 and int8 are added in 16 bits."""
    (y,) = trial_session(PRODUCT_MODEL).run(["y"], {"x": np.full((4, 64), 255, np.uint8)}, None)
    return bool((y != 255 * 127 * 64).any())
