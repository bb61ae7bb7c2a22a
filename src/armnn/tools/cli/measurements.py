"""Times a model on each backend in turn, and compares their answers."""

import math
import time
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from armnn.compile.formats import load_model
from armnn.errors import ArmNNError, BackendUnavailableError, InvalidArgumentError
from armnn.plugins.registry import CPU_REF
from armnn.runtime.selection import list_backends, start_alone
from armnn.session import Session
from armnn.session.opening import is_caching
from armnn.tools.cli.made_up_inputs import Inputs
from armnn.tools.cli.model_options import ModelRequest
from armnn.tools.cli.progress import ProgressCallback
from armnn.tools.cli.terminal import with_notes
from armnn.tools.tuning.measuring import relative_error, time_runs, usual_tolerance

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
    error: float | None = None  # None where no number says it
    agrees: bool | None = None  # None if not compared


@dataclass(frozen=True)
class Survey:
    layers: int
    reference: str
    repeatable: bool
    tolerance: float
    measured: list[Measurement]  # fastest first
    skipped: dict[str, str]
    recommended: str


@dataclass(frozen=True)
class _Timed:
    measurement: Measurement
    layers_in_all: int
    first_outputs: list[Any]
    last_outputs: list[Any]


def survey_backends(
    request: ModelRequest,
    runs: int,
    seconds: float,
    tolerance: float | None,
    report: ProgressCallback,
) -> Survey:
    inputs = request.make_inputs(request.load_model())
    tolerance = usual_tolerance(request.graph) if tolerance is None else tolerance

    timed, skipped = [], {}
    backend_ids = _backends_to_try(request) + [AS_SAVED] * bool(request.saved)
    for done, backend_id in enumerate(backend_ids):
        report(f"Timing {backend_id}", done, len(backend_ids))
        try:
            timed.append(_try(backend_id, request, inputs, runs, seconds))
        except InvalidArgumentError:
            raise  # a mistyped id, an option or an input: the user's to mend
        except ArmNNError as error:
            skipped[backend_id] = with_notes(error)
    if not timed:
        reasons = (f"{id}: {why.rstrip('.')}." for id, why in skipped.items())
        raise ArmNNError(" ".join(["No backend runs the model.", *reasons]))

    reference = timed[0]
    repeatable = relative_error(reference.last_outputs, reference.first_outputs) <= tolerance
    for each in timed if repeatable else ():
        answers = (each.first_outputs, each.last_outputs)
        worst = max(relative_error(outputs, reference.first_outputs) for outputs in answers)
        each.measurement.error = worst if math.isfinite(worst) else None
        each.measurement.agrees = worst <= tolerance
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


def _backends_to_try(request: ModelRequest) -> list[str]:
    """Return CpuRef, so that it is the reference if it runs the model, and then the others."""
    listed = list_backends(request.flags.get("backends"), request.registry)
    ids = list(dict.fromkeys([CPU_REF, *listed]))
    request.check_named_backends(ids)
    return ids


def _open_session(backend_id: str, request: ModelRequest) -> Session:
    """Start afresh, so that the time includes reading the file."""
    if backend_id == AS_SAVED:
        return Session(request.path, registry=request.registry, strict=True)
    keywords = request.keywords_for([backend_id, CPU_REF])
    keywords.update(hints={}, strict=True)
    return Session(load_model(request.path) if request.saved else request.path, **keywords)


def _try(
    backend_id: str, request: ModelRequest, inputs: Inputs, runs: int, seconds: float
) -> _Timed:
    # Imports the engine, which a process does once, and fills the cache before the clock starts.
    if backend_id == AS_SAVED or is_caching(request.flags.get("cache")):
        _open_session(backend_id, request).close()
    else:
        start_alone(backend_id, request.registry, request.options)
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
        list(first_outputs.values()),
        list(last_outputs.values()),
    )
