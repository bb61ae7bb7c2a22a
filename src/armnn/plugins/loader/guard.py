"""The factory that the loader registers: the plug-in's own, probed before its first use."""

import os
import time
from collections.abc import Sequence
from typing import Any

from armnn.plugins.loader.cache import Cache
from armnn.plugins.loader.lock import FACTORY, PROBE_VARIABLE, load_lock
from armnn.plugins.loader.markers import Marker
from armnn.plugins.loader.report import Candidate, Refusal
from armnn.plugins.registry import BackendFactory

_first_loads: dict[str, int] = {}


class GuardedFactory:
    """Calls a plug-in's factory only once a child process is known to survive that."""

    def __init__(
        self, candidate: Candidate, factory: BackendFactory, paths: Sequence[str] | None
    ) -> None:
        self.candidate = candidate
        self.unguarded = factory
        # By these two, the registry knows a loaded backend's own code.
        self.entry_module = candidate.module
        self.loaded_at = _first_loads.setdefault(candidate.module, time.time_ns())
        self._paths = paths
        self._cache_file: str | None = None

    def arm(self, isolate: str, timeout: float, phase: str = FACTORY) -> None:
        """Set how the factory is probed before its next call."""
        self._ignores_cache = isolate == "always"
        self._timeout = timeout
        self._phase = phase
        self._is_probed = isolate == "never"
        self._refusal: Refusal | None = None

    def __call__(self) -> Any:
        if not self._is_probed and PROBE_VARIABLE not in os.environ:
            from armnn.plugins.signals import passing_signal_errors

            with passing_signal_errors():
                self._probe_once()
        if self._refusal is not None:
            from armnn.errors import BackendUnavailableError

            error = BackendUnavailableError(str(self._refusal))
            error.add_note(self._refusal.details)
            raise error
        with Marker(self._cache_file, FACTORY, [self.candidate.probe_target]):
            return self.unguarded()

    def __repr__(self) -> str:
        return f"<{self.candidate.kind}_factory of {self.candidate.target}>"

    def _probe_once(self) -> None:
        is_locked = load_lock.acquire()
        try:
            target = self.candidate.probe_target
            cache = Cache(self._paths)  # read anew: the load may be long ago
            self._cache_file = cache.file
            is_known = not self._ignores_cache and cache.find_survivors(self._phase, [target])
            if not is_known and not self._is_probed:
                from armnn.plugins.loader.probe import Probe

                probe = Probe(self._phase, cache, self._timeout)
                probe.try_in_children([target], self._ignores_cache)
                self._refusal = probe.find_refusal(target)
            self._is_probed = True
        finally:
            if is_locked:
                load_lock.release()
