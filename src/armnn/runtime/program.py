"""A list of calls, prepared in advance, and the one loop that makes them."""

from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

from armnn.plugins.signals import raised_by_signal_handler
from armnn.runtime.failures import CancelledError, PassThroughError, blaming
from armnn.runtime.handles import Leases
from armnn.runtime.instructions import (
    FIRST_INPUT_SLOT,
    LEASES_SLOT,
    RUN_SLOT,
    Execute,
    Instruction,
)
from armnn.runtime.memory import MemoryPlan
from armnn.runtime.outputs import KeepOutput
from armnn.runtime.ownership import owned
from armnn.runtime.run import Run
from armnn.runtime.steps import Stranded


@dataclass(frozen=True, slots=True, kw_only=True)
class Program:
    """Runs one graph over a list of slots. It holds no state of a run, so threads share it."""

    instructions: Sequence[Instruction]
    initial_values: list[Any]
    read_outputs: Callable[[list[Any]], Sequence[Any]]
    kept_outputs: Mapping[int, KeepOutput]  # by position, those that stay in a backend's memory
    borrowing_outputs: Collection[int] | None  # see `owned`. None if no result needs a copy
    memory_plans: Sequence[MemoryPlan]
    has_stranded_constants: bool

    def run(self, feeds: Sequence[Any], run: Run, keep_arguments: Sequence[Any] = ()) -> list[Any]:
        """Return the outputs. `keep_arguments` are passed on to each `KeepOutput`."""
        if not self.memory_plans:
            return self._run(feeds, run, None, keep_arguments)
        with self.leases(tuple([getattr(feed, "shape", None) for feed in feeds])) as leases:
            return self._run(feeds, run, leases, keep_arguments)

    @contextmanager
    def leases(self, shapes: Hashable) -> Iterator[Leases]:
        """Give the memory of one run on inputs of these shapes."""
        with ExitStack() as stack:
            leases = {}
            for plan in self.memory_plans:
                backend_id = plan.pool.backend_id
                with blaming(backend_id, "to lay out its memory"):
                    lease = leases[plan] = plan.lease(shapes)
                stack.callback(blaming(backend_id, "to free its memory")(lease.close))
            yield leases

    def _run(
        self, feeds: Sequence[Any], run: Run, leases: Leases | None, keep_arguments: Sequence[Any]
    ) -> list[Any]:
        values = self.initial_values.copy()
        values[LEASES_SLOT] = leases
        values[RUN_SLOT] = run
        values[FIRST_INPUT_SLOT : FIRST_INPUT_SLOT + len(feeds)] = feeds
        cancellation = run.cancellation
        execute = _failing_on_stranded(run.execute) if self.has_stranded_constants else run.execute

        for instruction in self.instructions:
            try:
                execute(instruction, values)
            except (PassThroughError, CancelledError):
                raise
            except Exception as error:
                if raised_by_signal_handler(error):
                    raise
                if cancellation and cancellation.is_cancelled:  # a stopped engine raises anything
                    raise CancelledError from error
                run.recover(instruction, error, values)
                execute = _failing_on_stranded(run.execute)
            if cancellation and cancellation.is_cancelled:
                raise CancelledError
            for slot in instruction.frees:
                values[slot] = None

        results = [*self.read_outputs(values)]
        for position in self.kept_outputs:
            results[position] = self.kept_outputs[position](values, *keep_arguments)
        if self.borrowing_outputs is None:
            return results
        return owned(results, feeds, self.borrowing_outputs)


def _failing_on_stranded(execute: Execute) -> Execute:
    """Wrap the calls so that one whose input never reached its backend fails, and falls back."""

    def execute_unless_stranded(instruction: Instruction, values: list[Any]) -> None:
        for slot in instruction.reads:
            if type(values[slot]) is Stranded:
                raise values[slot].error.with_traceback(None)
        execute(instruction, values)

    return execute_unless_stranded
