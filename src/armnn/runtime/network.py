"""A network from its load to its unload."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from itertools import count
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from armnn.backend import Cancellation
from armnn.backend.cancellation import cancelled_after
from armnn.errors import ExecutionError, InvalidArgumentError, RunTimeoutError
from armnn.ir.graph import Graph
from armnn.ir.plan import Request
from armnn.plugins.registry import ProfilingService, did_you_mean
from armnn.runtime.assembly import Assembler, NetworkParts
from armnn.runtime.blame import CarrierError
from armnn.runtime.bound import BoundPlan
from armnn.runtime.contexts import Contexts
from armnn.runtime.devices import Devices
from armnn.runtime.fallbacks import Fallback, FallbackLog
from armnn.runtime.gate import RunGate, watch_lock
from armnn.runtime.inputs import InputReader
from armnn.runtime.profiling import Profile, Stopwatch
from armnn.runtime.program import CancelledError, Program
from armnn.runtime.recovery import LostRunError, Recovery
from armnn.runtime.remote import RemoteBackend
from armnn.runtime.selection import ListedBackends
from armnn.runtime.shortcut import Shortcut, make_shortcut, no_shortcut
from armnn.runtime.steps import StepLoader
from armnn.runtime.transfers import Router, Transfer
from armnn.runtime.watching import Watcher

_network_ids = count(1)
_SELECTIONS_KEPT = 64


class LoadSettings(NamedTuple):
    """What is decided when a plan is loaded, and is no part of the plan."""

    compile_graph: Callable[[Graph, ListedBackends], BoundPlan]  # for fallbacks, as they occur
    fallback: bool = False
    checks_symbols: bool = True
    checks_shapes: bool = True  # of what steps return. If not, the caller judges them itself
    service: ProfilingService | None = None
    profile: Profile | None = None
    watcher: Watcher | None = None
    log: FallbackLog | None = None  # that of the network for which this one is a substitute


class LoadedNetwork:
    """A network that is ready to run, from any number of threads."""

    def __init__(self, bound: BoundPlan, settings: LoadSettings) -> None:
        plan, watcher = bound.plan, settings.watcher
        self.id: int = next(_network_ids)
        self.profile: Profile | None = settings.profile
        self.transfers: tuple[Transfer, ...] = ()
        self._reader = InputReader(
            plan.graph.inputs,
            optional=plan.description.inputs,
            checks_symbols=settings.checks_symbols,
        )
        self._output_names = [tensor.name for tensor in plan.graph.outputs]
        self._selections: dict[tuple[str, ...], Program] = {}
        self._log = settings.log or FallbackLog(watcher.tell_of_fallback if watcher else None)
        self._program: Program | None = None
        self._gate = RunGate()
        if isinstance(settings.service, ProfilingService):
            watch_lock(settings.service._lock)
        self._teardowns: list[ExitStack] = []  # one, for whichever thread takes it first
        # ONNX arithmetic overflows and makes NaNs in silence, whatever the application has set.
        computes_in_numpy = any(step.kind != "compiled" for step in plan.schedule.steps)

        backends = {id: bound.backends.start(id) for id in plan.busy_backends}
        bound.backends.stop_workers(but=backends)
        self._remote_backends = [b for b in backends.values() if isinstance(b, RemoteBackend)]
        self._contexts = Contexts(self.id, backends, settings.service)
        with ExitStack() as memory:
            with self._contexts.around("load_network"), ExitStack() as taken:
                devices = Devices(backends, bound.backends.registry, taken)
                self._program = self._assemble(bound, settings, devices)
                taken.callback(self._recovery.close)
                memory.push(taken.pop_all())
            self._teardowns.append(memory.pop_all())
        self._contexts.count("networks_loaded")
        self._watches_runs = self._contexts.watch_runs
        self._is_bare = not (self._watches_runs or computes_in_numpy)
        self._holds_resources = self._watches_runs or devices.hold_resources
        self._shortcut: Shortcut = no_shortcut
        program = self._program
        if self._is_bare and program and not (program._pools or program._is_careful):
            self._shortcut = self._make_shortcut_when_repeated

    def _assemble(self, bound: BoundPlan, settings: LoadSettings, devices: Devices) -> Program:
        plan, watcher = bound.plan, settings.watcher
        stopwatch = Stopwatch(self.profile, self._contexts.synchronize) if self.profile else None
        self._recovery = Recovery(
            plan.request.backends,
            _SubstituteLoader(bound.backends, settings._replace(log=self._log)),
            self._log,
            stopwatch,
            covers_failures=settings.fallback,
        )
        parts = NetworkParts(
            devices=devices,
            loader=StepLoader(bound, devices, keeps_weights=settings.fallback),
            router=Router(plan.request.import_enabled),
            recovery=self._recovery,
            stopwatch=stopwatch,
            watcher=watcher if watcher and watcher.watches_steps else None,
            transfers={},
            checks_shapes=settings.checks_shapes,
        )
        program = Assembler(plan.schedule, parts).assemble()
        self.transfers = tuple(parts.transfers.values())
        if not parts.loader.has_freed_weights:
            self._recovery.whole_graph = plan.graph
        return program

    @property
    def fallbacks(self) -> tuple[Fallback, ...]:
        """A record for each step that another backend has had to run."""
        return self._log.records

    def run(
        self,
        inputs: Mapping[str, Any],
        *,
        outputs: Iterable[str] | None = None,
        timeout: float | None = None,
        cancellation: Cancellation | None = None,
    ) -> dict[str, Any]:
        """Return the outputs by name, in the model's order. The caller owns them.

        Args:
            outputs: Only these, in this order. Steps that they do not need are left out.
            timeout: The seconds after which the run is stopped with a `RunTimeoutError`.
            cancellation: Lets another thread stop the run, with an `ExecutionError`.
        """
        feeds = self._reader.read(inputs)
        names = None if outputs is None else self._check_names(outputs)
        try:
            if timeout is None and cancellation is None:
                results = self._execute(feeds, None, names)
            else:
                results = self._execute_stoppably(feeds, names, timeout, cancellation)
        except CarrierError as carrier:
            error = carrier.__cause__ or carrier
        else:
            return dict(zip(self._output_names if names is None else names, results))  # noqa: B905
        raise error

    def unload(self) -> None:
        """Wait for the runs under way, and give everything back. A second call does nothing."""
        self._program, self._selections, self._shortcut = None, {}, no_shortcut
        self._hurry()
        if self._gate.is_in_run():  # called by a signal handler or a kernel: that run ends it
            return
        self._gate.wait_for_runs()
        try:
            memory = self._teardowns.pop()
        except IndexError:
            return
        self._contexts.count("networks_unloaded")
        # The memory is closed twice, so that it is given back even if a hook raises first.
        with memory, self._contexts.around("unload_network"):
            memory.close()

    def _hurry(self) -> None:
        """See to it that no hung worker holds up the runs under way."""
        for backend in self._remote_backends:
            backend.hurry()
        self._recovery.hurry()

    def _make_shortcut_when_repeated(self, inputs: Any) -> None:
        """The first run does not wait for it."""
        if hasattr(self._gate.of_thread, "lock") and (program := self._program):
            self._shortcut = make_shortcut(self, program)

    def _execute(
        self,
        feeds: Sequence[Any],
        cancellation: Cancellation | None,
        names: tuple[str, ...] | None = None,
    ) -> Sequence[Any]:
        """Run on inputs that are known to fit."""
        try:
            lock = self._gate.of_thread.lock
        except AttributeError:
            lock = self._gate.add_thread()
        program, has_entered = None, False
        try:
            with lock:
                has_entered = True
                if (program := self._program) is None:
                    raise InvalidArgumentError(
                        "The network is unloaded: it was closed before this run."
                    )
                if names is not None:
                    program = self._select(program, names)
                if self._is_bare:  # the usual case, spared some calls
                    try:
                        return program.run(feeds, cancellation)
                    except LostRunError as lost:
                        return self._rerun(lost, feeds, cancellation, names)
                if not self._watches_runs:
                    return self._run_program(program, feeds, cancellation, names)
                with self._contexts.around("run"):
                    results = self._run_program(program, feeds, cancellation, names)
                    self._contexts.count("runs")
                    self._contexts.collect_counters()
                return results
        except BaseException:
            self._gate.release_abandoned(has_entered)
            raise
        finally:
            if self._program is None and program is not None:
                self.unload()

    def _run_program(
        self,
        program: Program,
        feeds: Sequence[Any],
        cancellation: Cancellation | None,
        names: tuple[str, ...] | None,
    ) -> Sequence[Any]:
        try:
            with np.errstate(all="ignore"):
                return program.run(feeds, cancellation)
        except LostRunError as lost:
            return self._rerun(lost, feeds, cancellation, names)

    def _rerun(
        self,
        lost: LostRunError,
        feeds: Sequence[Any],
        cancellation: Cancellation | None,
        names: tuple[str, ...] | None,
    ) -> Sequence[Any]:
        results = self._recovery.rerun(lost, feeds, cancellation)
        if names is None:
            return results
        return [results[self._output_names.index(name)] for name in names]

    def _execute_stoppably(
        self,
        feeds: Sequence[Any],
        names: tuple[str, ...] | None,
        timeout: float | None,
        cancellation: Cancellation | None,
    ) -> Sequence[Any]:
        if cancellation is not None and not isinstance(cancellation, Cancellation):
            raise InvalidArgumentError(
                f"cancellation is an armnn.Cancellation, not {cancellation!r}"
            )
        if timeout is not None and not (isinstance(timeout, Real) and timeout >= 0):
            raise InvalidArgumentError(f"timeout is a number of seconds, not {timeout!r}")
        own = cancellation if timeout is None else cancelled_after(float(timeout))
        assert own is not None
        try:
            if own.is_cancelled or (cancellation and cancellation.is_cancelled):
                raise CancelledError
            if cancellation is None or cancellation is own:
                return self._execute(feeds, own, names)
            with cancellation.calling(own.cancel):
                return self._execute(feeds, own, names)
        except CancelledError:
            if cancellation and cancellation.is_cancelled:
                raise ExecutionError("The run was cancelled.") from None
            raise RunTimeoutError(f"The run was stopped at its time-out of {timeout} s.") from None

    def _check_names(self, outputs: Iterable[str]) -> tuple[str, ...]:
        try:
            names = (outputs,) if isinstance(outputs, str) else tuple(outputs)
            if names in self._selections:
                return names
        except TypeError:
            raise InvalidArgumentError(f"outputs is a list of names, not {outputs!r}") from None
        for name in set(names).difference(self._output_names):
            raise InvalidArgumentError(
                f"{name!r} is not among the outputs {self._output_names}."
                f"{did_you_mean(str(name), self._output_names)} "
                "For an inner value, name it in the session's outputs=."
            )
        return names

    def _select(self, program: Program, names: tuple[str, ...]) -> Program:
        if (selected := self._selections.get(names)) is None:
            if len(self._selections) >= _SELECTIONS_KEPT:
                self._selections = {}
            positions = {name: position for position, name in enumerate(self._output_names)}
            selected = self._selections[names] = program.only([positions[n] for n in names])
        return selected


class _SubstituteLoader:
    """Compiles and loads some of a network's layers for other backends."""

    def __init__(self, backends: ListedBackends, settings: LoadSettings) -> None:
        self._request: Request = backends.request._replace(hints={}, dims={}, outputs=None)
        self._registry = backends.registry
        self._excluded = backends.excluded
        self._settings = settings

    def __call__(self, graph: Graph, ids: Sequence[str], is_check: bool) -> LoadedNetwork:
        request = self._request._replace(backends=tuple(ids))
        backends = ListedBackends(request, self._registry, excluded=self._excluded)
        settings = LoadSettings(self._settings.compile_graph) if is_check else self._settings
        # The runs and loads that the application counts are its own.
        return LoadedNetwork(
            settings.compile_graph(graph, backends), settings._replace(service=None)
        )
