"""Runs a compiled part on one of LiteRT's interpreters."""

import os
import threading
from collections.abc import Sequence
from typing import Any
from weakref import WeakSet

import numpy as np

import armnn

from .engine import ENGINE_ERRORS, create_interpreter, plain_message
from .program import Fetch, Program
from .settings import Settings
from .tflite.reading import Array, text

_workloads: "WeakSet[Workload]" = WeakSet()
_inherited: list[Any] = []  # the interpreters from before a fork


def _after_fork() -> None:
    for workload in _workloads:
        workload.forget_interpreter()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


class Workload:
    """An interpreter holds the tensors of one run, so the runs of a part take turns."""

    def __init__(
        self, program: Program, inputs: Sequence[armnn.TensorInfo], settings: Settings
    ) -> None:
        self._program = program
        self._settings = settings
        self._interpreter: Any = None
        self._lock = threading.Lock()
        self._shapes: list[tuple[int, ...]] | None = None  # those that memory is allocated for
        if program.model:
            self._interpreter = create_interpreter(program.model, settings)
        _workloads.add(self)
        # With open sizes, the stored ones are placeholders that the operators may not accept.
        shapes = [feed.fixed_shape(inputs) for feed in program.feeds]
        if program.model and None not in shapes:
            self._allocate([shape or () for shape in shapes])

    def __call__(self, *inputs: Array) -> tuple[Array, ...]:
        values = [port.form.to_file(inputs[position]) for position, port in self._program.feeds]
        with self._lock:
            try:
                if self._program.model:
                    self._invoke(values)
                return tuple([self._fetch(fetch, inputs) for fetch in self._program.fetches])
            except ENGINE_ERRORS as error:
                self._shapes = None
                raise armnn.ExecutionError(plain_message(error)) from error

    def forget_interpreter(self) -> None:
        """After a fork, its threads are gone. Destroying it would wait for them."""
        _inherited.append(self._interpreter)
        self._interpreter = self._shapes = None
        self._lock = threading.Lock()

    def _allocate(self, shapes: list[tuple[int, ...]]) -> None:
        self._shapes = None
        inputs = {
            each["index"]: tuple(each["shape"]) for each in self._interpreter.get_input_details()
        }
        for (_, port), shape in zip(self._program.feeds, shapes, strict=True):
            if inputs.get(port.tensor, shape) != shape:
                self._interpreter.resize_tensor_input(port.tensor, shape)
        self._interpreter.allocate_tensors()
        self._shapes = shapes

    def _invoke(self, values: list[Array]) -> None:
        if self._interpreter is None:
            self._interpreter = create_interpreter(self._program.model, self._settings)
        shapes = [value.shape for value in values]
        if shapes != self._shapes:
            self._allocate(shapes)
        for (_, port), value in zip(self._program.feeds, values, strict=True):
            self._interpreter.set_tensor(port.tensor, value)
        self._interpreter.invoke()

    def _fetch(self, fetch: Fetch, inputs: Sequence[Array]) -> Array:
        if feed := fetch.copied_from:
            return np.asarray(
                fetch.port.form.from_file(feed.port.form.to_file(inputs[feed.position]))
            )
        value = np.asarray(self._interpreter.get_tensor(fetch.port.tensor))
        if fetch.row_count is not None:
            value[:, int(self._interpreter.get_tensor(fetch.row_count).item()) :] = 0
        if value.dtype.kind in "OS":
            return np.array([text(each) for each in value.flat], object).reshape(value.shape)
        return np.asarray(fetch.port.form.from_file(value))
