"""`profile=True`: the time of each workload and transfer."""

import json
import os
import threading
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from time import perf_counter_ns
from typing import Any, NamedTuple

from armnn.backend import Workload
from armnn.ir.graph import TensorInfo
from armnn.ir.plan import Step
from armnn.plugins.registry import ProfilingService

_EVENTS_KEPT = 1_000_000
_SPANNING = ("control", "fallback")


@dataclass(frozen=True, slots=True)
class ProfileEvent:
    """One timed call."""

    kind: str  # "workload" or "transfer"; "control" and "fallback" span further events
    name: str  # the first layer, or the tensor
    op: str  # the operator, or "subgraph" for several layers; "import" or "copy" for a transfer
    backend: str
    layers: tuple[str, ...]
    start_ns: int
    duration_ns: int
    thread: int


class Profile:
    """What a network's runs took. It keeps the latest million events."""

    def __init__(self, service: ProfilingService) -> None:
        self._service = service
        self._events: deque[ProfileEvent] = deque(maxlen=_EVENTS_KEPT)

    @property
    def events(self) -> tuple[ProfileEvent, ...]:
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
        Path(path).write_text(json.dumps(trace), encoding="utf-8")


def own_times(events: Sequence[ProfileEvent]) -> list[ProfileEvent]:
    """Return the events, each less the time of those inside it, which came before it."""
    own = []
    outermost: list[ProfileEvent] = []
    for event in events:
        inside = 0
        while event.kind in _SPANNING and outermost and outermost[-1].start_ns >= event.start_ns:
            inside += outermost.pop().duration_ns
        outermost.append(event)
        own.append(replace(event, duration_ns=event.duration_ns - inside))
    return own


class Stopwatch(NamedTuple):
    """Wraps calls so that they add events to a profile."""

    profile: Profile
    synchronize: Callable[[str], None]  # waits for the work that a backend has queued

    def time_step(self, call: Workload, step: Step, *, is_fallback: bool = False) -> Workload:
        """A fallback is timed as a step of the backend that did not run it."""
        layers = step.layers
        op = step.origins[0].op if len(layers) == 1 else "subgraph"
        kind = "fallback" if is_fallback else "workload" if step.bodies is None else "control"
        return self._timed(call, kind, layers[0], op, step.backend, layers)

    def time_crossing(
        self, call: Workload, tensor: TensorInfo, backend_id: str, may_import: bool
    ) -> Workload:
        op = "import" if may_import else "copy"
        return self._timed(call, "transfer", tensor.name, op, backend_id, ())

    def _timed(
        self, call: Workload, kind: str, name: str, op: str, backend: str, layers: tuple[str, ...]
    ) -> Workload:
        def timed(*inputs: Any) -> Any:
            start = perf_counter_ns()
            result = call(*inputs)
            if kind != "fallback":
                self.synchronize(backend)
            duration, thread = perf_counter_ns() - start, threading.get_native_id()
            event = ProfileEvent(kind, name, op, backend, layers, start, duration, thread)
            self.profile._events.append(event)
            return result

        return timed
