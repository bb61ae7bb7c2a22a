"""Applies a backend's optimizations to its own subgraphs."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from armnn.backend import Optimization, Rewrite
from armnn.compile.optimizer.groups import Group
from armnn.compile.optimizer.scheduling import in_running_order
from armnn.errors import ArmNNError, ModelError, describe
from armnn.ir.graph import Array, Graph, Node, SubgraphView
from armnn.ir.graph.views import nodes_in


@dataclass(eq=False)
class Draft:
    """A subgraph on its way to `optimize_subgraph_view`."""

    originals: Sequence[Node]
    nodes: Sequence[Node]
    groups: Mapping[Node, Group]  # of those originals that were claimed together
    replaced: dict[Node, Sequence[Node]] = field(default_factory=dict)  # new node -> originals
    fault: str | None = None

    def origins_of(self, nodes: Iterable[Node]) -> list[Node]:
        return list({origin: None for n in nodes for origin in self.replaced.get(n, (n,))})


def rewrite(graph: Graph, drafts: Sequence[Draft], optimizations: Iterable[Optimization]) -> Graph:
    """Rewrite the drafts, and return the graph that holds their new nodes."""
    for optimization in optimizations:
        graph = _Pass(graph).run(optimization, drafts)
    return graph


class _Pass:
    """One optimization over all subgraphs, so that the graph is rebuilt once and not for each."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._constants = dict(graph.constants)
        self._opsets = dict(graph.opsets)
        self._names = {*graph.producers, *graph.constants, *(t.name for t in graph.inputs)}

    def run(self, optimization: Optimization, drafts: Sequence[Draft]) -> Graph:
        graph = self._graph
        drafted = {node for draft in drafts for node in draft.nodes}
        # A rewritten subgraph may yet fail and go back to its originals, which need these.
        pinned = {t.name for draft in drafts for t in graph.outputs_of(draft.nodes)}
        for draft in drafts:
            try:
                if draft.fault is None:
                    self._apply(draft, optimization)
            except Exception as error:
                name = getattr(optimization, "__name__", repr(optimization))
                draft.fault = f"its optimization {name} failed: {describe(error)}"
        others = [node for node in graph.nodes if node not in drafted]
        return replace(
            graph,
            nodes=[*others, *(node for draft in drafts for node in draft.nodes)],
            pinned=graph.pinned | pinned,
            constants=self._constants,
            opsets=self._opsets,
        )

    def _apply(self, draft: Draft, optimization: Optimization) -> None:
        subgraph = SubgraphView(self._graph, draft.nodes)
        replacements: dict[Node, Sequence[Node]] = {node: (node,) for node in draft.nodes}
        taken: set[Node] = set()
        for change in optimization(subgraph):
            part = subgraph.select(change.layers)
            if not part or not taken.isdisjoint(nodes_in(part)):
                raise ArmNNError("each Rewrite must name some layers, and no layer a second time")
            taken.update(nodes_in(part))
            new_nodes = self._build(change, part)
            draft.replaced |= dict.fromkeys(new_nodes, draft.origins_of(nodes_in(part)))
            replacements |= dict.fromkeys(nodes_in(part), ())
            replacements[nodes_in(part)[-1]] = new_nodes
        nodes = [node for replacement in replacements.values() for node in replacement]
        ordered = in_running_order(nodes)
        if len(ordered) < len(nodes):
            raise ArmNNError("its new nodes form a cycle with layers that it did not replace")
        draft.nodes = ordered

    def _build(self, change: Rewrite, part: SubgraphView) -> Sequence[Node]:
        from armnn.compile.formats.fragments import (
            build_fragment,  # imports onnx, as the backend has
        )

        made = {name for node in change.nodes for name in node.output if name}
        freed = {tensor.name for node in nodes_in(part) for tensor in node.outputs if tensor}
        clashes = ((made - freed) | set(change.constants)) & self._names
        if clashes:
            raise ArmNNError(f"the name {min(clashes)!r} is taken; choose another")
        missing = [tensor.name for tensor in part.outputs if tensor.name not in made]
        if missing:
            raise ArmNNError(f"its new nodes must make {missing[0]!r}, which is read elsewhere")
        constants = {**part.constants, **{n: _frozen(c) for n, c in change.constants.items()}}
        try:
            fragment = build_fragment(
                change.nodes, part.inputs, part.outputs, constants, self._graph
            )
        except ModelError as error:
            raise ArmNNError(f"its Rewrite {error}") from error
        self._names.update(made, constants)
        self._constants.update(fragment.constants)
        self._opsets.update(fragment.opsets)
        return fragment.nodes


def _frozen(value: Array) -> Array:
    view = np.asarray(value).view()
    view.flags.writeable = False
    return view
