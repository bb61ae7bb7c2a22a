"""Turns what goes wrong while a model is read into a `ModelError` that says whose fault it is."""

from collections.abc import Iterator
from contextlib import contextmanager

from google.protobuf.message import EncodeError

from armnn.errors import ModelError, describe


@contextmanager
def blaming(label: str) -> Iterator[None]:
    """Complete each complaint with its subject, and make a complaint of any other error."""
    try:
        yield
    except Exception as error:
        cause = error.__cause__ if isinstance(error, ModelError) else error
        raise ModelError(f"{label} {_complaint(error)}.") from cause


def _complaint(error: Exception) -> str:
    if isinstance(error, ModelError):
        return str(error)
    cause = describe(error).splitlines()[0]
    if isinstance(error, MemoryError):
        return f"is too large for the memory that is free ({cause})"
    if isinstance(error, EncodeError):
        return (
            "is too large: without the main graph's weights it must fit ONNX's limit of 2 GiB. "
            "Move the constants of its bodies to the main graph"
        )
    if isinstance(error, UnicodeDecodeError):
        return f"has a name or text that is not UTF-8 ({cause}). Export it again"
    return (
        f"cannot be handled ({cause}). "
        "If onnx.checker.check_model accepts it, the fault is in armnn-core: please report it"
    )
