"""Times a model on each backend in turn, and compares their answers."""

import math
import time
from dataclasses import dataclass
from functools import partial

import numpy as np

from armnn.compile.formats import load_model
from armnn.errors import ArmNNError, BackendUnavailableError, InvalidArgumentError
from armnn.plugins.registry import CPU_REF, BackendRegistry
from armnn.reference.comparison.noise import NoisyRuns, Values
from armnn.reference.comparison.outputs import compare_outputs
from armnn.reference.comparison.tolerance import Judge
from armnn.runtime.selection import list_backends, started_alone
from armnn.session import Session
from armnn.session.arguments import is_caching
from armnn.tools.cli.made_up_inputs import Inputs
from armnn.tools.cli.model_options import ModelRequest
from armnn.tools.cli.progress import ProgressCallback
from armnn.tools.cli.terminal import with_notes
from armnn.tools.tuning.measuring import relative_error, time_runs

AS_SAVED = "(as saved)"  # stands for a backend's id in the row of a saved network itself

_LEAST_RUNS = 3


@dataclass
class Measurement:
    """One backend with CpuRef behind it. The fields are the keys of the JSON output."""

    backend: str
    layers: int
    load_ms: float
    runs: int
    median_ms: float
    p10_ms: float
    p90_ms: float
    fallbacks: int  # how often another backend had to run one of its steps
    error: float | None = None  # None if shapes or NaNs differ, or if not compared
    agrees: bool | None = None  # None if not compared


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
    measurement: Measurement
    layers_in_all: int
    first_outputs: Values
    last_outputs: Values


def survey_backends(
    request: ModelRequest,
    runs: int,
    seconds: float,
    tolerance: float | None,
    report: ProgressCallback,
) -> Survey:
    inputs = request.make_inputs(request.load_model())

    timed, skipped = [], {}
    backend_ids = _backends_to_try(request) + [AS_SAVED] * bool(request.saved)
    for done, backend_id in enumerate(backend_ids):
        report(f"Timing {backend_id}", done, len(backend_ids))
        try:
            timed.append(_try(backend_id, request, inputs, runs, seconds))
        except InvalidArgumentError:
            raise  # a mistyped id, an option or an input: the user must fix it
        except ArmNNError as error:
            skipped[backend_id] = with_notes(error)
    if not timed:
        reasons = (f"{id}: {why.rstrip('.')}." for id, why in skipped.items())
        raise ArmNNError(" ".join(["No backend runs the model.", *reasons]))

    reference = timed[0]
    repeatable = _compare(timed, request, inputs, tolerance)
    measured = sorted((each.measurement for each in timed), key=lambda m: m.median_ms)
    best = next(
        (m.backend for m in measured if m.agrees is not False and m.backend != AS_SAVED), CPU_REF
    )
    return Survey(
        layers=reference.layers_in_all,
        reference=reference.measurement.backend,
        repeatable=repeatable,
        tolerance=tolerance,
        measured=measured,
        skipped=skipped,
        recommended=",".join(dict.fromkeys([best, CPU_REF])),
    )


def _compare(
    timed: list[_Timed], request: ModelRequest, inputs: Inputs, tolerance: float | None
) -> bool:
    """Note how each answer compares with the first one. Return `False` if that one is random."""
    expected = timed[0].first_outputs
    backends = list(dict.fromkeys([CPU_REF, timed[0].measurement.backend]))

    def load_reference(registry: BackendRegistry) -> Session:
        keywords = request.keywords_for(backends)
        keywords.update(hints={}, workers=None, cache=False, registry=registry, verify=False)
        return Session(request.load_model(), **keywords)

    judge = Judge.for_graph(request.graph, inputs.values())
    noisy = (
        None if AS_SAVED in backends else NoisyRuns(load_reference, request.pool.registry, inputs)
    )

    def error_of(outputs: Values) -> float:
        return relative_error([outputs[name] for name in expected], list(expected.values()))

    def agrees(outputs: Values, noisy: NoisyRuns | None) -> bool:
        if tolerance is not None:
            return error_of(outputs) <= tolerance
        return not compare_outputs(outputs, expected, judge, noisy).wrong

    if not agrees(timed[0].last_outputs, None):
        return False
    for each in timed:
        answers = (each.first_outputs, each.last_outputs)
        worst = max(map(error_of, answers))
        each.measurement.error = worst if math.isfinite(worst) else None
        each.measurement.agrees = all(agrees(outputs, noisy) for outputs in answers)
    return True


def _backends_to_try(request: ModelRequest) -> list[str]:
    """Return CpuRef, so that it is the reference if it runs the model, and then the others."""
    listed = list_backends(request.flags.get("backends"), request.pool, request.model_format)
    ids = list(dict.fromkeys([CPU_REF, *listed]))
    request.check_named_backends(ids)
    return ids


def _open_session(backend_id: str, request: ModelRequest) -> Session:
    """Start afresh, so that the time includes reading the file."""
    if backend_id == AS_SAVED:
        return Session(
            request.path, workers=request.flags.get("workers"), strict=True, verify=False
        )
    keywords = request.keywords_for([backend_id, CPU_REF])
    keywords.update(hints={}, strict=True, verify=False)
    return Session(load_model(request.path) if request.saved else request.path, **keywords)


def _try(
    backend_id: str, request: ModelRequest, inputs: Inputs, runs: int, seconds: float
) -> _Timed:
    # Imports the engine, which a process does once, and fills the cache before the clock starts.
    if backend_id == AS_SAVED or is_caching(request.flags.get("cache")):
        _open_session(backend_id, request).close()
    else:
        with started_alone(backend_id, request.pool, request.options):
            pass
    start = time.perf_counter()
    session = _open_session(backend_id, request)
    load_ms = 1e3 * (time.perf_counter() - start)
    with session:
        layers = sum(backend_id in (placed.backend, AS_SAVED) for placed in session.placement)
        if not layers and backend_id not in (CPU_REF, AS_SAVED):
            raise BackendUnavailableError("it takes no layer of this model")
        with inputs.advising_on_errors():
            first_outputs = session.run(inputs)  # not timed: it warms caches and takes memory
            latencies, last_outputs = time_runs(
                partial(session.run, inputs), seconds, least=_LEAST_RUNS, most=runs
            )
    p10, median, p90 = (1e3 * np.percentile(latencies, [10, 50, 90])).tolist()
    fallbacks = sum(fallback.count for fallback in session.fallbacks)
    return _Timed(
        Measurement(backend_id, layers, load_ms, len(latencies), median, p10, p90, fallbacks),
        len(session.placement),
        first_outputs,
        last_outputs,
    )
