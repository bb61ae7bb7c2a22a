"""Calls a compiled model from any number of threads, with as few copies as OpenVINO allows."""

import threading
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import openvino as ov
from numpy.typing import NDArray

import armnn

from .engine import Engine, EngineError, as_engine_error, shareable
from .executable import Executable

Array: TypeAlias = NDArray[Any]

_POLLING_SECONDS = 0.05


class Inference:
    """Runs take turns, as they would in OpenVINO, whose requests share one graph."""

    def __init__(self, executable: Executable, engine: Engine) -> None:
        self._engine = engine
        self._turn = threading.Lock()
        self._open(executable)
        self._fixed_outputs = [
            (tuple(port.shape), port.element_type.to_dtype())
            if port.partial_shape.is_static
            else None
            for port in executable.model.outputs
        ]

    def _open(self, executable: Executable) -> None:
        self._request = executable.model.create_infer_request()
        self._executable = executable
        self._is_spoilt = False

    def run(self, inputs: Sequence[Array], cancellation: armnn.Cancellation | None) -> list[Array]:
        """Return outputs that no later call overwrites, or raise `EngineError`."""
        if cancellation is None:
            with self._turn:
                return self._infer(inputs)
        while not cancellation.is_cancelled:
            if self._turn.acquire(timeout=_POLLING_SECONDS):
                try:
                    with cancellation.calling(self._stop):
                        outputs = self._infer(inputs)
                finally:
                    self._turn.release()
                if not cancellation.is_cancelled:  # else a loop may have ended early
                    return outputs
        raise EngineError("the run was cancelled")

    def _stop(self) -> None:
        self._request.cancel()  # which it heeds between layers, but not inside a loop
        self._set_loop_switch(0)

    def _set_loop_switch(self, value: int) -> None:
        if (switch := self._executable.loop_switch) is not None:
            switch[0] = value

    def _infer(self, inputs: Sequence[Array]) -> list[Array]:
        if self._is_spoilt:
            # A layer that was prepared and never ran would keep that shape for other inputs.
            self._open(Executable.from_bytes(self._executable.to_bytes(), self._engine))
        self._set_loop_switch(1)
        request = self._request
        shared = [shareable(array) for array in inputs]  # the request keeps no copy alive
        # OpenVINO writes these in place. One whose shape it learns later is copied out.
        placed = [layout and np.empty(*layout) for layout in self._fixed_outputs]
        try:
            for index, array in enumerate(shared):
                request.set_input_tensor(index, ov.Tensor(array, shared_memory=True))
            for index, output in enumerate(placed):
                if output is not None:
                    request.set_output_tensor(index, ov.Tensor(output, shared_memory=True))
            request.infer(share_outputs=True)
        except RuntimeError as error:
            self._is_spoilt = self._executable.contract.is_dynamic
            raise as_engine_error(error) from None
        return [
            request.get_output_tensor(index).data.copy() if output is None else output
            for index, output in enumerate(placed)
        ]
