"""Gets each step's workload from its backend."""

import mmap
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from armnn.backend import Cancellation, CompiledPart, CompilerBackend, Workload
from armnn.backend.binding import takes_keyword
from armnn.backend.traits import traits_of
from armnn.errors import ExecutionError
from armnn.ir.graph import Array, Graph, SubgraphView
from armnn.ir.graph.views import graph_of, layer_of
from armnn.ir.plan import Step
from armnn.plugins.registry.backends import get_load_report
from armnn.runtime.bound import BoundPlan
from armnn.runtime.devices import Devices
from armnn.runtime.recovery import Excerpt

# A step of less is always kept for another backend to run, since it costs next to nothing.
_WORTH_FREEING_BYTES = 2**20


class LoadedStep(NamedTuple):
    workload: Workload
    constants: Mapping[str, Array]  # where the step's constant inputs are found
    extra_constants: Sequence[Array] = ()  # passed after the inputs
    is_cancellable: bool = False  # whether the run's cancellation is passed before the inputs


class StepLoader:
    """Loads the steps of one network."""

    def __init__(self, bound: BoundPlan, devices: Devices, keeps_weights: bool) -> None:
        self._bound = bound
        self._devices = devices
        self._keeps_weights = keeps_weights or bound.plan.is_mapped
        records = get_load_report(bound.backends.registry)
        # RunDeclinedError came with API 1.1.
        self._never_decline = {r.backend_id for r in records if r.api_version == (1, 0)}
        self._never_decline |= {
            id
            for id, device in devices.by_id.items()
            if not traits_of(device.backend).declines_runs
        }
        self.has_freed_weights = False

    def load(self, step: Step, graph: Graph) -> LoadedStep:
        device = self._devices.by_id[step.backend]
        if step.kind == "pattern":
            from armnn.backend.patterns import bind_match  # most networks start without it

            kernel, constants = bind_match(device.backend, SubgraphView(graph, step.origins))
            return LoadedStep(kernel, {}, constants)
        live = self._bound.live_steps.get(step)
        if isinstance(device.backend, CompilerBackend):
            workload = live.workload if live else None
            return _cancellable(workload or _load_compiled(device.backend, step))
        if live is None:
            layer = layer_of(graph, step.origins[0])
            return LoadedStep(device.workloads.create_workload(layer), graph.constants)
        workload = live.workload
        if workload is None:
            workload = device.workloads.create_workload(live.view.layers[0])
        return LoadedStep(workload, graph_of(live.view).constants, live.constants)

    def excerpt(self, step: Step, graph: Graph) -> Excerpt | None:
        """Return what another backend needs to run the step, unless its weights are to be freed."""
        if self._keeps_weights:
            return Excerpt(step, graph.constants, graph.opsets, graph.ir_version)
        constants = graph.constants_among(t for node in step.origins for t in node.reads)
        if step.kind != "layer" and step.backend in self._never_decline:
            size = sum(constant.nbytes for constant in constants.values())
            if size + sum(len(node.encoded) for node in step.origins) >= _WORTH_FREEING_BYTES:
                self.has_freed_weights = True
                return None
        return Excerpt(step, constants, graph.opsets, graph.ir_version)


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


def _cancellable(workload: Workload) -> LoadedStep:
    if not takes_keyword(workload, "cancellation"):
        return LoadedStep(workload, {})
    if takes_keyword(workload, "allocate"):

        def allocating(cancellation: Cancellation | None, *inputs: Any, allocate: Any) -> Any:
            return workload(*inputs, cancellation=cancellation, allocate=allocate)

        return LoadedStep(allocating, {}, is_cancellable=True)

    def plain(cancellation: Cancellation | None, *inputs: Any) -> Any:
        return workload(*inputs, cancellation=cancellation)

    plain.workload = workload  # type: ignore[attr-defined]  # for the shortcut
    return LoadedStep(plain, {}, is_cancellable=True)
