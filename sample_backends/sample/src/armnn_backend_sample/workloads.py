"""What the backend claims, and how it runs that."""

from collections.abc import Callable

import numpy as np

import armnn

from .memory import SampleTensorHandle

# The definitions of Add that broadcast as NumPy does. A later one is declined until it is read.
_KNOWN_DEFINITIONS = (7, 13, 14)


class SampleLayerSupport:
    def is_layer_supported(self, layer: armnn.Layer) -> armnn.Support:
        if (layer.domain, layer.op) != ("", "Add"):
            return armnn.Support.no("it runs Add alone")
        if layer.since_version not in _KNOWN_DEFINITIONS:
            return armnn.Support.no(f"it does not know Add as opset {layer.opset} defines it")
        for tensor in filter(None, layer.inputs):
            if tensor.dtype != np.float32:
                found = "an unknown type" if tensor.dtype is None else tensor.dtype
                return armnn.Support.no(f"it adds float32, not {found}")
        return armnn.Support.yes()


class SampleWorkloadFactory:
    def create_workload(self, layer: armnn.Layer) -> Callable[..., SampleTensorHandle]:
        return add


def add(
    a: SampleTensorHandle, b: SampleTensorHandle, *, allocate: armnn.Allocate
) -> SampleTensorHandle:
    total: SampleTensorHandle = allocate(np.broadcast_shapes(a.shape, b.shape), np.float32)
    np.add(a.values, b.values, out=total.values)
    return total
