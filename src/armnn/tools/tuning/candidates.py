"""What is tried, and what a try has shown."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from armnn.ir.plan import CORE, Exclusion, Request


class Candidate(NamedTuple):
    """The arguments for one way to run the model."""

    name: str
    request: Request
    is_low_precision: bool = False
    mendings: int = 0  # how often verification has moved layers, on the way to this one
    exclusions: tuple[Exclusion, ...] = ()

    @property
    def backend(self) -> str:
        return self.request.backends[0]

    def vary(self, change: str, **arguments: Any) -> "Candidate":
        name = f"{self.name}, {change}"
        return self._replace(name=name, request=self.request._replace(**arguments))


class PlacedLayer(NamedTuple):
    op: str
    backend: str


class Split(NamedTuple):
    """What compiling a candidate gave."""

    layers: Mapping[str, PlacedLayer]
    tuning_options: Mapping[str, Mapping[str, Sequence[Any]]]  # of each backend that has layers
    low_precision_options: Mapping[str, Mapping[str, Sequence[Any]]]
    compilers: frozenset[str]
    declining: frozenset[str]  # the backends that declined a layer


class StepTime(NamedTuple):
    backend: str
    layers: tuple[str, ...]
    seconds: float


@dataclass(frozen=True)
class Trial:
    """A row of the table of what was tried. The fields are the keys of the JSON output."""

    name: str
    backends: tuple[str, ...]
    trust: tuple[str, ...]
    options: Mapping[str, Mapping[str, Any]]
    layers: Mapping[str, int]  # how many each backend got
    milliseconds: float | None  # for all sample inputs together
    error: float | None  # relative to CpuRef's answer; None where no number says it
    reason: str | None  # why it lost; None for the winner


@dataclass(eq=False)
class Entry:
    """A candidate in the contest, with all that is known of it so far."""

    candidate: Candidate
    split: Split | None = None
    steps: Sequence[StepTime] = ()
    seconds: float | None = None
    error: float | None = None
    reason: str | None = None
    beaten_by: "Entry | None" = None
    has_failed: bool = False
    is_unplaced: bool = False  # a layer found no backend
    compile_limit: float | None = None  # the seconds within which it could not be compiled
    mended: Candidate | None = None  # if it is wrong: the same without the layers that are off

    @property
    def is_sound(self) -> bool:
        """Whether it ran, and nothing but the clock speaks against it."""
        return self.seconds is not None and not self.has_failed

    @property
    def layers(self) -> Mapping[str, PlacedLayer]:
        return self.split.layers if self.split else {}

    @property
    def layer_counts(self) -> dict[str, int]:
        return dict(Counter(p.backend for p in self.layers.values() if p.backend != CORE))

    @property
    def complexity(self) -> tuple[int, ...]:
        """Of two candidates that are as quick as each other, the one with less of this wins."""
        request = self.candidate.request
        return (
            self.candidate.is_low_precision,
            len(self.layer_counts),
            len(request.trust),
            sum(map(len, request.options.values())),
            len(self.steps),
        )

    def runs_like(self, other: "Entry") -> bool:
        ours, theirs = self.candidate.request, other.candidate.request
        compilers = self.split.compilers if self.split else frozenset()
        return (
            self.layers == other.layers
            # To other backends, trust means no more than getting more layers.
            and compilers.intersection(ours.trust) == compilers.intersection(theirs.trust)
            and all(ours.options.get(id) == theirs.options.get(id) for id in self.layer_counts)
        )

    def to_trial(self) -> Trial:
        name, request = self.candidate[:2]
        milliseconds = None if self.seconds is None else 1e3 * self.seconds
        arguments = request.backends, request.trust, dict(request.options)
        return Trial(name, *arguments, self.layer_counts, milliseconds, self.error, self.reason)


def with_offered_options(entry: Entry, is_low_precision: bool) -> Iterator[Candidate]:
    """Yield the candidate with one more option, for each value that one of its backends offers."""
    candidate, options, split = entry.candidate, entry.candidate.request.options, entry.split
    assert split
    offers = split.low_precision_options if is_low_precision else split.tuning_options
    for id, offered in offers.items():
        owner = f"{id}." * (id != candidate.backend)
        for key, values in offered.items():
            if key in options.get(id, {}):
                continue
            for value in values:
                own = {**options.get(id, {}), key: value}
                varied = candidate.vary(f"{owner}{key}={value}", options={**options, id: own})
                yield varied._replace(is_low_precision=is_low_precision or varied.is_low_precision)
