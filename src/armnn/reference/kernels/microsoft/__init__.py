"""The operators of `com.microsoft` that ONNX Runtime's optimizers and quantizers put in models.

Where their definitions leave something unsaid, the kernels follow ONNX Runtime on the CPU. ONNX has
no schemas for them, so each kernel states the defaults of its attributes.
"""

from armnn.reference.kernels.microsoft import (  # noqa: F401  (importing a kernel registers it)
    attention,
    fused,
    grouped_attention,
    low_bit,
    rotary,
)
