"""A backend with a kernel for several layers, as written for API 1.1. Never edit it."""

from typing import ClassVar

import numpy as np

import armnn


class Backend(armnn.Backend, load_options=["calls"]):
    id = "Frozen"
    default_options: ClassVar = {"calls": None}


def supports(match):
    is_whole = len(match.layers) == 3 and match.layers[-1].is_model_output()
    if is_whole and match.inputs["x"].dtype == match.output.dtype and "bias" in match.constants:
        return None if match.attributes["slope"] < 1 else "it is too steep"
    return "it is for the end of a model"


@armnn.pattern(
    """
    shifted = x + bias
    LeakyRelu(shifted, alpha=slope) * 2
    """,
    target="Frozen",
    dtypes=["float32"],
    opsets=range(13, 22),
    supports=supports,
    rtol=1e-3,
)
def fused(x, bias, slope, *, backend):
    backend.options["calls"].append("fused")
    return 2 * np.where(x + bias > 0, x + bias, slope * (x + bias))


def get_backend_id():
    return "Frozen"


def get_version():
    return (1, 1)


def backend_factory():
    return Backend()
