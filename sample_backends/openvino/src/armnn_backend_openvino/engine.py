"""OpenVINO itself, set up from the user's options."""

from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import Any

import onnx
import openvino as ov
from numpy.typing import NDArray

import armnn

from . import forks
from .compiled import CompiledPart, shareable

DEFAULT_OPTIONS = {"threads": 0, "device": "CPU", "precision": "float32"}

_CONFIG_BY_PRECISION = {
    "float32": {
        "INFERENCE_PRECISION_HINT": "f32",
        # Else a MatMul with quantized weights quantizes its float input too.
        "EXECUTION_MODE_HINT": "ACCURACY",
    },
    "reduced": {"EXECUTION_MODE_HINT": "PERFORMANCE"},
}
# With one stream of one thread OpenVINO swallows an error, and repeats that run in the next.
_ON_THE_CALLING_THREAD = {"NUM_STREAMS": 0}


class CompileError(Exception):
    """OpenVINO does not take a model."""


@cache
def shared_core() -> ov.Core:
    return ov.Core()


class Engine:
    """Compiles models for one device."""

    def __init__(self, options: Mapping[str, Any]) -> None:
        threads, device, precision = options["threads"], options["device"], options["precision"]
        if type(threads) is not int or not 0 <= threads <= 1024:
            raise _bad_option(
                "threads", "a number from 1 to 1024, or 0 for one on each core", threads
            )
        if not isinstance(device, str) or device.partition(".")[0] not in ("CPU", "GPU", "NPU"):
            raise _bad_option("device", "'CPU', 'GPU', 'NPU' or a name such as 'GPU.1'", device)
        if not isinstance(precision, str) or precision not in _CONFIG_BY_PRECISION:
            raise _bad_option("precision", "'float32' or 'reduced'", precision)
        self._device = device
        self._config: dict[str, Any] = {
            "PERFORMANCE_HINT": "LATENCY",
            **_CONFIG_BY_PRECISION[precision],
        }
        self._precision = precision
        if device == "CPU":
            self._config["INFERENCE_NUM_THREADS"] = threads
            # Pinned, the threads of all networks and processes would crowd the first cores.
            self._config["ENABLE_CPU_PINNING"] = False
            if threads == 1 or forks.has_lost_threads():
                self._config |= _ON_THE_CALLING_THREAD

    def check_device(self) -> None:
        if self._device == "CPU":  # listing the others starts their drivers
            return
        found = shared_core().available_devices
        if not any(self._device in (name, name.partition(".")[0]) for name in found):
            raise armnn.BackendUnavailableError(
                f"OpenVINO finds no device {self._device!r}, only {', '.join(found)}. "
                "Install that device's driver, or choose another device"
            )
        if self._device.startswith("NPU") and self._precision == "float32":
            raise armnn.BackendUnavailableError(
                "OpenVINO's NPU computes in float16 at best, and the option 'precision' is "
                "'float32'. Set it to 'reduced', or choose another device"
            )

    def compile(self, model: onnx.ModelProto, weights: Mapping[str, NDArray[Any]]) -> CompiledPart:
        """Compile a model whose last inputs stand for `weights`, which are not copied."""
        try:
            converted = shared_core().read_model(model.SerializeToString())
            parameters = converted.get_parameters()
            for value, parameter in zip(model.graph.input, parameters, strict=True):
                if value.name in weights:
                    constant = ov.op.Constant(shareable(weights[value.name]), shared_memory=True)
                    parameter.output(0).replace(constant.output(0))
                    converted.remove_parameter(parameter)
            converted.validate_nodes_and_infer_types()
            _make_exact(converted)
            compiled = self._start(partial(shared_core().compile_model, converted, self._device))
            if not _hands_an_input_through(compiled):
                return CompiledPart(compiled)
        except Exception as error:  # its front ends raise several types, with no common base
            raise CompileError(cause_of(error)) from error
        raise CompileError("it changes nothing, and OpenVINO mishandles an output that is an input")

    def _start(self, make: Callable[[dict[str, Any]], ov.CompiledModel]) -> ov.CompiledModel:
        model = make(self._config)
        if self._device == "CPU" and model.get_property("INFERENCE_NUM_THREADS") == 1:
            self._config |= _ON_THE_CALLING_THREAD  # it has found one core only
            model = make(self._config)
        forks.note_thread_owner(shared_core())
        forks.note_thread_owner(model)
        return model


def _hands_an_input_through(compiled: ov.CompiledModel) -> bool:
    """Tell whether nothing is left between an input and an output, as after an idle Cast.

    OpenVINO would leave such an output unset, or write it into the input of an earlier run.
    """
    sources = (result.input_value(0) for result in compiled.get_runtime_model().get_results())
    return any(source.get_node().get_type_name() == "Parameter" for source in sources)


def _make_exact(model: ov.Model) -> None:
    """Set the switches that an ONNX model has no way to set."""
    for node in model.get_ops():
        match node.get_type_name():
            case "Divide":  # else it multiplies by the reciprocal, and 41 / 41 is less than 1
                node.get_rt_info()["nonconvertable_divide_0"] = True
            case "TopK":  # of equal values, ONNX wants the first
                node.set_attribute("stable", True)
            case "If":
                _make_exact(node.get_then_body())
                _make_exact(node.get_else_body())
            case "Loop" | "TensorIterator":
                _make_exact(node.get_function())


def cause_of(error: Exception) -> str:
    """Return OpenVINO's message in one line, without the C++ call stack before it."""
    lines = [line.strip() for line in str(error).splitlines()]
    return " ".join(line for line in lines if line and not line.startswith("Exception from "))


def _bad_option(key: str, expected: str, value: object) -> armnn.InvalidArgumentError:
    return armnn.InvalidArgumentError(
        f"The option {key!r} of OpenVino is {expected}, not {value!r}."
    )
