"""The unit that the runtime calls: one layer, or one compiled part of a subgraph."""

from collections.abc import Sequence
from dataclasses import dataclass

from armnn.backend.subgraphs import Substitution
from armnn.graph import Node, SubgraphView, TensorInfo


@dataclass(frozen=True, eq=False, slots=True)
class Step:
    backend: str
    view: SubgraphView  # as the backend saw it, which is after its rewrites
    origins: Sequence[Node]  # the model's own nodes that it stands for
    inputs: Sequence[TensorInfo | None]
    outputs: Sequence[TensorInfo | None]
    substitution: Substitution | None  # None: one layer, for the workload factory

    @property
    def reads(self) -> list[TensorInfo]:
        return [tensor for tensor in self.inputs if tensor]

    def __str__(self) -> str:
        first, last = self.origins[0], self.origins[-1]
        if first is last:
            return str(first)
        return f"the {len(self.origins)} layers from {first} to {last}"
