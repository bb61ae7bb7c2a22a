"""Times a model on each backend in turn, and compares their answers."""

import math
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from armnn.cli.made_up_inputs import Inputs
from armnn.cli.model_options import ModelRequest
from armnn.cli.progress import ProgressCallback
from armnn.cli.terminal import with_notes
from armnn.errors import ArmNNError, BackendUnavailableError, InvalidArgumentError
from armnn.formats import load_model
from armnn.graph import Graph
from armnn.graph.structure import with_inner_nodes
from armnn.registry import CPU_REF
from armnn.runtime.selection import list_backends, start_alone
from armnn.session import Session
from armnn.session.opening import is_caching
from armnn.verification.tolerance import is_float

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
class _Trial:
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
    tolerance = _usual_tolerance(request.graph) if tolerance is None else tolerance

    trials, skipped = [], {}
    backend_ids = _backends_to_try(request) + [AS_SAVED] * bool(request.saved)
    for done, backend_id in enumerate(backend_ids):
        report(f"Timing {backend_id}", done, len(backend_ids))
        try:
            trials.append(_try(backend_id, request, inputs, runs, seconds))
        except InvalidArgumentError:
            raise  # a mistyped id, an option or an input: the user's to mend
        except ArmNNError as error:
            skipped[backend_id] = with_notes(error)
    if not trials:
        reasons = (f"{id}: {why.rstrip('.')}." for id, why in skipped.items())
        raise ArmNNError(" ".join(["No backend runs the model.", *reasons]))

    reference = trials[0]
    repeatable = relative_error(reference.last_outputs, reference.first_outputs) <= tolerance
    for trial in trials if repeatable else ():
        answers = (trial.first_outputs, trial.last_outputs)
        worst = max(relative_error(outputs, reference.first_outputs) for outputs in answers)
        trial.measurement.error = worst if math.isfinite(worst) else None
        trial.measurement.agrees = worst <= tolerance
    measured = sorted((trial.measurement for trial in trials), key=lambda m: m.median_ms)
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
) -> _Trial:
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
            latencies, last_outputs = _time_runs(session, inputs, runs, seconds)
    p10, median, p90 = np.percentile(latencies, [10, 50, 90]).tolist()
    fallbacks = sum(fallback.count for fallback in session.fallbacks)
    return _Trial(
        Measurement(backend_id, layers, load_ms, len(latencies), median, p10, p90, fallbacks),
        len(session.placement),
        list(first_outputs.values()),
        list(last_outputs.values()),
    )


def _time_runs(
    session: Session, inputs: Mapping[str, Any], runs: int, seconds: float
) -> tuple[list[float], dict[str, Any]]:
    latencies = []
    deadline = time.perf_counter() + seconds
    while True:
        start = time.perf_counter()
        outputs = session.run(inputs)
        end = time.perf_counter()
        latencies.append(1e3 * (end - start))
        if len(latencies) == runs or (len(latencies) >= _LEAST_RUNS and end > deadline):
            return latencies, outputs


def _usual_tolerance(graph: Graph) -> float:
    """Return how far two right answers may lie apart, by the coarsest rounding in the model."""
    nodes = list(with_inner_nodes(graph.nodes))
    # A last-digit difference moves a value by a whole step, and later layers add more of those.
    if any(node.op.startswith(("Quantize", "DynamicQuantize", "QLinear")) for node in nodes):
        return 0.2
    dtypes = {t.dtype for node in nodes for t in node.outputs if t and t.dtype is not None}
    return 0.02 if any(is_float(dtype) and dtype.itemsize < 4 for dtype in dtypes) else 0.001


def relative_error(actual: Any, expected: Any) -> float:
    """Return the worst output's error: relative L2 for floats, else the share that differs."""
    if isinstance(expected, dict) and isinstance(actual, dict) and actual.keys() == expected.keys():
        actual, expected = (np.array([d[key] for key in expected]) for d in (actual, expected))
    if isinstance(expected, list) and isinstance(actual, list) and len(actual) == len(expected):
        return max(map(relative_error, actual, expected), default=0.0)
    if not (isinstance(expected, np.ndarray) and isinstance(actual, np.ndarray)):
        return 0.0 if actual is expected else math.inf
    if actual.shape != expected.shape:
        return math.inf
    if not (is_float(expected.dtype) or expected.dtype.kind == "c"):
        return float(np.count_nonzero(actual != expected) / max(expected.size, 1))
    wide = np.complex128 if expected.dtype.kind == "c" else np.float64
    got, wanted = actual.astype(wide), expected.astype(wide)
    finite = np.isfinite(wanted) & np.isfinite(got)
    if not np.array_equal(got[~finite], wanted[~finite], equal_nan=True):
        return math.inf
    distance = float(np.linalg.norm(got[finite] - wanted[finite]))
    return distance / (float(np.linalg.norm(wanted[finite])) or 1.0)
