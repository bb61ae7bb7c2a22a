"""Runs one of ONNX Runtime's sessions as a workload."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any

import armnn

from .device_tensors import DeviceRunner, Handle
from .errors import ENGINE_ERRORS, plain_message
from .native import engine
from .sessions import Session


def make_workload(
    session: Session,
    inputs: Sequence[armnn.TensorInfo],
    outputs: Sequence[armnn.TensorInfo],
    device: Any = None,
) -> Callable[..., Any]:
    """With an `OrtDevice`, the workload can leave its outputs there."""
    input_names = [tensor.name for tensor in inputs]
    output_names = [tensor.name for tensor in outputs]
    only_name = input_names[0] if len(input_names) == 1 else None
    run_session = session.run

    def run(*values: Any, cancellation: "armnn.Cancellation | None" = None) -> Any:
        # Dense inputs are read in place, and the outputs are arrays on ONNX Runtime's memory.
        # A small model feels what zip costs, and more so with a keyword.
        feeds = {only_name: values[0]} if only_name else dict(zip(input_names, values))  # noqa: B905
        try:
            if cancellation is None:
                return tuple(run_session(output_names, feeds, None))
            options = engine.RunOptions()
            with cancellation.calling(partial(setattr, options, "terminate", True)):
                return tuple(run_session(output_names, feeds, options))
        except ENGINE_ERRORS as error:
            if error.__traceback__ and error.__traceback__.tb_next:
                raise  # from Python code, such as a signal handler
            raise armnn.ExecutionError(plain_message(error)) from error

    if device is None:
        return run
    runner = DeviceRunner(session, device, inputs, outputs)

    def run_on_device(
        *values: Any,
        cancellation: "armnn.Cancellation | None" = None,
        device_outputs: frozenset[int] = frozenset(),
    ) -> Any:
        if not device_outputs and Handle not in map(type, values):
            return run(*values, cancellation=cancellation)
        options = engine.RunOptions()
        stop = partial(setattr, options, "terminate", True)
        with cancellation.calling(stop) if cancellation else nullcontext():
            return runner.run(values, device_outputs, options)

    return run_on_device
