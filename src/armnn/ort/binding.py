"""`IOBinding` for a session on our backends. The values are the engine's, on any device."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from armnn.ort.engine import IS_INSTALLED, EngineSession, api
from armnn.ort.kept import tensor_in, value_of
from armnn.ort.memory import array_at, fill, fits, new_value, to_host
from armnn.ort.metadata import dtype_of, holds_numbers
from armnn.ort.providers import CPU, is_device_provider
from armnn.ort.runner import IDENTITY_MODEL
from armnn.plugins.signals import raised_by_signal_handler

_HOST = ("cpu", 0)


def can_bind(session: Any, is_on_engine: bool) -> bool:
    """Tell whether `Binding` can make an `OrtValue` of each result that a run gives it."""
    outputs = session.get_outputs()
    if is_on_engine and any("bfloat" in each.type or "float8" in each.type for each in outputs):
        return False  # the engine makes no array of these
    return not IS_INSTALLED or all(map(holds_numbers, outputs))


class EnginesBinding(api.IOBinding):  # type: ignore[misc]
    """The engine's own binding, for its own session of the whole model."""

    def __init__(self, session: Any) -> None:
        super().__init__(session._armnn_runner.engine("run_with_iobinding"))


class _Output(NamedTuple):
    value: Any
    device: tuple[str, int] | None = None  # where to make the value, if the program gave none

    @property
    def may_stay_on_backend(self) -> bool:
        return self.device is not None and (self.value is None or bool(tensor_in(self.value)))


class Binding(api.IOBinding):  # type: ignore[misc]
    """Inputs are read at each run. An output stays on its backend unless it has memory bound."""

    def __init__(self, session: Any) -> None:
        self._owner = session
        self._inputs: dict[str, Any] = {}
        self._outputs: dict[str, _Output] = {}

    def bind_cpu_input(self, name: str, arr_on_cpu: Any) -> None:
        known = [*self._owner.get_inputs(), *self._owner.get_overridable_initializers()]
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
        value = self._value_at(device_type, device_id, element_type, shape, buffer_ptr)
        self.bind_cpu_input(name, value)

    def bind_ortvalue_input(self, name: str, ortvalue: Any) -> None:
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
        if buffer_ptr is None:
            # As in the engine, an output stays on the host if no provider has a device.
            has_device = any(map(is_device_provider, self._owner.get_providers()))
            self._outputs[name] = _Output(None, (device_type, device_id) if has_device else _HOST)
        elif element_type is None or shape is None:
            raise ValueError("Memory for an output needs its `element_type` and `shape`.")
        else:
            value = self._value_at(device_type, device_id, element_type, shape, buffer_ptr)
            self._outputs[name] = _Output(value)

    def bind_ortvalue_output(self, name: str, ortvalue: Any) -> None:
        self._outputs[name] = _Output(ortvalue)

    def synchronize_inputs(self) -> None:
        """Each copy waits for its device, so nothing is ever under way."""

    def synchronize_outputs(self) -> None:
        """Each copy waits for its device, so nothing is ever under way."""

    def get_outputs(self) -> list[Any]:
        return [output.value for output in self._outputs.values() if output.value is not None]

    def get_outputs_as_ortvaluevector(self) -> Any:
        vector = api.capi.onnxruntime_pybind11_state.OrtValueVector()
        for value in self.get_outputs():
            vector.push_back(value._get_c_value())
        return vector

    def copy_outputs_to_cpu(self) -> list[Any]:
        values = (tensor_in(value) or to_host(value) for value in self.get_outputs())
        return [np.array(each) if hasattr(each, "dtype") else each for each in values]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._outputs.clear()

    def run_for(self, session: Any, run_options: Any) -> None:
        if session is not self._owner:
            raise ValueError("IOBinding must be used with the session that created it.")
        if not self._outputs:
            raise RuntimeError("Error in execution: At least one output should be requested.")
        try:
            keep = [n for n, each in self._outputs.items() if each.may_stay_on_backend]
            results = session._armnn_run(list(self._outputs), self._inputs, run_options, keep)
            for name, result in zip(list(self._outputs), results, strict=True):
                self._store(name, result)
        except Exception as error:
            if raised_by_signal_handler(error):
                raise
            raise RuntimeError(f"Error in execution: {error}") from error

    def _store(self, name: str, result: Any) -> None:
        """As in the engine, a value that the program took from an earlier run is filled again."""
        value, device = self._outputs[name]
        is_numeric = hasattr(result, "dtype") and not result.dtype.hasobject
        if value is not None and is_numeric and fits(value, result):
            if tensor_in(value) and not isinstance(result, np.ndarray):
                value.tensor = result
            else:
                fill(value, np.asarray(result))
        elif device is not None:
            self._outputs[name] = _Output(value_of(result, device), device)
        else:
            raise RuntimeError(
                f"the output {name!r} is {result.dtype} {list(result.shape)}, and its memory is "
                f"bound as {value.data_type()} {value.shape()}."
            )

    def _value_at(
        self, device: str, device_id: int, element_type: Any, shape: Sequence[int], address: int
    ) -> Any:
        if device == "cpu" or not IS_INSTALLED:
            return new_value(array_at(address, dtype_of(element_type), shape), device)
        # The engine makes a value on a device's pointer only as the output of a binding.
        binding = api.IOBinding(self._any_session)
        binding.bind_output("y", device, device_id, element_type, shape, address)
        return binding.get_outputs()[0]

    @cached_property
    def _any_session(self) -> Any:
        options = api.SessionOptions()
        options.intra_op_num_threads = 1
        return EngineSession(IDENTITY_MODEL, options, [CPU])
