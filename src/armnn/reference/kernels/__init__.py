"""CpuRef's own kernels: the common operators, and those that `onnx.reference` gets wrong.

A kernel is right for every opset that it is registered for, since not every model can be converted.
A parameter that is an attribute in old opsets and an input in new ones has the attribute's name.
"""

from armnn.reference.kernels import (  # noqa: F401  (importing a kernel registers it)
    activations,
    attention,
    convolution,
    elementwise,
    fourier,
    indexing,
    matrices,
    microsoft,
    normalization,
    pooling,
    quantization,
    random,
    recurrent,
    reductions,
    resize,
    sampling,
    shapes,
    text,
)
