"""The real engine, also in a program that has put something else in the place of `onnxruntime`."""

import sys
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import module_from_spec
from types import ModuleType
from typing import Any

import onnxruntime as _imported


def _execute(spec: ModuleSpec | None) -> ModuleType:
    if spec is None or spec.loader is None:
        raise ModuleNotFoundError("No module named 'onnxruntime'", name="onnxruntime")
    module = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _load_beside_the_stand_in() -> ModuleType:
    """Run the installed package without giving it its name back."""
    specs = (PathFinder.find_spec("onnxruntime", [folder]) for folder in sys.path)
    spec = next((s for s in specs if s and s.loader and s.submodule_search_locations), None)
    if spec and "onnxruntime.capi" not in sys.modules:
        capi = PathFinder.find_spec("onnxruntime.capi", spec.submodule_search_locations)
        sys.modules["onnxruntime.capi"] = _execute(capi)
    return _execute(spec)


package: Any = _imported
if getattr(getattr(package, "__spec__", None), "name", None) != "onnxruntime":
    package = _load_beside_the_stand_in()

# The compiled module. Applications patch the package's Python classes, and those also check each
# run's arguments again and fall back to the CPU unasked.
engine: Any = sys.modules["onnxruntime.capi.onnxruntime_pybind11_state"]
OrtValue: Any = sys.modules["onnxruntime.capi.onnxruntime_inference_collection"].OrtValue
VERSION = tuple(map(int, engine.get_version_string().split(".")[:2]))
