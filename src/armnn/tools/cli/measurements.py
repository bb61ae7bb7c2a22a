"""Times a model on each candidate in turn, and checks their answers, for `armnn bench`."""

import math
import time
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from armnn.compile.formats import load_model
from armnn.compile.planner import Planner
from armnn.errors import (
    ArmNNError,
    BackendUnavailableError,
    InvalidArgumentError,
    UnsupportedLayerError,
)
from armnn.ir.plan import CORE, Plan, Request
from armnn.plugins.registry import CPU_REF, BackendRegistry
from armnn.reference.comparison.noise import NoisyRuns
from armnn.reference.comparison.outputs import compare_outputs
from armnn.reference.comparison.tolerance import Judge
from armnn.runtime.selection import list_backends, started_alone
from armnn.session import Session
from armnn.session.api import InspectedSession
from armnn.session.arguments import Arguments, is_caching
from armnn.session.opening import Opening, StoredPlan
from armnn.tools.cli.model_options import ModelRequest
from armnn.tools.cli.progress import ProgressCallback
from armnn.tools.cli.terminal import with_notes
from armnn.tools.timing import time_runs
from armnn.tools.tuning.candidates import Candidate, alone, common_sizes, in_front
from armnn.tools.tuning.verifying import Values, relative_error, verify
from armnn.verification.ledger import Ledger

AS_SAVED = "(as saved)"  # the name of the row of a saved network itself

_LEAST_RUNS = 3


@dataclass
class Measurement:
    """One candidate's row. The fields are the keys of the JSON output."""

    backend: str  # the candidate's name, which for a backend by itself is its id
    backends: tuple[str, ...]
    dims: dict[str, int]
    layers: int  # on the first of `backends`
    load_ms: float
    runs: int
    median_ms: float
    p10_ms: float
    p90_ms: float
    fallbacks: int  # how often another backend had to run one of its steps
    error: float | None = None  # None if shapes or NaNs differ, or if not compared
    agrees: bool | None = None  # None if not compared
    fault: str | None = None  # the first wrong layer, if the check found one


@dataclass(frozen=True)
class Survey:
    layers: int
    reference: str
    repeatable: bool
    tolerance: float | None  # the relative error that the user allows
    measured: list[Measurement]  # fastest first
    skipped: dict[str, str]
    recommended: str


@dataclass(frozen=True)
class _Timed:
    candidate: Candidate
    measurement: Measurement
    plan: Plan
    first_outputs: Values
    last_outputs: Values

    @property
    def places(self) -> dict[str, str]:
        return {each.layer: each.backend for each in self.plan.placement if each.backend != CORE}


