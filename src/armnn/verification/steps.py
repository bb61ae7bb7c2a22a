"""Finds the layers of a run whose own results are off.

Each step is compared with `CpuRef` on the very inputs that it got, so that an error is not blamed
on the layers that merely pass it on, and rounding errors do not add up from step to step.
"""

import copy
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from armnn.compile.optimizer import make_plan
from armnn.errors import ArmNNError, ExecutionError
from armnn.ir.graph import Graph, Node, format_shape
from armnn.ir.graph.tensor import shape_fits
from armnn.ir.plan import Plan, Step, name_layers
from armnn.ir.plan.records import list_some
from armnn.plugins.registry import CPU_REF, BackendRegistry
from armnn.reference.comparison.tolerance import Tolerance
from armnn.runtime import BoundPlan, LoadedNetwork, LoadSettings
from armnn.runtime.inputs import InputReader
from armnn.runtime.watching import Watcher
from armnn.verification.judging import Referee
from armnn.verification.narrowing import Culprit, Narrower, main_nodes
from armnn.verification.running import Values, cut_out

_ROUNDS_CHECKED = 16  # of a step in the body of a loop
_BYTES_KEPT = 2**28  # steps are judged after the run, unless their values take more than this
_LAYERS_NAMED = 12


@dataclass(frozen=True)
class Finding:
    """What is to be said about some layers on a backend."""

    backend: str
    nodes: Sequence[Node]
    text: str
    cure: Node | None = None  # with this one elsewhere, all of them are right

    @property
    def operators(self) -> tuple[str, ...]:
        return tuple(node.op for node in self.nodes)

    @property
    def place(self) -> str:
        if 1 < len(self.nodes) <= _LAYERS_NAMED:
            if len(main := main_nodes(self.nodes)) == 1:
                return f"the quantized group of {main[0]}"
            listed = ", ".join(f"{node.name!r} ({node.op})" for node in self.nodes)
            return f"the layers {listed} together"
        return name_layers(self.nodes)

    def __str__(self) -> str:
        return f"{self.place} on {self.backend}: {self.text}"


@dataclass
class Comparison:
    compared: int = 0  # steps
    off: list[Finding] = field(default_factory=list)  # in running order
    drifting: list[Finding] = field(default_factory=list)  # off, but rounding explains it
    unchecked: list[Finding] = field(default_factory=list)
    outputs: dict[str, Any] = field(default_factory=dict)
    error: ArmNNError | None = None  # what ended the run early


def describe_unchecked(found: Comparison) -> Iterator[str]:
    """Yield a warning for each backend that has layers which could not be compared."""
    for backend in dict.fromkeys(finding.backend for finding in found.unchecked):
        own = [finding for finding in found.unchecked if finding.backend == backend]
        layers = [node.name for finding in own for node in finding.nodes]
        yield (
            f"Layers {list_some(layers)} on backend {backend!r} are unchecked, since CpuRef "
            f"cannot run them. For {own[0].place}: {own[0].text.rstrip('.')}."
        )


def compare_steps(
    bound: BoundPlan, inputs: Values, least: Tolerance, stated: Tolerance | None = None
) -> Comparison:
    """Load and run a plan, and compare each step that is not `CpuRef`'s."""
    checker = StepChecker(least, stated)
    network = LoadedNetwork(bound, checker.watching(LoadSettings(make_plan)))
    try:
        return checker.check(bound.plan, bound.backends.registry, network, inputs)
    finally:
        network.unload()


class StepChecker:
    """An observer, which checks one run at a time of the networks that it observes."""

    def __init__(self, least: Tolerance = Tolerance(), stated: Tolerance | None = None) -> None:  # noqa: B008
        self._tolerances = least, stated
        self._run: _CheckedRun | None = None

    def watching(self, settings: LoadSettings, observers: Iterable[object] = ()) -> LoadSettings:
        """Return the settings with which to load a network for `check`."""
        return settings._replace(watcher=Watcher([*observers, self]), checks_shapes=False)

    def check(
        self,
        plan: Plan,
        registry: BackendRegistry,
        network: LoadedNetwork,
        inputs: Values,
        **keywords: Any,
    ) -> Comparison:
        """Run on a copy of the inputs. The keywords are those of `run`."""
        tensors = plan.graph.inputs
        reader = InputReader(tensors, optional=plan.description.inputs, checks_symbols=False)
        feeds = {
            t.name: copy.deepcopy(x) for t, x in zip(tensors, reader.read(inputs), strict=True)
        }
        referees = {
            id: Referee(id, plan.request, registry, *self._tolerances) for id in plan.busy_backends
        }
        run = self._run = _CheckedRun(plan, referees)
        run.find_changed(feeds)
        try:
            run.comparison.outputs = network.run(feeds, **keywords)
        except ArmNNError as error:  # often the late effect of a step that is off
            run.comparison.error = error
        finally:
            self._run = None
        run.judge_waiting()
        return run.comparison

    def after_step(self, step: Step, inputs: Mapping[str, Any], outputs: Mapping[str, Any]) -> None:
        if self._run and step.bodies is None:
            self._run.note(step, inputs, outputs)
            self._run.stop_at_a_wrong_shape(step, outputs)


