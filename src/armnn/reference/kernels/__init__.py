"""CpuRef's own kernels: the common operators, and those that `onnx.reference` gets wrong.

Each is right for every opset that it is registered for, since a model may resist conversion.
A parameter that is an attribute in old opsets and an input in new ones has the attribute's name.
"""

from armnn.reference.kernels import (  # noqa: F401  (importing a kernel registers it)
    activations,
    attention,
    convolution,
    draws,
    elementwise,
    indexing,
    matrices,
    microsoft,
    normalization,
    pooling,
    quantization,
    recurrent,
    reductions,
    resize,
    sampling,
    shapes,
    signals,
    text,
)
