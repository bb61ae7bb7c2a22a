"""Finds a workload that writes every result into the same memory.

Each answer of such a workload is right when it is given, and is overwritten by the next run.
"""

import sys
from collections.abc import Iterable
from typing import Any

import numpy as np

from armnn.ir.graph import Node
from armnn.ir.graph.structure import with_inner_nodes
from armnn.runtime.instructions import Instruction, Operand
from armnn.runtime.transfers import HOST

_MOST_CALLS = 4  # a workload may take turns among several buffers


def find_reused_output(
    instruction: Instruction, nodes: Iterable[Node], values: list[Any]
) -> Operand | None:
    """Return an output of the call just made whose memory a later call would use again.

    The workload is called again only if it may have kept an output, and only if the call can
    change no state.
    """
    arguments = [values[slot] for slot in instruction.reads if type(values[slot]) is np.ndarray]
    suspects = [
        result
        for result in instruction.results
        if result and result.location.factory is HOST and type(values[result.slot]) is np.ndarray
        if _is_referenced_elsewhere(values, result.slot) or _is_foreign(values[result.slot])
        if values[result.slot].flags.writeable  # the caller gets a copy of a read-only result
        if not any(np.may_share_memory(values[result.slot], each) for each in arguments)
    ]
    if not suspects or any(map(_may_have_state, with_inner_nodes(nodes))):
        return None
    for _ in range(_MOST_CALLS):
        instruction.execute(later := values.copy())
        for suspect in suspects:
            if np.may_share_memory(values[suspect.slot], later[suspect.slot]):
                return suspect
        later.clear()
        if not any(_is_referenced_elsewhere(values, suspect.slot) for suspect in suspects):
            break
    return None


def _is_referenced_elsewhere(values: list[Any], slot: int) -> bool:
    """Tell whether anything but the slot refers to its array, or to the array that it views."""
    usual = 2  # the slot's or the view's reference, and the argument of `getrefcount`
    if sys.getrefcount(values[slot]) > usual:
        return True
    return type(values[slot].base) is np.ndarray and sys.getrefcount(values[slot].base) > usual


def _is_foreign(array: Any) -> bool:
    """Tell whether the memory is not NumPy's, but an engine's or a driver's."""
    while isinstance(array, np.ndarray):
        array = array.base
    return array is not None


def _may_have_state(node: Node) -> bool:
    from armnn.reference.comparison.tolerance import RANDOM_OPERATORS

    return node.schema is None or node.op in RANDOM_OPERATORS or _is_training_dropout(node)


def _is_training_dropout(node: Node) -> bool:
    return node.op == "Dropout" and any(node.inputs[2:])
