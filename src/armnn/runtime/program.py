"""A list of calls, prepared in advance, and the loop that walks it."""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

from armnn.backend import Cancellation
from armnn.plugins.signals import raised_by_signal_handler
from armnn.runtime.blame import CarrierError, blaming, failure
from armnn.runtime.handles import Leases
from armnn.runtime.instructions import (
    CANCELLATION_SLOT,
    FIRST_INPUT_SLOT,
    LEASES_SLOT,
    OMITTED_SLOT,
    Instruction,
    Stranded,
)
from armnn.runtime.memory import MemoryPool
from armnn.runtime.ownership import owned
from armnn.runtime.transfers import HOST


class CancelledError(Exception):
    """The run's cancellation is set. The network turns this into a public error."""


class Program:
    """Runs one graph over a list of slots. It holds no state of a run, so threads share it."""

    def __init__(
        self,
        instructions: Sequence[Instruction],
        initial_values: list[Any],
        output_slots: Sequence[int],
        pools: Sequence[MemoryPool],
        *,
        borrows_memory: bool,
        is_body: bool,
    ) -> None:
        self._instructions = instructions
        self._initial_values = initial_values
        self._output_slots = output_slots
        self._pools = pools
        self._borrows_memory = borrows_memory
        self._is_body = is_body
        self._rows = [(i.call, i.reads, *_usual_result(i), tuple(i.frees), i) for i in instructions]
        self._is_careful = any(instruction.watch for instruction in instructions)
        self._meets_stranded = any(type(value) is Stranded for value in initial_values)

    def only(self, outputs: Sequence[int]) -> "Program":
        """Return a program for the outputs at these positions, without the calls for the others."""
        slots = [self._output_slots[position] for position in outputs]
        needed, kept = set(slots), []
        for instruction in reversed(self._instructions):
            if any(result.slot in needed for result in instruction.results if result):
                needed.update(instruction.reads)
                kept.append(instruction)
        return Program(
            kept[::-1],
            self._initial_values,
            slots,
            self._pools,
            borrows_memory=self._borrows_memory,
            is_body=self._is_body,
        )

    def run(self, feeds: Sequence[Any], cancellation: Cancellation | None) -> Sequence[Any]:
        """Return the outputs, in host memory."""
        if not self._pools:
            return self._walk(self._rows, feeds, None, cancellation)
        with self.leases(tuple([getattr(feed, "shape", None) for feed in feeds])) as leases:
            return self._walk(self._rows, feeds, leases, cancellation)

    @contextmanager
    def leases(self, shapes: Hashable) -> Iterator[Leases]:
        """Give the memory of one run on inputs of these shapes."""
        with ExitStack() as stack:
            leases = {}
            for pool in self._pools:
                with blaming(pool.backend_id, "to lay out its memory"):
                    lease = leases[pool] = pool.lease(shapes)
                stack.callback(blaming(pool.backend_id, "to free its memory")(lease.close))
            yield leases

    def _walk(
        self,
        rows: Sequence[Any],
        feeds: Sequence[Any],
        leases: Leases | None,
        cancellation: Cancellation | None,
    ) -> list[Any]:
        values = self._initial_values.copy()
        values[LEASES_SLOT] = leases
        values[CANCELLATION_SLOT] = cancellation
        values[FIRST_INPUT_SLOT : FIRST_INPUT_SLOT + len(feeds)] = feeds
        read, ndarray = values.__getitem__, np.ndarray
        meets_stranded = self._meets_stranded
        is_careful = self._is_careful or cancellation is not None
        for call, reads, slot, dtype, shape, frees, instruction in rows:
            result = None
            try:
                if meets_stranded:
                    _raise_if_stranded(map(read, reads))
                result = call(*map(read, reads))
                if type(result) is ndarray and result.dtype is dtype and result.shape == shape:
                    values[slot] = result
                else:
                    instruction.store(result, values)
            except Exception as error:
                _recover(instruction, error, result, values)
                meets_stranded = True
            else:
                if is_careful and instruction.watch:
                    instruction.watch(values)
            if is_careful and cancellation and cancellation.is_cancelled:
                raise CancelledError
            for slot in frees:
                values[slot] = None

        results = list(map(read, self._output_slots))
        if self._is_body and not self._borrows_memory:
            return results
        return owned(results, feeds, self._borrows_memory)


def _recover(instruction: Instruction, error: Exception, result: Any, values: list[Any]) -> None:
    if raised_by_signal_handler(error):
        raise error
    if isinstance(error, CarrierError | CancelledError):
        raise error
    if (cancellation := values[CANCELLATION_SLOT]) and cancellation.is_cancelled:
        raise CancelledError from error  # a stopped engine raises an error of its own
    if instruction.recover is None:
        raise failure(instruction.backend, instruction.doing, error) from error
    instruction.recover(instruction, error, result, values)


def _raise_if_stranded(values: Iterator[Any]) -> None:
    for value in values:
        if type(value) is Stranded:
            raise value.error.with_traceback(None)


def _usual_result(instruction: Instruction) -> tuple[int, object, object]:
    """Return the slot, dtype and shape of a result that needs no closer look."""
    only = instruction.results[0] if len(instruction.results) == 1 else None
    if only and only.location.factory is HOST:
        return only.slot, only.tensor.dtype, only.tensor.fixed_shape
    return OMITTED_SLOT, None, None
