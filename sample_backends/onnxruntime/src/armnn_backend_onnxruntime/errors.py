"""Turns ONNX Runtime's errors into short reasons."""

import re

import armnn

from .native import engine

# ONNX Runtime's exceptions have no common base class.
ENGINE_ERRORS: tuple[type[Exception], ...] = (
    RuntimeError,
    TypeError,
    ValueError,
    *(c for c in vars(engine).values() if isinstance(c, type) and issubclass(c, Exception)),
)

_NOISE = (
    r"\[ONNXRuntimeError\] : \d+ : \w+ : "
    r"|/\S+\.(cc|h):\d+ .*?\)( const)?( \[with .*?\])? "  # a C++ path and signature
    r"|\w+\.(cc|h):\d+ \S+ "  # a C++ file and function
)


class RefusedError(armnn.ArmNNError):
    """ONNX Runtime does not load a model. The text is its reason."""


def plain_message(error: Exception) -> str:
    return " ".join(re.sub(_NOISE, "", str(error)).split()).rstrip(".")
