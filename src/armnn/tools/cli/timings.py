"""Where the time of a run goes, for `armnn explain --profile`."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from statistics import median_low

from armnn.runtime import Profile, ProfileEvent
from armnn.runtime.profiling import own_times
from armnn.tools.timing import time_runs

_MOST_RUNS = 9
_SECONDS_TO_SPEND = 2


@dataclass(frozen=True)
class Cost:
    """The time of some calls that belong together."""

    label: str
    backend: str
    events: Sequence[ProfileEvent]
    duration_ns: int
    fraction: float

    @property
    def layers(self) -> list[str]:
        return list(dict.fromkeys(layer for event in self.events for layer in event.layers))


@dataclass(frozen=True)
class Timings:
    """The calls of one run, each with its median duration."""

    events: Sequence[ProfileEvent]
    runs: int

    @property
    def total_ns(self) -> int:
        return sum(event.duration_ns for event in self.events)

    @property
    def by_backend(self) -> dict[str, Cost]:
        return {cost.backend: cost for cost in self._costs(lambda event: event.backend)}

    @property
    def by_operator(self) -> list[Cost]:
        return self._costs(_operator)

    @property
    def by_step(self) -> list[Cost]:
        return self._costs(_step)

    @property
    def by_layer(self) -> dict[str, ProfileEvent]:
        """The step that ran each layer, with the time of all its calls: a loop makes many."""
        steps: dict[tuple[str, ...], ProfileEvent] = {}
        for event in self.events:
            if event.kind != "fallback":
                earlier = steps[event.layers].duration_ns if event.layers in steps else 0
                steps[event.layers] = replace(event, duration_ns=earlier + event.duration_ns)
        return {layer: step for layers, step in steps.items() for layer in layers}

    def _costs(self, label_of: Callable[[ProfileEvent], str]) -> list[Cost]:
        """Return a cost for each label on each backend, the highest first."""
        groups = defaultdict(list)
        for event in self.events:
            groups[label_of(event), event.backend].append(event)
        total, costs = max(self.total_ns, 1), []
        for (label, backend), events in groups.items():
            duration = sum(event.duration_ns for event in events)
            costs.append(Cost(label, backend, events, duration, duration / total))
        return sorted(costs, key=lambda cost: -cost.duration_ns)


def measure(run: Callable[[], object], profile: Profile) -> Timings:
    """Time a few runs, after one that warms the backends up."""
    run()
    runs: list[Sequence[ProfileEvent]] = []

    def run_profiled() -> None:
        profile.clear()
        run()
        runs.append(profile.events)

    time_runs(run_profiled, _SECONDS_TO_SPEND, most=_MOST_RUNS)
    # A fallback or a random number may have given some runs other steps than the last.
    alike = [own_times(events) for events in runs if _steps_of(events) == _steps_of(runs[-1])]
    events = [
        replace(calls[0], duration_ns=median_low(call.duration_ns for call in calls))
        for calls in zip(*alike, strict=True)
    ]
    return Timings(events, len(alike))


def _steps_of(events: Sequence[ProfileEvent]) -> list[tuple[str, str, str]]:
    return [(event.kind, event.name, event.backend) for event in events]


def format_duration(nanoseconds: int) -> str:
    return f"{nanoseconds / 1e6:,.{1 if nanoseconds >= 10_000_000 else 3}f} ms"


def _operator(event: ProfileEvent) -> str:
    if event.kind == "transfer":
        return f"({event.op} of a tensor)"
    if event.kind == "fallback":
        return "(falling back)"
    return "(layers compiled as one)" if len(event.layers) > 1 else event.op


def _step(event: ProfileEvent) -> str:
    if event.kind == "transfer":
        return f"{event.op} of {event.name}"
    if event.kind == "fallback":
        return f"fallback of {event.name}"
    if len(event.layers) > 1:
        return f"{len(event.layers):,} layers from {event.name}"
    return f"{event.name} ({event.op})"
