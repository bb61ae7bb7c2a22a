"""ONNX Runtime's compiled module, which the backend uses in place of its Python classes."""

import sys
from typing import Any

import onnxruntime

if onnxruntime.__name__ != "onnxruntime":  # `armnn.ort` takes that name where the engine is absent
    raise ModuleNotFoundError("No module named 'onnxruntime'", name="onnxruntime")

package: Any = onnxruntime
# Applications patch the package's Python classes. Those also check each run's arguments again, and
# fall back to the CPU unasked.
engine: Any = sys.modules["onnxruntime.capi.onnxruntime_pybind11_state"]
OrtValue: Any = sys.modules["onnxruntime.capi.onnxruntime_inference_collection"].OrtValue
VERSION = tuple(map(int, engine.get_version_string().split(".")[:2]))
