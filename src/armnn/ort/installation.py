"""Puts our `InferenceSession` in the place of the engine's."""

import sys
import warnings
from importlib import import_module
from typing import Any

from armnn import dropin
from armnn.ort.engine import INNER_MODULES, IS_INSTALLED, NAME, EngineSession, api
from armnn.ort.session import InferenceSession


def install(*, report: bool = False, **keywords: Any) -> None:
    """From now on, let `onnxruntime.InferenceSession` be ours. Call it before the other imports.

    Args:
        report: Whether to print what ran where when the program ends.
        keywords: Those of `armnn.Session`, such as `backends` and `cache`, for every session.
    """
    dropin.configure(report=report, **keywords)
    replace_engine()
    holders = [
        name
        for name, module in sys.modules.copy().items()
        if not name.startswith((NAME, "armnn"))
        and any(value is EngineSession for value in list(getattr(module, "__dict__", {}).values()))
    ]
    if holders:
        warnings.warn(
            f"{', '.join(holders)} imported InferenceSession before armnn.ort.install(), and so "
            "keeps the engine's own. Call install() first.",
            stacklevel=2,
        )


def replace_engine() -> None:
    """The drop-in's function, which `armnn exec` calls when a program imports `onnxruntime`."""
    if IS_INSTALLED:
        home: Any = sys.modules[EngineSession.__module__]
        api.InferenceSession = home.InferenceSession = InferenceSession
        return
    for suffix in ("", ".capi", *(f".capi.{inner}" for inner in INNER_MODULES)):
        sys.modules[NAME + suffix] = import_module("armnn.ort")
