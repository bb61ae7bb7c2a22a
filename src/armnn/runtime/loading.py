"""Gets each step's workload from its backend, and moves the weights to the backend's memory."""

import mmap
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

from armnn.backend import ArrayBackend, CompiledPart, CompilerBackend, TensorHandleFactory, Workload
from armnn.backend.binding import takes_keyword
from armnn.backend.traits import traits_of
from armnn.errors import ExecutionError, RunDeclinedError
from armnn.ir.graph import Array, Graph, SubgraphView
from armnn.ir.graph.views import graph_of, layer_of
from armnn.ir.plan import Schedule, Step
from armnn.runtime import control_flow
from armnn.runtime.assembly import Assembler, GraphSteps
from armnn.runtime.bound import LiveStep
from armnn.runtime.devices import Devices
from armnn.runtime.failures import blaming
from armnn.runtime.handles import load_constant
from armnn.runtime.memory import MemoryPool
from armnn.runtime.run import CompositeWorkload
from armnn.runtime.steps import Constant, LayerName, LoadedStep, StepSource, Stranded
from armnn.runtime.transfers import HOST, Router, Transfer

# The weights of a smaller step are always kept for a fallback, since they cost next to nothing.
_WORTH_FREEING_BYTES = 2**20


class PatternWorkloadFactory(ABC):
    """A workload factory that binds its backend's patterns itself, without this process's table."""

    @abstractmethod
    def create_pattern_workload(self, match: SubgraphView) -> Workload: ...


class _Made(NamedTuple):
    workload: Workload
    constants: Mapping[str, Array]  # where the step's constant inputs are found
    extra_constants: Sequence[Array] = ()  # passed after the inputs


class StepLoader:
    """Loads the steps of one network."""

    def __init__(
        self,
        devices: Devices,
        live_steps: Mapping[Step, LiveStep],
        router: Router,
        *,
        keeps_weights: bool,
    ) -> None:
        self.has_freed_weights = False
        self.body_transfers: dict[tuple[str, str], Transfer] = {}
        self._devices = devices
        self._live_steps = live_steps
        self._router = router
        self._keeps_weights = keeps_weights
        self._step_count = 0

    def load(self, schedule: Schedule) -> GraphSteps:
        graph, memory = schedule.graph, _GraphMemory(self._devices, self._router)
        steps = [self._load_step(step, graph, memory) for step in schedule.steps]
        made = {t.name for step in steps for t in step.outputs if t}
        made.update(tensor.name for tensor in graph.inputs)
        constant_outputs = {
            tensor.name: memory.constant(graph.constants[tensor.name], HOST)
            for tensor in graph.outputs
            if tensor.name not in made
        }
        pools = memory.pools
        return GraphSteps(graph.inputs, graph.outputs, constant_outputs, steps, pools, self._router)

    def _load_step(self, step: Step, graph: Graph, memory: "_GraphMemory") -> LoadedStep:
        bodies = {name: self._load_body(body) for name, body in (step.bodies or {}).items()}
        kind: Literal["workload", "control", "composite"] = "control"
        factories: Sequence[TensorHandleFactory] = [HOST]
        number = source = None
        with blaming(step.backend, f"to load {step}"):
            if step.bodies is not None:
                (node,) = step.origins
                workload = control_flow.BUILDERS[node.domain, node.op](node, **bodies)
                made = _Made(workload, graph.constants)
            else:
                made, source = self._make_workload(step, graph), self._source_of(step, graph)
                kind = "composite" if isinstance(made.workload, CompositeWorkload) else "workload"
                factories = self._devices.by_id[step.backend].factories
                number, self._step_count = self._step_count, self._step_count + 1
            memory.add_pools(factories)
            arguments: list[Any] = [
                memory.constant(made.constants[tensor.name], factories[0])
                if tensor and tensor.name in made.constants
                else tensor
                for tensor in step.inputs
            ]
            arguments += [memory.constant(array, factories[0]) for array in made.extra_constants]
            keywords = ["allocate"]
            if step.kind == "compiled":
                keywords.append("cancellation")
            if factories[0] is HOST and len(factories) > 1:
                keywords.append("device_outputs")
            keywords = [name for name in keywords if takes_keyword(made.workload, name)]
        return LoadedStep(
            backend=step.backend,
            origins=step.origins if source else [LayerName(n.name, n.op) for n in step.origins],
            label=step.label,
            number=number,
            kind=kind,
            workload=made.workload,
            keywords=frozenset(keywords),
            arguments=arguments,
            outputs=step.outputs,
            factories=factories,
            source=source,
        )

    def _load_body(self, body: Schedule) -> control_flow.Body:
        assembler = Assembler(self.load(body))
        program = assembler.assemble(is_body=True)
        self.body_transfers |= assembler.transfers
        return control_flow.Body(program, body.graph.inputs, body.graph.outputs)

    def _make_workload(self, step: Step, graph: Graph) -> _Made:
        backend, _, factory = self._devices.by_id[step.backend]
        if step.kind == "pattern":
            match = SubgraphView(graph, step.origins)
            if isinstance(factory, PatternWorkloadFactory):
                return _Made(factory.create_pattern_workload(match), {})
            from armnn.backend.patterns import bind_match  # most networks start without it

            kernel, constants = bind_match(backend.id, backend, match)
            if isinstance(backend, ArrayBackend):
                kernel = backend.as_workload(kernel)
            return _Made(kernel, {}, constants)
        live = self._live_steps.get(step)
        if isinstance(backend, CompilerBackend):
            return _Made((live and live.workload) or _load_compiled(backend, step), {})
        if live is None:
            return _Made(factory.create_workload(layer_of(graph, step.origins[0])), graph.constants)
        workload = live.workload
        if workload is None:
            workload = factory.create_workload(live.view.layers[0])
        return _Made(workload, graph_of(live.view).constants, live.constants)

    def _source_of(self, step: Step, graph: Graph) -> StepSource | None:
        """Return what another backend needs to run the step, unless its weights are to be freed."""
        if self._keeps_weights:
            return StepSource(step, graph.constants, graph.opsets, graph.ir_version)
        constants = graph.constants_among(t for node in step.origins for t in node.reads)
        backend = self._devices.by_id[step.backend].backend
        if step.kind != "layer" and not traits_of(backend).declines_runs:
            size = sum(constant.nbytes for constant in constants.values())
            if size + sum(len(node.encoded) for node in step.origins) >= _WORTH_FREEING_BYTES:
                self.has_freed_weights = True
                return None
        return StepSource(step, constants, graph.opsets, graph.ir_version)


