"""Calls a compiled model from any number of threads, with as few copies as OpenVINO allows."""

from collections import deque
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
import openvino as ov
from numpy.typing import NDArray


class CompiledPart:
    def __init__(self, model: ov.CompiledModel) -> None:
        self._model = model
        self._idle_requests = deque([model.create_infer_request()])
        self._output_count = len(model.outputs)
        self._fixed_outputs = {
            index: (tuple(port.shape), port.element_type.to_dtype())
            for index, port in enumerate(model.outputs)
            if port.partial_shape.is_static
        }

    def run(self, inputs: Sequence[NDArray[Any]]) -> list[NDArray[Any]]:
        """Return outputs that no later call overwrites, or raise `RuntimeError`."""
        try:
            request = self._idle_requests.pop()
        except IndexError:  # other threads have them all
            request = self._model.create_infer_request()
        shared = [shareable(array) for array in inputs]  # the request keeps no copy alive
        for index, array in enumerate(shared):
            request.set_input_tensor(index, ov.Tensor(array, shared_memory=True))
        # OpenVINO writes these in place. One whose shape it learns later is copied out.
        placed = {index: np.empty(*layout) for index, layout in self._fixed_outputs.items()}
        for index, array in placed.items():
            request.set_output_tensor(index, ov.Tensor(array, shared_memory=True))
        request.infer(share_outputs=True)
        outputs = [
            placed[index] if index in placed else request.get_output_tensor(index).data.copy()
            for index in range(self._output_count)
        ]
        self._idle_requests.append(request)
        return outputs


def shareable(array: NDArray[Any]) -> NDArray[Any]:
    """Return the array in a form that OpenVINO reads in place. Only a strided one is copied."""
    if array.flags.carray:
        return array
    array = np.require(array, requirements=["C_CONTIGUOUS", "ALIGNED"])
    # Its bindings insist on the flag, also for memory that it never writes.
    interface = {**array.__array_interface__, "data": (array.ctypes.data, False)}
    return np.asarray(SimpleNamespace(__array_interface__=interface, owner=array))
