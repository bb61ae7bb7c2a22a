"""The entry module of the backend `LiteRt` and of the parser `TfLite`.

It is imported at every start, so it imports nothing heavy.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import armnn

ENGINE = "ai_edge_litert"
MODEL_FORMAT = "TfLite"
THREADS_OPTION = "threads"
PRIORITY = -5  # behind the user's own kernels, and ahead of the engines for ONNX


def get_version() -> tuple[int, int]:
    return (1, 2)


def get_backend_id() -> str:
    return "LiteRt"


def backend_factory() -> "armnn.Backend":
    _require_litert()
    from .backend import LiteRtBackend

    return LiteRtBackend()


def get_parser_id() -> str:
    return MODEL_FORMAT


def parser_factory() -> "armnn.Parser":
    _require_litert()
    from .parser import TfLiteParser

    return TfLiteParser()


def _require_litert() -> None:
    from importlib.util import find_spec

    from armnn import BackendUnavailableError

    if find_spec(ENGINE) is None:
        raise BackendUnavailableError("it needs LiteRT. Run `pip install ai-edge-litert`")
