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
    from .backend import LiteRtBackend

    return LiteRtBackend()


def get_parser_id() -> str:
    return MODEL_FORMAT


def parser_factory() -> "armnn.Parser":
    from .parser import TfLiteParser

    return TfLiteParser()
