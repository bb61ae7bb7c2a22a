"""The program of a model that an engine runs whole, where our own microseconds would show."""

from collections.abc import Sequence
from operator import itemgetter
from typing import Any

import numpy as np

from armnn.backend import Cancellation
from armnn.runtime.instructions import CANCELLATION_SLOT, FIRST_INPUT_SLOT
from armnn.runtime.program import Program

_MAPS = object()  # stands for the type of a list of maps, which can share nothing with an array
_NOTHING = (None, None)


class WholeProgram(Program):
    """One call, whose results are passed on as they are, if they look like the last ones.

    Any others, and any error, take the usual way, with all of its checks and copies.
    """

    def __init__(self, usual: Program) -> None:
        vars(self).update(vars(usual))
        (instruction,) = self._instructions
        reads = [slot for slot in instruction.reads if slot != CANCELLATION_SLOT]
        slots = [result and result.slot for result in instruction.results]
        self._call = instruction.call
        self._is_cancellable = len(reads) < len(instruction.reads)
        self._pick_inputs = _picker([slot - FIRST_INPUT_SLOT for slot in reads])
        self._pick_outputs = _picker([slots.index(slot) for slot in self._output_slots])
        self._result_count = len(slots)
        self._last_passed: Sequence[tuple[object, object]] = [_NOTHING] * len(self._output_slots)

    @classmethod
    def replacing(cls, usual: Program) -> Program:
        """Return the quicker form of a program of one compiled part, if that makes all outputs."""
        made = {r.slot for call in usual._instructions for r in call.results if r}
        wanted = usual._output_slots
        return cls(usual) if wanted and len(made.intersection(wanted)) == len(wanted) else usual

    def only(self, outputs: Sequence[int]) -> Program:
        return self.replacing(super().only(outputs))

    def run(self, feeds: Sequence[Any], cancellation: Cancellation | None) -> Sequence[Any]:
        if cancellation is not None:
            return super().run(feeds, cancellation)
        try:
            inputs = self._pick_inputs(feeds)
            returned = self._call(None, *inputs) if self._is_cancellable else self._call(*inputs)
        except Exception as error:
            return self._finish(feeds, None, error)
        if type(returned) is np.ndarray:
            returned = (returned,)
        if type(returned) is not tuple or len(returned) != self._result_count:
            return self._finish(feeds, returned, None)
        results: Sequence[Any] = self._pick_outputs(returned)
        ndarray, seen = np.ndarray, [*map(id, feeds)]
        for value, (dtype, shape) in zip(results, self._last_passed):  # noqa: B905  (and quicker)
            if type(value) is not ndarray:
                if dtype is _MAPS and type(value) is list:
                    continue
            elif (
                value.dtype is dtype
                and value.shape == shape
                and type(value.base) is not ndarray
                and id(value) not in seen
            ):
                seen.append(id(value))
                continue
            checked = self._finish(feeds, returned, None)
            self._last_passed = list(map(_look_of, results, checked))
            return checked
        return results

    def _finish(self, feeds: Sequence[Any], returned: Any, error: Exception | None) -> list[Any]:
        """Take the usual way, from the moment at which the call has ended."""

        def replay(*_: Any) -> Any:
            if error is not None:
                raise error
            return returned

        ((_, *row),) = self._rows
        return self._walk([(replay, *row)], feeds, None, None)


def _look_of(returned: Any, checked: Any) -> tuple[object, object]:
    """Return what a later result must match. None does, if this one needed a copy."""
    if type(checked) is list and checked and type(checked[0]) is dict:
        return _MAPS, None
    is_unchanged = checked is returned and type(checked) is np.ndarray
    return (checked.dtype, checked.shape) if is_unchanged else _NOTHING


def _picker(positions: list[int]) -> Any:
    """Return a function that picks these items of a sequence."""
    if positions == list(range(len(positions))):
        return itemgetter(slice(len(positions)))
    return itemgetter(*positions) if len(positions) > 1 else lambda items: [items[positions[0]]]
