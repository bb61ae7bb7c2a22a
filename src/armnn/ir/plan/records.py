"""What a plan consists of. It holds no backend instance, workload or protobuf message."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, Literal, NamedTuple, TypeAlias

from armnn.ir.graph import Graph, ModelDescription, Node, TensorInfo
from armnn.ir.plan.constraints import Exclusion

CORE = "(core)"
"""What runs an `If`, `Loop` or `Scan` whose bodies are split, if `CpuRef` is not listed."""

VERSION_SEPARATOR = "; backend version "
"""Stands in a target between the backend's own text and the version of its distribution."""

_NOTHING: Mapping[str, Any] = MappingProxyType({})

StepKind: TypeAlias = Literal[
    "layer",  # one of the model's layers, for the backend's workload factory
    "compiled",  # a part from a CompilerBackend
    "live",  # what another backend substituted or rewrote, and must do again for each load
    "pattern",  # layers that match one of the backend's patterns, for that pattern's kernel
    "control",  # a layer whose bodies have schedules of their own
]


class Request(NamedTuple):
    """The arguments that a plan was made for. See `Session` for their meaning."""

    backends: tuple[str, ...]
    options: Mapping[str, Mapping[str, Any]] = _NOTHING
    hints: Mapping[str, str] = _NOTHING
    dims: Mapping[str, int] = _NOTHING
    outputs: tuple[str, ...] | None = None
    trust: tuple[str, ...] = ()
    import_enabled: bool = True


@dataclass(frozen=True, eq=False, slots=True)
class Step:
    """What the runtime calls at once: one layer, or one compiled part of a subgraph."""

    backend: str
    kind: StepKind
    origins: Sequence[Node]  # the model's own nodes that it stands for
    inputs: Sequence[TensorInfo | None]
    outputs: Sequence[TensorInfo | None]
    label: str  # names the origins in a message
    compiled: memoryview | None = None  # None if it was compiled and loaded in one
    bodies: Mapping[str, "Schedule"] | None = None

    @property
    def layers(self) -> tuple[str, ...]:
        """The names of the model's layers that it stands for."""
        return tuple([node.name for node in self.origins])

    @property
    def reads(self) -> list[TensorInfo]:
        return [tensor for tensor in self.inputs if tensor]

    def __str__(self) -> str:
        return self.label

    def __repr__(self) -> str:
        return f"<step of {self.label} on {self.backend}>"


class Schedule(NamedTuple):
    """A graph, and the steps that run it, in order."""

    graph: Graph
    steps: Sequence[Step]

    def walk(self) -> Iterator[tuple[Graph, Step]]:
        """Yield each step that a backend runs, in bodies too, with its graph."""
        for step in self.steps:
            if step.bodies is None:
                yield self.graph, step
            else:
                for body in step.bodies.values():
                    yield from body.walk()


@dataclass(frozen=True, slots=True)
class Placement:
    """Where a layer runs, and why each other backend that was asked declined it."""

    layer: str
    """The layer's name."""
    op: str
    """The layer's operator."""
    backend: str
    """The id of the backend that runs the layer."""
    declined: dict[str, str]
    """The reason of each backend that declined the layer, by its id."""
    within: tuple[tuple[str, str], ...] = ()
    """For a layer in a body: each layer around it with that body's name, outermost first."""


class Plan(NamedTuple):
    """A placed and compiled model."""

    description: ModelDescription
    request: Request
    schedule: Schedule
    placement: Sequence[Placement]
    targets: Mapping[str, str | None]  # of each backend that was asked; None if it has no compiler
    skipped: tuple[str, ...]  # the backends that would have been asked, but were unavailable
    warnings: tuple[str, ...]
    exclusions: tuple[Exclusion, ...] = ()  # of single layers, which any later plan respects too
    is_mapped: bool = False  # read from a file, so that its graph costs no memory until it is used
    is_provisional: bool = False  # shaped by a compile error that may be temporary, so never cached
    notes: Mapping[str, Any] = _NOTHING  # any JSON, which is saved and read with the plan
    digest: str | None = None  # of the saved network or cache entry that the plan was read from
    has_versions: bool = True  # whether `targets` name the backends' versions, unlike in format 1

    @property
    def graph(self) -> Graph:
        return self.schedule.graph

    @property
    def busy_backends(self) -> list[str]:
        """The backends that have steps, in the order of the list."""
        busy = {step.backend for _, step in self.schedule.walk()}
        return [id for id in self.targets if id in busy]

    def fits_target(self, backend_id: str, target: str | None) -> bool:
        """Tell whether the backend's compiled parts were made for this target."""
        if target and not self.has_versions:
            target = target.partition(VERSION_SEPARATOR)[0]
        return self.targets[backend_id] == target


def name_layers(nodes: Sequence[Node]) -> str:
    first, last = nodes[0], nodes[-1]
    return str(first) if first is last else f"the {len(nodes)} layers from {first} to {last}"


def list_some(layers: Sequence[str], shown: int = 8) -> str:
    more = f" and {len(layers) - shown:,} more" * (len(layers) > shown)
    return ", ".join(map(repr, layers[:shown])) + more
