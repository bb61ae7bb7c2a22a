"""`IOBinding`: inputs and outputs that stay attached to a session, in host memory."""

import ctypes
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from armnn.ir.graph import Array
from armnn.ort.values import OrtValue, check_device, dtype_of, unwrap
from armnn.plugins.signals import raised_by_signal_handler


def _array_at(address: int, element_type: Any, shape: Sequence[int]) -> Array:
    dtype = dtype_of(element_type)
    size = math.prod(shape) * dtype.itemsize
    if dtype.hasobject or min(shape, default=0) < 0 or (size and not address):
        raise RuntimeError(f"Cannot bind {dtype} {list(shape)} at the address {address:#x}.")
    memory: Any = (ctypes.c_char * size).from_address(address) if size else bytearray()
    return np.frombuffer(memory, dtype).reshape(shape)


class IOBinding:
    """As `onnxruntime.IOBinding`. Inputs are read at each run; outputs are copied into place."""

    def __init__(self, session: Any) -> None:
        self._session = session
        self._inputs: dict[str, Any] = {}
        self._targets: dict[str, Any] = {}  # `None` where each run returns new memory
        self._outputs: list[Any] = []

    def bind_cpu_input(self, name: str, arr_on_cpu: Any) -> None:
        known = [*self._session.get_inputs(), *self._session.get_overridable_initializers()]
        if all(name != argument.name for argument in known):
            raise RuntimeError(f"Failed to find input with name: {name} in the model's inputs")
        self._inputs[name] = arr_on_cpu

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: Any,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        check_device(device_type)
        self.bind_cpu_input(name, _array_at(buffer_ptr, element_type, shape))

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self.bind_cpu_input(name, ortvalue)

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: Any = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        check_device(device_type)
        if buffer_ptr is None:
            self._targets[name] = None
        elif element_type is None or shape is None:
            raise ValueError("Memory for an output needs its `element_type` and `shape`.")
        else:
            self._targets[name] = _array_at(buffer_ptr, element_type, shape)

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._targets[name] = ortvalue

    def synchronize_inputs(self) -> None:
        """Nothing is ever under way in host memory."""

    def synchronize_outputs(self) -> None:
        """Nothing is ever under way in host memory."""

    def get_outputs(self) -> list[OrtValue]:
        return list(map(OrtValue, self._outputs))

    def copy_outputs_to_cpu(self) -> list[Any]:
        return [v.copy() if isinstance(v, np.ndarray) else v for v in self._outputs]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._targets.clear()
        self._outputs = []

    def _run(self, run_options: Any) -> None:
        if not self._targets:
            raise RuntimeError("Error in execution: At least one output should be requested.")
        try:
            results = self._session.run(list(self._targets), self._inputs, run_options)
        except Exception as error:
            if raised_by_signal_handler(error):
                raise
            raise RuntimeError(f"Error in execution: {error}") from error
        self._outputs = [
            result if target is None else _copy_into(np.asarray(unwrap(target)), result, name)
            for (name, target), result in zip(self._targets.items(), results, strict=True)
        ]


def _copy_into(target: Array, result: Array, name: str) -> Array:
    if (target.dtype, target.shape) != (result.dtype, result.shape):
        raise RuntimeError(
            f"Error in execution: the output {name!r} is {result.dtype} {list(result.shape)}, and "
            f"its memory is bound as {target.dtype} {list(target.shape)}."
        )
    target[...] = result
    return target
