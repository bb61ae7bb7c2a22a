"""The functions of the `onnxruntime` module that also work without the engine."""

import warnings
from typing import Any

from armnn.ort.engine import real_package
from armnn.ort.keywords import engine_providers
from armnn.plugins.loader import ensure_loaded
from armnn.plugins.registry import backend_registry

_VERSION_FOLLOWED = "1.32.0"


def get_available_providers() -> list[str]:
    """Return the engine's providers, and after them the ids of the backends."""
    ensure_loaded()
    return [*engine_providers(), *sorted(backend_registry().get_backend_ids())]


def get_all_providers() -> list[str]:
    known = _ask_engine("get_all_providers") or []
    return list(dict.fromkeys([*known, *get_available_providers()]))


def get_device() -> str:
    return _ask_engine("get_device") or "CPU"


def get_version_string() -> str:
    """Return the engine's version, or without it, the one whose interface this module follows."""
    package = real_package()
    return str(package.__version__) if package else _VERSION_FOLLOWED


def set_seed(seed: int) -> None:
    if not real_package():
        warnings.warn("set_seed() reaches only OnnxRuntime, which is not installed.", stacklevel=2)
    _ask_engine("set_seed", seed)


def set_default_logger_severity(severity: int) -> None:
    _ask_engine("set_default_logger_severity", severity)


def set_default_logger_verbosity(verbosity: int) -> None:
    _ask_engine("set_default_logger_verbosity", verbosity)


def preload_dlls(
    cuda: bool = True, cudnn: bool = True, msvc: bool = True, directory: str | None = None
) -> None:
    _ask_engine("preload_dlls", cuda, cudnn, msvc, directory)


def disable_telemetry_events() -> None:
    """Do nothing: the engine's telemetry is off from its import."""


def enable_telemetry_events() -> None:
    """Do nothing: the engine's telemetry stays off."""


def _ask_engine(function: str, *arguments: Any) -> Any:
    package = real_package()
    return getattr(package, function)(*arguments) if package else None
