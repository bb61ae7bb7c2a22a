"""The child process: it loads the backend, and then serves one case after another."""

import logging
import pickle
import pkgutil
import sys
import traceback
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from onnx import defs

from armnn.backend import Backend
from armnn.backend.patterns import declared_patterns
from armnn.errors import ArmNNError, BackendUnavailableError, InvalidArgumentError, describe
from armnn.plugins.loader import LoadRecord, LoadStatus, load_dynamic_backends
from armnn.plugins.processes import Channel
from armnn.plugins.registry import BackendRegistry, backend_registry, operation_registry
from armnn.runtime.selection import create_backend, start_alone
from armnn.testing.examination import Examination
from armnn.testing.generation.graphs import DeclaredPattern
from armnn.testing.jobs import BackendUnderTest
from armnn.testing.mock import MockImportBackend
from armnn.testing.outcomes import Outcome
from armnn.workers.factory import move_into_reused_workers


@dataclass(frozen=True)
class BackendSummary:
    """What the child found when it loaded the backend."""

    records: list[LoadRecord] = field(default_factory=list)  # the entry points that bear the id
    operators: frozenset[str] | None = None  # if it can claim no others
    patterns: Sequence[DeclaredPattern] = ()
    bad_argument: str = ""  # the caller's mistake, and no fault of the backend
    unusable: str = ""
    details: str = ""


@dataclass(frozen=True)
class OutcomeIfKilled:
    """The outcome that holds if the child dies before it says more."""

    outcome: Outcome


def serve(channel: Channel) -> None:
    """Answer the parent's jobs until it sends None."""

    def send(message: object) -> None:
        channel.send(pickle.dumps(message))

    logging.getLogger("armnn").addHandler(logging.NullHandler())
    backend = pickle.loads(channel.receive())
    registry = backend_registry()
    send(_load(backend, registry))
    while (job := pickle.loads(channel.receive())) is not None:
        send(Examination(backend, registry, job, lambda each: send(OutcomeIfKilled(each))).run())


def _load(tested: BackendUnderTest, registry: BackendRegistry) -> BackendSummary:
    id, factory = tested.id, tested.pickled_factory
    is_elsewhere = tested.worker is not None and tested.worker.python is not None
    records = []
    try:
        if factory is not None:
            imported = _import_factory(factory)
            registry.deregister(id)  # its module may have registered it
            registry.register(id, imported)
        elif id == MockImportBackend.id:
            registry.register(id, MockImportBackend)
        elif id not in registry and not is_elsewhere:
            records = [r for r in load_dynamic_backends() if id in (r.backend_id, r.name)]
            _check_not_merely_named(id, records)
        if tested.worker and (is_elsewhere or id in registry):
            move_into_reused_workers(registry, id, tested.worker)
        backend = start_alone(id, registry, {id: tested.options})
        if create_backend(registry, id) is create_backend(registry, id):
            raise BackendUnavailableError(
                "Its factory returns the same object each time. Each network needs its own."
            )
    except InvalidArgumentError as error:
        return BackendSummary(records, bad_argument=str(error))
    except ArmNNError as error:
        details = "".join(traceback.format_exception(error)) if error.__cause__ else ""
        return BackendSummary(records, unusable=str(error), details=details)
    patterns = [
        DeclaredPattern(
            p._name, p._expression, p._constraints.dtypes, p._constraints.opsets, p._rtol
        )
        for p in declared_patterns(id)
    ]
    return BackendSummary(records, _operators_of(backend, patterns), patterns)


def _operators_of(backend: Backend, patterns: Sequence[DeclaredPattern]) -> frozenset[str] | None:
    """Return the operators of its kernels and patterns, if it can claim no others."""
    if type(backend).get_layer_support is not Backend.get_layer_support:
        return None
    names = {schema.name for schema in defs.get_all_schemas()}
    with_kernels = {name for name in names if operation_registry().contains(name, backend.id)}
    return frozenset(with_kernels | {call.op for p in patterns for call in p.expression.calls})


def _check_not_merely_named(id: str, records: list[LoadRecord]) -> None:
    loaded = [record for record in records if record.status is LoadStatus.LOADED]
    if loaded and all(record.backend_id != id for record in loaded):
        raise BackendUnavailableError(
            f"The entry point {id!r} gives the id {loaded[0].backend_id!r}. "
            "Make the entry point's name and the id the same."
        )


def _import_factory(pickled: bytes) -> Any:
    try:
        factory = pickle.loads(pickled)
        return pkgutil.resolve_name(factory) if isinstance(factory, str) else factory
    except Exception as error:
        raise InvalidArgumentError(
            f"Cases run in a child process, which cannot import the factory ({describe(error)}). "
            f"Define it at the top level of a module that {sys.executable} can import."
        ) from error
