"""Makes LiteRT's interpreters."""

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
    return litert.Interpreter(
        model_content=model, num_threads=settings.threads, experimental_delegates=delegates
    )


def plain_message(error: Exception) -> str:
    return " ".join(str(error).split())
