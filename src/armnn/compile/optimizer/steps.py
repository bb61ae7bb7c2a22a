"""Lets one backend rewrite and compile its share of a graph."""

import logging
from collections.abc import Mapping, Sequence

from armnn.backend import CompilerBackend
from armnn.backend.tracebacks import log_traceback
from armnn.backend.workloads import has_kernel
from armnn.compile.optimizer.compiling import PartCompiler
from armnn.compile.optimizer.groups import Group, as_units, nodes_of
from armnn.compile.optimizer.overlaps import answer_alone
from armnn.compile.optimizer.rewriting import Draft, rewrite
from armnn.compile.optimizer.scheduling import in_running_order, into_subgraphs
from armnn.compile.optimizer.views import Compiled, read_views
from armnn.errors import describe
from armnn.ir.graph import Graph, Node, SubgraphView
from armnn.ir.graph.views import node_of
from armnn.ir.plan import Schedule, Step
from armnn.runtime import ListedBackends, LiveStep

_log = logging.getLogger("armnn")


class StepCompiler:
    """Turns layers into steps, for all the graphs of one model."""

    def __init__(self, backends: ListedBackends) -> None:
        self.backends = backends
        self.live_steps: dict[Step, LiveStep] = {}
        self.warnings: list[str] = []
        self.temporary_errors: dict[str, str] = {}  # by backend

    def compile(
        self,
        backend_id: str,
        graph: Graph,
        own: Sequence[Node],
        others: Sequence[Node | Group | Step],
        groups: Mapping[Node, Group],
    ) -> tuple[list[Step], dict[Node, str]]:
        """Return steps, and the nodes that the backend gives back, with its reasons.

        `others` is the rest of the graph. A node of `own` in neither result is still waiting.
        """
        units = as_units(own, groups)
        found = into_subgraphs([*units, *others], range(len(units)))
        subgraphs = [nodes_of((units[index] for index in indices), graph) for indices in found]
        drafts = [Draft(originals=nodes, nodes=nodes, groups=groups) for nodes in subgraphs]
        try:
            optimizations = list(self.backends.start(backend_id).get_optimizations())
        except Exception as error:
            log_traceback(backend_id, "in get_optimizations", error)
            for draft in drafts:
                draft.fault = f"its get_optimizations failed: {describe(error)}"
        else:
            graph = rewrite(graph, drafts, optimizations)

        steps: list[Step] = []
        refused: dict[Node, str] = {}
        for draft in drafts:
            compiled = self._compile(backend_id, SubgraphView(graph, draft.nodes), draft)
            if compiled is None:
                refused |= dict.fromkeys(draft.originals, str(draft.fault))
                continue
            failed: dict[Node, str] = {}
            for layer, reason in compiled.failed:
                failed |= dict.fromkeys(draft.origins_of([node_of(layer)]), reason)
                self.backends.compile_failures.append((backend_id, layer.op, reason))
            reasons = {groups[node]: reason for node, reason in failed.items() if node in groups}
            members = {node: reason for group, reason in reasons.items() for node in group.nodes}
            refused |= members | failed
            # A rewrite holds only as a whole, and so does a group. The rest is compiled again.
            if not (failed and draft.replaced) and members.keys() <= failed.keys():
                steps += compiled.steps
                self.live_steps |= compiled.steps
        for fault in dict.fromkeys(draft.fault for draft in drafts if draft.fault):
            self.backends.interface_faults.append(f"{backend_id}: {fault}")
            _log.warning("Backend %r is passed over for some layers: %s", backend_id, fault)
        return steps, refused

    def _compile(self, backend_id: str, subgraph: SubgraphView, draft: Draft) -> Compiled | None:
        if draft.fault is not None:
            return None
        backend = self.backends.start(backend_id)
        if isinstance(backend, CompilerBackend):
            compiler = PartCompiler(backend, subgraph, draft, self.backends.constraints.needs_bytes)
            compiled = compiler.run()
            self.warnings += filter(None, [compiler.warning])
            if compiler.temporary_error:
                self.temporary_errors.setdefault(backend_id, compiler.temporary_error)
            return compiled
        try:
            views = backend.optimize_subgraph_view(subgraph)
            compiled = read_views(backend_id, subgraph, draft, views)
        except Exception as error:
            log_traceback(backend_id, "in optimize_subgraph_view", error)
            draft.fault = f"its optimize_subgraph_view failed: {describe(error)}"
            return None
        for step, live in compiled.steps.items():
            if step.kind == "live" and live.workload is None:
                (layer,) = live.view  # nobody has asked about a layer that a rewrite made
                answer = self.backends.ask(backend_id, layer)
                if has_kernel(answer):
                    answer = answer_alone(answer, "patterns match only the model's own layers")
                if not answer:
                    reason = f"it rewrote the layer to {layer.op}, and {answer.reason}"
                    compiled.failed.append((layer, reason))
        return compiled


def schedule(graph: Graph, steps: Sequence[Step]) -> Schedule:
    """Put the steps in running order, as close to the model's own order as possible."""
    positions = graph.positions
    ordered = sorted(steps, key=lambda step: positions[step.origins[-1]])
    return Schedule(graph, in_running_order(ordered))
