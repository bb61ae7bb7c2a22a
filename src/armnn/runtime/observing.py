"""Shows a network's steps and fallbacks to the application's observers."""

from collections.abc import Callable, Iterable
from typing import Any, Protocol, TypeAlias

import numpy as np

from armnn.runtime.failures import PassThroughError, blaming
from armnn.runtime.fallbacks import Fallback
from armnn.runtime.instructions import Execute, Instruction


class ShownStep(Protocol):
    """What an observer may read of a step."""

    @property
    def backend(self) -> str: ...

    @property
    def layers(self) -> tuple[str, ...]: ...


ShowStep: TypeAlias = Callable[[ShownStep, dict[str, Any], dict[str, Any]], None]
"""Takes a step that has run, with its inputs and its outputs by name, in host memory."""


class Observers:
    """Calls the hooks. What an observer raises ends the run, and reaches the caller unchanged."""

    def __init__(self, observers: Iterable[object]) -> None:
        from armnn.plugins.observers import observer_hooks

        self._hooks = observer_hooks(observers)
        self.watch_steps = bool(self._hooks.after_step.get_hookimpls())

    def show_step(self, step: ShownStep, inputs: dict[str, Any], outputs: dict[str, Any]) -> None:
        read, written = ({n: _read_only(v) for n, v in each.items()} for each in (inputs, outputs))
        _call(self._hooks.after_step, step=step, inputs=read, outputs=written)

    def show_fallback(self, fallback: Fallback) -> None:
        _call(self._hooks.on_fallback, fallback=fallback)


def observed(execute: Execute, show_step: ShowStep) -> Execute:
    """Wrap a run's calls so that each step is shown after it has run."""

    def execute_observed(instruction: Instruction, values: list[Any]) -> None:
        execute(instruction, values)
        if (step := instruction.step) is None or step.kind == "composite":
            return
        try:
            with blaming(step.backend, f"to show the values of {step}"):
                read, written = (
                    {operand.tensor.name: operand.on_host(values) for operand in each if operand}
                    for each in (instruction.inputs, instruction.results)
                )
        except Exception as error:  # the step itself has succeeded, so nothing falls back
            raise PassThroughError from error
        show_step(step, read, written)

    return execute_observed


def _call(hook: Callable[..., Any], **arguments: Any) -> None:
    try:
        hook(**arguments)
    except Exception as error:
        raise PassThroughError from error


def _read_only(value: Any) -> Any:
    if isinstance(value, list):
        return [_read_only(item) for item in value]
    if isinstance(value, np.ndarray):
        value = value.view()
        value.flags.writeable = False
    return value.copy() if isinstance(value, dict) else value
