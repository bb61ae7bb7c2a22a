"""The workloads of a backend in a worker: each is one round trip."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from armnn.backend import Cancellation
from armnn.errors import ArmNNError, describe
from armnn.ir.graph import TensorInfo
from armnn.ir.plan import Step, name_layers
from armnn.plugins.registry import ProfilingService
from armnn.plugins.signals import raised_by_signal_handler
from armnn.runtime.profiling import ProfileEvent, Stopwatch
from armnn.runtime.remote import RemoteWorkload
from armnn.runtime.watching import Watcher
from armnn.workers.keeper import Keeper
from armnn.workers.lanes import DAMAGE, Head, HostLane, Message
from armnn.workers.memory import Store
from armnn.workers.messages import decode_error, expect, pick
from armnn.workers.process import WorkerDiedError, WorkerProcess

_ATTEMPTS = 3  # of a step whose worker keeps being killed for the sake of other runs


class _ThreadsRuns(threading.local):
    def __init__(self) -> None:
        # Of each run under way: where its contexts have heard `before_run`, if they have yet.
        self.held: list[tuple[WorkerProcess, HostLane] | None] = []


class Runs:
    """Takes the steps of all threads to one backend's worker."""

    def __init__(self, keeper: Keeper) -> None:
        self.keeper = keeper
        self.service: ProfilingService | None = None
        self.are_followed = False
        """Whether the backend has contexts. A run then keeps one lane, and so one thread."""
        self._threads = _ThreadsRuns()

    def begin(self) -> None:
        self._threads.held.append(None)

    def end(self, error: BaseException | None) -> None:
        held = self._threads.held.pop()
        if held is None:
            return
        process, lane = held
        if not process.is_alive:
            lane.close()
            return
        head = ("end", error and describe(error))
        try:
            answer = process.ask(lane, head, (), self.keeper.step_seconds, None)
            process.give_back(lane)
            self._read(process, answer, self._add_counters)
        except WorkerDiedError as death:  # the run has its results, and the next one a new worker
            if not death.is_bystander:
                self.keeper.count_death(process, "end", death)
        else:
            self.keeper.count_success("end")

    def ask(
        self,
        head: Head,
        values: Sequence[Any],
        cancellation: Cancellation | None,
        read: Callable[[Sequence[Any], Any], Any],
    ) -> Any:
        """Return what `read` makes of the answer's values and notes."""
        keeper, attempts = self.keeper, 0
        while True:
            process = keeper.get_process(cancellation)
            try:
                if self.are_followed:
                    lane = self._hold_lane(process)
                    answer = process.ask(lane, head, values, keeper.step_seconds, cancellation)
                else:
                    lane = process.take_lane()
                    answer = process.ask(lane, head, values, keeper.step_seconds, cancellation)
                    process.give_back(lane)
                result = self._read(process, answer, read)
            except WorkerDiedError as death:
                attempts += 1
                if not death.is_bystander:
                    keeper.count_death(process, head, death)
                elif attempts < _ATTEMPTS and not keeper.is_closing:
                    continue
                raise
            keeper.count_success(head)
            return result

    def _hold_lane(self, process: WorkerProcess) -> HostLane:
        held = self._threads.held[-1]
        if held is None or held[0] is not process:
            if held:
                held[1].close()
            held = self._threads.held[-1] = (process, process.take_lane())
        return held[1]

    def _read(
        self, process: WorkerProcess, answer: Message, read: Callable[[Sequence[Any], Any], Any]
    ) -> Any:
        head, values, notes = answer
        try:
            if notes is None and head == ("done",):
                return read(values, None)
            process.repeat_warnings(notes["warnings"])
            if head == ("done",):
                return read(values, notes)
            error: ArmNNError = decode_error(notes["error"])
        except DAMAGE as damage:
            if raised_by_signal_handler(damage):
                raise
            raise process.end_for_damage() from damage
        raise error

    def _add_counters(self, values: Sequence[Any], notes: Any) -> None:
        for name, amount in notes["counters"].items() if notes and self.service else ():
            assert self.service is not None
            self.service.increment(name, amount + 0)


class Part(RemoteWorkload):
    """Some layers that a worker runs at one request."""

    def __init__(
        self, runs: Runs, number: int, store: Store, source: object, has_steps: bool = False
    ) -> None:
        """The worker finds `source` in the store. With `has_steps`, it is made of several."""
        self._runs = runs
        self._head = ("run", number)
        self._store = store
        self._source = source
        self._has_steps = has_steps
        self._steps: list[Step] = []
        self._stopwatch: Stopwatch | None = None
        self._watcher: Watcher | None = None

    def load(self, step: Step, stopwatch: Stopwatch | None, watcher: Watcher | None) -> bool:
        self._backend_id, self._output_count = step.backend, len(step.outputs)
        call = partial(self._runs.keeper.call, store=self._store, seconds=None, is_lasting=True)
        if not self._has_steps:
            call("load_compiled", self._head, self._source, step.inputs, step.outputs, read=bool)
            return False
        self._stopwatch, self._watcher = stopwatch, watcher
        self._steps = call(
            "load_layers",
            self._head,
            self._source,
            stopwatch is not None,
            watcher is not None,
            read=partial(_read_steps, step) if watcher else lambda reply: [],
        )
        return True

    def __call__(self, cancellation: Cancellation | None, /, *inputs: Any) -> Any:
        outputs, shown = self._runs.ask(self._head, inputs, cancellation, self._read)
        for step, read, written in shown:
            assert self._watcher is not None
            self._watcher.show_values(step, read, written)
        return outputs[0] if self._output_count == 1 and type(outputs[0]) is not list else outputs

    def _read(self, values: Sequence[Any], notes: Any) -> tuple[tuple[Any, ...], Sequence[Any]]:
        """Return the outputs, and each step that is to be shown, with its values."""
        if len(values) != self._output_count + (self._watcher is not None):
            raise ValueError("a wrong number of outputs")
        if self._stopwatch:
            events = [_read_event(self._backend_id, *event) for event in notes["events"]]
            self._stopwatch.profile._events.extend(events)
        if self._watcher is None:
            return tuple(values), ()
        return tuple(values[:-1]), [
            (pick(self._steps, [number])[0], expect(dict, read), expect(dict, written))
            for number, read, written in values[-1]
        ]


def _read_steps(whole: Step, reply: Any) -> list[Step]:
    tensors = {t.name: t for node in whole.origins for t in (*node.reads, *node.outputs) if t}

    def named(names: Any) -> list[TensorInfo | None]:
        return [None if n is None else tensors.get(n, TensorInfo(expect(str, n))) for n in names]

    steps = []
    for kind, positions, inputs, outputs in reply:
        origins = pick(whole.origins, positions)
        inner = replace(whole, kind=kind, origins=origins, label=name_layers(origins))
        steps.append(replace(inner, inputs=named(inputs), outputs=named(outputs)))
    return steps


def _read_event(
    backend_id: str, kind: Any, name: Any, op: Any, layers: Any, start: Any, duration: Any
) -> ProfileEvent:
    """The clock is the machine's, and so the same in both processes."""
    kind, name, op, *layers = (expect(str, text) for text in (kind, name, op, *layers))
    start, duration, thread = expect(int, start), expect(int, duration), threading.get_native_id()
    return ProfileEvent(kind, name, op, backend_id, tuple(layers), start, duration, thread)
