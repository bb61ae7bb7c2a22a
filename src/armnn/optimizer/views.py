"""Checks what a backend answered about a subgraph, and turns it into steps."""

from collections import Counter
from collections.abc import Sequence

from armnn.backend import OptimizationViews
from armnn.backend.subgraphs import Substitution
from armnn.errors import ArmNNError
from armnn.graph import Layer, SubgraphView
from armnn.optimizer.rewriting import Draft
from armnn.optimizer.scheduling import in_running_order
from armnn.optimizer.steps import Step


def read_views(
    backend_id: str, subgraph: SubgraphView, draft: Draft, views: object
) -> tuple[list[Step], list[tuple[Layer, str]]]:
    """Return the steps, and the failed layers with their reasons. A broken answer raises."""
    if not isinstance(views, OptimizationViews):
        raise ArmNNError(f"it returned {views!r}; return an armnn.OptimizationViews")
    failed = views._failed
    substituted = [layer for substitution in views._substituted for layer in substitution.part]
    _check_cover(subgraph, [*substituted, *views._untouched, *(layer for layer, _ in failed)])

    def step(view: SubgraphView, substitution: Substitution | None) -> Step:
        origins = draft.origins_of(view._nodes)
        if substitution:
            return Step(backend_id, view, origins, view.inputs, view.outputs, substitution)
        (node,) = view._nodes
        return Step(backend_id, view, origins, node.inputs + node.captured, node.outputs, None)

    steps = [step(substitution.part, substitution) for substitution in views._substituted]
    steps += [step(layer.to_subgraph(), None) for layer in views._untouched]
    if views._substituted and len(steps) + len(failed) > 1:
        _check_no_cycle([*steps, *(step(layer.to_subgraph(), None) for layer, _ in failed)])
    return steps, list(failed)


def _check_cover(subgraph: SubgraphView, named: Sequence[Layer]) -> None:
    for layer in named:
        if layer not in subgraph:
            raise ArmNNError(f"its views hold {layer!r}, which is not in the subgraph; drop it")
    counts = Counter(layer._node for layer in named)
    for node in subgraph._nodes:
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
