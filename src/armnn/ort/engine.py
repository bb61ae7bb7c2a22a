"""The real `onnxruntime`, if it is installed, also while `armnn.ort` has taken its name."""

import os
import sys
from collections.abc import Sequence
from functools import cache
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import module_from_spec
from types import ModuleType
from typing import Any

ENGINE_ID = "OnnxRuntime"
NAME = "onnxruntime"
# In `capi`, where applications import the exception classes from, and sometimes the others.
INNER_MODULES = ("_pybind_state", "onnxruntime_inference_collection", "onnxruntime_pybind11_state")


def _is_replaced() -> bool:
    return getattr(sys.modules.get(NAME), "__name__", None) == __package__


def find_installed_package() -> ModuleSpec | None:
    specs = (PathFinder.find_spec(NAME, [folder]) for folder in sys.path)
    return next((s for s in specs if s and s.loader and s.submodule_search_locations), None)


class _SubpackageFinder:
    """Lets `onnxruntime.capi`, `.quantization` and the like come from the installed package."""

    @staticmethod
    def find_spec(
        name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name.rpartition(".")[0] != NAME or not _is_replaced():
            return None
        package = find_installed_package()
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        return package and PathFinder.find_spec(name, package.submodule_search_locations)


sys.meta_path.append(_SubpackageFinder)


@cache
def real_package() -> Any:
    """Return a copy of the package, which no application has patched, or `None`."""
    spec = find_installed_package()
    if spec is None or spec.loader is None:
        return None
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import_module(f"{NAME}.capi")
    package = module_from_spec(spec)
    spec.loader.exec_module(package)
    package.__dict__["capi"] = sys.modules[f"{NAME}.capi"]
    return package
