"""`Runtime`: the owner of loaded networks."""

from collections.abc import Iterable
from contextlib import ExitStack
from typing import Self

from armnn.errors import InvalidArgumentError
from armnn.plugins.locks import fork_safe_lock
from armnn.plugins.registry import ProfilingService
from armnn.plugins.signals import passing_signal_errors
from armnn.session.arguments import Arguments, as_list
from armnn.session.loaded import LoadedNetwork, is_loaded
from armnn.session.optimized import OptimizedNetwork, environment_of, open_optimized, plan_of
from armnn.verification.policy import Policy


class Runtime:
    """Loads networks, and unloads those that are left when it closes."""

    def __init__(self, *, profiling_service: ProfilingService | None = None) -> None:
        """Without a `profiling_service`, each network uses its registry's, if that has one."""
        self._profiling_service = profiling_service
        self._lock = fork_safe_lock()
        self._networks: list[LoadedNetwork] = []

    @passing_signal_errors()
    def load_network(
        self,
        network: OptimizedNetwork,
        *,
        profile: bool = False,
        fallback: bool = False,
        observers: Iterable[object] = (),
        verify: bool | int | None = None,
    ) -> LoadedNetwork:
        """Acquire the backends' memory, make the workloads and move the weights. See `Session`."""
        if not isinstance(network, OptimizedNetwork):
            raise InvalidArgumentError(
                f"load_network() takes what optimize() returns, not {type(network).__name__}"
            )
        policy, observers = Policy.read(verify), as_list(observers)
        arguments = Arguments.read(plan_of(network).request.backends)
        opening = open_optimized(network, arguments, environment_of(network))
        opening.policy = policy
        service = self._profiling_service
        loaded = LoadedNetwork(
            opening, profile=profile, fallback=fallback, observers=observers, service=service
        )
        with self._lock:
            self._networks = [*filter(is_loaded, self._networks), loaded]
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
