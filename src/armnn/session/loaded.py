"""`LoadedNetwork`: checks the arguments of a run, and passes the run on to the network."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from numbers import Real
from typing import Any

from armnn.backend import Cancellation
from armnn.backend.cancellation import cancelled_after
from armnn.errors import ExecutionError, InvalidArgumentError, RunTimeoutError
from armnn.ir.plan import Exclusion
from armnn.plugins.loader import find_rejection
from armnn.plugins.registry import ProfilingService, did_you_mean
from armnn.runtime import Fallback, LoadSettings, Profile, Transfer
from armnn.runtime.failures import CancelledError, PassThroughError
from armnn.runtime.fallbacks import FallbackLog
from armnn.runtime.inputs import InputReader
from armnn.runtime.loaded_graph import NOTHING_KEPT
from armnn.runtime.observing import Observers
from armnn.session.network import Network, PlanFacts
from armnn.session.opening import Opening


class LoadedNetwork:
    """A network that is ready to run, from any number of threads."""

    def __init__(
        self,
        opening: Opening,
        *,
        profile: bool = False,
        fallback: bool = False,
        observers: Iterable[object] = (),
        service: ProfilingService | None = None,
        checks_symbols: bool = True,
    ) -> None:
        self._pool = opening.planner.pool
        service = service or self._pool.registry.get_profiling_service()
        if profile and service is None:
            service = ProfilingService()
        self.profile: Profile | None = Profile(service) if profile and service else None
        """The timings of the runs if the network was loaded with `profile=True`, else `None`."""
        hooks = Observers(observers) if observers else None
        if observers:
            opening.constraints = opening.constraints.adding(_refused_by(observers, opening))
        self._log = FallbackLog(hooks.show_fallback if hooks else None)
        try:
            settings = LoadSettings(fallback, service, self.profile, hooks, self._log)
            self._network = Network(opening, settings)
        except PassThroughError as carrier:
            raise carrier.__cause__ or carrier from None
        facts = self._network.loaded.facts
        self._reader = InputReader(
            facts.inputs, optional=facts.description.inputs, checks_symbols=checks_symbols
        )
        self._output_names = dict.fromkeys(tensor.name for tensor in facts.outputs)
        self._positions = [tensor.name for tensor in facts.outputs]

    @property
    def id(self) -> int:
        """The `network_id` that the backends' contexts are told."""
        return self._network.loaded.executor.id

    @property
    def transfers(self) -> tuple[Transfer, ...]:
        """The tensors that one backend makes and another reads."""
        return self._network.loaded.executor.transfers

    @property
    def fallbacks(self) -> tuple[Fallback, ...]:
        """A record for each step that another backend has had to run."""
        return self._log.records

    def run(
        self,
        inputs: Mapping[str, Any],
        *,
        outputs: Iterable[str] | None = None,
        timeout: float | None = None,
        cancellation: Cancellation | None = None,
        keep: bool | Iterable[str] = False,
    ) -> dict[str, Any]:
        """Return the outputs by name, in the model's order. See `Session.run`."""
        feeds = self._reader.read(inputs)
        names = None if outputs is None else self._check_names("outputs", outputs)
        kept = NOTHING_KEPT if keep is False or keep is None else self._check_kept(keep, names)
        try:
            if timeout is None and cancellation is None:
                results = self._network.execute(feeds, None, names, kept)
            else:
                results = self._execute_stoppably(feeds, names, kept, timeout, cancellation)
        except PassThroughError as carrier:
            errors = [carrier.__cause__ or carrier]
        else:
            return dict(zip(self._positions if names is None else names, results))  # noqa: B905
        raise errors.pop()  # a variable would keep the run's tensors in a cycle

    def unload(self) -> None:
        """Wait for the runs under way, and give everything back. A second call does nothing."""
        self._pool.close()
        self._network.unload()

    def _execute_stoppably(
        self,
        feeds: Sequence[Any],
        names: tuple[str, ...] | None,
        kept: frozenset[str],
        timeout: float | None,
        cancellation: Cancellation | None,
    ) -> Sequence[Any]:
        if cancellation is not None and not isinstance(cancellation, Cancellation):
            raise InvalidArgumentError(
                f"cancellation is an armnn.Cancellation, not {cancellation!r}"
            )
        if timeout is not None and not (isinstance(timeout, Real) and timeout >= 0):
            raise InvalidArgumentError(f"timeout is a number of seconds, not {timeout!r}")
        own = cancellation if timeout is None else cancelled_after(float(timeout))
        assert own is not None
        try:
            if own.is_cancelled or (cancellation and cancellation.is_cancelled):
                raise CancelledError
            if cancellation is None or cancellation is own:
                return self._network.execute(feeds, own, names, kept)
            with cancellation.calling(own.cancel):
                return self._network.execute(feeds, own, names, kept)
        except CancelledError:
            if cancellation and cancellation.is_cancelled:
                raise ExecutionError("The run was cancelled.") from None
            raise RunTimeoutError(f"The run was stopped at its time-out of {timeout} s.") from None

    def _check_names(self, keyword: str, given: Iterable[str]) -> tuple[str, ...]:
        try:
            names = (given,) if isinstance(given, str) else tuple(given)
            unknown = [name for name in names if name not in self._output_names]
        except TypeError:
            raise InvalidArgumentError(f"{keyword} is a list of names, not {given!r}") from None
        for name in unknown:
            raise InvalidArgumentError(
                f"{name!r} is not among the outputs {self._positions}."
                f"{did_you_mean(str(name), self._positions)} "
                "For an inner value, name it in the session's outputs=."
            )
        return names

    def _check_kept(self, keep: Any, names: tuple[str, ...] | None) -> frozenset[str]:
        wanted = self._positions if names is None else names
        kept = frozenset(wanted if keep is True else self._check_names("keep", keep))
        for name in kept.difference(wanted):
            raise InvalidArgumentError(f"keep names {name!r}, which outputs= leaves out.")
        return kept


def _refused_by(observers: Iterable[object], opening: Opening) -> Iterator[Exclusion]:
    registry = opening.planner.pool.registry
    for id in opening.request.backends:
        if id in registry and (record := find_rejection(registry, id, observers)):
            yield Exclusion(id, str(record.reason))


def facts_of(network: LoadedNetwork) -> PlanFacts:
    """Return what describes the plan that is loaded now."""
    return network._network.loaded.facts


def is_loaded(network: LoadedNetwork) -> bool:
    return not network._network._is_unloaded


def needs_unloading_at_exit(network: LoadedNetwork) -> bool:
    """Only a device's memory is a reason to wait for a daemon thread's run at exit."""
    return network._network.loaded.executor.holds_resources
