"""The ways to run a model that `tune` and `bench` try, and what a try has shown."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from armnn.ir.graph import TensorInfo
from armnn.ir.graph.tensor import open_dimensions
from armnn.ir.plan import CORE, Exclusion, Request
from armnn.plugins.registry import CPU_REF

FIXED_SHAPES = "fixed shapes"


class Candidate(NamedTuple):
    """The arguments for one way to run the model."""

    name: str
    request: Request
    is_low_precision: bool = False
    is_mix: bool = False  # whether it was put together from several candidates
    may_win: bool = True  # False if it is timed only for comparison
    corrections: int = 0  # how often verification has moved layers, on the way to this one
    exclusions: tuple[Exclusion, ...] = ()

    @property
    def backend(self) -> str:
        return self.request.backends[0]

    def vary(self, change: str, **arguments: Any) -> "Candidate":
        name = f"{self.name}, {change}"
        return self._replace(name=name, request=self.request._replace(**arguments))

    def with_fixed_shapes(self, sizes: Mapping[str, int]) -> "Candidate":
        return self.vary(FIXED_SHAPES, dims={**self.request.dims, **sizes})

    def backed_by(self, others: Iterable[str], given: Request) -> "Candidate":
        """List these backends behind its own, with the options and trust that the user gave."""
        backends = tuple(dict.fromkeys((*self.request.backends, *others)))
        options = {id: each for id, each in given.options.items() if id in backends}
        request = self.request._replace(
            backends=backends,
            options={**options, **self.request.options},
            trust=tuple(id for id in backends if id in given.trust),
        )
        return self._replace(request=request)


def alone(backend_id: str, given: Request) -> Candidate:
    """Return the backend by itself. If `CpuRef` is listed, it gets what the backend declines."""
    candidate = Candidate(backend_id, given._replace(backends=(backend_id,), options={}, hints={}))
    return candidate.backed_by({CPU_REF}.intersection(given.backends), given)


def in_front(first: Candidate, base: Candidate) -> Candidate:
    """Give the first candidate's backend all that it takes, and the base the rest."""
    backends = tuple(dict.fromkeys((first.backend, *base.request.backends)))
    return join(f"{first.name} before {base.name}", base, [first], backends=backends)


def join(name: str, base: Candidate, others: Sequence[Candidate], **arguments: Any) -> Candidate:
    """Return the base with these arguments, and each other backend with its own settings."""
    request, exclusions = base.request._replace(**arguments), [*base.exclusions]
    for other in others:
        id, own = other.backend, other.request
        request = request._replace(
            trust=tuple(sorted({*request.trust, *{id}.intersection(own.trust)})),
            options={**({id: own.options[id]} if id in own.options else {}), **request.options},
            dims={**own.dims, **request.dims},
        )
        exclusions += [each for each in other.exclusions if each.backend == id]
    is_low_precision = any(each.is_low_precision for each in (base, *others))
    return Candidate(name, request, is_low_precision, is_mix=True, exclusions=tuple(exclusions))


def common_sizes(
    inputs: Iterable[TensorInfo], samples: Sequence[Mapping[str, Any]]
) -> dict[str, int]:
    """Return the size of each open dimension of the inputs on which all samples agree."""
    seen = defaultdict(set)
    for tensor in (each for each in inputs if each.kind == "tensor"):
        for sample in samples:
            for axis, symbol in open_dimensions(tensor).items():
                seen[symbol].update(sample[tensor.name].shape[axis : axis + 1])
    return {symbol: sizes.pop() for symbol, sizes in seen.items() if len(sizes) == 1}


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
    """A candidate, with all that is known of it so far."""

    candidate: Candidate
    split: Split | None = None
    steps: Sequence[StepTime] = ()
    seconds: float | None = None
    answers: Sequence[Mapping[str, Any]] | None = None  # kept until there is a reference
    error: float | None = None
    reason: str | None = None
    beaten_by: "Entry | None" = None
    has_failed: bool = False
    is_unplaced: bool = False  # a layer found no backend
    compile_limit: float | None = None  # the seconds within which it could not be compiled
    corrected: Candidate | None = None  # if it is wrong: the same with the wrong layers moved

    @property
    def is_working(self) -> bool:
        """Whether the candidate ran, and has neither failed nor been found wrong."""
        return self.seconds is not None and not self.has_failed

    @property
    def layers(self) -> Mapping[str, PlacedLayer]:
        return self.split.layers if self.split else {}

    @property
    def layer_counts(self) -> dict[str, int]:
        return dict(Counter(p.backend for p in self.layers.values() if p.backend != CORE))

    @property
    def complexity(self) -> tuple[int, ...]:
        """Of two equally fast candidates, the one with the lower complexity wins."""
        request = self.candidate.request
        return (
            self.candidate.is_low_precision,
            len(request.dims),
            len(self.layer_counts),
            sum(map(len, request.options.values())),
            len(self.steps),
        )

    def runs_like(self, other: "Entry") -> bool:
        ours, theirs = self.candidate.request, other.candidate.request
        compilers = self.split.compilers if self.split else frozenset()
        return (
            self.layers == other.layers
            # To a backend that compiles nothing, fixed shapes mean no more than getting layers.
            and (ours.dims == theirs.dims or not compilers)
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
