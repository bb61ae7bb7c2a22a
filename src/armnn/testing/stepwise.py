"""Finds the first layer or compiled subgraph of a run whose own result is off.

Each is compared with `CpuRef` on the very inputs that it got, so that an error is not blamed on
the layers that merely pass it on, and rounding errors do not add up.
"""

import copy
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from armnn.errors import ArmNNError
from armnn.graph import Graph, Node, SubgraphView
from armnn.plan import Plan, Request, Step, name_layers
from armnn.reference import CpuRefBackend
from armnn.registry import CPU_REF, BackendRegistry
from armnn.runtime import ListedBackends
from armnn.runtime.inputs import InputReader
from armnn.session import OptimizedNetwork
from armnn.session.compiling import compile_graph
from armnn.testing.networks import loaded
from armnn.testing.node_cases import RANDOM_OPERATORS
from armnn.verification.tolerance import Judge, Tolerance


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
    network: OptimizedNetwork,
    inputs: Mapping[str, Any],
    least: Tolerance,
    stated: Tolerance | None = None,
) -> Comparison:
    """Run a network that was never loaded, and compare each step that is not `CpuRef`'s."""
    observer = _StepComparer(network._plan, least, stated)
    tensors = network._plan.graph.inputs
    inputs = dict(zip([t.name for t in tensors], InputReader(tensors).read(inputs), strict=True))
    observer.find_changed(inputs)
    with loaded(network, observers=[observer]) as running:
        try:
            observer.comparison.outputs = running.run(inputs)
        except ArmNNError as error:  # often the late effect of a step that is already found off
            observer.comparison.error = error
    return observer.comparison


def _units(plan: Plan) -> dict[Step, tuple[SubgraphView, Sequence[Step]]]:
    """Join the steps that rewrites made of the same layers. The keys are the last of each."""
    joined: dict[Node, list[Step]] = {}
    graphs = {}
    for graph, step in plan.schedule.walk():
        graphs[step] = graph
        earlier = {other: None for node in step.origins for other in joined.get(node, ())}
        members = [*earlier, step]
        joined |= {node: members for member in members for node in member.origins}
    units: dict[Step, tuple[SubgraphView, Sequence[Step]]] = {}
    for last, members in {members[-1]: members for members in joined.values()}.items():
        origins = {node for step in members for node in step.origins}
        nodes = sorted(origins, key=graphs[last].positions.__getitem__)
        units[last] = SubgraphView(graphs[last], nodes), members
    return units


class _StepComparer:
    """The observer."""

    def __init__(self, plan: Plan, least: Tolerance, stated: Tolerance | None) -> None:
        self.comparison = Comparison()
        self._graph = plan.graph
        self._units = _units(plan)
        self._least = least
        self._stated = stated
        self._checksums: dict[str, int] = {}
        self._values: dict[Step, dict[str, Any]] = {}  # of the steps whose unit has not ended

    def after_step(self, step: Step, inputs: Mapping[str, Any], outputs: Mapping[str, Any]) -> None:
        if step.bodies is not None:
            return
        if step not in self._units:
            self._values[step] = copy.deepcopy({**inputs, **outputs})
            return
        view, members = self._units[step]
        values = {n: v for member in members for n, v in self._values.pop(member, {}).items()}
        values |= {**inputs, **outputs}
        operators = tuple(node.op for node in view._nodes)
        finding = partial(Finding, step.backend, name_layers(view._nodes), operators)
        # In a body, a name has another value in each round.
        if view._graph is self._graph and (changed := self.find_changed(values)):
            maker = self._graph.producers.get(changed)
            cause = f", or {maker} reused its output buffer" if maker else ""
            text = f"its input {changed!r} has changed: it wrote to it{cause}"
            self.comparison.off.append(finding(text))
        elif step.backend != CPU_REF:
            operands = {t.name: values[t.name] for t in view.inputs if t.name in values}
            try:
                expected = _run_reference(view, operands)
            except ArmNNError as error:
                self.comparison.unchecked.append(finding(str(error)))
                return
            self.comparison.compared += 1
            by_value = RANDOM_OPERATORS.isdisjoint(operators)
            read = [*operands.values(), *view.constants.values()]
            judge = Judge(operators, read, self._least, self._stated, by_value)
            for name in (name for name in expected if name in values):
                if difference := judge.find_difference(values[name], expected[name]):
                    self.comparison.off.append(finding(f"its output {name!r} {difference}"))
                    break

    def find_changed(self, values: Mapping[str, Any]) -> str | None:
        """Remember these values, and return the name of one that was different before."""
        changed = None
        for name, value in values.items():
            if isinstance(value, np.ndarray) and not value.dtype.hasobject:
                checksum = zlib.crc32(value.tobytes())
                if self._checksums.get(name, checksum) != checksum:
                    changed = name
                self._checksums[name] = checksum
        return changed


def _run_reference(view: SubgraphView, inputs: Mapping[str, Any]) -> dict[str, Any]:
    graph: Graph = replace(view._graph, nodes=view._nodes, inputs=view.inputs, outputs=view.outputs)
    registry = BackendRegistry()
    registry.register(CPU_REF, CpuRefBackend)
    bound = compile_graph(graph, ListedBackends(Request((CPU_REF,)), registry))
    with loaded(OptimizedNetwork(bound.plan, registry, bound=bound)) as network:
        return network.run(inputs)