class _CheckedRun:
    def __init__(self, plan: Plan, referees: Mapping[str, Referee]) -> None:
        self.comparison = Comparison()
        self._referees = referees
        self._graph = plan.graph
        self._graphs = {step: graph for graph, step in plan.schedule.walk()}
        self._units = _join_rewritten(self._graphs)
        self._checksums: dict[str, int] = {}
        self._rounds: Counter[Step] = Counter()
        self._values: dict[Step, dict[str, Any]] = {}  # of the steps whose unit has not ended
        self._waiting: list[tuple[Step, Values, str | None]] = []
        self._waiting_bytes = 0
        self._settled: set[Step] = set()  # found off or beyond checking, in an earlier round

    def note(self, step: Step, inputs: Values, outputs: Values) -> None:
        self._rounds[step] += 1
        if step not in self._graphs or self._rounds[step] > _ROUNDS_CHECKED:
            return  # the first: a step that stands in for another
        values = {**inputs, **outputs}
        # In a body, a name has another value in each round.
        changed = self.find_changed(values) if self._graphs[step] is self._graph else None
        if step.backend == CPU_REF and not changed:
            return
        self._values[step] = copy.deepcopy(values)
        if step in self._units:
            members = self._units[step]
            values = {n: v for each in members for n, v in self._values.pop(each, {}).items()}
            self._waiting.append((step, values, changed))
            self._waiting_bytes += sum(getattr(value, "nbytes", 0) for value in values.values())
            if self._waiting_bytes > _BYTES_KEPT:
                self.judge_waiting()

    def stop_at_a_wrong_shape(self, step: Step, outputs: Values) -> None:
        """The next step may rely on the shape that was inferred. That may be wrong itself."""
        for tensor in filter(None, step.outputs):
            shape = getattr(outputs.get(tensor.name), "shape", None)
            if step.backend != CPU_REF and not (shape is None or shape_fits(shape, tensor.shape)):
                self.judge_waiting()
                if self.comparison.off or step in self._settled or step not in self._units:
                    raise ExecutionError(
                        f"Backend {step.backend!r} failed on {step}: it returned the shape "
                        f"{format_shape(shape)} for {tensor.name!r}, not {tensor}"
                    )

    def find_changed(self, values: Values) -> str | None:
        """Remember these values, and return the name of one that was different before."""
        changed = None
        for name, value in values.items():
            if isinstance(value, np.ndarray) and not value.dtype.hasobject:
                checksum = zlib.crc32(value.tobytes())
                if self._checksums.get(name, checksum) != checksum:
                    changed = name
                self._checksums[name] = checksum
        return changed

    def judge_waiting(self) -> None:
        waiting, self._waiting, self._waiting_bytes = self._waiting, [], 0
        found = self.comparison
        for step, values, changed in waiting:
            if step in self._settled:
                continue
            before, graph = len(found.off) + len(found.unchecked), self._graphs[step]
            origins = {node for member in self._units[step] for node in member.origins}
            nodes = sorted(origins, key=graph.positions.__getitem__)
            part = cut_out(graph, nodes, graph.outputs_of(nodes))
            if changed:
                self._blame_change(step, nodes, changed)
            elif all(tensor.name in values for tensor in part.inputs):
                try:
                    self._judge(step.backend, part, values)
                except ArmNNError as error:
                    found.unchecked.append(Finding(step.backend, nodes, str(error)))
            else:
                text = "another backend had to run some of it"
                found.unchecked.append(Finding(step.backend, nodes, text))
            if len(found.off) + len(found.unchecked) > before:
                self._settled.add(step)

    def _blame_change(self, step: Step, nodes: Sequence[Node], name: str) -> None:
        maker = self._graph.producers.get(name)
        backend = next((each.backend for each in self._graphs if maker in each.origins), CPU_REF)
        if step.backend != CPU_REF:
            cause = f", or {maker} reused its output buffer" if maker else ""
            text = f"its input {name!r} has changed: it wrote to it{cause}"
            self.comparison.off.append(Finding(step.backend, nodes, text))
        elif maker and backend != CPU_REF:
            text = f"its output {name!r} has changed since: it reused that buffer"
            self.comparison.off.append(Finding(backend, [maker], text))

    def _judge(self, backend: str, part: Graph, values: Values) -> None:
        found, referee = self.comparison, self._referees[backend]
        inputs = {tensor.name: values[tensor.name] for tensor in part.inputs}
        fault, drift, is_partial, unchecked = referee.judge(part, inputs, values)
        found.compared += len(unchecked) < len(part.nodes)
        culprits, reasons = list[Culprit](), dict(unchecked)
        if len(part.nodes) > 1 and (fault or drift or is_partial):
            narrower = Narrower(part, inputs, referee)
            if narrower.has_sections:
                culprits += narrower.search_sections()
            if fault and not culprits:
                culprits += narrower.search()
            reasons |= narrower.unchecked
        found.unchecked += [Finding(backend, [node], text) for node, text in reasons.items()]
        found.off += [Finding(backend, *culprit) for culprit in culprits]
        if fault and not culprits:  # compiled and run again, it is right
            found.off.append(Finding(backend, part.nodes, fault))
        elif drift and not culprits:
            found.drifting.append(Finding(backend, part.nodes, drift))


def _join_rewritten(steps: Mapping[Step, Graph]) -> dict[Step, Sequence[Step]]:
    """Join the steps that rewrites made of the same layers. The keys are the last of each."""
    joined: dict[Node, list[Step]] = {}
    for step in steps:
        earlier = {other: None for node in step.origins for other in joined.get(node, ())}
        members = [*earlier, step]
        joined |= {node: members for member in members for node in member.origins}
    return {members[-1]: members for members in joined.values()}
