"""The messages that a child sends during a call. The first byte of each tells its kind.

A child's memory may be damaged, so the host checks the type of all that it reads.
"""

import json
import traceback
from typing import TypeVar

from armnn import errors
from armnn.errors import ArmNNError, ExecutionError, describe

_T = TypeVar("_T")

RESULT, ERROR, PROGRESS, LOG_RECORD = b"R", b"E", b"P", b"L"

DAMAGE = (ValueError, TypeError, LookupError, ArithmeticError, RecursionError, AttributeError)
"""What reading a damaged message raises."""

_ERROR_CLASSES = {
    name: value
    for name, value in vars(errors).items()
    if isinstance(value, type) and issubclass(value, ArmNNError)
}


def expect(kind: type[_T], value: object) -> _T:
    """Return a value from a child, or raise TypeError if it has another type."""
    if type(value) is not kind:
        raise TypeError(f"{type(value).__name__} in the place of {kind.__name__}")
    return value


def encode_error(error: BaseException) -> bytes:
    public = (kind for kind in type(error).__mro__ if kind in _ERROR_CLASSES.values())
    name = next(public, ExecutionError).__name__
    cause = None if error.__cause__ is None else describe(error.__cause__)
    details = "".join(traceback.format_exception(error))
    return ERROR + json.dumps([name, describe(error), cause, details]).encode()


def decode_error(message: bytes) -> ArmNNError:
    """Return the child's error with its traceback as a note.

    The classes of `armnn.errors` are kept. Any other error becomes an `ExecutionError`.
    """
    name, text, cause, details = json.loads(message[1:])
    error = _ERROR_CLASSES[name](expect(str, text))
    error.add_note(f"In the child process:\n{expect(str, details)}")
    if cause is not None:
        error.__cause__ = ExecutionError(expect(str, cause))
    return error
