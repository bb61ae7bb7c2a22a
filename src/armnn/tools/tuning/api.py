"""`tune`: from a model and sample inputs to the fastest network that is verified right."""

import logging
import math
import os
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import Any

from armnn.compile.formats import Model, ModelSource, load_model
from armnn.compile.formats.model import description_of
from armnn.compile.optimizer.folding import shaped_graph_of
from armnn.compile.optimizer.planning import cut_to
from armnn.errors import (
    BackendUnavailableError,
    ExecutionError,
    InvalidArgumentError,
    UnsupportedLayerError,
)
from armnn.ir.graph import Graph
from armnn.ir.graph.structure import with_inner_nodes
from armnn.ir.plan import Request
from armnn.ir.plan.file import read_plan
from armnn.plugins.loader.guard import GuardedFactory
from armnn.plugins.registry import CPU_REF, BackendRegistry
from armnn.plugins.registry.fingerprint import backend_fingerprint
from armnn.plugins.signals import passing_signal_errors
from armnn.runtime import BackendPool, ListedBackends
from armnn.runtime.inputs import InputReader
from armnn.session import OptimizedNetwork
from armnn.session.arguments import Arguments, Environment
from armnn.tools.tuning.candidates import Entry, Trial, alone, common_sizes
from armnn.tools.tuning.contest import OUT_OF_TIME, Contest
from armnn.tools.tuning.runner import Runners
from armnn.tools.tuning.search import Search
from armnn.tools.tuning.service import Task
from armnn.verification.referee import is_random
from armnn.workers import WorkersArgument

_log = logging.getLogger("armnn")

Samples = Mapping[str, Any] | Iterable[Mapping[str, Any]]


@dataclass(frozen=True)
class Tuning:
    """What `tune` found."""

    network: OptimizedNetwork
    """The fastest network whose answers are right. Save it, or give it to a `Session`."""
    trials: tuple[Trial, ...]
    """What was tried: the winner, and then the others, the fastest first."""
    seconds: float
    """How long the tuning took."""


@passing_signal_errors()
def tune(
    model: ModelSource,
    inputs: Samples,
    backends: str | Iterable[str] | None = None,
    *,
    seconds: float = 60,
    tolerance: float | None = None,
    registry: BackendRegistry | None = None,
    options: Mapping[str, Mapping[str, Any]] | None = None,
    dims: Mapping[str, int] | None = None,
    outputs: Iterable[str] | None = None,
    workers: WorkersArgument = None,
    progress: Callable[[str], object] | None = None,
    trust: bool | Iterable[str] | None = None,
    fix_shapes: bool = False,
) -> Tuning:
    """Find the fastest way to run a model whose answers to these inputs are verified right.

    Each candidate runs in a child process. For the other arguments see `Session`.

    Args:
        inputs: What `Session.run` takes, or a list of such samples, whose total time counts.
        backends: Those that may be used, in any order. By default as for `Session`.
        seconds: The time budget.
        tolerance: Allows lower precision, up to this relative error in each output.
        options: These are kept as they are, and others that a backend offers are tried.
        progress: Is called with a line of text whenever something new begins.
        trust: The backends that run without their guards. They are verified like any other.
        fix_shapes: Lets a network win that takes only the sizes on which all samples agree.
    """
    start = time.monotonic()
    if not (isinstance(seconds, Real) and 0 < seconds < math.inf):
        raise InvalidArgumentError(f"seconds is a number above 0, not {seconds!r}")
    if tolerance is not None and not (isinstance(tolerance, Real) and tolerance >= 0):
        raise InvalidArgumentError(f"tolerance is a number of 0 or more, not {tolerance!r}")
    arguments = Arguments.read(backends, options=options, dims=dims, outputs=outputs, trust=trust)
    environment = Environment.read(registry, workers)
    pool = environment.create_pool()
    loaded = load_model(model)
    request = arguments.to_request(pool, False, model_format=loaded.format)
    request = _without_unknown_backends(request, pool)
    graph = shaped_graph_of(loaded, request.dims)
    graph = graph if request.outputs is None else cut_to(graph, request.outputs)
    is_file = isinstance(model, str | os.PathLike) and Path(model).is_file()
    task = Task(
        Path(model).absolute() if is_file else loaded,
        _read_samples(inputs, loaded, graph),
        environment.workers or {},
        _installed_backends(pool.registry, {CPU_REF, *request.backends}),
    )
    ranked = sorted(request.backends, key=lambda id: -pool.get_priority(id))
    layers = {node.name for node in with_inner_nodes(graph.nodes)}
    is_repeatable = not any(is_random(node, graph) for node in graph.nodes)
    sizes = common_sizes(graph.inputs, task.samples)
    with closing(Runners(task, loaded, pool.registry)) as runners:
        runners.start_ahead(alone(ranked[0], request).request, 2)
        contest = Contest(runners, start, seconds, tolerance, is_repeatable, progress or bool)
        Search(contest, request, ranked, layers, sizes, fix_shapes, tolerance is not None).run()
    if (winner := contest.winner) is None:
        raise _error_without_winner(contest.entries)
    plan = read_plan(winner.saved)
    description = plan.description._replace(origin=description_of(loaded).origin)
    network = OptimizedNetwork(plan._replace(description=description), environment)
    winner.entry.reason = None  # it may have lost to a candidate that failed later
    for warning in (*winner.warnings, *_budget_warnings(contest.entries)):
        _log.warning("%s", warning)
    losers = (entry for entry in contest.entries if entry is not winner.entry)
    entries = [winner.entry, *sorted(losers, key=lambda entry: entry.seconds or math.inf)]
    return Tuning(network, tuple(e.to_trial() for e in entries), time.monotonic() - start)


