"""Turns a schedule's steps into a program: slots, crossings, and the lifetime of each tensor."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from armnn.backend import TensorHandleFactory, Workload
from armnn.backend.binding import takes_keyword
from armnn.errors import RunDeclinedError
from armnn.ir.graph import Array, TensorInfo
from armnn.ir.plan import Schedule, Step
from armnn.plugins.registry import CPU_REF
from armnn.runtime import control_flow
from armnn.runtime.blame import blaming
from armnn.runtime.devices import Devices
from armnn.runtime.handles import AllocatingWorkload, Crossing, Location, load_constant
from armnn.runtime.instructions import (
    CANCELLATION_SLOT,
    FIRST_INPUT_SLOT,
    LEASES_SLOT,
    OMITTED_SLOT,
    Instruction,
    Operand,
    Stranded,
)
from armnn.runtime.memory import Key, MemoryPool
from armnn.runtime.profiling import Stopwatch
from armnn.runtime.program import Program
from armnn.runtime.recovery import Recovery
from armnn.runtime.remote import RemoteWorkload
from armnn.runtime.steps import LoadedStep, StepLoader
from armnn.runtime.transfers import HOST, Router, Transfer
from armnn.runtime.watching import Watcher

_END_OF_RUN = 2**31 - 1
_ON_HOST = Location(HOST)
_OMITTED = Operand(OMITTED_SLOT, TensorInfo(""), _ON_HOST)


class NetworkParts(NamedTuple):
    """What the programs of one network share: that of the main graph, and those of the bodies."""

    devices: Devices
    loader: StepLoader
    router: Router
    recovery: Recovery
    stopwatch: Stopwatch | None
    watcher: Watcher | None
    transfers: dict[tuple[str, str], Transfer]  # by tensor and reading backend
    checks_shapes: bool = True


class Assembler:
    """Builds the program of one graph."""

    def __init__(self, schedule: Schedule, parts: NetworkParts, *, is_body: bool = False) -> None:
        self._graph, self._steps = schedule
        self._parts = parts
        self._router = parts.router
        self._is_body = is_body
        self._instructions: list[Instruction] = []
        self._initial_values: list[Any] = [None] * FIRST_INPUT_SLOT
        self._made = {t.name: Operand(self._new_slot(), t, _ON_HOST) for t in self._graph.inputs}
        self._makers: dict[str, str] = {}  # for each tensor, the backend
        self._moved: dict[tuple[str, str], Operand] = {}  # by tensor and factory
        self._constant_slots: dict[tuple[int, str], int] = {}  # by array identity and factory
        self._last_read: dict[int, int] = {}
        self._borrows_memory = False
        self._pools: dict[str, MemoryPool] = {}  # by factory
        self._known_sizes: dict[MemoryPool, dict[Key, int]] = {}
        self._readers: dict[str, dict[str | None, Sequence[TensorHandleFactory]]] = {
            tensor.name: {None: [HOST]} for tensor in self._graph.outputs
        }
        for step in self._steps:
            accepted = self._accepted_by(step)
            for factory in accepted:
                self._add_pool(factory)
            for tensor in step.reads:
                self._readers.setdefault(tensor.name, {})[step.backend] = accepted

    def assemble(self) -> Program:
        for step in self._steps:
            if step.bodies is None:
                with blaming(step.backend, f"to load {step}"):
                    self._add_step(step, self._parts.loader.load(step, self._graph))
            else:
                workload = self._control_workload(step)
                self._add_step(step, LoadedStep(workload, self._graph.constants, (), True))
        outputs = [self._output_slot(tensor) for tensor in self._graph.outputs]
        kept = set(outputs)
        for slot, index in self._last_read.items():
            if slot not in kept:
                self._instructions[index].frees.append(slot)
        program = Program(
            self._instructions,
            self._initial_values,
            outputs,
            list(dict.fromkeys(self._pools.values())),
            borrows_memory=self._borrows_memory,
            is_body=self._is_body,
        )
        shapes = tuple(tensor.fixed_shape for tensor in self._graph.inputs)
        if self._known_sizes and None not in shapes:
            for pool, sizes in self._known_sizes.items():
                pool.learn(shapes, sizes)
            with program.leases(shapes):  # lays the memory out, and takes it, before the first run
                pass
        return program

    def _accepted_by(self, step: Step) -> Sequence[TensorHandleFactory]:
        return self._parts.devices.by_id[step.backend].factories if step.bodies is None else [HOST]

    def _add_pool(self, factory: TensorHandleFactory) -> None:
        devices = self._parts.devices
        if factory is not HOST and factory.id not in self._pools:
            owner = devices.owners[factory.id]
            pool = devices.create_pool(owner)
            self._pools |= {id: pool for id, other in devices.owners.items() if other == owner}

    def _control_workload(self, step: Step) -> Workload:
        (node,) = step.origins
        bodies = {
            name: control_flow.Body(
                Assembler(body, self._parts, is_body=True).assemble(),
                body.graph.inputs,
                body.graph.outputs,
            )
            for name, body in (step.bodies or {}).items()
        }
        with blaming(step.backend, f"to load {step}"):
            return control_flow.BUILDERS[node.domain, node.op](node, **bodies)

    def _add_step(self, step: Step, loaded: LoadedStep) -> None:
        workload, constants, extra_constants, is_cancellable = loaded
        parts, accepted = self._parts, self._accepted_by(step)
        stopwatch, watcher = parts.stopwatch, parts.watcher
        if isinstance(workload, RemoteWorkload):
            is_cancellable = True
            if workload.load(step, stopwatch, watcher):
                stopwatch = watcher = None
        allocates = takes_keyword(workload, "allocate")
        inputs = [self._input(tensor, step, constants) for tensor in step.inputs]
        extras = [self._constant(_OMITTED.tensor, array, accepted) for array in extra_constants]

        # A workload that allocates for itself may return a view of an input, which must then last.
        for operand in (*inputs, *extras):
            self._read(operand, until_the_end=not allocates)
        results, locations = [], []
        for number, tensor in enumerate(step.outputs):
            location = _ON_HOST if accepted[0] is HOST else Location(accepted[0])
            if allocates:
                readers = self._readers.get(tensor.name, {}) if tensor else {}
                location = self._location(self._router.source(accepted, readers.values()), number)
            locations.append(location)
            results.append(self._result(tensor, location, is_planned=True) if tensor else None)
            if tensor and (result := results[-1]):
                self._made[tensor.name], self._makers[tensor.name] = result, step.backend

        reads = [CANCELLATION_SLOT] * is_cancellable + [o.slot for o in (*inputs, *extras)]
        if allocates:
            workload = AllocatingWorkload(workload, locations, self._location(accepted[0], -1))
            reads.insert(0, LEASES_SLOT)
        if stopwatch:
            workload = stopwatch.time_step(workload, step)
        instruction = Instruction(step.backend, f"on {step}", workload, reads, results)
        variables = [operand for operand in inputs if operand.tensor.name in self._made]
        if step.bodies is None:
            excerpt = parts.loader.excerpt(step, self._graph)
            instruction.recover = partial(
                parts.recovery.recover_step, excerpt, variables, self._pools
            )
        else:
            instruction.recover = control_flow.pass_on_failure
        # The steps of its bodies have been checked already.
        if step.bodies is not None or not (parts.checks_shapes or step.backend == CPU_REF):
            instruction.results = [result and result.of_any_shape() for result in results]
        if watcher:
            instruction.watch = partial(watcher.show, step, variables, results)
        self._instructions.append(instruction)

    def _input(
        self, tensor: TensorInfo | None, step: Step, constants: Mapping[str, Array]
    ) -> Operand:
        if tensor is None:
            return _OMITTED
        accepted = self._accepted_by(step)
        if tensor.name not in self._made:
            return self._constant(tensor, constants[tensor.name], accepted)
        source = self._made[tensor.name].location.factory
        factory = self._router.destination(source, accepted)
        kind = self._router.kind(source, factory)
        maker = self._makers.get(tensor.name, step.backend)
        if maker != step.backend:
            transfer = Transfer(tensor.name, maker, step.backend, kind)
            self._parts.transfers.setdefault((tensor.name, step.backend), transfer)
        return self._move(tensor, factory, step.backend, may_import=kind == "import")

    def _output_slot(self, tensor: TensorInfo) -> int:
        if tensor.name not in self._made:
            return self._constant(tensor, self._graph.constants[tensor.name], [HOST]).slot
        return self._move(tensor, HOST, None, may_import=False).slot

    def _move(
        self, tensor: TensorInfo, factory: TensorHandleFactory, reader: str | None, may_import: bool
    ) -> Operand:
        """Return the tensor in that factory, after a crossing if it is not there yet."""
        source = self._made[tensor.name]
        origin = source.location
        if origin.factory is factory:
            return source
        if (tensor.name, factory.id) not in self._moved:
            self._read(source, until_the_end=False)
            if may_import and origin.factory is not HOST:
                self._borrows_memory = True
                if origin.pool:
                    origin.pool.exported.add(origin.key)
            location = self._location(factory, 0)
            # The shape was checked where the tensor was made.
            result = self._result(tensor, location, is_planned=not may_import).of_any_shape()
            crossing: Workload = Crossing(origin, location, may_import)
            backend_id = self._makers[tensor.name] if factory is HOST else str(reader)
            if stopwatch := self._parts.stopwatch:
                crossing = stopwatch.time_crossing(crossing, tensor, backend_id, may_import)
            doing = f"to move {tensor.name!r} from {origin.factory.id} to {factory.id} memory"
            instruction = Instruction(
                backend_id, doing, crossing, [LEASES_SLOT, source.slot], [result]
            )
            instruction.recover = partial(self._parts.recovery.recover_crossing, source)
            self._instructions.append(instruction)
            self._moved[tensor.name, factory.id] = result
        return self._moved[tensor.name, factory.id]

    def _constant(
        self, tensor: TensorInfo, array: Array, accepted: Sequence[TensorHandleFactory]
    ) -> Operand:
        factory = accepted[0]
        key = (id(array), factory.id)
        if key not in self._constant_slots:
            may_import = self._router.kind(HOST, factory) == "import"
            slot = self._constant_slots[key] = self._new_slot()
            read_only = array.view()
            read_only.flags.writeable = False
            try:
                handle = load_constant(read_only, factory, self._pools.get(factory.id), may_import)
            except RunDeclinedError as error:  # as when it is too large for the device
                handle = Stranded(read_only, error)
            self._initial_values[slot] = handle
        return Operand(self._constant_slots[key], tensor, Location(factory))

    def _location(self, factory: TensorHandleFactory, number: int) -> Location:
        """Return a place for a result of the instruction that is added next."""
        return Location(factory, self._pools.get(factory.id), (len(self._instructions), number))

    def _result(self, tensor: TensorInfo, location: Location, is_planned: bool) -> Operand:
        slot = self._new_slot()
        self._last_read[slot] = len(self._instructions)
        pool = location.pool
        if pool and is_planned and tensor.dtype is not None and tensor.fixed_shape is not None:
            size = math.prod(tensor.fixed_shape) * tensor.dtype.itemsize
            self._known_sizes.setdefault(pool, {})[location.key] = size
        return Operand(slot, tensor, location)

    def _read(self, operand: Operand, until_the_end: bool) -> None:
        """Note that the instruction that is added next reads this value."""
        index, (_, pool, key) = len(self._instructions), operand.location
        if operand.slot in self._last_read:
            self._last_read[operand.slot] = index
        if pool:
            last = _END_OF_RUN if until_the_end else index
            pool.last_use[key] = max(last, pool.last_use.get(key, 0))
            self._borrows_memory |= until_the_end

    def _new_slot(self) -> int:
        self._initial_values.append(None)
        return len(self._initial_values) - 1
