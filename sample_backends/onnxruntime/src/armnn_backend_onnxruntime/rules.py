"""Layers that ONNX Runtime loads, and then computes wrongly or fails on."""

from collections.abc import Sequence
from typing import Any

import numpy as np

import armnn


def known_fault(layer: armnn.Layer, dtypes: Sequence[np.dtype[Any] | None]) -> str | None:
    if layer.op == "AveragePool" and set(layer.attributes.get("dilations", ())) - {1}:
        return "it misplaces the windows of a dilated AveragePool"
    return None
