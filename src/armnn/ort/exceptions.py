"""ONNX Runtime's exception classes, and which of them stands for each of our errors."""

from functools import cache

from armnn.errors import (
    ArmNNError,
    InvalidArgumentError,
    ModelError,
    UnsupportedLayerError,
)
from armnn.ort.engine import IS_INSTALLED, api

# The number and the word with which each one's message starts.
STATUS_BY_CLASS = {
    "Fail": "1 : FAIL",
    "InvalidArgument": "2 : INVALID_ARGUMENT",
    "NoSuchFile": "3 : NO_SUCHFILE",
    "NoModel": "4 : NO_MODEL",
    "EngineError": "5 : ENGINE_ERROR",
    "RuntimeException": "6 : RUNTIME_EXCEPTION",
    "InvalidProtobuf": "7 : INVALID_PROTOBUF",
    "ModelLoaded": "8 : MODEL_LOADED",
    "NotImplemented": "9 : NOT_IMPLEMENTED",
    "InvalidGraph": "10 : INVALID_GRAPH",
    "EPFail": "11 : EP_FAIL",
}

_LACKING = (
    "Could not find an implementation for",
    "is not a registered function/op",
    "No Op registered for",
    "only *guarantees* support for models stamped with",
    "Unsupported model IR version",
)


@cache
def exception_class(name: str) -> type[Exception]:
    """Return the engine's own class where there is one, since applications catch that."""
    if IS_INSTALLED:
        found: type[Exception] = getattr(api.capi.onnxruntime_pybind11_state, name)
        return found
    return type(name, (Exception,), {"__module__": __package__})


def new_exception(name: str, message: object) -> Exception:
    return exception_class(name)(f"[ONNXRuntimeError] : {STATUS_BY_CLASS[name]} : {message}")


def translate(error: ArmNNError) -> Exception:
    cause: BaseException | None = error
    while cause := cause and cause.__cause__:
        if type(cause).__module__.startswith("onnxruntime.capi"):
            return type(cause)(*cause.args)  # type: ignore[return-value]
        if isinstance(cause, FileNotFoundError) and isinstance(error, ModelError):
            return new_exception("NoSuchFile", error)
    for ours, name in (
        (InvalidArgumentError, "InvalidArgument"),
        (ModelError, "InvalidProtobuf"),
        (UnsupportedLayerError, "NotImplemented"),
    ):
        if isinstance(error, ours):
            return new_exception(name, error)
    return new_exception("Fail", error)


def is_unknown_operator(error: Exception) -> bool:
    """Tell whether the engine refused a model for an operator or a version that it lacks."""
    is_engines = type(error).__module__.startswith("onnxruntime.capi")
    return is_engines and any(words in str(error) for words in _LACKING)
