"""The installed `onnxruntime`, or else the imitation of it."""

from importlib import import_module
from typing import Any

NAME = "onnxruntime"
# In `capi`, where applications import the exception classes from, and sometimes the others.
INNER_MODULES = ("_pybind_state", "onnxruntime_inference_collection", "onnxruntime_pybind11_state")

api: Any
try:
    api = import_module(NAME)
except ModuleNotFoundError as error:
    if error.name != NAME:
        raise
    api = None
IS_INSTALLED = hasattr(api, "InferenceSession")  # an uninstalled one may leave its folder behind
if not IS_INSTALLED:
    api = import_module("armnn.ort.imitation")

EngineSession: Any = api.InferenceSession
"""The engine's class, also after `install()` has put ours in its place."""
