"""A plan's steps once their backends have loaded them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from armnn.backend import TensorHandleFactory, Workload
from armnn.ir.graph import Array, Graph, Node, TensorInfo
from armnn.ir.plan import Step


class Stranded(NamedTuple):
    """Takes the place of a handle, for a value that could not be moved to a backend's memory."""

    array: Array
    error: Exception


class Constant(NamedTuple):
    """A weight, in the memory of the backend that reads it."""

    handle: Any
    factory: TensorHandleFactory


class LayerName(NamedTuple):
    """What is left of a layer whose weights have been freed."""

    name: str
    op: str


class StepSource(NamedTuple):
    """A step, with as much of its graph as another backend needs to run it."""

    step: Step
    constants: Mapping[str, Array]
    opsets: Mapping[str, int]
    ir_version: int

    def to_graph(self) -> Graph | None:
        """Return the step's layers as a graph, unless a rewrite has changed their interface."""
        nodes = list(self.step.origins)
        reads = {tensor.name: tensor for node in nodes for tensor in node.reads}
        constants = {name: self.constants[name] for name in reads if name in self.constants}
        made = {tensor.name for node in nodes for tensor in node.outputs if tensor}
        inputs = tuple(t for name, t in reads.items() if name not in made and name not in constants)
        outputs = tuple(tensor for tensor in self.step.outputs if tensor)
        given = {tensor.name for tensor in self.step.reads}
        if any(t.name not in given for t in inputs) or any(t.name not in made for t in outputs):
            return None
        return Graph(nodes, inputs, outputs, constants, self.opsets, self.ir_version)


@dataclass(eq=False, slots=True, kw_only=True, repr=False)
class LoadedStep:
    """A workload and its arguments. Only `source` keeps the model's weights alive."""

    backend: str
    origins: Sequence[Node | LayerName]  # a saved network decodes its nodes only when they are read
    label: str  # names the layers in a message
    number: int | None  # its position in `Schedule.walk()`, which leaves out control flow
    kind: Literal["workload", "control", "composite"]  # the last two get the `Run` first
    workload: Workload
    keywords: frozenset[str]  # the keyword-only parameters that the runtime has to pass
    arguments: Sequence[TensorInfo | Constant | None]
    outputs: Sequence[TensorInfo | None]
    factories: Sequence[TensorHandleFactory]  # whose handles the workload accepts, best first
    source: StepSource | None  # for a fallback. None if the step's weights have been freed

    @property
    def layers(self) -> tuple[str, ...]:
        return tuple([origin.name for origin in self.origins])

    @property
    def op(self) -> str:
        return self.origins[0].op if len(self.origins) == 1 else "subgraph"

    def __str__(self) -> str:
        return self.label

    def __repr__(self) -> str:
        return f"<step of {self.label} on {self.backend}>"
