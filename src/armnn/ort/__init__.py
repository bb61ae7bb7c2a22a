"""ONNX Runtime's Python interface for inference, on our backends.

Import it in place of `onnxruntime`, or call `install()` so that other packages get it too.
"""

import sys as _sys
from importlib import import_module as _import_module
from typing import Any as _Any

from armnn.ort import engine as _engine
from armnn.ort import exceptions as _exceptions
from armnn.ort.binding import IOBinding
from armnn.ort.enumerations import ExecutionMode, ExecutionOrder, GraphOptimizationLevel
from armnn.ort.functions import (
    disable_telemetry_events,
    enable_telemetry_events,
    get_all_providers,
    get_available_providers,
    get_device,
    get_version_string,
    preload_dlls,
    set_default_logger_severity,
    set_default_logger_verbosity,
    set_seed,
)
from armnn.ort.installation import install
from armnn.ort.metadata import ModelMetadata, NodeArg
from armnn.ort.options import RunOptions, SessionOptions
from armnn.ort.session import InferenceSession
from armnn.ort.values import OrtValue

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

# These concern the engine as a whole, and never meet one of our classes.
_THE_ENGINES_OWN = frozenset(
    {"OrtAllocatorType", "OrtArenaCfg", "OrtDeviceMemoryType", "OrtDeviceVendorId", "OrtEpDevice"}
    | {"OrtHardwareDevice", "OrtHardwareDeviceType", "OrtMemType", "OrtMemoryInfo"}
    | {"OrtMemoryInfoDeviceType", "create_and_register_allocator", "cuda_version", "package_name"}
    | {"create_and_register_allocator_v2", "get_build_info", "get_ep_devices", "print_debug_info"}
    | {"has_collective_ops", "register_execution_provider_library", "set_default_logger_callback"}
    | {"set_global_thread_pool_sizes", "unregister_execution_provider_library"}
)
_SUBPACKAGES = ("backend", "datasets", "quantization", "tools", "transformers")


def __getattr__(name: str) -> _Any:
    """Import the engine only for the names that need it."""
    if name in ("__version__", "version"):
        return get_version_string()
    if name in _exceptions.STATUS_BY_CLASS:
        return _exceptions.exception_class(name)
    if name == "capi" or name in _engine.INNER_MODULES:
        package = _engine.real_package()
        if package is None:
            return _sys.modules[__name__]
        if name == "capi":
            return package.capi
    if name in _THE_ENGINES_OWN or name in _SUBPACKAGES:
        if _engine.real_package() is None:
            raise AttributeError(f"armnn.ort has {name!r} only if onnxruntime is installed")
        if name in _SUBPACKAGES:
            return _import_module(f"onnxruntime.{name}")
        return getattr(_engine.real_package(), name)
    raise AttributeError(f"armnn.ort, which stands in for onnxruntime, does not support {name!r}")
