"""Turns a graph's loaded steps into a program: slots, transfers, and each tensor's lifetime."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from armnn.backend import TensorHandleFactory, Workload
from armnn.ir.graph import TensorInfo
from armnn.runtime.handles import AllocatingWorkload, Location, TransferWorkload
from armnn.runtime.instructions import (
    FIRST_INPUT_SLOT,
    LEASES_SLOT,
    OMITTED_SLOT,
    RUN_SLOT,
    Instruction,
    Operand,
    slot_reader,
)
from armnn.runtime.memory import Key, MemoryPlan, MemoryPool
from armnn.runtime.outputs import ExportOutput, KeepOutput
from armnn.runtime.program import Program
from armnn.runtime.run import Run
from armnn.runtime.steps import Constant, LoadedStep, Stranded
from armnn.runtime.transfers import HOST, HOST_MEMORY, Router, Transfer

_END_OF_RUN = 2**31 - 1
_ON_HOST = Location(HOST)
_OMITTED = Operand(OMITTED_SLOT, TensorInfo(""), _ON_HOST)


class GraphSteps(NamedTuple):
    """A graph whose steps are loaded."""

    inputs: Sequence[TensorInfo]
    outputs: Sequence[TensorInfo]
    constant_outputs: Mapping[str, Constant]
    steps: Sequence[LoadedStep]
    pools: Mapping[str, MemoryPool]  # by factory id
    router: Router


class Variant(NamedTuple):
    """The arguments of a run that call for a program of their own."""

    outputs: tuple[str, ...] | None = None  # None for all of the graph's
    kept: frozenset[str] = frozenset()  # the outputs that stay where they are made
    fed_handles: tuple[tuple[int, str], ...] = ()  # the position and factory of each such input


class Assembler:
    """Builds one program."""

    def __init__(self, graph: GraphSteps, variant: Variant = Variant()) -> None:  # noqa: B008
        self.transfers: dict[tuple[str, str], Transfer] = {}  # by tensor and reading backend
        self._graph = graph
        self._router = graph.router
        self._kept = variant.kept
        by_name = {tensor.name: tensor for tensor in graph.outputs}
        names = variant.outputs
        self._outputs = graph.outputs if names is None else [by_name[name] for name in names]
        self._steps = graph.steps if names is None else _needed_for(names, graph.steps)

        plans = {pool: MemoryPlan(pool) for pool in graph.pools.values()}
        self._plans = {factory_id: plans[pool] for factory_id, pool in graph.pools.items()}
        self._used_plans: dict[MemoryPlan, dict[Key, int]] = {}  # with the sizes known in advance
        self._instructions: list[Instruction] = []
        self._initial_values: list[Any] = [None] * FIRST_INPUT_SLOT
        self._last_read: dict[int, int] = {}
        self._borrows_memory = False

        factories = {factory.id: factory for step in graph.steps for factory in step.factories}
        fed = {position: factories[id] for position, id in variant.fed_handles}
        self._made = {
            tensor.name: Operand(self._new_slot(), tensor, self._location(fed.get(position, HOST)))
            for position, tensor in enumerate(graph.inputs)
        }
        self._makers: dict[str, str] = {}  # for each tensor, the backend
        self._moved: dict[tuple[str, str], Operand] = {}  # by tensor and factory
        self._constants: dict[int, Operand] = {}
        self._viewed: dict[int, Sequence[Operand]] = {}  # by slot, what the value may be a view of
        self._imports: dict[int, TransferWorkload] = {}  # by the slot of the result
        self._readers: dict[str, dict[str | None, Sequence[TensorHandleFactory]]] = {
            tensor.name: {None: [HOST]} for tensor in self._outputs if tensor.name not in self._kept
        }
        for step in self._steps:
            for argument in step.arguments:
                if isinstance(argument, TensorInfo):
                    self._readers.setdefault(argument.name, {})[step.backend] = step.factories

    def assemble(self, *, is_body: bool = False) -> Program:
        for step in self._steps:
            self._add_step(step)
        kept = {
            position: self._keep(operand)
            for position, tensor in enumerate(self._outputs)
            if tensor.name in self._kept and (operand := self._made.get(tensor.name))
            if operand.location.factory is not HOST
        }
        slots, exported = [], set()
        for position, tensor in enumerate(self._outputs):
            if position in kept:
                slots.append(OMITTED_SLOT)
            elif not (is_body or kept) and self._can_export(tensor):
                slots.append(self._export(self._made[tensor.name]).slot)
                exported.add(position)
            else:
                slots.append(self._output_on_host(tensor).slot)
        lasting = {*slots, *(o.slot for keep in kept.values() for o in (keep.output, *keep.bases))}
        for slot, index in self._last_read.items():
            if slot not in lasting:
                self._instructions[index].frees.append(slot)

        borrowing = set(range(len(slots))) - exported if self._borrows_memory else set()
        program = Program(
            instructions=self._instructions,
            initial_values=self._initial_values,
            read_outputs=slot_reader(slots),
            kept_outputs=kept,
            borrowing_outputs=None if is_body and not borrowing else borrowing,
            memory_plans=list(self._used_plans),
            has_stranded_constants=any(type(each) is Stranded for each in self._initial_values),
        )
        shapes = tuple(tensor.fixed_shape for tensor in self._graph.inputs)
        if any(self._used_plans.values()) and None not in shapes:
            for plan, sizes in self._used_plans.items():
                plan.learn(shapes, sizes)
            with program.leases(shapes):  # lays the memory out, and takes it, before the first run
                pass
        return program

    def _add_step(self, step: LoadedStep) -> None:
        allocates = "allocate" in step.keywords
        arguments = [self._argument(argument, step) for argument in step.arguments]
        # A workload that allocates for itself may return a view of an input, which must then last.
        for operand in arguments:
            self._read(operand, until_the_end=not allocates)

        locations = [self._result_location(step, number) for number in range(len(step.outputs))]
        results: list[Operand | None] = []
        for tensor, location in zip(step.outputs, locations, strict=True):
            results.append(result := self._result(tensor, location) if tensor else None)
            if tensor and result:
                self._made[tensor.name], self._makers[tensor.name] = result, step.backend
                self._viewed[result.slot] = () if allocates else arguments

        call, reads = step.workload, [operand.slot for operand in arguments]
        if "device_outputs" in step.keywords:
            on_device = (n for n, each in enumerate(locations) if each.factory is not HOST)
            call = partial(call, device_outputs=frozenset(on_device))
        if "cancellation" in step.keywords:
            call = _with_cancellation(call)
        if "cancellation" in step.keywords or step.kind != "workload":
            reads.insert(0, RUN_SLOT)
        if allocates:
            call = AllocatingWorkload(call, locations, self._location(step.factories[0], -1))
            reads.insert(0, LEASES_SLOT)
        inputs = [operand for operand in arguments if operand.tensor.name]
        instruction = Instruction(step.backend, f"on {step}", call, reads, inputs, results, step)
        if step.kind == "control":  # the steps of its bodies have checked their results
            instruction.accept_any_shape()
        self._instructions.append(instruction)

    def _result_location(self, step: LoadedStep, number: int) -> Location:
        tensor, factories = step.outputs[number], step.factories
        is_kept = tensor is not None and tensor.name in self._kept
        own = next((factory for factory in factories if factory is not HOST), HOST)
        if "allocate" in step.keywords:
            readers = self._readers.get(tensor.name, {}).values() if tensor else ()
            factory = own if is_kept else self._router.source(factories, readers)
            return self._location(factory, number)
        stays = (
            tensor and is_kept and tensor.dtype is not None and "device_outputs" in step.keywords
        )
        return self._location(own if stays else factories[0])

    def _argument(self, argument: TensorInfo | Constant | None, step: LoadedStep) -> Operand:
        if argument is None:
            return _OMITTED
        if isinstance(argument, Constant):
            return self._constant(argument)
        source = self._made[argument.name].location.factory
        factory = self._router.destination(source, step.factories)
        kind = self._router.kind(source, factory)
        maker = self._makers.get(argument.name, step.backend)
        if maker != step.backend:
            transfer = Transfer(argument.name, maker, step.backend, kind)
            self.transfers.setdefault((argument.name, step.backend), transfer)
        return self._move(argument, factory, step.backend, may_import=kind == "import")

    def _constant(self, constant: Constant) -> Operand:
        if id(constant) not in self._constants:
            slot = self._new_slot(constant.handle)
            location = self._location(constant.factory)
            self._constants[id(constant)] = Operand(slot, _OMITTED.tensor, location)
        return self._constants[id(constant)]

    def _move(
        self, tensor: TensorInfo, factory: TensorHandleFactory, reader: str | None, may_import: bool
    ) -> Operand:
        """Return the tensor in that factory, after a transfer if it is not there yet."""
        source = self._made[tensor.name]
        origin = source.location
        if origin.factory is factory:
            return source
        if (tensor.name, factory.id) not in self._moved:
            if may_import and origin.factory is not HOST:
                self._borrows_memory = True
                _keep_out_of_arena(source)
            location = self._location(factory, 0)
            transfer = TransferWorkload(origin, location, may_import)
            result = self._add_transfer(transfer, source, location, reader, may_import)
            self._moved[tensor.name, factory.id] = result
            if may_import:
                self._imports[result.slot] = transfer
        return self._moved[tensor.name, factory.id]

    def _add_transfer(
        self,
        call: Workload,
        source: Operand,
        destination: Location,
        reader: str | None,
        may_import: bool,
        also_reads: Sequence[Operand] = (),
    ) -> Operand:
        tensor, origin = source.tensor, source.location
        for operand in (source, *also_reads):
            self._read(operand, until_the_end=False)
        # The shape was checked where the tensor was made.
        result = self._result(tensor, destination, is_planned=not may_import).of_any_shape()
        backend_id = str(reader)
        if destination.factory is HOST and origin.plan:
            backend_id = self._makers.get(tensor.name, origin.plan.pool.backend_id)
        route = f"from {origin.factory.id} to {destination.factory.id} memory"
        reads = [LEASES_SLOT, *(operand.slot for operand in (source, *also_reads))]
        doing = f"to move {tensor.name!r} {route}"
        instruction = Instruction(backend_id, doing, call, reads, [source], [result])
        instruction.may_import = may_import
        self._instructions.append(instruction)
        return result

    def _output_on_host(self, tensor: TensorInfo) -> Operand:
        if tensor.name not in self._made:
            return self._constant(self._graph.constant_outputs[tensor.name])
        return self._move(tensor, HOST, None, may_import=False)

    def _can_export(self, tensor: TensorInfo) -> bool:
        if tensor.name not in self._made or (tensor.name, HOST.id) in self._moved:
            return False
        return self._router.kind(self._made[tensor.name].location.factory, HOST) == "import"

    def _export(self, output: Operand) -> Operand:
        if output.location.plan and output.location.plan.pool.is_garbage_collected:
            _keep_out_of_arena(output)
        bases = self._bases_of(output)
        return self._add_transfer(ExportOutput(output, bases), output, _ON_HOST, None, True, bases)

    def _keep(self, output: Operand) -> KeepOutput:
        bases, (factory, plan, _) = self._bases_of(output), output.location
        assert plan
        # Only in host memory can the run tell whether the output really is a view of a base.
        for operand in (output,) if factory.exports == HOST_MEMORY else (output, *bases):
            _keep_out_of_arena(operand)
            self._read_until_the_end(operand)
            if operand.slot in self._imports:  # the exporter may change that memory later
                self._imports[operand.slot].may_import = False
        return KeepOutput(self._makers.get(output.tensor.name, plan.pool.backend_id), output, bases)

    def _bases_of(self, output: Operand) -> list[Operand]:
        """Return the inputs, constants and allocated tensors that the output may be a view of."""
        if output.slot not in self._viewed:  # an input, which is its own base
            return [output]
        bases, seen, waiting = [], {OMITTED_SLOT}, [*self._viewed[output.slot]]
        while waiting:
            if (operand := waiting.pop()).slot not in seen:
                seen.add(operand.slot)
                if operand.slot in self._viewed and operand.location.key is None:
                    waiting += self._viewed[operand.slot]
                else:
                    bases.append(operand)
        return bases

    def _location(self, factory: TensorHandleFactory, number: int | None = None) -> Location:
        """With a number, return a place that the next instruction allocates."""
        plan = self._plans.get(factory.id)
        if plan:
            self._used_plans.setdefault(plan, {})
        return Location(
            factory, plan, None if number is None else (len(self._instructions), number)
        )

    def _result(self, tensor: TensorInfo, location: Location, is_planned: bool = True) -> Operand:
        slot = self._new_slot()
        self._last_read[slot] = len(self._instructions)
        _, plan, key = location
        shape, dtype = tensor.fixed_shape if is_planned else None, tensor.dtype
        if plan and key and shape is not None and dtype is not None:
            self._used_plans[plan][key] = math.prod(shape) * dtype.itemsize
        return Operand(slot, tensor, location)

    def _read(self, operand: Operand, until_the_end: bool) -> None:
        """Note that the next instruction reads this value."""
        index, (_, plan, key) = len(self._instructions), operand.location
        if operand.slot in self._last_read:
            self._last_read[operand.slot] = index
        if plan and key:
            plan.last_use[key] = max(index, plan.last_use.get(key, 0))
            if until_the_end:
                self._read_until_the_end(operand)
                self._borrows_memory = True

    def _read_until_the_end(self, operand: Operand) -> None:
        _, plan, key = operand.location
        if plan and key:
            plan.last_use[key] = _END_OF_RUN

    def _new_slot(self, value: Any = None) -> int:
        self._initial_values.append(value)
        return len(self._initial_values) - 1


def _keep_out_of_arena(operand: Operand) -> None:
    _, plan, key = operand.location
    if plan and key:
        plan.outside_arena.add(key)


def _with_cancellation(workload: Workload) -> Workload:
    def call(run: Run, *inputs: Any, **keywords: Any) -> Any:
        keywords["cancellation"] = run.cancellation
        return workload(*inputs, **keywords)

    return call


def _needed_for(names: Sequence[str], steps: Sequence[LoadedStep]) -> list[LoadedStep]:
    needed, found = set(names), []
    for step in reversed(steps):
        if any(tensor.name in needed for tensor in step.outputs if tensor):
            needed.update(each.name for each in step.arguments if isinstance(each, TensorInfo))
            found.append(step)
    return found[::-1]
