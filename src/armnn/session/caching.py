"""Finds a model's entry in the network cache. A stale hit would be a wrong answer."""

import logging
import os
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from armnn.compile.planner import Planner
from armnn.compile.restoring import StalePlanError, check_target
from armnn.errors import ArmNNError, InvalidArgumentError, ModelError, describe
from armnn.ir.digests import combine_digests, digest_weights
from armnn.ir.plan import Constraints, Plan
from armnn.ir.plan.cache import NetworkCache
from armnn.ir.plan.container import FORMAT_VERSION, ContainerReader
from armnn.ir.plan.decoding import decode_plan
from armnn.plugins.digests import digest, digest_file, digest_json, file_identity
from armnn.plugins.registry import CPU_REF
from armnn.plugins.registry.fingerprint import (
    digest_files,
    list_code_of,
)
from armnn.runtime import BoundPlan, ListedBackends
from armnn.runtime.option_files import digest_default_options
from armnn.session.keys import RequestKey

if TYPE_CHECKING:
    from armnn.compile.formats import Model, ModelSource

_log = logging.getLogger("armnn")

_MISSES = (OSError, LookupError, TypeError, ValueError, ModelError, StalePlanError)


class CacheSlot:
    """The place in the cache of one model, with one request, on the code that is installed now."""

    def __init__(self, cache: NetworkCache, source: "ModelSource", request_key: RequestKey) -> None:
        self._cache = cache
        self._path = Path(source).absolute() if isinstance(source, str | os.PathLike) else None
        self._source = source
        self._request_key = request_key
        self._modules_before = set(sys.modules)
        # These describe the bytes that the plan was made of, whatever the files hold by now.
        self._own_digest: str | None = None
        self._weights: dict[str, str | None] = {}
        self._imported_code: tuple[list[str], str] | None = None
        if isinstance(source, bytes | bytearray | memoryview):
            self._source = bytes(source)
            self._own_digest = digest(self._source)
        elif not self._path:
            from armnn.compile.formats.model import digest_model, load_model

            self._source = model = load_model(source)
            self._own_digest = digest_model(model)

    @classmethod
    def find(
        cls, cache: NetworkCache, source: "ModelSource", request_key: RequestKey
    ) -> "CacheSlot | None":
        if isinstance(source, str | os.PathLike) and not os.path.isfile(source):  # noqa: PTH113
            return None  # a pipe can be read only once, and the reader reports a missing file
        return cls(cache, source, request_key)

    @property
    def model_digest(self) -> str | None:
        """The digest of what `read` found or `load_model` read, unless it changed meanwhile."""
        return self._own_digest and combine_digests(self._own_digest, self._weights)

    def read(self, planner: Planner, backends: ListedBackends) -> BoundPlan | None:
        """Return the cached plan, if it is what compiling would give."""
        # Reading a file needs the interpreter's lock often, and an engine's import holds it for
        # long. So the model, without which the entry cannot be found, is hashed first.
        try:
            if self._path:
                self._own_digest = digest_file(self._path)
        except OSError:  # the model's reader reports that
            return None
        found: list[tuple[ContainerReader, Mapping[str, Any]]] = []
        entries = self._look_up(backends.constraints)
        hashing = threading.Thread(target=lambda: found.extend(entries), daemon=True)
        hashing.start()
        with suppress(ArmNNError):  # whoever needs the backend will report that
            backends.get_target(backends.request.backends[0])  # imports the engine
        hashing.join()
        if not found:
            return None
        ((container, notes),) = found
        try:
            plan = decode_plan(container)
            # Excluded layers may have gone to a CpuRef that is not listed.
            backends.request = backends.request._replace(backends=plan.request.backends)
            bound = planner.reuse(plan, backends)
            self._check_idle_backends(plan, backends)
            if notes["defaults"] != _digest_defaults(plan, backends):
                raise StalePlanError("A default option, or a file that one names, has changed.")
        except ArmNNError as error:
            _log_miss(error)
            return None
        self._weights, self._imported_code = notes["weights"], notes["code"]
        return bound

    def load_model(self) -> "Model":
        """Read the model, and note the digests of the bytes that were read."""
        from armnn.compile.formats import load_model
        from armnn.ir.protobuf.weights import noting_external_files

        if (path := self._path) is None:
            return load_model(self._source)
        self._own_digest = self._imported_code = None
        before: dict[Path, object] = {}
        locations: dict[str, Path] = {}

        def note(location: str) -> None:
            if (file := locations.setdefault(location, path.parent / location)) not in before:
                before[file] = _observe(file)

        before[path] = _observe(path)
        with noting_external_files(note):
            model = load_model(self._source)
        after = {file: _observe(file) for file in before}
        if before == after and all(after.values()):
            digests = {file: seen[1] for file, seen in after.items() if seen}
            self._own_digest = digests[path]
            self._weights = {location: digests[file] for location, file in locations.items()}
        return model

    def write(self, bound: BoundPlan, constraints: Constraints) -> None:
        """Store a plan of the model that `read` found or `load_model` returned."""
        plan = bound.plan
        if plan.is_provisional:  # its own warning says that it is not cached
            return
        try:
            if self._own_digest is None:
                raise OSError("the model's files changed while they were read")
            if not self._request_key.is_current:
                raise OSError("a file that an option names has changed meanwhile")
            if self._imported_code is None:  # no fingerprint sees an import by a computed name
                files = list_code_of([*set(sys.modules) - self._modules_before])
                self._imported_code = files, digest_files(files)
            notes = {
                "model": "(in memory)" if self._path is None else str(self._path),
                "weights": self._weights,
                "code": self._imported_code,
                "defaults": _digest_defaults(plan, bound.backends),
            }
            self._cache.write(self._key(constraints), plan, notes)
        except (OSError, InvalidArgumentError) as error:
            _log.warning("The network is not cached in %s: %s", self._cache.folder, describe(error))

    def _key(self, constraints: Constraints) -> str:
        excluded = sorted((each.backend, each.layers or ()) for each in constraints.exclusions)
        return digest_json([FORMAT_VERSION, self._own_digest, self._request_key.digest, excluded])

    def _look_up(
        self, constraints: Constraints
    ) -> Iterator[tuple[ContainerReader, Mapping[str, Any]]]:
        """Hash the entry and the model's external weights, and yield the entry if all are right."""
        try:
            container, notes = self._cache.read(self._key(constraints))
            if self._path and notes["weights"] != digest_weights(self._path, notes["weights"]):
                raise StalePlanError("The model's external weights have changed.")
            files, files_digest = notes["code"]
            if files_digest != digest_files(files):
                raise StalePlanError("A module that a backend imported has changed.")
        except _MISSES as error:
            _log_miss(error)
        else:
            yield container, notes

    def _check_idle_backends(self, plan: Plan, backends: ListedBackends) -> None:
        """A backend that has no step would have had some, if its device had been there."""
        for id in set(plan.targets).difference(plan.busy_backends):
            backends.prepare(id)
            check_target(plan, backends, id)
        for id in plan.skipped:
            if backends.is_usable(id):
                raise StalePlanError(f"Backend {id!r} has become available.")
        if backends.strict:  # CpuRef is always there, and takes a while to import
            for id in {*plan.request.backends} - {*plan.targets, CPU_REF}:
                backends.prepare(id)


def _digest_defaults(plan: Plan, backends: ListedBackends) -> dict[str, str]:
    return {id: digest_default_options(backends.start(id)) for id in plan.targets}


def _observe(path: Path) -> tuple[tuple[int, ...], str] | None:
    """Return a file's identity too, which shows a change that has been undone."""
    try:
        return file_identity(path.stat()), digest_file(path)
    except OSError:  # the model's reader reports that
        return None


def _log_miss(error: Exception) -> None:
    _log.debug("The network is not in the cache: %s", describe(error))
