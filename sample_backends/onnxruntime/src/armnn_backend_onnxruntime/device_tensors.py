"""Tensors that stay on an execution provider's device between runs."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

import armnn

from .errors import ENGINE_ERRORS, RefusedError
from .native import engine, package
from .providers import Providers
from .sessions import Session, trial_session
from .settings import Settings
from .startup import IDENTITY_MODEL

_TRIAL_ERRORS: tuple[type[Exception], ...] = (*ENGINE_ERRORS, RefusedError)
# The engine's name for the memory of each provider that has memory of its own.
_DEVICE_NAMES = {
    "CANNExecutionProvider": "cann",
    "CUDAExecutionProvider": "cuda",
    "DmlExecutionProvider": "dml",
    "TensorrtExecutionProvider": "cuda",
}


def find_device(providers: Providers) -> Any | None:
    """Return the first provider's `OrtDevice`, or `None` if kept tensors are host arrays."""
    name, options = next(iter(providers.items()))
    if name not in _DEVICE_NAMES:
        return None
    number = int(options.get("device_id", 0))
    return package.OrtDevice.make(_DEVICE_NAMES[name], number)._get_c_device()


def can_keep_tensors(device: Any, settings: Settings) -> bool:
    """Try a tensor's way to the device and back, which not every build of the engine has."""
    x, y = (armnn.TensorInfo(name, np.dtype(np.float32)) for name in "xy")
    try:
        runner = DeviceRunner(trial_session(IDENTITY_MODEL, settings), device, [x], [y])
        (kept,) = runner.run([np.array([7], x.dtype)], frozenset({0}), None)
        (kept,) = runner.run([kept], frozenset({0}), None)
        if (found := kept.to_array().tolist()) == [7]:
            return True
        reason = f"the value 7 came back as {found}"
    except _TRIAL_ERRORS as error:
        reason = str(error)
    logging.getLogger("armnn").warning("OnnxRuntime keeps tensors in host memory: %s", reason)
    return False


class Handle:
    """Holds an `OrtValue` on the device, or an array that has not been there yet."""

    __slots__ = ("content", "dtype", "shape")

    def __init__(self, shape: tuple[int, ...], dtype: np.dtype[Any], content: Any) -> None:
        self.shape = shape
        self.dtype = dtype
        self.content = content

    def to_array(self) -> NDArray[Any]:
        content = self.content
        return np.array(content if isinstance(content, np.ndarray) else content.numpy())


class Handles(armnn.TensorHandleFactory):
    id = "OnnxRuntime"

    def create_handle(
        self, shape: tuple[int, ...], dtype: np.dtype[Any], buffer: Any, offset: int
    ) -> Handle:
        return Handle(shape, dtype, None)

    def upload(self, array: NDArray[Any], handle: Handle) -> None:
        handle.content = array.copy()  # the engine moves it to the device when a run reads it

    def download(self, handle: Handle) -> NDArray[Any]:
        return handle.to_array()


class DeviceRunner:
    """Runs a session through IO binding, with some inputs or outputs on the device."""

    def __init__(
        self,
        session: Session,
        device: Any,
        inputs: Sequence[armnn.TensorInfo],
        outputs: Sequence[armnn.TensorInfo],
    ) -> None:
        self._session = session
        self._device = device
        self._host = package.OrtDevice.make("cpu", 0)._get_c_device()
        self._input_names = [tensor.name for tensor in inputs]
        self._outputs = outputs
        # Binding takes no strings, no sequences, and none of the types that NumPy lacks.
        self._can_bind = all(
            tensor.dtype is not None and tensor.dtype.isbuiltin == 1 and tensor.dtype.kind in "biuf"
            for tensor in (*inputs, *outputs)
        )

    def run(self, values: Sequence[Any], kept: frozenset[int], options: Any) -> tuple[Any, ...]:
        """Return handles at the positions in `kept`, and arrays elsewhere."""
        results = (self._run_bound if self._can_bind else self._run_on_arrays)(
            values, kept, options
        )
        return tuple(
            self._as_handle(result, position) if position in kept else result
            for position, result in enumerate(results)
        )

    def _run_bound(self, values: Sequence[Any], kept: frozenset[int], options: Any) -> list[Any]:
        binding = engine.SessionIOBinding(self._session)
        # The binding only points at the arrays, so this list keeps them alive during the run.
        contents = [
            value.content if type(value) is Handle else np.require(value, None, ["C", "A"])
            for value in values
        ]
        for name, content in zip(self._input_names, contents, strict=True):
            if isinstance(content, np.ndarray):
                binding.bind_input(name, content)
            else:
                binding.bind_ortvalue_input(name, content)
        for position, tensor in enumerate(self._outputs):
            binding.bind_output(tensor.name, self._device if position in kept else self._host)
        self._session.run_with_iobinding(binding, options)
        binding.synchronize_outputs()
        results = binding.get_outputs()
        # Indexing copies the reference, so that a result keeps alive neither the others nor the
        # inputs. Those would be a loop's earlier states.
        return [results[n] if n in kept else results[n].numpy() for n in range(len(results))]

    def _run_on_arrays(self, values: Sequence[Any], kept: frozenset[int], options: Any) -> Any:
        arrays = [value.to_array() if type(value) is Handle else value for value in values]
        feeds = dict(zip(self._input_names, arrays, strict=True))
        return self._session.run([tensor.name for tensor in self._outputs], feeds, options)

    def _as_handle(self, result: Any, position: int) -> Handle:
        if isinstance(result, np.ndarray):
            return Handle(result.shape, result.dtype, result.copy())  # it may be an input's memory
        return Handle(tuple(result.shape()), np.dtype(self._outputs[position].dtype), result)
