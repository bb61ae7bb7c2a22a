"""Calls a compiled model from any number of threads, with as few copies as OpenVINO allows."""

import os
import threading
from collections.abc import Sequence
from functools import partial
from typing import Any, TypeAlias
from weakref import WeakSet

import numpy as np
import openvino as ov
from numpy.typing import NDArray

import armnn

from . import forks
from .engine import Engine, EngineError, as_engine_error, shareable
from .executable import Executable

Array: TypeAlias = NDArray[Any]

_POLLING_SECONDS = 0.05


class Inference:
    """Runs one request at a time, as OpenVINO would: all requests of a model share one graph."""

    def __init__(self, executable: Executable, engine: Engine) -> None:
        self._engine = engine
        self._lock = threading.RLock()  # unlike a plain lock, only its holder can release it
        self._running: armnn.Cancellation | None = None
        self._is_busy = False
        self._open(executable)
        self._fixed_outputs = [
            (tuple(port.shape), port.element_type.to_dtype())
            if port.partial_shape.is_static
            else None
            for port in executable.model.outputs
        ]
        _instances.add(self)

    def _open(self, executable: Executable) -> None:
        request = executable.model.create_infer_request()
        forks.note_thread_owner(request)
        self._request, self._executable, self._needs_reload = request, executable, False

    def recover_from_fork(self) -> None:
        """Abandon a run of another thread, which holds our lock and one of OpenVINO's for ever."""
        if self._lock.acquire(blocking=False):
            self._lock.release()
        else:
            self._lock = threading.RLock()
            self._running, self._is_busy, self._needs_reload = None, False, True

    def run(self, inputs: Sequence[Array], cancellation: armnn.Cancellation | None) -> list[Array]:
        """Return outputs that no later call overwrites, or raise `EngineError`."""
        lock = self._lock
        while cancellation is None or not cancellation.is_cancelled:
            try:
                if cancellation is None:
                    lock.acquire()  # in Python 3.14, a signal can leave `with lock` locked
                    return self._infer_once(inputs)
                if lock.acquire(timeout=_POLLING_SECONDS):
                    self._running = cancellation
                    try:
                        with cancellation.calling(partial(self._stop, cancellation)):
                            outputs = self._infer_once(inputs)
                    finally:
                        self._running = None
                    if not cancellation.is_cancelled:  # else a loop may have ended early
                        return outputs
            finally:
                # A signal handler may raise before `acquire`'s result is known, or in any Python
                # function, such as those of `suppress`. So release first, and ask afterwards.
                try:  # noqa: SIM105
                    lock.release()
                except RuntimeError:
                    pass
        raise EngineError("the run was cancelled")

    def _stop(self, cancellation: armnn.Cancellation) -> None:
        if self._running is cancellation:
            self._request.cancel()  # OpenVINO heeds this between layers, but not inside a loop
            self._set_loop_switch(0)

    def _set_loop_switch(self, value: int) -> None:
        if (switch := self._executable.loop_switch) is not None:
            switch[0] = value

    def _infer_once(self, inputs: Sequence[Array]) -> list[Array]:
        """Keep a signal handler's run out of the interrupted one, which the lock does not."""
        if self._is_busy:
            raise EngineError("a run was started inside another run of the same part")
        try:
            self._is_busy = True
            return self._infer(inputs)
        finally:
            self._is_busy = False

    def _infer(self, inputs: Sequence[Array]) -> list[Array]:
        if self._needs_reload:
            self._open(Executable.from_bytes(self._executable.to_bytes(), self._engine))
        self._set_loop_switch(1)
        request = self._request
        shared = [shareable(array) for array in inputs]  # the request keeps no copy alive
        # OpenVINO writes outputs of fixed shape in place. The others are copied out.
        placed = [layout and np.empty(*layout) for layout in self._fixed_outputs]
        try:
            for index, array in enumerate(shared):
                request.set_input_tensor(index, ov.Tensor(array, shared_memory=True))
            for index, output in enumerate(placed):
                if output is not None:
                    request.set_output_tensor(index, ov.Tensor(output, shared_memory=True))
            request.infer(share_outputs=True)
        except RuntimeError as error:
            # A layer that was prepared and never ran would keep that shape for other inputs.
            self._needs_reload = self._executable.contract.is_dynamic
            raise as_engine_error(error) from None
        return [
            request.get_output_tensor(index).data.copy() if output is None else output
            for index, output in enumerate(placed)
        ]


_instances: WeakSet[Inference] = WeakSet()


def _after_fork() -> None:
    for inference in _instances:
        inference.recover_from_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
