"""A list of calls, prepared in advance, and the loop that walks it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from armnn.backend import Workload
from armnn.errors import ExecutionError
from armnn.graph import TensorInfo, format_shape
from armnn.graph.tensor import shape_fits
from armnn.runtime.blame import failure
from armnn.runtime.handles import Leases

OMITTED_SLOT = 0  # always holds None
LEASES_SLOT = 1
FIRST_INPUT_SLOT = 2


@dataclass(frozen=True, slots=True)
class Target:
    """Where a result goes, and what it must be."""

    slot: int
    tensor: TensorInfo
    on_host: bool

    def checked(self, value: Any) -> Any:
        tensor = self.tensor
        if type(value) is not np.ndarray:
            if tensor.kind != "tensor" or (tensor.dtype is None and isinstance(value, list)):
                return value
            if self.on_host and isinstance(value, np.ndarray | np.generic):
                value = np.asarray(value)
            elif self.on_host or not hasattr(value, "shape"):
                wanted = "a NumPy array" if self.on_host else "a tensor handle"
                raise self._wrong(f"a value of type {type(value).__name__}", wanted)
        if tensor.dtype is not None and value.dtype != tensor.dtype:
            if not (self.on_host and tensor.dtype.hasobject and value.dtype.kind in "UT"):
                raise self._wrong(value.dtype, tensor.dtype)
            value = value.astype(object)
        if not shape_fits(value.shape, tensor.shape):
            raise self._wrong(
                f"the shape {format_shape(value.shape)}", format_shape(tensor.shape or ())
            )
        return value

    def _wrong(self, found: object, wanted: object) -> ExecutionError:
        return ExecutionError(f"it returned {found} for {self.tensor.name!r}, not {wanted}")


@dataclass(slots=True)
class Instruction:
    """One call: a workload or a crossing."""

    backend: str
    doing: str  # completes "Backend X failed ..."
    call: Workload
    reads: Sequence[int]
    targets: Sequence[Target | None]
    frees: list[int] = field(default_factory=list)

    def store(self, result: Any, values: list[Any]) -> None:
        targets = self.targets
        # A list is the outputs, unless the one output may itself be a sequence.
        if not isinstance(result, tuple) and not (isinstance(result, list) and self._lists()):
            result = (result,)
        if len(result) != len(targets):
            raise ExecutionError(f"it returned {len(result)} outputs, not {len(targets)}")
        for target, value in zip(targets, result, strict=True):
            if target:
                values[target.slot] = target.checked(value)

    def _lists(self) -> bool:
        only = self.targets[0] if len(self.targets) == 1 else None
        return only is None or only.tensor.dtype is not None


class Program:
    """Runs instructions over a list of slots. It holds no state of a run, so threads share it."""

    def __init__(
        self,
        instructions: Sequence[Instruction],
        initial_values: list[Any],
        output_slots: dict[str, int],
        borrows_memory: bool,
    ) -> None:
        self._initial_values = initial_values
        self._output_slots = tuple(output_slots.items())
        self._borrows_memory = borrows_memory
        self._rows = [
            (i.call, tuple(i.reads), *_usual_result(i), tuple(i.frees), i) for i in instructions
        ]

    # ONNX arithmetic overflows and makes NaNs in silence, whatever the application has set.
    @np.errstate(all="ignore")
    def run(self, feeds: list[Any], leases: Leases | None) -> dict[str, Any]:
        values = self._initial_values.copy()
        values[LEASES_SLOT] = leases
        values[FIRST_INPUT_SLOT : FIRST_INPUT_SLOT + len(feeds)] = feeds
        read, ndarray = values.__getitem__, np.ndarray
        for call, reads, slot, dtype, shape, frees, instruction in self._rows:
            try:
                result = call(*map(read, reads))
                if type(result) is ndarray and result.dtype is dtype and result.shape == shape:
                    values[slot] = result
                else:
                    instruction.store(result, values)
            except Exception as error:
                raise failure(instruction.backend, instruction.doing, error) from error
            del result
            for slot in frees:
                values[slot] = None

        outputs = {}
        held = feeds.copy()
        for name, slot in self._output_slots:
            outputs[name] = self._owned(values[slot], held)
        return outputs

    def _owned(self, value: Any, held: list[Any]) -> Any:
        """Return the value, or a copy if the model, a backend or the caller also has its memory."""
        if type(value) is not np.ndarray:
            return _copied(value)
        if not value.flags.writeable:  # a weight, or a view of one
            return value.copy()
        is_view = value.base is not None
        if is_view and self._borrows_memory:
            return value.copy()
        for other in held:
            if type(other) is not np.ndarray or other is value:
                return value.copy()
            if (is_view or other.base is not None) and np.may_share_memory(value, other):
                return value.copy()
        held.append(value)
        return value


def _usual_result(instruction: Instruction) -> tuple[int, object, object]:
    """Return the slot, dtype and shape of a result that needs no closer look."""
    only = instruction.targets[0] if len(instruction.targets) == 1 else None
    if only and only.on_host:
        return only.slot, only.tensor.dtype, only.tensor.fixed_shape
    return OMITTED_SLOT, None, None


def _copied(value: Any) -> Any:
    if isinstance(value, list):
        return [_copied(item) for item in value]
    return value.copy() if isinstance(value, np.ndarray | dict) else value
