"""The factory that the loader registers: the backend's own, tried in a child before first use."""

import os
import threading
from collections.abc import Sequence
from typing import Any

from armnn.errors import BackendUnavailableError
from armnn.loader.cache import Cache
from armnn.loader.candidate import Candidate, Refusal
from armnn.loader.child import FACTORY, PHASE_VARIABLE
from armnn.loader.vetting import vet
from armnn.registry import BackendFactory


class GuardedFactory:
    """Calls a backend's factory only once a child process is known to survive that."""

    def __init__(
        self,
        candidate: Candidate,
        factory: BackendFactory,
        paths: Sequence[str] | None,
        isolate: str,
        timeout: float,
    ) -> None:
        self.candidate = candidate
        self.entry_module = candidate.module  # `register_backend` knows its own package by this
        self._factory = factory
        self._paths = paths
        self._lock = threading.Lock()
        self.arm(isolate, timeout)

    def arm(self, isolate: str, timeout: float) -> None:
        """Say how the next call is to be vetted."""
        with self._lock:
            self._isolate = isolate
            self._timeout = timeout
            self._vetted = isolate == "never" or PHASE_VARIABLE in os.environ
            self._refusal: Refusal | None = None

    def __call__(self) -> Any:
        refusal = self._vet_once()
        if refusal is not None:
            error = BackendUnavailableError(str(refusal))
            error.add_note(refusal.details)
            raise error
        return self._factory()

    def __repr__(self) -> str:
        return f"<backend_factory of {self.candidate.target}>"

    def _vet_once(self) -> Refusal | None:
        with self._lock:
            if not self._vetted:
                target = self.candidate.target
                cache = Cache(self._paths)  # read anew: the load may be long ago
                afresh = self._isolate == "always"
                refusals = vet(FACTORY, [target], cache, self._timeout, afresh=afresh)
                cache.save()
                self._refusal = refusals.get(target)
                self._vetted = True
            return self._refusal
