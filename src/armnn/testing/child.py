"""The kit's child process, which loads the backend and then runs one case after another."""

import logging
import os
import pickle
import pkgutil
import sys
import traceback
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from onnx import defs

from armnn.backend import Backend
from armnn.backend.patterns import DeclaredPattern, declaration_of, declared_patterns
from armnn.errors import ArmNNError, BackendUnavailableError, InvalidArgumentError, describe
from armnn.plugins.loader import LoadRecord, LoadStatus, load_dynamic_backends
from armnn.plugins.loader.guard import GuardedFactory
from armnn.plugins.processes.service import Service
from armnn.plugins.registry import BackendRegistry, backend_registry, operation_registry
from armnn.plugins.registry.backends import replace_factory
from armnn.runtime import BackendPool
from armnn.runtime.devices import check_device
from armnn.runtime.option_text import read_options
from armnn.runtime.pool import create_backend
from armnn.runtime.selection import started_alone
from armnn.testing.examination import Examination
from armnn.testing.jobs import BackendUnderTest, Job
from armnn.testing.mock import MockImportBackend
from armnn.testing.outcomes import Outcome
from armnn.workers import Worker
from armnn.workers.pool import WorkerPool

_until_exit = ExitStack()


@dataclass(frozen=True)
class BackendSummary:
    """What the child found when it loaded the backend."""

    records: list[LoadRecord] = field(default_factory=list)  # the entry points that have the id
    operators: frozenset[str] | None = None  # if the backend can claim no others
    patterns: Sequence[DeclaredPattern] = ()
    bad_argument: str = ""  # the caller's mistake, and no fault of the backend
    unusable: str = ""
    details: str = ""


class CaseService(Service):
    """The host calls `load` once, and then `run` for each case."""

    def load(self, backend: BackendUnderTest) -> BackendSummary:
        logging.getLogger("armnn").addHandler(logging.NullHandler())
        self._backend = backend
        return load_backend(backend, backend_registry(), _until_exit)

    def run(self, job: Job) -> Outcome:
        """Each report of progress is the outcome that holds if the child dies after it."""
        return Examination(self._backend, backend_registry(), job, self.report_progress).run()


def load_backend(
    tested: BackendUnderTest, registry: BackendRegistry, resources: ExitStack
) -> BackendSummary:
    """Put the backend into the registry, and give `tested.options` their types."""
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
        elif not is_elsewhere and (id not in registry or _is_installed(id, registry)):
            records = [r for r in load_dynamic_backends(registry) if id in (r.backend_id, r.name)]
            _check_entry_point_gives_its_name(id, records)
        if tested.worker and (is_elsewhere or id in registry):
            _move_into_reused_workers(registry, id, tested.worker, resources)
        tested.options.update(read_options(id, tested.options, BackendPool(registry)))
        with started_alone(id, BackendPool(registry), {id: tested.options}) as backend:
            check_device(backend)
        if create_backend(registry, id) is create_backend(registry, id):
            raise BackendUnavailableError(
                "Its factory returns the same object each time. Each network needs its own."
            )
    except InvalidArgumentError as error:
        return BackendSummary(records, bad_argument=str(error))
    except ArmNNError as error:
        details = "".join(traceback.format_exception(error)) if error.__cause__ else ""
        return BackendSummary(records, unusable=str(error), details=details)
    patterns = list(map(declaration_of, declared_patterns(id)))
    return BackendSummary(records, _operators_of(backend, patterns), patterns)


def _is_installed(id: str, registry: BackendRegistry) -> bool:
    return isinstance(registry.get_factory(id), GuardedFactory)


def _move_into_reused_workers(
    registry: BackendRegistry, backend_id: str, worker: Worker, resources: ExitStack
) -> None:
    """Thousands of networks cannot each wait for a new process, so they share one pool."""
    pool = WorkerPool(registry.copy(), {backend_id: worker})
    resources.enter_context(pool.reusing())
    replace_factory(registry, backend_id, partial(pool.create, backend_id))
    os.environ.pop("ARMNN_WORKERS", None)


def _operators_of(backend: Backend, patterns: Sequence[DeclaredPattern]) -> frozenset[str] | None:
    """Return the operators of its kernels and patterns, if it can claim no others."""
    if type(backend).get_layer_support is not Backend.get_layer_support:
        return None
    names = {schema.name for schema in defs.get_all_schemas()}
    with_kernels = {name for name in names if operation_registry().contains(name, backend.id)}
    return frozenset(with_kernels | {call.op for p in patterns for call in p.expression.calls})


def _check_entry_point_gives_its_name(id: str, records: list[LoadRecord]) -> None:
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
