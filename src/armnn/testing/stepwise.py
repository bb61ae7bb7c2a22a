"""Finds the first layer or compiled subgraph of a run whose own result is off.

Each is compared with `CpuRef` on the very inputs that it got, so that an error is not blamed on
the layers that merely pass it on, and rounding errors do not add up.
"""

import zlib
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from armnn.backend import Backend
from armnn.backend.subgraphs import Substitution
from armnn.errors import ArmNNError
from armnn.graph import Graph, Node, SubgraphView, TensorInfo
from armnn.optimizer import Plan, Step
from armnn.optimizer.placement import Placer
from armnn.optimizer.selection import Candidate
from armnn.reference import CpuRefBackend
from armnn.registry import CPU_REF, BackendRegistry
from armnn.testing.networks import Network
from armnn.testing.node_cases import RANDOM_OPERATORS
from armnn.testing.tolerance import Judge, Tolerance


class _Observer(Backend):
    """Owns the steps that look at the others' values."""

    id = "(comparison)"


@dataclass(frozen=True)
class Finding:
    """What is to be said about one layer or compiled subgraph."""

    backend: str
    place: str
    operators: tuple[str, ...]
    text: str

    def __str__(self) -> str:
        return f"{self.place} on {self.backend}: {self.text}"


@dataclass
class Comparison:
    compared: int = 0
    off: list[Finding] = field(default_factory=list)  # in running order
    unchecked: list[Finding] = field(default_factory=list)  # CpuRef cannot run these
    outputs: dict[str, Any] = field(default_factory=dict)
    error: ArmNNError | None = None  # what ended the run early


def compare_steps(
    plan: Plan,
    inputs: Mapping[str, Any],
    least: Tolerance,
    stated: Tolerance | None = None,
) -> Comparison:
    """Run the plan once, and compare each step that is not `CpuRef`'s as it ends."""
    watcher = _Watcher(plan.graph, least, stated)
    units = _units(plan)
    steps = [watcher.watch_inputs()]
    for step in plan.steps:
        steps.append(step)
        if step in units:
            steps.append(watcher.watch(units[step]))
    watched = replace(plan, steps=steps, backends={**plan.backends, _Observer.id: _Observer()})
    with closing(Network(watched)) as network:
        try:
            watcher.comparison.outputs = network.run(inputs)
        except ArmNNError as error:  # often the late effect of a step that is already found off
            watcher.comparison.error = error
    return watcher.comparison


def _units(plan: Plan) -> dict[Step, Step]:
    """Join the steps that rewrites made of the same layers. The keys are the last of each."""
    joined: dict[Node, list[Step]] = {}
    for step in plan.steps:
        earlier = {other: None for node in step.origins for other in joined.get(node, ())}
        members = [*earlier, step]
        joined |= {node: members for member in members for node in member.origins}
    graph, units = plan.graph, {}
    for *others, last in {members[-1]: members for members in joined.values()}.values():
        origins = {node for step in (*others, last) for node in step.origins}
        nodes = sorted(origins, key=graph.positions.__getitem__)
        made = {tensor.name for step in (*others, last) for tensor in step.outputs if tensor}
        outputs = [tensor for tensor in graph.outputs_of(nodes) if tensor.name in made]
        view = SubgraphView(graph, nodes)
        units[last] = Step(last.backend, view, nodes, view.inputs, outputs, None)
    return units


class _Watcher:
    def __init__(self, graph: Graph, least: Tolerance, stated: Tolerance | None) -> None:
        self.comparison = Comparison()
        self._graph = graph
        self._least = least
        self._stated = stated
        self._checksums: dict[str, int] = {}

    def watch_inputs(self) -> Step:
        inputs = self._graph.inputs

        def note(*values: Any) -> tuple[()]:
            self._find_changed(_by_name(inputs, values))
            return ()

        return self._observing(inputs, self._graph.nodes, note)

    def watch(self, unit: Step) -> Step:
        tensors = [*unit.reads, *filter(None, unit.outputs)]
        return self._observing(tensors, unit.origins, partial(self._look, unit))

    def _observing(self, tensors: Sequence[TensorInfo], nodes: Sequence[Node], look: Any) -> Step:
        view = SubgraphView(self._graph, nodes)
        return Step(_Observer.id, view, nodes, tensors, (), Substitution(view, look, ()))

    def _look(self, unit: Step, *values: Any) -> tuple[()]:
        inputs = _by_name(unit.reads, values[: len(unit.reads)])
        outputs = _by_name(list(filter(None, unit.outputs)), values[len(unit.reads) :])
        operators = tuple(node.op for node in unit.origins)
        finding = partial(Finding, unit.backend, str(unit), operators)
        if changed := self._find_changed(inputs | outputs):
            maker = self._graph.producers.get(changed)
            cause = f", or {maker} reused its output buffer" if maker else ""
            text = f"its input {changed!r} has changed: it wrote to it{cause}"
            self.comparison.off.append(finding(text))
        elif unit.backend != CPU_REF:
            try:
                expected = self._run_reference(unit, inputs)
            except ArmNNError as error:
                self.comparison.unchecked.append(finding(str(error)))
                return ()
            self.comparison.compared += 1
            operands = [*inputs.values(), *unit.view.constants.values()]
            by_value = RANDOM_OPERATORS.isdisjoint(operators)
            judge = Judge(operators, operands, self._least, self._stated, by_value)
            for name, value in outputs.items():
                if difference := judge.find_difference(value, expected[name]):
                    self.comparison.off.append(finding(f"its output {name!r} {difference}"))
                    break
        return ()

    def _find_changed(self, values: Mapping[str, Any]) -> str | None:
        """Remember these values, and return the name of one that was different before."""
        changed = None
        for name, value in values.items():
            if isinstance(value, np.ndarray) and not value.dtype.hasobject:
                checksum = zlib.crc32(value.tobytes())
                if self._checksums.get(name, checksum) != checksum:
                    changed = name
                self._checksums[name] = checksum
        return changed

    def _run_reference(self, unit: Step, inputs: Mapping[str, Any]) -> dict[str, Any]:
        outputs = tuple(filter(None, unit.outputs))
        graph = replace(self._graph, nodes=unit.origins, inputs=unit.view.inputs, outputs=outputs)
        backend = CpuRefBackend()
        candidates = {CPU_REF: Candidate(backend, backend.get_layer_support())}
        steps, _ = Placer(graph, candidates, {}, []).run()
        plan = Plan(graph, steps, outputs, {CPU_REF: backend}, BackendRegistry(), True, ())
        with closing(Network(plan)) as network:
            return network.run(inputs)


def _by_name(tensors: Sequence[TensorInfo], values: Sequence[Any]) -> dict[str, Any]:
    return {tensor.name: value for tensor, value in zip(tensors, values, strict=True)}
