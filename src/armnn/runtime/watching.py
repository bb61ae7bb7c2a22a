"""Shows a network's steps and fallbacks to the application's observers."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from armnn.ir.plan import Step
from armnn.runtime.blame import CarrierError, blaming
from armnn.runtime.fallbacks import Fallback
from armnn.runtime.instructions import Operand


class Watcher:
    """Calls the hooks. What an observer raises ends the run, and reaches the caller unchanged."""

    def __init__(self, observers: Iterable[object]) -> None:
        from armnn.plugins.observers import observer_hooks

        self._hooks = observer_hooks(observers)
        self.watches_steps = bool(self._hooks.after_step.get_hookimpls())

    def show(
        self,
        step: Step,
        inputs: Sequence[Operand],
        outputs: Sequence[Operand | None],
        values: list[Any],
    ) -> None:
        with blaming(step.backend, f"to show the values of {step}"):
            read, written = (
                {o.tensor.name: o.on_host(values) for o in operands if o}
                for operands in (inputs, outputs)
            )
        self.show_values(step, read, written)

    def show_values(self, step: Step, inputs: dict[str, Any], outputs: dict[str, Any]) -> None:
        read, written = ({n: _read_only(v) for n, v in each.items()} for each in (inputs, outputs))
        _call(self._hooks.after_step, step=step, inputs=read, outputs=written)

    def tell_of_fallback(self, fallback: Fallback) -> None:
        _call(self._hooks.on_fallback, fallback=fallback)


def _call(hook: Callable[..., Any], **arguments: Any) -> None:
    try:
        hook(**arguments)
    except Exception as error:
        raise CarrierError from error


def _read_only(value: Any) -> Any:
    if isinstance(value, list):
        return [_read_only(item) for item in value]
    if isinstance(value, np.ndarray):
        value = value.view()
        value.flags.writeable = False
    return value.copy() if isinstance(value, dict) else value
