"""A network from its load to its unload."""

import threading
from collections.abc import Hashable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from itertools import count
from typing import Any

from armnn.errors import InvalidArgumentError
from armnn.optimizer import Plan, Transfer
from armnn.registry import ProfilingService
from armnn.runtime.assembly import Assembler
from armnn.runtime.blame import blaming
from armnn.runtime.contexts import ContextManager, Contexts
from armnn.runtime.devices import Devices
from armnn.runtime.handles import Leases
from armnn.runtime.inputs import InputReader
from armnn.runtime.memory import MemoryPool
from armnn.runtime.profiling import Profile, Stopwatch
from armnn.runtime.program import Program

_network_ids = count(1)


class LoadedNetwork:
    """A network that is ready to run, from any number of threads."""

    def __init__(
        self,
        plan: Plan,
        manager: ContextManager,
        service: ProfilingService | None,
        profile: bool,
    ) -> None:
        if profile and service is None:
            service = ProfilingService()
        self.id: int = next(_network_ids)
        self.profile: Profile | None = Profile(service) if profile and service else None
        self.transfers: tuple[Transfer, ...] = ()
        self._reader = InputReader(plan.graph.inputs)
        self._pools: list[MemoryPool] = []
        self._program: Program | None = None
        self._changed = threading.Condition()
        self._runs_under_way = 0

        with ExitStack() as registrations, ExitStack() as memory:
            self._contexts = Contexts(self.id, plan.backends, manager, service, registrations)
            with self._contexts.around("load_network"), ExitStack() as taken:
                self._load(plan, Devices(plan, taken))
                memory.push(taken.pop_all())
            self._memory, self._registrations = memory.pop_all(), registrations.pop_all()
        self._contexts.count("networks_loaded")
        # With nothing to set up or tear down, a run need not be waited for, and takes no lock.
        self._is_plain = not (self._pools or self._contexts.watch_runs or self._has_managers)

    def _load(self, plan: Plan, devices: Devices) -> None:
        stopwatch = Stopwatch(self.profile, self._contexts.synchronize) if self.profile else None
        assembler = Assembler(plan, devices, stopwatch)
        self._program = assembler.assemble()
        self.transfers = tuple(assembler.transfers.values())
        self._pools = list(dict.fromkeys(devices.pool_by_factory.values()))
        self._has_managers = devices.has_own_managers
        shapes = tuple(tensor.fixed_shape for tensor in plan.graph.inputs)
        if None not in shapes:
            for pool, sizes in assembler.known_sizes.items():
                pool.learn(shapes, sizes)
            with self._leases(shapes):  # lays the memory out, and takes it, before the first run
                pass

    def run(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        """Return the outputs by name, in the model's order. The caller owns them."""
        feeds = self._reader.read(inputs)
        program = self._program
        if program is not None and self._is_plain:
            return program.run(feeds, None)
        shapes = tuple([getattr(feed, "shape", None) for feed in feeds])
        with self._running() as program, self._contexts.around("run"):
            with self._leases(shapes) as leases:
                outputs = program.run(feeds, leases)
            self._contexts.count("runs")
            self._contexts.collect_counters()
        return outputs

    def unload(self) -> None:
        """Wait for the runs under way, and give everything back. A second call does nothing."""
        with self._changed:
            if self._program is None:
                return
            self._program = None
            self._changed.wait_for(lambda: self._runs_under_way == 0)
        self._pools = []
        self._contexts.count("networks_unloaded")
        # The memory is closed twice, so that it is given back even if a hook raises first.
        with self._registrations, self._memory, self._contexts.around("unload_network"):
            self._memory.close()

    @contextmanager
    def _running(self) -> Iterator[Program]:
        with self._changed:
            program = self._program
            if program is None:
                raise InvalidArgumentError(
                    "The network is unloaded: it was closed before this run."
                )
            self._runs_under_way += 1
        try:
            yield program
        finally:
            with self._changed:
                self._runs_under_way -= 1
                self._changed.notify_all()

    @contextmanager
    def _leases(self, shapes: Hashable) -> Iterator[Leases]:
        with ExitStack() as stack:
            leases = {}
            for pool in self._pools:
                with blaming(pool.backend_id, "to lay out its memory"):
                    lease = leases[pool] = pool.lease(shapes)
                stack.callback(blaming(pool.backend_id, "to free its memory")(lease.close))
            yield leases
