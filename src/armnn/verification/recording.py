"""Copies the inputs and outputs of steps during a run, so that they can be judged afterwards."""

import copy
from collections import Counter
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from armnn.ir.graph import Array, Graph, Node
from armnn.ir.plan import Plan, Step
from armnn.runtime.instructions import Execute, Instruction, Operand, WrongShapeError
from armnn.runtime.transfers import HOST
from armnn.verification.reuse import find_reused_output

Shapes: TypeAlias = tuple[tuple[int, ...] | None, ...]
"""The shapes of a step's inputs, with `None` for one that is no tensor."""

ON_ZEROS: Shapes = ((-1,),)
"""Takes the place of a sample's shapes if all inputs of its run were zeros, as in a warm-up."""

_ROUNDS_RECORDED = 16  # of a step in the body of a loop
_BYTES_KEPT = 2**28  # samples are judged after the run, unless they take more than this


class StepTable:
    """A plan's steps, by the numbers that they have when loaded."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.rows: list[tuple[Graph, Step]] = list(plan.schedule.walk())

    @cached_property
    def steps_on_inputs(self) -> frozenset[int]:
        """The steps that run every time, and read only the model's inputs and weights."""
        top = self.plan.schedule.graph
        given = {*(tensor.name for tensor in top.inputs), *top.constants}
        return frozenset(
            number
            for number, (graph, step) in enumerate(self.rows)
            if graph is top and given.issuperset(tensor.name for tensor in step.reads)
        )

    @cached_property
    def judged_with(self) -> dict[int, Sequence[int]]:
        """For each step, all those that a backend's rewrite made of the same layers, in order."""
        by_node: dict[Node, list[int]] = {}
        for number, (_, step) in enumerate(self.rows):
            joined = {other for node in step.origins for other in by_node.get(node, ())}
            members = sorted({*joined, number})
            by_node |= {node: members for each in members for node in self.rows[each][1].origins}
        return {number: members for members in by_node.values() for number in members}


@dataclass(eq=False)
class Sample:
    """What some steps, which are judged together, read and wrote in one call."""

    steps: Sequence[int]
    shapes: Shapes
    values: dict[str, Any] = field(default_factory=dict)
    steps_seen: int = 0
    misconduct: str | None = None  # a broken rule about memory, which needs no reference

    @property
    def is_complete(self) -> bool:
        """False if a step failed, was left out or fell back."""
        return self.steps_seen == len(self.steps)

    def confirm_output(self, name: str, found: Any) -> None:
        """Note a fault if a later reader finds other values in an output."""
        if _differ(found, self.values[name]):
            self.misconduct = f"its output {name!r} has changed since: it reused that buffer"


