"""Finds a model's entry in the network cache. A stale hit would be a wrong answer."""

import json
import logging
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from armnn.errors import (
    ArmNNError,
    InvalidArgumentError,
    ModelError,
    describe,
)
from armnn.ir.graph import Array
from armnn.ir.plan import Plan
from armnn.ir.plan.cache import NetworkCache, digest, file_identity
from armnn.ir.plan.container import FORMAT_VERSION
from armnn.ir.plan.values import encode_request, encode_value
from armnn.plugins.registry import CPU_REF
from armnn.plugins.registry.fingerprint import core_fingerprint
from armnn.runtime import BoundPlan, ListedBackends
from armnn.session.restoring import StalePlanError, check_target, restore

if TYPE_CHECKING:
    from armnn.compile.formats import Model, ModelSource

_log = logging.getLogger("armnn")


class CacheSlot:
    """The place in the cache of one model, with one request, on the code that is installed now."""

    def __init__(self, cache: NetworkCache, source: "ModelSource", key_parts: list[Any]) -> None:
        self._cache = cache
        self._source = source
        self._path = Path(source).absolute() if isinstance(source, str | os.PathLike) else None
        self._identities: dict[Path, tuple[int, ...]] = {}  # of each file, before it was read
        self._locations: list[str] = []  # of the external weights
        self.verified: dict[str, Any] | None = None  # what `verify` noted in the entry
        self._key = digest(json.dumps([self._digest_model(), *key_parts]).encode())

    @classmethod
    def find(
        cls,
        folder: str | os.PathLike[str] | None,
        source: "ModelSource",
        backends: ListedBackends,
        checked_runs: int = 0,
    ) -> "CacheSlot | None":
        """Return the slot, or `None` if something that the result depends on cannot be keyed."""
        request, registry = backends.request, backends.registry
        cache = NetworkCache(folder)
        code = {id: registry._fingerprint(id) for id in request.backends if id in registry}
        if CPU_REF not in code or not registry._is_built_in(CPU_REF):  # else that has covered it
            code["armnn-core"] = core_fingerprint()
        try:
            for name in (name for name, fingerprint in code.items() if fingerprint is None):
                raise InvalidArgumentError(
                    f"a change to the code of {name!r} could not be seen. It is not installed as "
                    "a distribution, has kernels from elsewhere, or has changed since its import"
                )
            options = {id: dict(sorted(values.items())) for id, values in request.options.items()}
            arguments = encode_request(request._replace(options=options), _digest_array)
            return cls(cache, source, [FORMAT_VERSION, arguments, code, checked_runs])
        except InvalidArgumentError as error:
            _log.warning("The network is not cached: %s.", str(error).rstrip("."))
        except OSError:  # of the model's file, and reading that will tell
            return None
        return None

    def read(self, backends: ListedBackends) -> BoundPlan | None:
        """Return the cached plan, if it is what compiling would give."""
        try:
            plan, notes = self._cache.read(self._key)
            if notes["weights"] != self._digest_weights(notes["weights"]):
                raise StalePlanError("The model's external weights have changed.")
        except (OSError, LookupError, TypeError, ValueError, ModelError, StalePlanError) as error:
            _log_miss(error)
            return None
        try:
            bound = restore(plan, backends)
            self._check_idle_backends(plan, backends)
        except ArmNNError as error:
            _log_miss(error)
            return None
        self._locations, self.verified = list(notes["weights"]), notes.get("verified")
        if self.verified:  # layers have been moved since the request, maybe to an unlisted CpuRef
            learned = {"refusals": plan.request.refusals, "backends": plan.request.backends}
            request = backends.request._replace(**learned)  # type: ignore[arg-type]
            return bound._replace(plan=bound.plan._replace(request=request))
        return bound

    def load_model(self) -> "Model":
        """Read the model, and note which files it has."""
        from armnn.compile.formats import load_model
        from armnn.ir.protobuf.weights import noting_external_files

        self._locations = []
        with noting_external_files(self._note_weights):
            return load_model(self._source)

    def write(self, plan: Plan, verified: dict[str, Any] | None = None) -> None:
        name = "(in memory)" if self._path is None else str(self._path)
        try:
            weights = self._digest_weights(self._locations)
            notes = {"model": name, "weights": weights, "verified": verified}
            for path, identity in self._identities.items():
                if file_identity(path.stat()) != identity:
                    raise OSError(f"{path} changed while it was read")
            self._cache.write(self._key, plan, notes)
        except (OSError, InvalidArgumentError) as error:
            _log.warning("The network is not cached in %s: %s", self._cache.folder, describe(error))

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

    def _note_weights(self, location: str) -> None:
        if self._path and location not in self._locations:
            self._locations.append(location)
            path = self._path.parent / location
            self._identities[path] = file_identity(path.stat())

    def _digest_weights(self, locations: Any) -> dict[str, str]:
        folder = self._path.parent if self._path else Path()
        return {location: self._cache.digest_file(folder / location) for location in locations}

    def _digest_model(self) -> str:
        source = self._source
        if self._path:
            self._identities[self._path] = file_identity(self._path.stat())
            return self._cache.digest_file(self._path)
        if isinstance(source, bytes | bytearray | memoryview):
            return digest(bytes(source))
        model = self._source = self.load_model()
        weights = {name: _digest_array(weight) for name, weight in model._weights.items()}
        described = repr((model._description, weights))
        return digest(model._skeleton.SerializeToString(deterministic=True), described.encode())


def _log_miss(error: Exception) -> None:
    _log.debug("The network is not in the cache: %s", describe(error))


def _digest_array(array: Array) -> str:
    flat = np.ascontiguousarray(array).reshape(-1)
    if array.dtype.hasobject:
        content: Any = json.dumps(encode_value(tuple(flat), _digest_array)).encode()
    else:
        content = flat.view(np.uint8)
    return digest(f"{array.dtype} {array.shape}".encode(), content)
