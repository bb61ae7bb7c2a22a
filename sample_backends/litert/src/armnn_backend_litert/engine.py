"""Makes LiteRT's interpreters."""

import weakref
from typing import Any

from ai_edge_litert import interpreter as litert

import armnn

from .settings import Settings

ENGINE_ERRORS = (RuntimeError, ValueError)


def create_interpreter(model: bytes, settings: Settings) -> Any:
    try:
        delegates = [litert.load_delegate(*delegate) for delegate in settings.delegates]
    except (OSError, AttributeError, ValueError) as error:
        raise armnn.BackendUnavailableError(
            f"a delegate does not load: {plain_message(error)}"
        ) from error
    interpreter = litert.Interpreter.__new__(litert.Interpreter)
    # The cycle collector could destroy a delegate before its interpreter, which would crash. A
    # reference from outside prevents that, also if the constructor fails.
    weakref.finalize(interpreter, len, delegates).atexit = False
    interpreter.__init__(
        model_content=model, num_threads=settings.threads, experimental_delegates=delegates
    )
    return interpreter


def check_custom_operators(model: bytes) -> None:
    """Raise LiteRT's error if it lacks one. Others may come from the placeholders of open sizes."""
    try:
        create_interpreter(model, Settings()).allocate_tensors()
    except ENGINE_ERRORS as error:
        if "unresolved custom op" in str(error):
            raise


def plain_message(error: Exception) -> str:
    return " ".join(str(error).split())
