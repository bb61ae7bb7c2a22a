"""Runs a model that an engine takes whole, where our own microseconds would show.

A run whose inputs and results look like the last ones needs none of the usual checks and copies.
The code for it is written out for each network, since loops and calls would cost more than the
checks themselves.
"""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from armnn.runtime.blame import CarrierError
from armnn.runtime.instructions import CANCELLATION_SLOT, FIRST_INPUT_SLOT
from armnn.runtime.program import Program
from armnn.runtime.recovery import LostRunError

if TYPE_CHECKING:
    from armnn.runtime.network import LoadedNetwork

Shortcut: TypeAlias = Callable[[Any], dict[str, Any] | None]
"""Takes a run's inputs, and returns its outputs, or `None` without having run anything."""

_MOST_VALUES = 32  # the code grows with their square
_MAPS = object()  # stands for the type of a list of maps, which can share nothing with an array
_NOTHING = (None, None)

# Only numbered names are filled in, and never text from a model.
_CODE = """
def run(inputs):
    if type(inputs) is not dict or len(inputs) != {input_count}:
        return None
    [{input_looks}] = reader._last_passed
    {read_inputs}
    try:
        lock = gate.of_thread.lock
    except AttributeError:
        return None
    is_running = False
    try:
        with lock:
            if network._program is None:
                return None
            is_running = True
            try:
                returned = call({arguments})
            except Exception as error:
                return finish([{feeds}], None, error)
            results = (returned,) if type(returned) is ndarray else returned
            if type(results) is tuple and len(results) == {result_count}:
                [{results}] = results
                [{output_looks}] = last_passed
                if {outputs_pass}:
                    return {{{outputs}}}
            return finish([{feeds}], returned, None)
    except BaseException:
        gate.release_abandoned(is_running)
        raise
    finally:
        if network._program is None and is_running:
            network.unload()
"""
_READ_INPUT = """
    x{0} = inputs.get(name{0})
    if type(x{0}) is not ndarray or x{0}.dtype is not dtype{0} or x{0}.shape != shape{0}:
        return None"""
_OUTPUT_PASSES = """(
    y{0}.dtype is y_dtype{0} and y{0}.shape == y_shape{0} and type(y{0}.base) is not ndarray {1}
    if type(y{0}) is ndarray else y_dtype{0} is MAPS and type(y{0}) is list)"""


def no_shortcut(inputs: Any) -> None:
    return None


def make_shortcut(network: "LoadedNetwork", program: Program) -> Shortcut:
    """`program` is the network's, and consists of one compiled part."""
    if len(program._instructions) != 1:
        return no_shortcut
    (instruction,) = program._instructions
    slots = [result and result.slot for result in instruction.results]
    reads = [slot - FIRST_INPUT_SLOT for slot in instruction.reads if slot != CANCELLATION_SLOT]
    inputs, wanted = range(len(network._reader._names)), program._output_slots
    call = instruction.call
    if len(reads) < len(instruction.reads):
        call = getattr(call, "workload", None) or (lambda *x: instruction.call(None, *x))
    makes_all = wanted and len(set(slots).intersection(wanted)) == len(wanted)
    if (
        not makes_all
        or len(inputs) + len(slots) > _MOST_VALUES
        or any(n not in inputs for n in reads)
    ):
        return no_shortcut
    outputs = [slots.index(slot) for slot in wanted]
    last_passed: list[tuple[object, object]] = [_NOTHING] * len(outputs)

    def finish(feeds: Sequence[Any], returned: Any, error: BaseException | None) -> dict[str, Any]:
        """Take the usual way, from the moment at which the call has ended."""

        def replay(*_: Any) -> Any:
            if error is not None:
                raise error
            return returned

        checked: Sequence[Any]
        try:
            try:
                checked = program._walk([(replay, *program._rows[0][1:])], feeds, None, None)
            except LostRunError as lost:
                checked = network._rerun(lost, feeds, None, None)
        except CarrierError as carrier:
            carried = carrier.__cause__ or carrier
        else:
            results = (returned,) if type(returned) is np.ndarray else returned
            if type(results) is tuple and len(results) == len(slots):
                last_passed[:] = map(_look_of, [results[index] for index in outputs], checked)
            return dict(zip(network._output_names, checked, strict=True))
        raise carried

    names = {
        **{f"output{n}": name for n, name in zip(outputs, network._output_names, strict=True)},
        "MAPS": _MAPS,
        "ndarray": np.ndarray,
        "call": call,
        "finish": finish,
        "network": network,
        "reader": network._reader,
        "gate": network._gate,
        "last_passed": last_passed,
    }
    exec(_write_code(inputs, reads, len(slots), outputs), names)
    return names.pop("run")  # type: ignore[return-value]


def _write_code(inputs: range, reads: Sequence[int], results: int, outputs: Sequence[int]) -> str:
    def for_each(template: str, numbers: Sequence[int], separator: str = ", ") -> str:
        return separator.join(map(template.format, numbers))

    passes = [
        _OUTPUT_PASSES.format(
            number,
            for_each(f" and y{number} is not x{{}}", inputs, "")
            + for_each(f" and y{number} is not y{{}}", outputs[:position], ""),
        )
        for position, number in enumerate(outputs)
    ]
    return _CODE.format(
        input_count=len(inputs),
        input_looks=for_each("(name{0}, dtype{0}, shape{0})", inputs),
        read_inputs=for_each(_READ_INPUT, inputs, ""),
        feeds=for_each("x{}", inputs),
        arguments=for_each("x{}", reads),
        result_count=results,
        results=for_each("y{}", range(results)),
        output_looks=for_each("(y_dtype{0}, y_shape{0})", outputs),
        outputs_pass=" and ".join(passes),
        outputs=for_each("output{0}: y{0}", outputs),
    )


def _look_of(returned: Any, checked: Any) -> tuple[object, object]:
    """Return what a later result must match. None does, if this one needed a copy."""
    if type(checked) is list and checked and type(checked[0]) is dict:
        return _MAPS, None
    is_unchanged = checked is returned and type(checked) is np.ndarray
    return (checked.dtype, checked.shape) if is_unchanged else _NOTHING
