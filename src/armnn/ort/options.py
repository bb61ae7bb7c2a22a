"""`SessionOptions` and `RunOptions`: plain records, which a session reads."""

import copy
import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Self

from armnn.backend import Cancellation
from armnn.ort.enumerations import ExecutionMode, ExecutionOrder, GraphOptimizationLevel
from armnn.ort.exceptions import new_exception

WEIGHTS_FOLDER_KEY = "session.model_external_initializers_file_folder_path"

# These only save memory or time on a GPU.
_RUN_ENTRIES_WITHOUT_EFFECT = (
    "disable_synchronize_execution_providers",
    "gpu_graph_id",
    "memory.enable_memory_arena_shrinkage",
)


@dataclass(slots=True, kw_only=True, eq=False)
class SessionOptions:
    """As `onnxruntime.SessionOptions`."""

    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    enable_profiling: bool = False
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    inter_op_num_threads: int = 0
    intra_op_num_threads: int = 0
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    optimized_model_filepath: str = ""
    profile_file_prefix: str = "onnxruntime_profile_"
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True

    _config: dict[str, str] = field(default_factory=dict)
    _sizes_by_name: dict[str, int] = field(default_factory=dict)
    _sizes_by_denotation: dict[str, int] = field(default_factory=dict)
    _initializers: dict[str, Any] = field(default_factory=dict)
    _external_files: dict[Path, bytes] = field(default_factory=dict)
    _libraries: list[str] = field(default_factory=list)
    _providers: list[tuple[str, dict[str, Any]]] = field(default_factory=list)

    def add_session_config_entry(self, key: str, value: str) -> None:
        self._config[key] = value

    def get_session_config_entry(self, key: str) -> str:
        if key not in self._config:
            raise RuntimeError(f"SessionOptions does not have configuration with key: {key}")
        return self._config[key]

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        self._sizes_by_name[name] = size

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int) -> None:
        self._sizes_by_denotation[denotation.lower()] = size

    def add_initializer(self, name: str, value: Any) -> None:
        self._initializers[name] = value

    def add_external_initializers(self, names: Sequence[str], values: Sequence[Any]) -> None:
        self._initializers.update(zip(names, values, strict=True))

    def add_external_initializers_from_files_in_memory(
        self, names: Sequence[str], buffers: Sequence[Any], lengths: Sequence[int]
    ) -> None:
        for name, buffer, length in zip(names, buffers, lengths, strict=True):
            self._external_files[Path(name)] = bytes(memoryview(buffer).cast("B")[:length])

    def register_custom_ops_library(self, path: str | os.PathLike[str]) -> None:
        self._libraries.append(os.fspath(path))

    def add_provider(self, name: str, options: Mapping[str, Any]) -> None:
        self._providers.append((name, dict(options)))

    def add_provider_for_devices(self, devices: Sequence[Any], options: Mapping[str, Any]) -> None:
        if len(devices) != 1:
            raise new_exception("InvalidArgument", "armnn.ort takes one device for each provider.")
        self.add_provider(
            devices[0].ep_name, {"device_type": devices[0].device.type.name, **options}
        )

    def has_providers(self) -> bool:
        return bool(self._providers)

    def _copy(self) -> Self:
        """Return one that later changes do not reach. It shares the added initializers."""
        return type(self)(**{f.name: copy.copy(getattr(self, f.name)) for f in fields(self)})

    def _changes_the_model(self) -> bool:
        sizes = self._sizes_by_name or self._sizes_by_denotation
        weights = self._initializers or self._external_files or WEIGHTS_FOLDER_KEY in self._config
        return bool(sizes or weights)

    def _changed_attributes(self) -> dict[str, Any]:
        """Return those that are not at their default, with a member of an enumeration as an int."""
        values = {f.name: (getattr(self, f.name), f.default) for f in _attributes()}
        plain = {
            name: (int(value) if hasattr(type(value), "__members__") else value, default)
            for name, (value, default) in values.items()
        }
        return {name: value for name, (value, default) in plain.items() if value != default}

    @classmethod
    def _from_the_engines(cls, options: Any) -> Self:
        warnings.warn(
            "armnn.ort can read only the attributes of the engine's own SessionOptions, and "
            "ignores its config entries, initializers, libraries and providers. Use "
            "armnn.ort.SessionOptions, or call armnn.ort.install() before importing onnxruntime.",
            stacklevel=3,
        )
        return cls(**{f.name: getattr(options, f.name, f.default) for f in _attributes()})


def _attributes() -> list[Any]:
    return [f for f in fields(SessionOptions) if not f.name.startswith("_")]


class RunOptions:
    """As `onnxruntime.RunOptions`. Setting `terminate` stops the runs that were given it."""

    def __init__(self) -> None:
        self.log_severity_level = -1
        self.log_verbosity_level = 0
        self.logid = ""
        self.only_execute_path_to_fetches = False
        self._config: dict[str, str] = {}
        self._cancellation = Cancellation()

    @property
    def terminate(self) -> bool:
        return self._cancellation.is_cancelled

    @terminate.setter
    def terminate(self, value: bool) -> None:
        if value:
            self._cancellation.cancel()
        elif self.terminate:
            self._cancellation = Cancellation()

    def add_run_config_entry(self, key: str, value: str) -> None:
        if key not in _RUN_ENTRIES_WITHOUT_EFFECT:
            warnings.warn(
                f"armnn.ort passes the run config entry {key!r} to no backend.", stacklevel=2
            )
        self._config[key] = value

    def get_run_config_entry(self, key: str) -> str:
        if key not in self._config:
            raise RuntimeError(f"RunOptions does not have configuration with key: {key}")
        return self._config[key]
