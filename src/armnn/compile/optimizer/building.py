"""Compiles a partition into steps. The layers that a backend gives back are placed again."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from armnn.backend.traits import traits_of
from armnn.compile.optimizer.claims import Claims
from armnn.compile.optimizer.groups import Group, as_units, nodes_of
from armnn.compile.optimizer.placement import Assignment, Partition, describe_unplaced_body, place
from armnn.compile.optimizer.scheduling import into_subgraphs
from armnn.compile.optimizer.steps import StepCompiler, schedule
from armnn.ir.graph import Node
from armnn.ir.plan import CORE, Schedule, Step, name_layers


class Built(NamedTuple):
    partition: Partition  # where the layers have gone in the end
    schedule: Schedule  # without the layers that nobody takes


def build(
    partition: Partition, claims: Claims, compiler: StepCompiler, *, may_be_partial: bool = False
) -> Built:
    """Compile backend by backend. Unless `may_be_partial`, stop at a layer that nobody takes."""
    return _Builder(partition, claims, compiler).run(may_be_partial)


class _Builder:
    def __init__(self, partition: Partition, claims: Claims, compiler: StepCompiler) -> None:
        self._partition = partition
        self._claims = claims
        self._compiler = compiler
        self._waiting = dict(partition.assignments)
        self._done: dict[Node, Assignment] = {}
        self._steps: list[Step] = []
        self._with_new_bodies: dict[Node, Node] = {}  # where a body has gained copies of layers

    def run(self, may_be_partial: bool) -> Built:
        listed = self._claims.backends.request.backends
        while self._waiting and (may_be_partial or not self._partition.unplaced):
            if split := [node for node, each in self._waiting.items() if each.bodies is not None]:
                backend_id = CORE
                refused = {node: why for node in split if (why := self._compile_bodies(node))}
            else:
                # In list order, so that a refused layer joins subgraphs that are not yet compiled.
                waiting = {each.backend for each in self._waiting.values()}
                backend_id = next(id for id in listed if id in waiting)
                refused = self._compile(backend_id)
            if refused:
                self._place_again(backend_id, refused)
        partition = self._partition._replace(assignments=self._done)
        graph = partition.graph
        if self._with_new_bodies:
            graph = replace(graph, nodes=[self._with_new_bodies.get(n, n) for n in graph.nodes])
        return Built(partition, schedule(graph, self._steps))

    def _place_again(self, backend_id: str, refused: Mapping[Node, str]) -> None:
        for node, reason in refused.items():
            self._claims.refuse(node, backend_id, reason)
        graph, _, unplaced, preferred = self._partition
        nodes = nodes_of([*self._waiting, *unplaced], graph)
        self._partition = place(graph, nodes, self._claims, preferred, self._steps)
        self._waiting = dict(self._partition.assignments)

    def _finish(self, nodes: Sequence[Node]) -> None:
        self._done |= {node: self._waiting.pop(node) for node in nodes if node in self._waiting}

    def _compile_bodies(self, node: Node) -> str | None:
        """Add the step of a control-flow layer, or return why its bodies cannot be split."""
        assignment, bodies = self._waiting[node], {}
        for name, partition in (assignment.bodies or {}).items():
            built = bodies[name] = build(partition, self._claims, self._compiler)
            if built.partition.unplaced:
                return describe_unplaced_body(name, built.partition)
        self._waiting[node] = assignment._replace(
            bodies={n: b.partition for n, b in bodies.items()}
        )
        self._finish([node])
        schedules = {name: built.schedule for name, built in bodies.items()}
        if any(body.graph is not node.bodies[name] for name, body in schedules.items()):
            graphs = {name: body.graph for name, body in schedules.items()}
            self._with_new_bodies[node] = replace(node, bodies=graphs)
            node = self._with_new_bodies[node]
        inputs, backend_id = node.inputs + node.captured, assignment.backend
        self._steps.append(
            Step(backend_id, "control", (node,), inputs, node.outputs, str(node), bodies=schedules)
        )
        return None

    def _compile(self, backend_id: str) -> dict[Node, str]:
        """Add the steps of one backend, and return the layers that it gives back."""
        graph = self._partition.graph
        groups = {node: each.group for node, each in self._waiting.items() if each.group}
        for group in dict.fromkeys(groups.values()):
            if group.has_kernel and self._waiting[group.nodes[0]].backend == backend_id:
                nodes = group.nodes
                inputs, outputs = graph.inputs_of(nodes), graph.outputs_of(nodes)
                step = Step(backend_id, "pattern", nodes, inputs, outputs, name_layers(nodes))
                self._steps.append(step)
                self._finish(nodes)

        waiting = nodes_of(self._waiting, graph)
        own = [node for node in waiting if self._waiting[node].backend == backend_id]
        others = as_units((n for n in waiting if self._waiting[n].backend != backend_id), groups)
        rest = [*others, *self._partition.unplaced, *self._steps]
        if not own:
            return {}
        if refused := self._find_small_parts(backend_id, as_units(own, groups), rest):
            return refused
        steps, refused = self._compiler.compile(backend_id, graph, own, rest, groups)
        self._steps += steps
        # Without a refusal all are finished, even layers that a rewrite dropped as unread.
        self._finish([node for step in steps for node in step.origins] if refused else own)
        return refused

    def _find_small_parts(
        self, backend_id: str, own: Sequence[Node | Group], rest: Sequence[Node | Group | Step]
    ) -> dict[Node, str]:
        """Return the layers of each part that is not worth its transfers, and that others take."""
        claims, graph = self._claims, self._partition.graph
        least = traits_of(claims.backends.start(backend_id)).least_part_layers
        if least <= 1 or not rest:
            return {}
        listed, hints = claims.backends.request.backends, claims.backends.request.hints
        later = listed[listed.index(backend_id) + 1 :]

        def can_move(node: Node) -> bool:
            return hints.get(node.name, self._partition.preferred) != backend_id and any(
                claims.is_usable(id) and claims.ask(id, graph, node) for id in later
            )

        refused: dict[Node, str] = {}
        for indices in into_subgraphs([*own, *rest], range(len(own))):
            nodes = nodes_of((own[index] for index in indices), graph)
            if len(nodes) < least and all(map(can_move, nodes)):
                reason = f"its part is not worth a transfer, with fewer than {least} layers"
                refused |= dict.fromkeys(nodes, reason)
        return refused