def _without_unknown_backends(request: Request, pool: BackendPool) -> Request:
    """Warn of unknown backends as a session does, without calling any factory in this process."""
    known = tuple(id for id in request.backends if id in pool)
    for id in request.backends:
        if id not in known:
            try:
                ListedBackends(request, pool).start(id)
            except BackendUnavailableError as error:
                if not known:
                    raise
                _log.warning("%s It is skipped.", error)
    return request._replace(backends=known)


def _read_samples(inputs: Samples, model: Model, graph: Graph) -> list[dict[str, Any]]:
    samples = list(inputs) if isinstance(inputs, Iterable) else [inputs]
    if isinstance(inputs, Mapping | str):
        samples = [inputs]
    if not samples:
        raise InvalidArgumentError("inputs is empty. Give at least one sample.")
    reader, names = InputReader(graph.inputs, optional=model.inputs), [t.name for t in graph.inputs]
    return [dict(zip(names, reader.read(each), strict=True)) for each in samples]  # type: ignore[arg-type]


def _installed_backends(registry: BackendRegistry, ids: set[str]) -> dict[str, str | None]:
    """Return the distribution of each backend that a new interpreter would get just as it is."""
    customized = {*registry.get_allocators(), *registry.get_memory_optimizer_strategies()}
    factories = {id: registry.get_factory(id) for id in ids - customized if id in registry}
    return {
        id: factory.candidate.distribution if isinstance(factory, GuardedFactory) else None
        for id, factory in factories.items()
        if backend_fingerprint(registry, id)
    }


def _error_without_winner(entries: Sequence[Entry]) -> Exception:
    reasons = " ".join(f"{entry.candidate.name}: {entry.reason}." for entry in entries)
    if {entry.is_unplaced for entry in entries if entry.candidate.may_win} == {True}:
        return UnsupportedLayerError(f"No candidate runs the model. {reasons}")
    advice = " Give it more seconds." * bool(_budget_warnings(entries))
    return ExecutionError(f"No candidate was verified right. {reasons}{advice}")


def _budget_warnings(entries: Sequence[Entry]) -> list[str]:
    late = [entry.candidate.name for entry in entries if OUT_OF_TIME in (entry.reason or "")]
    return [f"The budget ran out before these were judged: {'; '.join(late)}."] * bool(late)
