"""Stands in for `onnxruntime` where that is not installed: what inference in host memory needs.

The options' methods do nothing here. `observing` notes their calls, as it does the engine's.
"""

import os
import warnings
from collections.abc import Sequence
from enum import IntEnum
from typing import Any, Self

import numpy as np

from armnn.ort.metadata import ELEMENT_TYPES, dtype_of, element_name
from armnn.ort.metadata import ModelMetadata as ModelMetadata
from armnn.ort.metadata import NodeArg as NodeArg

__version__ = version = "1.32.0"  # the one whose interface this follows

_CPU = "CPUExecutionProvider"


class GraphOptimizationLevel(IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


def _do_nothing(*arguments: Any, **keywords: Any) -> None:
    pass


disable_telemetry_events = enable_telemetry_events = preload_dlls = _do_nothing
set_default_logger_severity = set_default_logger_verbosity = _do_nothing


def get_available_providers() -> list[str]:
    return [_CPU]


get_all_providers = get_available_providers


def get_device() -> str:
    return "CPU"


def get_version_string() -> str:
    return version


def set_seed(seed: int) -> None:
    warnings.warn("set_seed() reaches only onnxruntime, which is not installed.", stacklevel=3)


class _Configurable:
    log_severity_level = -1
    log_verbosity_level = 0
    logid = ""

    def __init__(self) -> None:
        self._config: dict[str, str] = {}

    def _add_entry(self, key: str, value: str) -> None:
        self._config[key] = value

    def _get_entry(self, key: str) -> str:
        if key not in self._config:
            raise RuntimeError(f"{type(self).__name__} does not have configuration with key: {key}")
        return self._config[key]


class SessionOptions(_Configurable):
    enable_cpu_mem_arena = enable_mem_pattern = enable_mem_reuse = use_per_session_threads = True
    enable_profiling = use_deterministic_compute = False
    execution_mode = ExecutionMode.ORT_SEQUENTIAL
    execution_order = ExecutionOrder.DEFAULT
    graph_optimization_level = GraphOptimizationLevel.ORT_ENABLE_ALL
    inter_op_num_threads = intra_op_num_threads = 0
    optimized_model_filepath = ""
    profile_file_prefix = "onnxruntime_profile_"

    add_session_config_entry = _Configurable._add_entry
    get_session_config_entry = _Configurable._get_entry
    add_free_dimension_override_by_name = add_free_dimension_override_by_denotation = _do_nothing
    add_initializer = add_external_initializers = _do_nothing
    add_external_initializers_from_files_in_memory = _do_nothing
    register_custom_ops_library = add_provider = _do_nothing

    def has_providers(self) -> bool:
        return False


class RunOptions(_Configurable):
    only_execute_path_to_fetches = _is_terminated = False

    add_run_config_entry = _Configurable._add_entry
    get_run_config_entry = _Configurable._get_entry

    @property
    def terminate(self) -> bool:
        return self._is_terminated

    @terminate.setter
    def terminate(self, value: bool) -> None:
        self._is_terminated = value


class IOBinding:
    """The base of the binding that a session makes."""


def _getter(attribute: str) -> Any:
    return lambda session: getattr(session, attribute)


class InferenceSession:
    """The base of our session. By itself it runs nothing, and only judges its arguments."""

    def __init__(
        self, model: Any, options: Any = None, providers: Any = None, *_: Any, **__: Any
    ) -> None:
        if not isinstance(model, str | bytes | os.PathLike):
            raise TypeError(f"Unable to load from type '{type(model)}'")
        if options is not None and not isinstance(options, SessionOptions):
            raise TypeError(f"sess_options is a SessionOptions, not {options!r}")
        for entry in [providers] if isinstance(providers, str) else providers or ():
            if (name := entry if isinstance(entry, str) else entry[0]) != _CPU:
                message = f"Specified provider {name!r} is not in available provider names."
                warnings.warn(f"{message} onnxruntime is not installed.", stacklevel=2)
        self._providers = [_CPU]
        self._provider_options: dict[str, Any] = {_CPU: {}}

    get_inputs, get_outputs = _getter("_inputs_meta"), _getter("_outputs_meta")
    get_overridable_initializers = _getter("_overridable_initializers")
    get_modelmeta, get_session_options = _getter("_model_meta"), _getter("_sess_options")
    get_providers, get_provider_options = _getter("_providers"), _getter("_provider_options")
    enable_fallback = disable_fallback = end_profiling = get_profiling_start_time_ns = _do_nothing

    def io_binding(self) -> Any:
        return IOBinding(self)  # type: ignore[call-arg]


class OrtValue:
    """A tensor shares the memory of the array that it is made from."""

    def __init__(self, value: Any) -> None:
        self._value = value

    @classmethod
    def ortvalue_from_numpy(
        cls, numpy_obj: Any, /, device_type: str = "cpu", device_id: int = 0, vendor_id: int = -1
    ) -> Self:
        if device_type.lower() != "cpu":
            raise RuntimeError(
                f"Without onnxruntime, values are in host memory, not on {device_type!r}. Pass "
                "'cpu': each backend moves them to its own device."
            )
        return cls(np.require(numpy_obj, requirements="C"))

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(cls, data: Any, /, onnx_element_type: int) -> Self:
        dtype = dtype_of(onnx_element_type)
        if dtype.itemsize != data.itemsize:
            raise RuntimeError(f"An array of {data.dtype} cannot be read as {dtype}.")
        return cls.ortvalue_from_numpy(data.view(dtype))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls, shape: Sequence[int], element_type: Any, device_type: str = "cpu", device_id: int = 0
    ) -> Self:
        return cls.ortvalue_from_numpy(np.zeros(tuple(shape), dtype_of(element_type)), device_type)

    @classmethod
    def from_dlpack(cls, data: Any, /) -> Self:
        return cls.ortvalue_from_numpy(np.from_dlpack(data))

    def numpy(self) -> Any:
        return self._value

    def update_inplace(self, data: Any) -> None:
        source, target = np.asarray(data), self._value
        if source.dtype != target.dtype or source.size != target.size:
            raise RuntimeError(
                f"Cannot update {target.dtype} {self.shape()} with "
                f"{source.dtype} {list(source.shape)}."
            )
        target[...] = source.reshape(target.shape)

    def data_ptr(self) -> int:
        return int(self._value.ctypes.data)

    def device_name(self) -> str:
        return "cpu"

    def shape(self) -> list[int]:
        return list(self._value.shape)

    def data_type(self) -> str:
        if self.is_tensor_sequence() and self._value:
            return f"seq({OrtValue(self._value[0]).data_type()})"
        return f"tensor({element_name(self._value.dtype)})"

    def element_type(self) -> int:
        return ELEMENT_TYPES.index(self._value.dtype.name) + 1

    def tensor_size_in_bytes(self) -> int:
        return int(self._value.nbytes)

    def has_value(self) -> bool:
        return self._value is not None

    def is_tensor(self) -> bool:
        return isinstance(self._value, np.ndarray)

    def is_sparse_tensor(self) -> bool:
        return False

    def is_tensor_sequence(self) -> bool:
        return isinstance(self._value, list) and all(isinstance(v, np.ndarray) for v in self._value)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(self._value, dtype) if copy else np.asarray(self._value, dtype)

    def __dlpack__(self, *, stream: Any = None) -> Any:
        return self._value.__dlpack__()

    def __dlpack_device__(self) -> Any:
        return self._value.__dlpack_device__()
