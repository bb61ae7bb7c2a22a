"""The worker's share of a network: one backend, with a program for each of its parts."""

import threading
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import Any, cast

from armnn.backend import Cancellation
from armnn.errors import ExecutionError
from armnn.ir.graph import Graph, ModelDescription
from armnn.ir.plan import Plan, Schedule, Step
from armnn.plugins.registry import ProfilingService
from armnn.runtime import BoundPlan, ListedBackends, LiveStep, Profile
from armnn.runtime.assembly import Assembler, NetworkParts
from armnn.runtime.blame import CarrierError
from armnn.runtime.contexts import Contexts
from armnn.runtime.devices import Devices
from armnn.runtime.instructions import Instruction, Operand, WrongShapeError
from armnn.runtime.profiling import ProfileEvent, Stopwatch
from armnn.runtime.program import Program
from armnn.runtime.recovery import Recovery
from armnn.runtime.steps import StepLoader
from armnn.runtime.transfers import Router
from armnn.runtime.watching import Watcher
from armnn.workers.channels import Head, copied


class ThreadsRun:
    """Holds the run that a channel is in, from the contexts' `before_run` to their `after_run`."""

    stage: ExitStack | None = None


class _Trace(threading.local):
    """Takes the places of a profile's events and of the observers, for the host to replay."""

    def __init__(self) -> None:
        self.events: list[Any] = []
        self.shown: list[tuple[Step, Any, Any]] = []

    def append(self, event: ProfileEvent) -> None:
        row = [event.kind, event.name, event.op, event.layers, event.start_ns, event.duration_ns]
        self.events.append(row)

    def show(
        self, step: Step, inputs: Sequence[Operand], outputs: Sequence[Operand | None], values: Any
    ) -> None:
        read, written = (
            {o.tensor.name: copied(o.on_host(values)) for o in operands if o}
            for operands in (inputs, outputs)
        )
        self.shown.append((step, read, written))


class _NoRecovery:
    """Every failure goes to the host, which has the other backends."""

    def recover_crossing(self, source: Any, instruction: Any, error: Exception, *_: Any) -> None:
        raise CarrierError from error

    def recover_step(self, *arguments: Any) -> None:
        instruction: Instruction
        instruction, error, result, values = arguments[-4:]
        if not isinstance(error, WrongShapeError):
            raise CarrierError(instruction.doing) from error
        # The inferred shape may be what is wrong. The host judges that by the part's outputs.
        instruction.results = [each and each.of_any_shape() for each in instruction.results]
        instruction.store(result, values)


class Network:
    """Its contexts and memory manager are called as they would be in the host."""

    def __init__(self, backends: ListedBackends, network_id: int, is_profiled: bool) -> None:
        self._backends = backends
        self._service = ProfilingService() if is_profiled else None
        self._reported: dict[str, float] = {}
        self._reporting = threading.Lock()
        self._contexts = Contexts(network_id, backends.started, self._service)
        self.has_contexts = bool(self._contexts._relays)
        self._trace = _Trace()
        self._parts: dict[Head, tuple[Program, bool, dict[Step, int] | None]] = {}
        self._memory = ExitStack()
        self._is_loaded = False
        with ExitStack() as loading:
            loading.enter_context(self._contexts.around("load_network"))
            loading.push(lambda _kind, error, _trace: self._memory.close() if error else None)
            self._devices = Devices(backends.started, backends.registry, self._memory)
            self._loading = loading.pop_all()

    def load(
        self,
        head: Head,
        graph: Graph,
        steps: Sequence[Step],
        live: Mapping[Step, LiveStep],
        is_timed: bool,
        is_watched: bool,
    ) -> None:
        request, schedule = self._backends.request, Schedule(graph, steps)
        plan = Plan(ModelDescription({}, {}, {}, {}), request, schedule, (), {}, (), ())
        profile = Profile(ProfilingService())
        profile._events = cast(Any, self._trace)
        parts = NetworkParts(
            devices=self._devices,
            loader=StepLoader(BoundPlan(plan, self._backends, live), self._devices, True),
            router=Router(request.import_enabled),
            recovery=cast(Recovery, _NoRecovery()),
            stopwatch=Stopwatch(profile, self._contexts.synchronize) if is_timed else None,
            watcher=cast(Watcher, self._trace) if is_watched else None,
            transfers={},
        )
        numbers = {step: number for number, step in enumerate(steps)} if is_watched else None
        self._parts[head] = Assembler(schedule, parts).assemble(), is_timed, numbers

    def finish_load(self) -> None:
        self._loading.close()
        self._is_loaded = True

    def unload(self) -> None:
        self._parts.clear()
        if self.has_contexts and not self._is_loaded:
            _leave(self._loading, "the network failed to load")
        else:
            with self._memory, self._contexts.around("unload_network"):
                self._memory.close()

    def answer(
        self, run: ThreadsRun, head: Head, values: Sequence[Any], cancellation: Cancellation | None
    ) -> tuple[list[Any], Any]:
        """Run a part or end a run, and return the values and the notes of the answer."""
        if head[0] == "end":
            return [], self._end_run(run, head[1])
        if self.has_contexts and run.stage is None:
            with ExitStack() as stage:
                stage.enter_context(self._contexts.around("run"))
                run.stage = stage.pop_all()
        program, is_timed, numbers = self._parts[head]
        if not is_timed and numbers is None:
            return _run(program, values, cancellation), None
        trace = self._trace
        trace.events, trace.shown = [], []
        outputs = _run(program, values, cancellation)
        if numbers is not None:
            outputs.append([[numbers[step], read, written] for step, read, written in trace.shown])
        return outputs, {"events": trace.events}

    def _end_run(self, run: ThreadsRun, error: str | None) -> Any:
        stage, run.stage = run.stage or ExitStack(), None
        if error is not None:
            return _leave(stage, error)
        with stage:
            self._contexts.collect_counters()
        if self._service is None:
            return None
        with self._reporting:
            before, self._reported = self._reported, self._service.counters
            news = {name: float(n - before.get(name, 0)) for name, n in self._reported.items()}
        return {"counters": {name: int(n) if n.is_integer() else n for name, n in news.items()}}


def _run(program: Program, values: Sequence[Any], cancellation: Cancellation | None) -> list[Any]:
    try:
        return list(program.run(values, cancellation))
    except CarrierError as carrier:
        error = carrier.__cause__ or carrier
        error.add_note(f"It failed {carrier}.")
    try:
        raise error
    finally:
        del error  # or the error, this frame and the tensors would be in a cycle


def _leave(stage: ExitStack, error: str) -> Any:
    """Leave a stage as if the host's error had been raised in it."""
    stage.__exit__(ExecutionError, ExecutionError(error), None)
