"""`profile=True`: the time of each workload and transfer."""

import json
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from time import perf_counter_ns
from typing import Any

from armnn.plugins.files import refuse_to_overwrite, replacing
from armnn.plugins.registry import ProfilingService
from armnn.runtime.instructions import Execute, Instruction

_EVENTS_KEPT = 1_000_000
_SPANNING = ("control", "fallback")


@dataclass(frozen=True, slots=True)
class ProfileEvent:
    """One timed call."""

    kind: str
    """ "workload" or "transfer", or else "control" or "fallback", which contain other events."""
    name: str
    """The name of the step's first layer, or of the transferred tensor."""
    op: str
    """The operator, or "subgraph" for several layers. For a transfer, "import" or "copy"."""
    backend: str
    """The id of the backend that made the call."""
    layers: tuple[str, ...]
    """The names of the step's layers."""
    start_ns: int
    """When the call began, by `time.perf_counter_ns`."""
    duration_ns: int
    """How long the call took, in nanoseconds."""
    thread: int
    """The operating system's id of the thread that made the call."""


class Profile:
    """What a network's runs took. It keeps the latest million events."""

    def __init__(self, service: ProfilingService) -> None:
        self._service = service
        self._events: deque[ProfileEvent] = deque(maxlen=_EVENTS_KEPT)

    @property
    def events(self) -> tuple[ProfileEvent, ...]:
        """The timed calls so far."""
        return tuple(self._events.copy())

    @property
    def counters(self) -> Mapping[str, float]:
        """The profiling service's counters, with those that backends report."""
        return self._service.counters

    def clear(self) -> None:
        """Forget the events so far, such as those of a warm-up run."""
        self._events.clear()

    def save_chrome_trace(self, path: str | os.PathLike[str]) -> None:
        """Write the events as JSON for Perfetto or chrome://tracing."""
        events = [
            {
                "name": event.name,
                "cat": event.kind,
                "ph": "X",
                "ts": event.start_ns / 1000,
                "dur": event.duration_ns / 1000,
                "pid": os.getpid(),
                "tid": event.thread,
                "args": {"op": event.op, "backend": event.backend, "layers": len(event.layers)},
            }
            for event in self.events
        ]
        trace = {"traceEvents": events, "otherData": dict(self.counters)}
        refuse_to_overwrite(path)
        with replacing(path, sync=False) as draft:
            Path(draft).write_text(json.dumps(trace), encoding="utf-8")


def own_times(events: Sequence[ProfileEvent]) -> list[ProfileEvent]:
    """Return the events, each without the time of the events that it spans."""
    own = []
    outermost: list[ProfileEvent] = []
    for event in events:
        inside = 0
        while event.kind in _SPANNING and outermost and outermost[-1].start_ns >= event.start_ns:
            inside += outermost.pop().duration_ns
        outermost.append(event)
        own.append(replace(event, duration_ns=event.duration_ns - inside))
    return own


def add_events(profile: Profile, events: Iterable[ProfileEvent]) -> None:
    profile._events.extend(events)


def event_since(start_ns: int, instruction: Instruction, kind: str | None = None) -> ProfileEvent:
    """Return the event of an instruction that has just ended. `kind` overrides a step's own."""
    timing = start_ns, perf_counter_ns() - start_ns, threading.get_native_id()
    backend = instruction.backend
    if step := instruction.step:
        layers = step.layers
        return ProfileEvent(kind or step.kind, layers[0], step.op, backend, layers, *timing)
    op = "import" if instruction.may_import else "copy"
    return ProfileEvent("transfer", instruction.inputs[0].tensor.name, op, backend, (), *timing)


def profiled(execute: Execute, profile: Profile, synchronize: Callable[[str], None]) -> Execute:
    """Wrap a run's calls so that each adds an event. `synchronize` waits for a backend's queue."""

    def execute_profiled(instruction: Instruction, values: list[Any]) -> None:
        start = perf_counter_ns()
        execute(instruction, values)
        if instruction.step is None or instruction.step.kind != "composite":
            synchronize(instruction.backend)
            profile._events.append(event_since(start, instruction))

    return execute_profiled
