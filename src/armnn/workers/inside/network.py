"""The worker's share of a network: one backend, with a loaded graph for each of its parts."""

import itertools
import os
import threading
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple, NoReturn

import numpy as np

from armnn.backend import Backend, Cancellation
from armnn.errors import ExecutionError
from armnn.ir.plan import Schedule, Step
from armnn.plugins.registry import BackendRegistry, ProfilingService
from armnn.runtime import DeviceTensor, LiveStep, Profile
from armnn.runtime.contexts import Contexts
from armnn.runtime.device_tensors import KeptTensors
from armnn.runtime.devices import Devices
from armnn.runtime.failures import PassThroughError
from armnn.runtime.instructions import Instruction, accepting_any_shape
from armnn.runtime.loaded_graph import LoadedGraph
from armnn.runtime.loading import StepLoader
from armnn.runtime.observing import ShownStep, observed
from armnn.runtime.profiling import profiled
from armnn.runtime.run import Run
from armnn.runtime.transfers import Router
from armnn.workers.channels import copied
from armnn.workers.messages import PartRequest

# An inferred shape may be what is wrong. The host judges that by the outputs of the whole part.
_EXECUTE = accepting_any_shape(Instruction.execute)


class _Part(NamedTuple):
    graph: LoadedGraph
    input_count: int
    output_names: Sequence[str]


class Network:
    """The backend's contexts and memory manager are called as they would be in the host."""

    def __init__(self, backend: Backend, registry: BackendRegistry) -> None:
        self.contexts = Contexts()
        self._backend = backend
        self._registry = registry
        self._service = ProfilingService()
        self._reported: dict[str, float] = {}
        self._reporting = threading.Lock()
        self._parts: dict[int, _Part] = {}
        self._kept_tensors = KeptTensors()
        self._tensors: dict[int, DeviceTensor] = {}
        # The host may still hold the numbers of an earlier worker's tensors.
        self._tensor_numbers = itertools.count(int.from_bytes(os.urandom(7)) << 6)
        self._memory = ExitStack()
        self._loading: ExitStack | None = None
        self._is_open = False
        self.id = 0
        self.has_context = False

    def create_context(self) -> bool:
        self.has_context = self.contexts.add_context(self._backend)
        return self.has_context

    def create_profiling_context(self) -> bool:
        return self.contexts.add_profiling_context(self._backend, self._service)

    def open(self, network_id: int) -> None:
        self.id = network_id
        with ExitStack() as loading:
            loading.enter_context(self.contexts.around("load_network", network_id))
            loading.push(lambda _kind, error, _trace: self._memory.close() if error else None)
            self._devices = Devices({self._backend.id: self._backend}, self._registry, self._memory)
            self._loading, self._is_open = loading.pop_all(), True

    def load(self, number: int, schedule: Schedule, live: Mapping[Step, LiveStep]) -> None:
        loader = StepLoader(self._devices, live, Router(import_enabled=True), keeps_weights=True)
        loaded, graph = LoadedGraph(loader.load(schedule), self._kept_tensors), schedule.graph
        self._parts[number] = _Part(loaded, len(graph.inputs), [t.name for t in graph.outputs])

    def finish_load(self) -> None:
        loading, self._loading = self._loading, None
        if loading:
            loading.close()

    def unload(self) -> None:
        self._parts.clear()
        self._tensors.clear()
        if self._loading and self.has_context:
            leave(self._loading, "the network failed to load")
        elif self._is_open:
            with self._memory, self.contexts.around("unload_network", self.id):
                self._memory.close()

    def run(
        self, request: PartRequest, values: Sequence[Any], cancellation: Cancellation | None
    ) -> tuple[list[Any], Any]:
        """Run a part, and return the values and the notes of the answer."""
        part = self._parts[request.number]
        if len(values) > part.input_count:
            *values, released = values
            for number in released:
                self._tensors.pop(number, None)
            values = [self._find(value) if type(value) is tuple else value for value in values]
        execute, shown = _EXECUTE, list[Any]()
        profile = Profile(self._service) if request.is_profiled else None
        if profile:
            execute = profiled(execute, profile, self.contexts.synchronize)
        if request.is_observed:

            def show(step: ShownStep, inputs: dict[str, Any], outputs: dict[str, Any]) -> None:
                shown.append((step.layers, copied(inputs), copied(outputs)))

            execute = observed(execute, show)
        keep = frozenset([part.output_names[position] for position in request.kept])
        outputs = _run(part.graph, values, Run(_pass_to_host, execute, cancellation), keep)
        if cancellation and cancellation.is_cancelled:  # the host would never release the tensors
            raise ExecutionError("the run was stopped")
        for position in request.kept:
            tensor, number = outputs[position], next(self._tensor_numbers)
            outputs[position] = number, tensor.dtype.name, tensor.shape
            self._tensors[number] = tensor
        if request.is_observed:
            outputs.append(shown)
        events = profile and [
            [e.kind, e.name, e.op, e.layers, e.start_ns, e.duration_ns] for e in profile.events
        ]
        return outputs, events

    def download(self, reference: tuple[int]) -> Any:
        return np.asarray(self._find(reference))

    def report_counters(self) -> dict[str, float]:
        """Return what has been counted since the last report."""
        self.contexts.collect_counters(self._service)
        with self._reporting:
            before, self._reported = self._reported, self._service.counters
            news = {name: float(n - before.get(name, 0)) for name, n in self._reported.items()}
        return {name: int(n) if n.is_integer() else n for name, n in news.items()}

    def _find(self, reference: tuple[int]) -> DeviceTensor:
        if (tensor := self._tensors.get(reference[0])) is None:
            raise ExecutionError("a kept tensor is lost, because the worker that held it has died")
        return tensor


def leave(stage: ExitStack, error: str) -> None:
    """Leave a stage of the contexts as if the host's error had been raised in it."""
    stage.__exit__(ExecutionError, ExecutionError(error), None)


def _pass_to_host(instruction: Instruction, error: Exception, values: list[Any]) -> NoReturn:
    """Every failure goes to the host, which has the other backends."""
    raise PassThroughError(instruction.doing) from error


def _run(graph: LoadedGraph, values: Sequence[Any], run: Run, keep: frozenset[str]) -> list[Any]:
    try:
        return graph.run(values, run, None, keep)
    except PassThroughError as carrier:
        error = carrier.__cause__ or carrier
        error.add_note(f"It failed {carrier}.")
    raise error
