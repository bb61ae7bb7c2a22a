"""OpenVINO itself, set up from the user's options."""

import platform
import traceback
from collections.abc import Callable, Mapping
from functools import cache, partial
from types import SimpleNamespace
from typing import Any

import numpy as np
import openvino as ov
from numpy.typing import NDArray

import armnn

from . import forks

DEFAULT_OPTIONS = {"threads": 0, "device": "CPU", "precision": "float32"}

IS_ARM = platform.machine().lower().startswith(("aarch64", "arm"))
"""There the CPU's kernels are others, most of them from the Arm Compute Library."""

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


class EngineError(armnn.ArmNNError):
    """OpenVINO failed, for the reason in the text."""


@cache
def shared_core() -> ov.Core:
    return ov.Core()


def int8_products_may_saturate() -> bool:
    """Tell whether the CPU may be an x86 without VNNI, which adds pairs of products in 16 bits."""
    return not IS_ARM and "_vnni" not in armnn.describe_cpu()


class Engine:
    """Compiles and loads models for one device."""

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
            if threads == 1:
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

    def describe_target(self) -> str:
        """Return what an exported model depends on. It fits any CPU with the same instructions."""
        if self._device == "CPU":  # OpenVINO's own properties are the same for most Arm cores
            return f"OpenVINO {ov.get_version()} on {armnn.describe_cpu()}"
        name, abilities = (
            shared_core().get_property(self._device, key)
            for key in ("FULL_DEVICE_NAME", "OPTIMIZATION_CAPABILITIES")
        )
        return f"OpenVINO {ov.get_version()} on {name} ({' '.join(abilities)})"

    def compile_model(self, model: ov.Model, *, snippets: bool) -> ov.CompiledModel:
        """`snippets` allows the CPU's code generator, which fuses attention and arithmetic."""
        switches = {"SNIPPETS_MODE": "DISABLE"} if self._device == "CPU" and not snippets else {}
        return self._start(
            lambda config: shared_core().compile_model(model, self._device, config | switches)
        )

    def import_model(self, exported: NDArray[Any]) -> ov.CompiledModel:
        """The model reads its weights from `exported`, which must outlive it."""
        tensor = ov.Tensor(shareable(exported), shared_memory=True)
        return self._start(partial(shared_core().import_model, tensor, self._device))

    def _start(self, make: Callable[[dict[str, Any]], ov.CompiledModel]) -> ov.CompiledModel:
        if self._device == "CPU" and forks.has_lost_threads():
            self._config |= _ON_THE_CALLING_THREAD
        model = make(self._config)
        if self._device == "CPU" and model.get_property("INFERENCE_NUM_THREADS") == 1:
            self._config |= _ON_THE_CALLING_THREAD  # OpenVINO has found only one core
            model = make(self._config)
        forks.note_thread_owner(shared_core())
        forks.note_thread_owner(model)
        return model


def shareable(array: NDArray[Any]) -> NDArray[Any]:
    """Return the array in a form that OpenVINO reads in place. Only a strided one is copied."""
    if array.dtype.char in "qQ":  # OpenVINO knows int64 only as C's long, not as long long
        array = array.view(array.dtype.name)
    if array.flags.carray:
        return array
    array = np.require(array, requirements=["C_CONTIGUOUS", "ALIGNED"])
    # OpenVINO's bindings insist on the writable flag, also for memory that they never write.
    interface = {**array.__array_interface__, "data": (array.ctypes.data, False)}
    return np.asarray(SimpleNamespace(__array_interface__=interface, owner=array))


def as_engine_error(error: Exception) -> EngineError:
    """Return OpenVINO's message in one line, without the C++ call stack before it.

    An error that came from other code, such as the application's signal handler, is raised again.
    """
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    if not frame.f_globals.get("__name__", "").startswith(("openvino", __package__)):
        raise error
    lines = [line.strip() for line in str(error).splitlines()]
    return EngineError(
        " ".join(line for line in lines if line and not line.startswith("Exception from "))
    )


def _bad_option(key: str, expected: str, value: object) -> armnn.InvalidArgumentError:
    return armnn.InvalidArgumentError(
        f"The option {key!r} of OpenVino is {expected}, not {value!r}."
    )
