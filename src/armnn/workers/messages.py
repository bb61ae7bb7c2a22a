"""What the host and a worker tell each other, besides tensors.

The host sends pickles. A worker sends only JSON, whose types the host checks as it reads them.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar

from armnn.backend.traits import Traits
from armnn.ir.graph import TensorInfo
from armnn.ir.plan.values import decode_dtype, decode_value
from armnn.plugins.processes.replies import expect

_T = TypeVar("_T")


class Recipe(NamedTuple):
    """Where a worker finds its backend. With only an id, it searches all that is installed."""

    backend_id: str
    distribution: str | None = None
    pickled_factory: bytes | None = None
    modules: Sequence[str] = ()  # other modules that declare kernels for the backend


class Description(NamedTuple):
    """What the host has to know of a backend before the backend has its options."""

    is_compiler: bool
    default_options: dict[str, Any]
    traits: dict[str, Any]

    @classmethod
    def read(cls, reply: Any) -> "Description":
        is_compiler, options, traits = reply
        options, traits = (
            expect(dict, decode_value(each, _no_array)) for each in (options, traits)
        )
        if not all(type(key) is str for key in options) or traits.keys() - Traits._fields:
            raise ValueError("unknown keys")
        return cls(expect(bool, is_compiler), options, traits)


class PartRequest(NamedTuple):
    """How to run a part. It follows "run" in the head of a request."""

    number: int
    kept: Sequence[int] = ()  # the positions of the outputs that stay in the worker
    is_profiled: bool = False
    is_observed: bool = False


def pick(items: Sequence[_T], positions: object) -> list[_T]:
    """Return the items at a list of positions."""
    if not all(type(position) is int and position >= 0 for position in expect(list, positions)):
        raise TypeError("not a list of positions")
    return [items[position] for position in expect(list, positions)]


def describe_type(tensor: TensorInfo) -> list[Any]:
    return [None if tensor.dtype is None else tensor.dtype.name, tensor.shape]


def read_type(name: str, described: Any) -> TensorInfo:
    dtype, shape = expect(list, described)
    if shape is not None:
        shape = tuple(s if s is None or type(s) is str else expect(int, s) for s in shape)
    return TensorInfo(name, None if dtype is None else decode_dtype(expect(str, dtype)), shape)


def _no_array(encoded: object) -> Any:
    raise ValueError("an array among the options")
