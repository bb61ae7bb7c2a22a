"""Finds ONNX Runtime's execution providers, built in or plugged in, and adds them to a session."""

import logging
import threading
from collections import Counter
from collections.abc import Mapping
from functools import cache
from importlib import import_module
from typing import Any, TypeAlias

import armnn

from .native import engine, package

CPU = "CPUExecutionProvider"
RECORD_ASSIGNMENT = "session.record_ep_graph_assignment_info"

Providers: TypeAlias = Mapping[str, Mapping[str, str]]

_NVIDIA = ("CUDAExecutionProvider", "NvTensorRTRTXExecutionProvider", "TensorrtExecutionProvider")
_PLUG_IN_PREFIX = "onnxruntime_ep_"
_REGISTERING = threading.Lock()

_log = logging.getLogger("armnn")


def find_provider(name: str) -> None:
    """Make the provider ready for use, or raise an error that says how to get it."""
    if name == CPU:
        return
    with _REGISTERING:
        if name in _NVIDIA:
            _preload_nvidia_libraries()
        if name in engine.get_available_providers() or _plug_in_devices(name):
            return
        if (library := _find_plug_in(name)) is not None:
            _register_plug_in(name, library)
            if _plug_in_devices(name):
                return
            raise armnn.BackendUnavailableError(
                f"the plug-in {name} is installed, but finds no device of its kind here"
            )
    available = ", ".join(engine.get_available_providers())
    if not name.endswith("ExecutionProvider"):
        raise armnn.InvalidArgumentError(
            f"The option 'providers' of OnnxRuntime is a choice among {available}, not {name!r}."
        )
    raise armnn.BackendUnavailableError(
        f"the installed ONNX Runtime has no {name}, only {available}. Install its plug-in "
        "(onnxruntime-ep-...), or replace onnxruntime with a build that has it, such as "
        "onnxruntime-gpu for CUDA"
    )


def add_providers(options: Any, providers: Providers) -> Providers:
    """Return the providers to start the session with. Plug-ins must be in its options instead."""
    devices = {name: _plug_in_devices(name) for name in providers if name != CPU}
    if not any(devices.values()):
        return providers
    for name, given in providers.items():
        if devices.get(name):
            rest = {key: value for key, value in given.items() if key != "device_type"}
            device = _choose_device(name, devices[name], given.get("device_type"))
            options.add_provider_for_devices([device], rest)
        elif name != CPU:  # which always comes last
            options.add_provider(name, dict(given))
    return {}


def warn_of_nodes_on_the_cpu(session: Any, providers: Providers) -> None:
    wanted = [name for name in providers if name != CPU]
    if not wanted or not hasattr(session, "get_provider_graph_assignment_info"):  # before 1.24
        return
    assigned = [
        (subgraph.ep_name, node.op_type)
        for subgraph in session.get_provider_graph_assignment_info()
        for node in subgraph.get_nodes()
    ]
    if left := Counter(op for provider, op in assigned if provider == CPU):
        _log.warning(
            "%s leaves %d of %d nodes to ONNX Runtime's CPU provider: %s.",
            " with ".join(wanted),
            left.total(),
            len(assigned),
            ", ".join(f"{count} {op}" for op, count in left.most_common()),
        )


@cache
def _preload_nvidia_libraries() -> None:
    """The libraries that pip installs are in no folder that the system searches."""
    package.preload_dlls()


def _plug_in_devices(name: str) -> list[Any]:
    return [
        device
        for device in engine.get_ep_devices()
        if device.ep_name == name and "library_path" in device.ep_metadata
    ]


def _find_plug_in(name: str) -> str | None:
    from pkgutil import iter_modules

    for found in iter_modules():
        if found.name.startswith(_PLUG_IN_PREFIX):
            try:
                plug_in = import_module(found.name)
                if name in plug_in.get_ep_names():
                    return str(plug_in.get_library_path())
            except Exception as error:  # the broken plug-in may be another provider's
                _log.warning("ONNX Runtime's plug-in %s is broken: %r", found.name, error)
    return None


def _register_plug_in(name: str, library: str) -> None:
    try:
        engine.register_execution_provider_library(name, library)
    except Exception as error:
        if "already registered" not in str(error):
            raise armnn.BackendUnavailableError(
                f"the plug-in {name} does not load: {error}"
            ) from error


def _choose_device(name: str, devices: list[Any], device_type: str | None) -> Any:
    for device in devices:
        if device_type in (None, device.device.type.name):
            return device
    kinds = ", ".join(device.device.type.name for device in devices)
    raise armnn.BackendUnavailableError(f"{name} finds no {device_type} here, only {kinds}")
