"""What a backend answers when it is shown a whole subgraph."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple, Self, TypeAlias

from armnn.backend.workloads import Workload
from armnn.ir.graph import Array, Layer, SubgraphView

if TYPE_CHECKING:
    import onnx


@dataclass(frozen=True, slots=True)
class Rewrite:
    """Replaces some layers with new nodes, made by `onnx.helper.make_node`.

    The nodes must make, under the same names, every value that the layers made for others. They
    may read what the layers read, and the new `constants`.
    """

    layers: Sequence[Layer]
    """The layers to remove."""
    nodes: Sequence["onnx.NodeProto"]
    """The nodes that take their place."""
    constants: Mapping[str, Array] = field(default_factory=dict)
    """New constants that the nodes read, by name."""


Optimization: TypeAlias = Callable[[SubgraphView], Iterable[Rewrite]]


class Substitution(NamedTuple):
    part: SubgraphView
    workload: Workload
    constants: tuple[Array, ...]


class OptimizationViews:
    """Says what becomes of each layer of a subgraph. Every layer must be named exactly once.

    Each method returns the object itself, so that calls can be chained.
    """

    def __init__(self) -> None:
        self._substituted: list[Substitution] = []
        self._failed: list[tuple[Layer, str]] = []
        self._untouched: list[Layer] = []

    def substitute(
        self, part: SubgraphView, workload: Workload, *, constants: Sequence[Array] = ()
    ) -> Self:
        """Run `part` as one call, which takes `part.inputs` and returns `part.outputs`.

        `constants` are moved to the backend's memory once, at load, and passed after the inputs.
        """
        if not isinstance(part, SubgraphView) or len(part) == 0 or not callable(workload):
            raise TypeError(
                "substitute() takes a SubgraphView with at least one layer, such as "
                "subgraph.select(layers), and a callable"
            )
        self._substituted.append(Substitution(part, workload, tuple(constants)))
        return self

    def fail(self, layers: Iterable[Layer], reason: str) -> Self:
        """Give these layers to the next backend. Users see the reason."""
        self._failed += [(layer, str(reason)) for layer in layers]
        return self

    def leave_untouched(self, layers: Iterable[Layer]) -> Self:
        """Run these layers one by one, with workloads from the workload factory."""
        self._untouched += layers
        return self


def contents_of(
    views: OptimizationViews,
) -> tuple[Sequence[Substitution], Sequence[Layer], Sequence[tuple[Layer, str]]]:
    """Return the substitutions, the untouched layers, and the failed ones with their reasons."""
    return views._substituted, views._untouched, views._failed
