"""`Runtime`: the owner of loaded networks."""

import threading
from collections.abc import Iterable
from contextlib import ExitStack
from typing import Self

from armnn.errors import InvalidArgumentError
from armnn.plugins.registry import ProfilingService
from armnn.plugins.signals import passing_signal_errors
from armnn.runtime import LoadedNetwork
from armnn.session.arguments import Arguments
from armnn.session.network import OptimizedNetwork
from armnn.session.opening import Opener


class Runtime:
    """Loads networks, and unloads those that are left when it closes."""

    def __init__(self, *, profiling_service: ProfilingService | None = None) -> None:
        """Without a `profiling_service`, each network uses its registry's, if that has one."""
        self._profiling_service = profiling_service
        self._lock = threading.Lock()
        self._networks: list[LoadedNetwork] = []

    @passing_signal_errors()
    def load_network(
        self,
        network: OptimizedNetwork,
        *,
        profile: bool = False,
        fallback: bool = False,
        observers: Iterable[object] = (),
    ) -> LoadedNetwork:
        """Acquire the backends' memory, make the workloads and move the weights. See `Session`."""
        if not isinstance(network, OptimizedNetwork):
            raise InvalidArgumentError(
                f"load_network() takes what optimize() returns, not {type(network).__name__}"
            )
        opener = Opener(
            network._registry,
            strict=network._strict,
            profile=profile,
            fallback=fallback,
            observers=observers,
            workers=network._workers or None,
            service=self._profiling_service,
        )
        loaded = network._open(opener, Arguments.read(network._plan.request.backends)).network
        with self._lock:
            self._networks = [other for other in self._networks if other._program] + [loaded]
        return loaded

    def close(self) -> None:
        """Unload this runtime's networks."""
        with self._lock:
            networks, self._networks = self._networks, []
        with ExitStack() as unloads:  # one that raises does not stop the others
            for network in networks:
                unloads.callback(network.unload)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()
