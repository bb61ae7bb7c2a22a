"""Claiming layers, and running them one by one."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeAlias

from numpy.typing import DTypeLike

from armnn.backend.memory import MemoryManager
from armnn.errors import InvalidArgumentError
from armnn.ir.graph import Layer

Workload: TypeAlias = Callable[..., Any]
"""Takes its inputs by position, and returns its output or a tuple of them.

A workload with a keyword-only parameter `allocate` receives an `Allocate` for its outputs.
"""


class Allocate(Protocol):
    """Gives a workload a handle in memory that the runtime has planned."""

    def __call__(self, shape: Sequence[int], dtype: DTypeLike, *, output: int | None = 0) -> Any:
        """Return an unfilled handle for that output, or with `None`, scratch for this call."""


@dataclass(frozen=True, slots=True)
class Support:
    """The answer to whether a backend takes a layer. A doubtful answer counts as false."""

    reason: str | None = None
    """Why the backend declines or doubts the layer, or `None` if it takes the layer."""
    is_doubtful: bool = field(default=False, kw_only=True)
    """Whether the answer comes from `Support.doubtful`."""
    together: tuple[Layer, ...] = field(default=(), kw_only=True)
    """The layers that the backend takes only as one group with this layer."""
    # For patterns: whether the group has a kernel, and the answer should the group be refused.
    _has_kernel: bool = field(default=False, kw_only=True, repr=False)
    _otherwise: "Support | None" = field(default=None, kw_only=True, repr=False)

    @classmethod
    def yes(cls, *, together: Iterable[Layer] = ()) -> "Support":
        """Take the layer, and with it those in `together`: all in one subgraph, or none."""
        layers = tuple(together)
        for layer in layers:
            if not isinstance(layer, Layer):
                raise InvalidArgumentError(f"together= takes layers, not {layer!r}")
        return cls(together=layers)

    @classmethod
    def no(cls, reason: str) -> "Support":
        """Decline the layer. Users see the reason, so say what would have to differ."""
        return cls(reason)

    @classmethod
    def doubtful(cls, reason: str) -> "Support":
        """The layer would run, but inexactly, or wrongly on rare values.

        The backend gets the layer only if it is trusted, or no later backend takes the layer.
        """
        return cls(reason, is_doubtful=True)

    def __bool__(self) -> bool:
        return self.reason is None


def group_claim(layers: Iterable[Layer], *, has_kernel: bool, otherwise: Support | None) -> Support:
    """Return a claim on a group, with the answer that holds if the group cannot be granted."""
    return Support(together=tuple(layers), _has_kernel=has_kernel, _otherwise=otherwise)


def has_kernel(answer: Support) -> bool:
    """Tell whether the answer claims a pattern's match, which the pattern's own kernel runs."""
    return answer._has_kernel


def with_alternatives(answer: Support | None) -> Iterator[Support]:
    """Yield the answer, and then each one that holds if the group before cannot be granted."""
    while answer is not None:
        yield answer
        answer = answer._otherwise


class LayerSupport(Protocol):
    """Decides which layers a backend takes."""

    def is_layer_supported(self, layer: Layer) -> Support:
        """Claim or decline the layer. An exception counts as a refusal."""


class WorkloadFactory(Protocol):
    """Makes what runs a claimed layer."""

    def create_workload(self, layer: Layer) -> Workload:
        """Return a callable that takes the layer's inputs by position, and returns its outputs."""


@dataclass(frozen=True, slots=True, kw_only=True)
class WorkloadFactoryArguments:
    """What `create_workload_factory` is given. Later versions may add fields."""

    memory_manager: MemoryManager | None
    """What the backend's `create_memory_manager` returned."""
