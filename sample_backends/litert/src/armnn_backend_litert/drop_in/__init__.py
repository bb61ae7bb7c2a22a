"""LiteRT's `Interpreter` on our backends, for programs that run under `armnn exec`."""

import sys
from importlib import import_module
from types import ModuleType
from typing import Any

import armnn.dropin

_LITERT, _OLD_PACKAGE = "ai_edge_litert.interpreter", "tflite_runtime"


def install(*, report: bool = False, **keywords: Any) -> None:
    """Do from inside a program what `armnn exec` does. Call it before the other imports.

    Args:
        report: Whether to print what ran where when the program ends.
        keywords: Those of `armnn.Session`, such as `backends` and `verify`, for every model.
    """
    armnn.dropin.configure(report=report, **keywords)
    replace_tflite_runtime()
    package: Any = sys.modules.setdefault(_OLD_PACKAGE, ModuleType(_OLD_PACKAGE))
    package.interpreter = sys.modules[_LITERT]


def replace_litert() -> None:
    """`armnn exec` calls this when a program imports `ai_edge_litert.interpreter`."""
    module: Any = import_module(_LITERT)  # first, since under `armnn exec` that comes back here
    from .interpreter import Delegate, Interpreter

    module.Delegate, module.Interpreter = Delegate, Interpreter


def replace_tflite_runtime() -> None:
    """LiteRT's former package does not work under NumPy 2, so its programs get LiteRT's module."""
    replace_litert()
    sys.modules[f"{_OLD_PACKAGE}.interpreter"] = sys.modules[_LITERT]
