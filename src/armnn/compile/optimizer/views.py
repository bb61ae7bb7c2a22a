"""Checks what a backend answered about a subgraph, and turns it into steps."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from armnn.backend import OptimizationViews
from armnn.backend.subgraphs import contents_of
from armnn.compile.optimizer.rewriting import Draft
from armnn.compile.optimizer.scheduling import in_running_order
from armnn.errors import ArmNNError
from armnn.ir.graph import Layer, SubgraphView
from armnn.ir.graph.views import node_of, nodes_in
from armnn.ir.plan import Step, StepKind, name_layers
from armnn.runtime import LiveStep


class Compiled(NamedTuple):
    """What became of one subgraph."""

    steps: dict[Step, LiveStep]
    failed: list[tuple[Layer, str]]


def make_step(
    backend_id: str,
    kind: StepKind,
    part: SubgraphView,
    draft: Draft,
    compiled: memoryview | None = None,
) -> Step:
    """Return the step that runs this part as one call."""
    origins = draft.origins_of(nodes_in(part))
    return Step(
        backend_id, kind, origins, part.inputs, part.outputs, name_layers(origins), compiled
    )


def read_views(backend_id: str, subgraph: SubgraphView, draft: Draft, views: object) -> Compiled:
    """Read the answer of `optimize_subgraph_view`. A broken one raises."""
    if not isinstance(views, OptimizationViews):
        raise ArmNNError(f"it returned {views!r}; return an armnn.OptimizationViews")
    substitutions, untouched, failed = contents_of(views)
    substituted = [layer for substitution in substitutions for layer in substitution.part]
    _check_cover(subgraph, [*substituted, *untouched, *(layer for layer, _ in failed)])

    def alone(layer: Layer) -> Step:
        node = node_of(layer)
        origins = draft.origins_of([node])
        kind: StepKind = "live" if node in draft.replaced else "layer"
        inputs = node.inputs + node.captured
        return Step(backend_id, kind, origins, inputs, node.outputs, name_layers(origins))

    steps = {
        make_step(backend_id, "live", s.part, draft): LiveStep(s.part, s.workload, s.constants)
        for s in substitutions
    }
    steps |= {alone(layer): LiveStep(layer.to_subgraph()) for layer in untouched}
    if substitutions and len(steps) + len(failed) > 1:
        _check_no_cycle([*steps, *(alone(layer) for layer, _ in failed)])
    return Compiled(steps, list(failed))


def _check_cover(subgraph: SubgraphView, named: Sequence[Layer]) -> None:
    for layer in named:
        if layer not in subgraph:
            raise ArmNNError(f"its views hold {layer!r}, which is not in the subgraph; drop it")
    counts = Counter(node_of(layer) for layer in named)
    for node in nodes_in(subgraph):
        if counts[node] == 0:
            raise ArmNNError(
                f"its views miss {node}; pass it to substitute(), fail() or leave_untouched()"
            )
        if counts[node] > 1:
            raise ArmNNError(
                f"its views hold {node} {counts[node]} times; pass it to only one of "
                "substitute(), fail() and leave_untouched()"
            )


def _check_no_cycle(steps: Sequence[Step]) -> None:
    runnable = set(in_running_order(steps))
    for step in steps:
        if step not in runnable:
            raise ArmNNError(
                f"the part with {step} waits for a cycle: a value leaves a substituted part and "
                "comes back to it; add the layers in between to that part, or split it"
            )
