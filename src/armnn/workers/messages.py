"""What the host and a worker tell each other, besides tensors.

The host sends pickles. A worker sends JSON only, and whatever reads that raises on a misfit.
"""

import traceback
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar

from armnn.backend.traits import Traits
from armnn.errors import (
    ArmNNError,
    BackendUnavailableError,
    ExecutionError,
    InvalidArgumentError,
    RunDeclinedError,
    UnsupportedLayerError,
    describe,
)
from armnn.ir.plan.values import decode_value

_T = TypeVar("_T")

# Those that mean something to the core. Any other arrives as an `ExecutionError` with its text.
_ERRORS: Sequence[type[ArmNNError]] = (
    ExecutionError,
    RunDeclinedError,
    UnsupportedLayerError,
    InvalidArgumentError,
    BackendUnavailableError,
)


class Recipe(NamedTuple):
    """Where a worker finds its backend. With the id alone: among all that is installed there."""

    backend_id: str
    distribution: str | None = None
    pickled_factory: bytes | None = None
    modules: Sequence[str] = ()  # that have given it further kernels


class Description(NamedTuple):
    """What the host has to know of a backend before it has options."""

    is_compiler: bool  # whether each of its parts is one block of bytes
    has_contexts: bool
    default_options: dict[str, Any]
    traits: dict[str, Any]

    @classmethod
    def read(cls, reply: Any) -> "Description":
        is_compiler, has_contexts, options, traits = reply
        options, traits = (
            expect(dict, decode_value(each, _no_array)) for each in (options, traits)
        )
        if not all(type(key) is str for key in options) or traits.keys() - Traits._fields:
            raise ValueError("unknown keys")
        return cls(expect(bool, is_compiler), expect(bool, has_contexts), options, traits)


class Span(NamedTuple):
    """Some bytes of a `Store`."""

    offset: int
    size: int


def expect(kind: type[_T], value: object) -> _T:
    if type(value) is not kind:
        raise TypeError(f"{type(value).__name__} in the place of {kind.__name__}")
    return value


def pick(items: Sequence[_T], positions: object) -> list[_T]:
    """Return the items at a list of positions."""
    if not all(type(position) is int and position >= 0 for position in expect(list, positions)):
        raise TypeError("no list of positions")
    return [items[position] for position in expect(list, positions)]


def encode_error(error: BaseException, backend_id: str) -> list[Any]:
    # The host will itself say which backend failed, and at what.
    while isinstance(error, ArmNNError) and str(error).startswith(f"Backend {backend_id!r} "):
        if error.__cause__ is None:
            break
        error = error.__cause__
    kind = max((n for n, kind in enumerate(_ERRORS) if isinstance(error, kind)), default=0)
    cause = error.__cause__ and describe(error.__cause__)
    return [kind, describe(error), cause, "".join(traceback.format_exception(error))]


def decode_error(encoded: Any) -> ArmNNError:
    number, text, cause, details = encoded
    error = pick(_ERRORS, [number])[0](expect(str, text))
    error.add_note(f"In the worker:\n{expect(str, details)}")
    if cause is not None:
        error.__cause__ = ExecutionError(expect(str, cause))
    return error


def _no_array(encoded: object) -> Any:
    raise ValueError("an array among the options")
