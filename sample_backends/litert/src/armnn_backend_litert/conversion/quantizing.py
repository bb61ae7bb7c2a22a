"""The `QuantizeLinear` and `DequantizeLinear` layers around an operator."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..tflite.tensors import Quantization
from .builder import Builder, NoOnnxFormError, Value

FLOAT = np.dtype(np.float32)


def raised(quantization: Quantization) -> Quantization:
    """Return what int8 values mean once they are raised by 128, to uint8."""
    return replace(quantization, zero_point=np.asarray(quantization.zero_point + 128))


def dequantize(build: Builder, integers: Value, quantization: Quantization) -> Value:
    real = Value(FLOAT, integers.shape, dequantized_from=(integers, quantization))
    zeros = quantization.zero_point.astype(integers.dtype)
    # Without VNNI, ONNX Runtime makes int8 weights unsigned, and fails if they share a zero point.
    is_own = integers.constant is not None and integers.dtype == np.int8
    zero_point = Value(zeros.dtype, zeros.shape, zeros, "zero_point") if is_own else zeros
    inputs = integers, quantization.scale, zero_point
    build.declared("DequantizeLinear", inputs, [real], axis=quantization.axis)
    return real


def quantize(build: Builder, real: Value, quantization: Quantization, dtype: Any) -> Value:
    integers = Value(np.dtype(dtype), real.shape)
    if real.dtype != FLOAT or quantization.scale.ndim:
        raise NoOnnxFormError("only float32 values are quantized, and with one scale")
    parameters = quantization.scale, quantization.zero_point.astype(dtype)
    build.declared("QuantizeLinear", [real, *parameters], [integers])
    return integers


def change_sign(build: Builder, integers: Value, signed: Quantization | None) -> Value:
    """Raise int8 values to uint8, or lower them again. `signed` is what the int8 ones mean."""
    if signed is None or signed.scale.ndim:
        signed = Quantization(np.array(1, FLOAT), np.array(0))
    if integers.dtype == np.int8:
        return quantize(build, dequantize(build, integers, signed), raised(signed), np.uint8)
    return quantize(build, dequantize(build, integers, raised(signed)), signed, np.int8)
