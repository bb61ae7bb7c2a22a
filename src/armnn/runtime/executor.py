"""One load of a plan, from acquiring the backends' memory to giving it back."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from armnn.backend import Cancellation
from armnn.plugins.registry import ProfilingService
from armnn.plugins.registry.profiling import lock_of
from armnn.runtime.bound import BoundPlan
from armnn.runtime.contexts import Contexts
from armnn.runtime.device_tensors import KeptTensors
from armnn.runtime.devices import Devices, check_device
from armnn.runtime.failures import UnloadedError, blaming
from armnn.runtime.fallbacks import FallbackLog
from armnn.runtime.gate import RunGate, watch_lock
from armnn.runtime.instructions import Execute, Instruction
from armnn.runtime.loaded_graph import NOTHING_KEPT, LoadedGraph
from armnn.runtime.loading import StepLoader
from armnn.runtime.observing import Observers, observed
from armnn.runtime.profiling import Profile, profiled
from armnn.runtime.recovery import LostRunError, Recovery, SubstituteLoader
from armnn.runtime.run import Run
from armnn.runtime.transfers import Router

_network_ids = count(1)


class LoadSettings(NamedTuple):
    """What is decided when a plan is loaded, and is no part of the plan."""

    fallback: bool = False
    service: ProfilingService | None = None
    profile: Profile | None = None
    observers: Observers | None = None
    log: FallbackLog | None = None


class Executor:
    """Runs a plan on inputs that are known to fit, from any number of threads."""

    def __init__(
        self,
        bound: BoundPlan,
        settings: LoadSettings = LoadSettings(),  # noqa: B008
        substitutes: SubstituteLoader | None = None,
    ) -> None:
        """Takes over the plan's backend instances, and releases them even if the load fails."""
        self.id = next(_network_ids)
        self._gate = RunGate()
        service = self._service = settings.service
        if isinstance(service, ProfilingService):
            watch_lock(lock_of(service))
        with ExitStack() as instances, ExitStack() as memory:
            backends = bound.backends.hand_over(bound.plan.busy_backends, instances)
            for backend in backends.values():
                with blaming(backend.id, "to find its device"):
                    check_device(backend)
            self._contexts = Contexts()
            for backend in backends.values():
                self._contexts.add_context(backend)
                if service is not None:
                    self._contexts.add_profiling_context(backend, service)
            with self._contexts.around("load_network", self.id), ExitStack() as taken:
                devices = Devices(backends, bound.backends.pool.registry, taken)
                self._load(bound, settings, substitutes, devices, taken)
                memory.push(taken.pop_all())
            # A list of one, so that only one thread can take it.
            self._teardowns = [(memory.pop_all(), instances.pop_all())]
        if service is not None:
            service.increment("networks_loaded")
        self._announces_runs = service is not None or any(map(self._contexts.has_context, backends))
        self.holds_resources = self._announces_runs or devices.hold_resources

    def _load(
        self,
        bound: BoundPlan,
        settings: LoadSettings,
        substitutes: SubstituteLoader | None,
        devices: Devices,
        resources: ExitStack,
    ) -> None:
        plan = bound.plan
        router = Router(plan.request.import_enabled)
        keeps_weights = settings.fallback or plan.is_mapped
        loader = StepLoader(devices, bound.live_steps, router, keeps_weights=keeps_weights)
        self._kept_tensors = KeptTensors()
        graph = LoadedGraph(loader.load(plan.schedule), self._kept_tensors)
        self._graph: LoadedGraph | None = graph
        self._output_names = [tensor.name for tensor in plan.graph.outputs]
        self.transfers = tuple((graph.transfers | loader.body_transfers).values())

        self._recovery = Recovery(
            plan.request.backends,
            substitutes,
            settings.log or FallbackLog(),
            self._kept_tensors,
            covers_failures=settings.fallback,
        )
        resources.callback(self._recovery.close)
        if not loader.has_freed_weights:
            self._recovery.whole_graph = plan.graph

        execute: Execute = Instruction.execute
        if settings.profile:
            execute = profiled(execute, settings.profile, self._contexts.synchronize)
        observers, show_step = settings.observers, None
        if observers and observers.watch_steps:
            execute = observed(execute, show_step := observers.show_step)
        self._usual_run = Run(self._recovery.recover, execute, None, settings.profile, show_step)

    def execute(
        self,
        feeds: Sequence[Any],
        cancellation: Cancellation | None = None,
        outputs: tuple[str, ...] | None = None,
        keep: frozenset[str] = NOTHING_KEPT,
        wrap: Callable[[Execute], Execute] | None = None,
    ) -> Sequence[Any]:
        """Return these outputs, or all. `wrap` is put around each call of this run."""
        run = self._usual_run
        if cancellation or wrap:
            run = Run(
                run.recover, wrap(run.execute) if wrap else run.execute, cancellation, *run[3:]
            )
        try:
            lock = self._gate.of_thread.lock
        except AttributeError:
            lock = self._gate.add_thread()
        graph, has_entered = None, False
        try:
            with lock:
                has_entered = True
                if (graph := self._graph) is None:
                    raise UnloadedError
                if not self._announces_runs:
                    return self._run(graph, feeds, run, outputs, keep)
                with self._contexts.around("run", self.id):
                    results = self._run(graph, feeds, run, outputs, keep)
                    if self._service is not None:
                        self._service.increment("runs")
                        self._contexts.collect_counters(self._service)
                return results
        except BaseException:
            self._gate.release_abandoned(has_entered)
            raise
        finally:
            if self._graph is None and graph is not None:
                self.unload()

    def unload(self) -> None:
        """Wait for the runs under way, and give everything back. A second call does nothing."""
        self._graph = None
        if self._gate.is_in_run():  # called by a signal handler or a kernel: that run finishes it
            return
        self._gate.wait_for_runs()
        try:
            memory, instances = self._teardowns.pop()
        except IndexError:
            return
        if self._service is not None:
            self._service.increment("networks_unloaded")
        # The memory is closed twice, so that it is given back even if a hook raises first.
        with instances, memory:
            self._kept_tensors.move_to_host()
            with self._contexts.around("unload_network", self.id):
                memory.close()

    # ONNX arithmetic overflows and makes NaNs in silence, whatever the application has set.
    @np.errstate(all="ignore")
    def _run(
        self,
        graph: LoadedGraph,
        feeds: Sequence[Any],
        run: Run,
        outputs: tuple[str, ...] | None,
        keep: frozenset[str],
    ) -> Sequence[Any]:
        try:
            return graph.run(feeds, run, outputs, keep)
        except LostRunError as lost:
            by_name = self._recovery.rerun(lost, feeds, run.cancellation)
        names = self._output_names if outputs is None else outputs
        return graph.wrap_kept([by_name[name] for name in names], outputs, keep)
