"""Makes ONNX Runtime's sessions, quietly, and turns its errors into short reasons."""

import ctypes
import os
import re
import weakref
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray

from .settings import CPU, Providers, Settings

_FATAL_ONLY = 4  # errors reach the caller as exceptions, and need not be printed as well

_NOISE = re.compile(
    r"\[ONNXRuntimeError\] : \d+ : \w+ : "
    r"|/\S+\.(cc|h):\d+ .*?\)( const)?( \[with .*?\])? "  # a C++ path and signature
    r"|\w+\.(cc|h):\d+ \S+ "  # a C++ file and function
)

_working_sessions: weakref.WeakSet[onnxruntime.InferenceSession] = weakref.WeakSet()


def _never_free_inherited_sessions() -> None:
    """Freeing a session waits for its threads, and a forked child has none of them."""
    for session in _working_sessions:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(session))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_never_free_inherited_sessions)


class RefusedError(Exception):
    """ONNX Runtime does not load a model. The text is its reason."""


def trial_session(
    model: onnx.ModelProto,
    providers: Providers | None = None,
) -> onnxruntime.InferenceSession:
    """Return a session that is quick to make, and only shows that the model loads."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.add_session_config_entry("session.disable_prepacking", "1")
    return _create(model, {}, options, providers or [(CPU, {})])


def working_session(
    model: onnx.ModelProto, constants: Mapping[str, NDArray[Any]], settings: Settings
) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = settings.threads
    options.graph_optimization_level = settings.optimization_level
    # Otherwise its threads spin on after a run, against those of the part that runs next.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    for key, value in settings.session_config.items():
        options.add_session_config_entry(key, value)
    session = _create(model, constants, options, settings.providers, settings.disabled_optimizers)
    _working_sessions.add(session)
    return session


def _create(
    model: onnx.ModelProto,
    constants: Mapping[str, NDArray[Any]],
    options: onnxruntime.SessionOptions,
    providers: Providers,
    disabled_optimizers: Collection[str] = (),
) -> onnxruntime.InferenceSession:
    options.log_severity_level = _FATAL_ONLY
    names = [tensor.name for tensor in model.graph.initializer if tensor.external_data]
    try:
        # These are copied while the session is made, so they need not outlive this call.
        weights = [
            onnxruntime.OrtValue.ortvalue_from_numpy(np.ascontiguousarray(constants[name]))
            for name in names
        ]
        if weights:
            options.add_external_initializers(names, weights)
        return onnxruntime.InferenceSession(
            model.SerializeToString(),
            options,
            providers,
            enable_fallback=False,  # it would print, and move to the CPU unasked
            disabled_optimizers=disabled_optimizers,
        )
    except Exception as error:  # its exceptions have no common base
        raise RefusedError(plain_message(error)) from error


def plain_message(error: Exception) -> str:
    return " ".join(_NOISE.sub("", str(error)).split()).rstrip(".")
