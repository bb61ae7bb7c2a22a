"""Turns a plan's steps into a program: slots, crossings, and the lifetime of each tensor."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from armnn.backend import TensorHandleFactory, Workload
from armnn.backend.binding import takes_allocate
from armnn.graph import Array, TensorInfo
from armnn.optimizer import Plan, Step, Transfer
from armnn.optimizer.transfers import HOST, Router
from armnn.runtime.blame import blaming
from armnn.runtime.devices import Devices
from armnn.runtime.handles import AllocatingWorkload, Crossing, Home, load_constant
from armnn.runtime.memory import Key, MemoryPool
from armnn.runtime.profiling import Stopwatch
from armnn.runtime.program import (
    FIRST_INPUT_SLOT,
    LEASES_SLOT,
    OMITTED_SLOT,
    Instruction,
    Program,
    Target,
)

_END_OF_RUN = 2**31 - 1


@dataclass(frozen=True, slots=True)
class _Value:
    """A tensor in one factory."""

    slot: int
    home: Home
    backend: str | None = None  # that made it; None for the model's inputs


class Assembler:
    """Builds the program of one network."""

    def __init__(self, plan: Plan, devices: Devices, stopwatch: Stopwatch | None) -> None:
        self._plan = plan
        self._devices = devices
        self._stopwatch = stopwatch
        self._router = Router(plan.import_enabled)
        self._instructions: list[Instruction] = []
        self._initial_values: list[Any] = [None] * FIRST_INPUT_SLOT
        self._made = {t.name: _Value(self._new_slot(), Home(HOST)) for t in plan.graph.inputs}
        self._moved: dict[tuple[str, str], _Value] = {}  # by tensor and factory
        self._constant_slots: dict[tuple[int, str], int] = {}  # by array identity and factory
        self._last_read: dict[int, int] = {}
        self._borrows_memory = False
        self._readers: dict[str, dict[str | None, Sequence[TensorHandleFactory]]] = {
            tensor.name: {None: [HOST]} for tensor in plan.outputs
        }
        for step in plan.steps:
            for tensor in step.reads:
                readers = self._readers.setdefault(tensor.name, {})
                readers[step.backend] = devices.by_id[step.backend].factories
        self.transfers: dict[tuple[str, str], Transfer] = {}  # by tensor and reading backend
        self.known_sizes: dict[MemoryPool, dict[Key, int]] = {}

    def assemble(self) -> Program:
        for step in self._plan.steps:
            with blaming(step.backend, f"to load {step}"):
                self._add_step(step)
        outputs = {tensor.name: self._output_slot(tensor) for tensor in self._plan.outputs}
        kept = set(outputs.values())
        for slot, index in self._last_read.items():
            if slot not in kept:
                self._instructions[index].frees.append(slot)
        return Program(self._instructions, self._initial_values, outputs, self._borrows_memory)

    def _add_step(self, step: Step) -> None:
        device = self._devices.by_id[step.backend]
        if step.substitution:
            workload, constants = step.substitution.workload, step.substitution.constants
        else:
            workload, constants = device.workloads.create_workload(step.view.layers[0]), ()
        allocates = takes_allocate(workload)
        inputs = [self._input(tensor, step) for tensor in step.inputs]
        inputs += [self._constant(array, device.factories) for array in constants]

        # A workload that allocates for itself may return a view of an input, which must then last.
        for value in inputs:
            self._read(value, until_the_end=not allocates)
        targets, homes = [], []
        for number, tensor in enumerate(step.outputs):
            home = Home(device.factories[0])
            if allocates:
                readers = self._readers.get(tensor.name, {}) if tensor else {}
                home = self._home(self._router.source(device.factories, readers.values()), number)
            homes.append(home)
            targets.append(self._target(tensor, home, foreseen=True) if tensor else None)
            if tensor and (target := targets[-1]):
                self._made[tensor.name] = _Value(target.slot, home, step.backend)

        reads = [value.slot for value in inputs]
        if allocates:
            workload = AllocatingWorkload(workload, homes, self._home(device.factories[0], -1))
            reads.insert(0, LEASES_SLOT)
        if self._stopwatch:
            workload = self._stopwatch.time_step(workload, step)
        self._emit(step.backend, f"on {step}", workload, reads, targets)

    def _input(self, tensor: TensorInfo | None, step: Step) -> _Value:
        if tensor is None:
            return _Value(OMITTED_SLOT, Home(HOST))
        backend_id = step.backend
        accepted = self._devices.by_id[backend_id].factories
        if tensor.name not in self._made:
            return self._constant(step.view.constants[tensor.name], accepted)
        source = self._made[tensor.name]
        factory = self._router.destination(source.home.factory, accepted)
        kind = self._router.kind(source.home.factory, factory)
        if source.backend not in (None, backend_id):
            transfer = Transfer(tensor.name, str(source.backend), backend_id, kind)
            self.transfers.setdefault((tensor.name, backend_id), transfer)
        return self._move(tensor, factory, backend_id, may_import=kind == "import")

    def _output_slot(self, tensor: TensorInfo) -> int:
        if tensor.name not in self._made:
            return self._constant(self._plan.graph.constants[tensor.name], [HOST]).slot
        return self._move(tensor, HOST, None, may_import=False).slot

    def _move(
        self, tensor: TensorInfo, factory: TensorHandleFactory, reader: str | None, may_import: bool
    ) -> _Value:
        """Return the tensor in that factory, after a crossing if it is not there yet."""
        source = self._made[tensor.name]
        if source.home.factory is factory:
            return source
        if (tensor.name, factory.id) not in self._moved:
            self._read(source, until_the_end=False)
            if may_import and source.home.factory is not HOST:
                self._borrows_memory = True
                if source.home.pool:
                    source.home.pool.exported.add(source.home.key)
            home = self._home(factory, 0)
            target = self._target(tensor, home, foreseen=not may_import)
            crossing: Workload = Crossing(source.home, home, may_import)
            backend_id = str(source.backend if factory is HOST else reader)
            if self._stopwatch:
                crossing = self._stopwatch.time_crossing(crossing, tensor, backend_id, may_import)
            doing = f"to move {tensor.name!r} from {source.home.factory.id} to {factory.id} memory"
            self._emit(backend_id, doing, crossing, [LEASES_SLOT, source.slot], [target])
            self._moved[tensor.name, factory.id] = _Value(target.slot, home)
        return self._moved[tensor.name, factory.id]

    def _constant(self, array: Array, accepted: Sequence[TensorHandleFactory]) -> _Value:
        factory = accepted[0]
        key = (id(array), factory.id)
        if key not in self._constant_slots:
            pool = self._devices.pool_by_factory.get(factory.id)
            may_import = self._router.kind(HOST, factory) == "import"
            slot = self._constant_slots[key] = self._new_slot()
            read_only = array.view()
            read_only.flags.writeable = False
            self._initial_values[slot] = load_constant(read_only, factory, pool, may_import)
        return _Value(self._constant_slots[key], Home(factory))

    def _home(self, factory: TensorHandleFactory, number: int) -> Home:
        """Return a place for a result of the instruction that is added next."""
        pool = self._devices.pool_by_factory.get(factory.id)
        return Home(factory, pool, (len(self._instructions), number))

    def _target(self, tensor: TensorInfo, home: Home, foreseen: bool) -> Target:
        slot = self._new_slot()
        self._last_read[slot] = len(self._instructions)
        if home.pool and foreseen and tensor.dtype is not None and tensor.fixed_shape is not None:
            size = math.prod(tensor.fixed_shape) * tensor.dtype.itemsize
            self.known_sizes.setdefault(home.pool, {})[home.key] = size
        return Target(slot, tensor, on_host=home.factory is HOST)

    def _read(self, value: _Value, until_the_end: bool) -> None:
        """Note that the instruction that is added next reads this value."""
        index = len(self._instructions)
        if value.slot in self._last_read:
            self._last_read[value.slot] = index
        if pool := value.home.pool:
            last = _END_OF_RUN if until_the_end else index
            pool.last_use[value.home.key] = max(last, pool.last_use.get(value.home.key, 0))
            self._borrows_memory |= until_the_end

    def _new_slot(self) -> int:
        self._initial_values.append(None)
        return len(self._initial_values) - 1

    def _emit(
        self,
        backend_id: str,
        doing: str,
        call: Workload,
        reads: Sequence[int],
        targets: Sequence[Target | None],
    ) -> None:
        self._instructions.append(Instruction(backend_id, doing, call, reads, targets))