class Surveyor:
    """Tries each backend alone, with fixed shapes and in front of another, as `tune` does."""

    def __init__(
        self, request: ModelRequest, runs: int, seconds: float, report: ProgressCallback
    ) -> None:
        self._request, self._runs, self._seconds, self._report = request, runs, seconds, report
        self._inputs = request.make_inputs(request.load_model())
        listed = list_backends(request.flags.get("backends"), request.pool, request.model_format)
        ids = list(dict.fromkeys([CPU_REF, *listed]))  # the first that runs is the reference
        request.check_named_backends(ids)
        keywords = request.keywords_for(ids)
        arguments = {name: keywords[name] for name in Arguments._fields if name in keywords}
        self._given: Request = Arguments.read(**arguments).to_request(request.pool, strict=True)
        self._timed: list[_Timed] = []
        self._skipped: dict[str, str] = {}
        self._begun, self._planned = 0, len(ids) + bool(request.saved)

    def survey(self, tolerance: float | None) -> Survey:
        given = self._given
        for id in given.backends:
            self._try(alone(id, given))
        if self._request.saved:
            self._try(Candidate(AS_SAVED, self._request.saved.request, may_win=False))
        if not self._timed:
            reasons = (f"{id}: {why.rstrip('.')}." for id, why in self._skipped.items())
            raise ArmNNError(" ".join(["No backend runs the model.", *reasons]))
        reference, by_themselves = self._timed[0], list(self._timed)
        self._try_fixed_shapes()
        is_repeatable = self._agree(reference.last_outputs, reference.first_outputs, tolerance)
        for each in self._timed if is_repeatable else ():
            self._judge(each, tolerance)
        for each in self._try_splits(by_themselves):
            if is_repeatable:
                self._judge(each, tolerance)
        best = next(iter(self._eligible(self._timed)), None)
        return Survey(
            layers=len(reference.plan.placement),
            reference=reference.candidate.name,
            repeatable=is_repeatable,
            tolerance=tolerance,
            measured=sorted((each.measurement for each in self._timed), key=lambda m: m.median_ms),
            skipped=self._skipped,
            recommended=",".join(best.candidate.request.backends if best else [CPU_REF]),
        )

    @cached_property
    def _usable(self) -> list[str]:
        usable, request = [], self._request
        for id in self._given.backends:
            with (
                suppress(BackendUnavailableError),
                started_alone(id, request.pool, request.options),
            ):
                usable.append(id)
        return usable

    def _eligible(self, timed: list[_Timed]) -> list[_Timed]:
        """Return those that can be recommended, the fastest first."""
        right = (t for t in timed if t.candidate.may_win and t.measurement.agrees is not False)
        return sorted(right, key=lambda each: each.measurement.median_ms)

    def _try_fixed_shapes(self) -> None:
        sizes = common_sizes(self._request.graph.inputs, [self._inputs])
        timed = {each.candidate.name: each for each in self._timed}
        for id in self._given.backends[1:] if sizes else ():
            plan = timed[id].plan if id in timed else None
            if not plan or plan.targets[id] or any(id in p.declined for p in plan.placement):
                candidate = timed[id].candidate if plan else alone(id, self._given)
                self._try(candidate.with_fixed_shapes(sizes)._replace(may_win=False), is_extra=True)

    def _try_splits(self, by_themselves: list[_Timed]) -> list[_Timed]:
        """Put each backend that runs only some layers in front of the fastest of the others."""
        count = len(self._timed)
        eligible = [t for t in self._eligible(by_themselves) if t.candidate.backend != CPU_REF]
        for first in eligible:
            base = next((each for each in eligible if each is not first), None)
            if base and len(set(first.places.values())) > 1:
                self._try(in_front(first.candidate, base.candidate), is_extra=True)
        return self._timed[count:]

    def _try(self, candidate: Candidate, is_extra: bool = False) -> None:
        """An extra candidate gets a row only if it differs from the others."""
        self._planned += is_extra
        self._report(f"Timing {candidate.name}", self._begun, self._planned)
        self._begun += 1
        try:
            try:
                self._time(candidate, is_extra)
            except UnsupportedLayerError:
                widened = candidate.backed_by(self._usable, self._given)
                if candidate.name == AS_SAVED or widened.request == candidate.request:
                    raise
                self._time(widened, is_extra)
        except ArmNNError as error:
            if isinstance(error, InvalidArgumentError) and not is_extra:
                raise  # a mistyped id, an option or an input: the user must fix it
            if with_notes(error) != self._skipped.get(candidate.backend):
                self._skipped[candidate.name] = with_notes(error)

    def _open(self, candidate: Candidate) -> InspectedSession:
        """Start from the file, so that the time includes reading it."""
        request = self._request
        keywords: dict[str, Any] = {
            "workers": request.flags.get("workers"),
            "verify": False,
            "strict": True,
        }
        if candidate.name == AS_SAVED:
            return InspectedSession(request.path, **keywords)
        keywords |= {name: getattr(candidate.request, name) for name in Arguments._fields}
        model = load_model(request.path) if request.saved else request.path
        return InspectedSession(model, cache=request.flags.get("cache"), **keywords)

    def _time(self, candidate: Candidate, is_extra: bool) -> None:
        request, id, is_saved = self._request, candidate.backend, candidate.name == AS_SAVED
        # Import the engine and fill the cache before the clock starts.
        if not is_saved:
            with started_alone(id, request.pool, request.options):
                pass
        if is_saved or is_caching(request.flags.get("cache")):
            self._open(candidate).close()
        start = time.perf_counter()
        with self._open(candidate) as session:
            load_ms, plan = 1e3 * (time.perf_counter() - start), session.plan
            layers = sum(is_saved or placed.backend == id for placed in plan.placement)
            if not layers and plan.placement and not is_saved:
                raise ArmNNError("it takes no layer of this model")
            if is_extra and any(_runs_alike(plan, each.plan) for each in self._timed):
                return
            run = partial(session.run, self._inputs)
            with self._inputs.advising_on_errors():
                first_outputs = run()  # not timed: it warms caches and takes memory
                latencies, last_outputs = time_runs(
                    run, self._seconds, least=_LEAST_RUNS, most=self._runs
                )
        p10, median, p90 = (1e3 * np.percentile(latencies, [10, 50, 90])).tolist()
        measurement = Measurement(
            backend=candidate.name,
            backends=candidate.request.backends,
            dims=dict(candidate.request.dims),
            layers=layers,
            load_ms=load_ms,
            runs=len(latencies),
            median_ms=median,
            p10_ms=p10,
            p90_ms=p90,
            fallbacks=sum(fallback.count for fallback in session.fallbacks),
        )
        self._timed.append(_Timed(candidate, measurement, plan, first_outputs, last_outputs))

    def _judge(self, timed: _Timed, tolerance: float | None) -> None:
        """Note the candidate's error, and whether its answers are right."""
        reference, measurement = self._timed[0], timed.measurement
        expected, answers = reference.first_outputs, (timed.first_outputs, timed.last_outputs)
        worst = max(_error_of(outputs, expected) for outputs in answers)
        measurement.error = worst if math.isfinite(worst) else None
        if tolerance is not None or timed is reference:
            measurement.agrees = timed is reference or worst <= (tolerance or 0)
            return
        self._report(f"Verifying {measurement.backend}", self._begun, self._planned)
        stored = StoredPlan(timed.plan, measurement.backend, has_named_backends=True)
        planner = Planner(self._request.pool, strict=True)
        bound = Opening(planner=planner, request=timed.plan.request, stored=stored).find_plan()
        known = [expected] if set(reference.places.values()) == {CPU_REF} else None
        try:
            moves, unchecked = verify(bound, [self._inputs], known, Ledger())
        except ArmNNError as error:
            measurement.agrees, measurement.fault = False, with_notes(error)
            return
        measurement.fault = moves[0].reason if moves else None
        measurement.agrees = not moves and self._agree(*answers, None)
        if measurement.agrees and unchecked:  # only the whole answers can be compared
            noisy = NoisyRuns(self._load_reference, self._request.pool.registry, self._inputs)
            measurement.agrees = self._agree(timed.first_outputs, expected, None, noisy)

    def _agree(
        self,
        outputs: Values,
        expected: Values,
        tolerance: float | None,
        noisy: NoisyRuns | None = None,
    ) -> bool:
        if tolerance is not None:
            return _error_of(outputs, expected) <= tolerance
        judge = Judge.for_graph(self._request.graph, self._inputs.values())
        return not compare_outputs(outputs, expected, judge, noisy).wrong

    def _load_reference(self, registry: BackendRegistry) -> Session:
        listed = dict.fromkeys([CPU_REF, *self._timed[0].candidate.request.backends])
        keywords = self._request.keywords_for(list(listed))
        keywords.update(hints={}, workers=None, cache=False, registry=registry, verify=False)
        return Session(self._request.load_model(), **keywords)


def _runs_alike(plan: Plan, other: Plan) -> bool:
    """To a backend that compiles nothing, fixed shapes mean no more than getting layers."""
    compiles = any(plan.targets[id] for id in plan.busy_backends)
    ours, theirs = ({p.layer: p.backend for p in each.placement} for each in (plan, other))
    return ours == theirs and (plan.request.dims == other.request.dims or not compiles)


def _error_of(outputs: Values, expected: Values) -> float:
    return relative_error([outputs[name] for name in expected], list(expected.values()))
