"""ONNX Runtime's Python interface, whose `InferenceSession` can also use our backends.

Import it in place of `onnxruntime`, or call `install()` so that other packages get the session
too. All other names are the installed engine's own. Without the engine, `imitation` has them.
"""

import os as _os
from contextlib import suppress as _suppress
from importlib import import_module as _import_module
from typing import Any as _Any

_os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
# Under `armnn exec`, this import loads the modules below, so none of them may be under way yet.
with _suppress(ImportError):
    _import_module("onnxruntime")

from armnn.ort import engine as _engine
from armnn.ort import exceptions as _exceptions
from armnn.ort.installation import install
from armnn.ort.providers import get_all_providers, get_available_providers
from armnn.ort.session import InferenceSession

# The names that exist with and without the engine.
__all__ = [
    "ExecutionMode",
    "ExecutionOrder",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "ModelMetadata",
    "NodeArg",
    "OrtValue",
    "RunOptions",
    "SessionOptions",
    "disable_telemetry_events",
    "enable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_device",
    "get_version_string",
    "install",
    "preload_dlls",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "set_seed",
]

_SUBPACKAGES = ("backend", "datasets", "quantization", "tools", "transformers")


def __getattr__(name: str) -> _Any:
    if name in _exceptions.STATUS_BY_CLASS:
        return _exceptions.exception_class(name)
    if _engine.IS_INSTALLED:
        is_subpackage = name in _SUBPACKAGES
        return (
            _import_module(f"onnxruntime.{name}") if is_subpackage else getattr(_engine.api, name)
        )
    if name == "capi" or name in _engine.INNER_MODULES:
        return _import_module(__name__)
    if name in (*__all__, "__version__", "version"):
        return getattr(_engine.api, name)
    raise AttributeError(f"armnn.ort has {name!r} only if onnxruntime is installed")