class _GraphMemory:
    """The pools of one graph, and the weights in them."""

    def __init__(self, devices: Devices, router: Router) -> None:
        self.pools: dict[str, MemoryPool] = {}  # by factory id
        self._devices = devices
        self._router = router
        self._constants: dict[tuple[int, str], tuple[Array, Constant]] = {}

    def add_pools(self, factories: Sequence[TensorHandleFactory]) -> None:
        owners = self._devices.owners
        for factory in factories:
            if factory is not HOST and factory.id not in self.pools:
                pool = self._devices.create_pool(owners[factory.id])
                self.pools |= {id: pool for id in owners if owners[id] == owners[factory.id]}

    def constant(self, array: Array, factory: TensorHandleFactory) -> Constant:
        key = (id(array), factory.id)
        if key not in self._constants:
            read_only = array.view()
            read_only.flags.writeable = False
            may_import = self._router.kind(HOST, factory) == "import"
            try:
                handle = load_constant(read_only, factory, self.pools.get(factory.id), may_import)
            except RunDeclinedError as error:  # as when it is too large for the device
                handle = Stranded(read_only, error)
            self._constants[key] = array, Constant(handle, factory)  # the array keeps its id taken
        return self._constants[key][1]


def _load_compiled(backend: CompilerBackend, step: Step) -> Workload:
    assert step.compiled is not None
    outputs = tuple(filter(None, step.outputs))
    part = CompiledPart(data=step.compiled[:], inputs=tuple(step.reads), outputs=outputs)
    workload: object = backend.load(part)
    if not callable(workload):
        raise ExecutionError(f"its load returned {workload!r}, not a callable")
    # An engine repacks some weights and never reads those pages again. The rest come back on use.
    file = step.compiled.obj
    if isinstance(file, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED"):
        file.madvise(mmap.MADV_DONTNEED)
    return workload