class Recording:
    """The samples of one run."""

    def __init__(
        self,
        table: StepTable,
        watched: Container[int],
        is_wanted: Callable[[int, Shapes], bool],
        judge_early: Callable[[list[Sample]], object],
        feeds: Sequence[Any] = (),
    ) -> None:
        """Give the run's `feeds` if a run on zeros is to be told from others."""
        self.samples: list[Sample] = []
        self._feeds = feeds
        self._table = table
        self._watched = watched
        self._is_wanted = is_wanted
        self._judge_early = judge_early
        self._bytes = 0
        self._rounds: Counter[int] | None = None
        self._begun: dict[int, Sample] = {}  # by the steps that have yet to add to them
        self._made: dict[int, tuple[Array, str, Sample]] = {}  # outputs in host memory, by identity
        # Outputs on a device, by the identity of their program's list of values and their slot.
        self._made_on_device: dict[tuple[int, int], tuple[list[Any], Sample]] = {}
        self._uploaded: dict[int, tuple[Operand, Any]] = {}  # the next step's sources, by its slots

    @property
    def is_empty(self) -> bool:
        return self._rounds is None

    @cached_property
    def _is_on_zeros(self) -> bool:
        return bool(self._feeds) and all(
            type(feed) is np.ndarray and feed.dtype.kind in "biuf" and not feed.any()
            for feed in self._feeds
        )

    def wrap(self, execute: Execute) -> Execute:
        def execute_recorded(instruction: Instruction, values: list[Any]) -> None:
            if self._made:
                self._look_for_reuse(values[operand.slot] for operand in instruction.inputs)
            if instruction.step is None:
                execute(instruction, values)
                self._note_transfer(instruction, values)
                return
            number, uploaded, self._uploaded = instruction.step.number, self._uploaded, {}
            if number in self._watched and number is not None:
                operands = instruction.inputs
                shapes = tuple([getattr(values[each.slot], "shape", None) for each in operands])
                if self._is_wanted(number, shapes):
                    self._begin(number, shapes)
            if number in self._begun and number is not None:
                self._record(self._begun.pop(number), execute, instruction, values, uploaded)
            else:
                execute(instruction, values)

        return execute_recorded

    def finish(self, results: Iterable[Any]) -> None:
        """Look at the run's results, which a later step may have overwritten."""
        if self._made:
            self._look_for_reuse(results)

    def _begin(self, number: int, shapes: Shapes) -> None:
        self._rounds = self._rounds or Counter()
        if self._is_on_zeros and not self._is_wanted(number, shapes := ON_ZEROS):
            return
        members = self._table.judged_with[number]
        if number == members[0] and self._rounds[number] < _ROUNDS_RECORDED:
            self._rounds[number] += 1
            if self._bytes > _BYTES_KEPT:
                self._judge_complete_samples()
            plain = tuple(None if each is None else tuple(map(int, each)) for each in shapes)
            self.samples.append(sample := Sample(members, plain))
            self._begun |= dict.fromkeys(members, sample)

    def _judge_complete_samples(self) -> None:
        complete = [sample for sample in self.samples if sample.is_complete]
        self.samples = [sample for sample in self.samples if not sample.is_complete]
        self._bytes, self._made, self._made_on_device = 0, {}, {}
        self._judge_early(complete)

    def _note_transfer(self, transfer: Instruction, values: list[Any]) -> None:
        (source,), (result,) = transfer.inputs, filter(None, transfer.results)
        if result.location.factory is HOST:
            self._compare_with_maker(source, values, values[result.slot])
        else:
            self._uploaded[result.slot] = source, values[source.slot]

    def _record(
        self,
        sample: Sample,
        execute: Execute,
        instruction: Instruction,
        values: list[Any],
        uploaded: Mapping[int, tuple[Operand, Any]],
    ) -> None:
        inputs = [_Input(each, values[each.slot]) for each in instruction.inputs]
        for each in inputs:
            self._compare_with_maker(each.operand, values, each.before)
            # The step is judged on what was sent to it, since an upload can be wrong too.
            source = uploaded.get(each.operand.slot)
            self._keep(sample, each.operand, _copy_of(*source) if source else each.before)
        try:
            execute(instruction, values)
        except WrongShapeError as error:  # the inferred shape may be the wrong one
            for result, value in zip(instruction.results, error.returned, strict=True):
                if result:
                    self._keep(sample, result, _copy_of(result, value))
            sample.steps_seen += 1
            raise
        except BaseException:
            with suppress(Exception):  # the step's own error is the one to report
                self._restore_inputs(sample, inputs)
            raise
        outputs = [each for each in instruction.results if each]
        for operand in outputs:
            self._keep(sample, operand, _copy_of(operand, values[operand.slot]))
        self._restore_inputs(sample, inputs)
        if not sample.misconduct:
            self._look_for_reuse_by_later_calls(sample, instruction, values)
        sample.steps_seen += 1
        for operand in () if sample.misconduct else outputs:
            value = values[operand.slot]
            if operand.location.factory is not HOST:
                self._made_on_device[id(values), operand.slot] = values, sample
            elif type(value) is np.ndarray:
                self._made.setdefault(id(value), (value, operand.tensor.name, sample))

    def _keep(self, sample: Sample, operand: Operand, value: Any) -> None:
        sample.values[operand.tensor.name] = value
        self._bytes += getattr(value, "nbytes", 0)

    def _restore_inputs(self, sample: Sample, inputs: Iterable["_Input"]) -> None:
        """Undo a write to an input, which may be the caller's own array."""
        for each in inputs:
            name, factory = each.operand.tensor.name, each.operand.location.factory
            if _differ(factory.download(each.value), each.before):
                maker = self._made.get(id(each.value))
                cause = f", or reused the buffer of {maker[1]!r} for its output" if maker else ""
                sample.misconduct = f"its input {name!r} has changed: it wrote to it{cause}"
                factory.upload(each.before, each.value)

    def _look_for_reuse_by_later_calls(
        self, sample: Sample, instruction: Instruction, values: list[Any]
    ) -> None:
        nodes = (node for number in sample.steps for node in self._table.rows[number][1].origins)
        if reused := find_reused_output(instruction, nodes, values):
            name = reused.tensor.name
            sample.misconduct = (
                f"its next call overwrites its output {name!r}: it reuses that buffer"
            )

    def _compare_with_maker(self, operand: Operand, values: list[Any], found: Any) -> None:
        """`found` is what a later reader gets of a value that may be on a device."""
        if entry := self._made_on_device.get((id(values), operand.slot)):
            entry[1].confirm_output(operand.tensor.name, found)

    def _look_for_reuse(self, values: Iterable[Any]) -> None:
        for value in values:
            if entry := self._made.get(id(value)):
                entry[2].confirm_output(entry[1], value)


class _Input:
    """A step's input, with a copy of what it held before the call."""

    def __init__(self, operand: Operand, value: Any) -> None:
        self.operand, self.value, self.before = operand, value, _copy_of(operand, value)


def _copy_of(operand: Operand, value: Any) -> Any:
    factory = operand.location.factory
    return copy.deepcopy(value) if factory is HOST else factory.download(value)


def _differ(one: Any, other: Any) -> bool:
    is_numeric = isinstance(one, np.ndarray) and not one.dtype.hasobject
    return is_numeric and one.tobytes() != other.tobytes()
