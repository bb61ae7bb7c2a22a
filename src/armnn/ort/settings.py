"""What a program asked of its session, in the terms of our backends."""

import os
from collections.abc import Mapping
from functools import cache
from typing import Any

from armnn.ort import observing
from armnn.ort.engine import api
from armnn.ort.providers import CPU, Providers, is_device_provider

WEIGHTS_FOLDER_KEY = "session.model_external_initializers_file_folder_path"

_LEVEL_NAMES = {0: "none", 1: "basic", 2: "extended", 3: "layout", 99: "all"}
_FILE_ATTRIBUTES = ("enable_profiling", "optimized_model_filepath", "profile_file_prefix")
_FILE_ENTRIES = ("session.optimized_model_", "session.save_", WEIGHTS_FOLDER_KEY)
# Config entries with these words are about time, memory or logs, and leave the answers alone.
_HARMLESS_WORDS = ("alloc", "log_", "mem", "model_", "prepack", "profil", "spin", "thread")
# These entries and provider options concern the whole model, its file, or its device's memory.
_WHOLE_MODEL_SETTINGS = (
    "disable_cpu_ep_fallback",
    "ep.context_enable",
    "cuda_graph",
    "graph_capture",
    "graphcapture",
    "engine_cache_enable",
    "user_compute_stream",
)


class Settings:
    """A snapshot of a session's arguments. Later changes to its options do not reach it."""

    def __init__(self, options: Any, providers: Providers, keywords: Mapping[str, Any]) -> None:
        self.providers, self.keywords = providers, keywords
        self.attributes = _changed_attributes(options)
        self.config: dict[str, str] = {}
        self.sizes_by_name: dict[str, int] = {}
        self.sizes_by_denotation: dict[str, int] = {}
        self.initializers: dict[str, Any] = {}
        self.external_files: dict[str, tuple[Any, int]] = {}
        self.libraries: list[str] = []
        self.engine_only = ""
        """What the program uses that only the engine's own session can do, if anything."""
        self._added_providers: dict[str, dict[str, Any]] = {}
        self.calls = [] if options is None else list(observing.calls.get(options, ()))
        for name, arguments, _ in self.calls:
            self._read_call(name, arguments)

        asked = providers.asked or self._added_providers
        self.devices = {name: given for name, given in asked.items() if is_device_provider(name)}
        """The providers other than the CPU's, with their options."""
        for key, value in (
            each for d in (self.config, *self.devices.values()) for each in d.items()
        ):
            is_on = str(value).lower() not in ("", "0", "false")
            if is_on and any(words in str(key).lower() for words in _WHOLE_MODEL_SETTINGS):
                self.engine_only = str(key)
        from_model = os.environ.get("ORT_LOAD_CONFIG_FROM_MODEL")
        if keywords.get("read_config_from_model", from_model) in (1, "1"):
            self.engine_only = "read_config_from_model"
        if options is not None and options not in observing.calls:
            self.engine_only = "a SessionOptions that was made before armnn.ort was imported"

    @property
    def threads(self) -> int:
        return int(self.attributes.get("intra_op_num_threads", 0))

    @property
    def changes_model(self) -> bool:
        return bool(self.sizes_by_name or self.sizes_by_denotation or self._changes_weights)

    @property
    def entries_that_change_answers(self) -> list[str]:
        return sorted(key for key in self.config if not any(w in key for w in _HARMLESS_WORDS))

    @property
    def variant(self) -> Any:
        """What a winner must have been tuned with, or `None` if no winner may be used."""
        if self._changes_weights or observing.seeds or self.engine_only:
            return None
        return [
            {name: sorted(map(str, given.items())) for name, given in self.devices.items()},
            [(key, self.config[key]) for key in self.entries_that_change_answers],
            sorted(self.sizes_by_name.items()),
            sorted(self.sizes_by_denotation.items()),
        ]

    def session_keywords(self) -> dict[str, Any]:
        keywords = {"profile": True} if self.attributes.get("enable_profiling") else {}
        if observing.seeds:  # a node's seed depends on its place, which saving the model changes
            keywords["cache"] = False
        return keywords

    def backend_options(self) -> dict[str, Any]:
        """Return the options for the backend that wraps the engine."""
        attributes = self._without_files()
        attributes.pop("intra_op_num_threads", None)
        level = attributes.pop("graph_optimization_level", None)
        devices: list[Any] = [[name, given] for name, given in self.devices.items()]
        found = {
            "optimization": _LEVEL_NAMES.get(level) if level is not None else None,
            "providers": devices and [*devices, CPU],
            "session_options": attributes,
            "disabled_optimizers": sorted(self.keywords.get("disabled_optimizers") or ()),
            "custom_op_libraries": self.libraries,
        }
        return {key: value for key, value in found.items() if value}

    def new_options(self) -> Any:
        """Return a `SessionOptions` as the program's was when it made the session."""
        options = options_from(self.attributes)
        for name, arguments, keywords in self.calls:
            getattr(options, name)(*arguments, **keywords)
        return options

    def portable(self) -> dict[str, Any]:
        """Return the settings that affect speed, in plain types that another process can use."""
        return {
            "values": self._without_files(),
            "libraries": self.libraries,
            "providers": [*self.devices.items(), CPU],
        }

    def options_for_any_model(self) -> Any:
        """Return options with all that does not concern this model or its files."""
        options = options_from(self._without_files())
        for name, arguments, keywords in self.calls:
            if name.startswith("add_provider"):
                getattr(options, name)(*arguments, **keywords)
        return options

    @property
    def _changes_weights(self) -> bool:
        return bool(self.initializers or self.external_files or WEIGHTS_FOLDER_KEY in self.config)

    def _without_files(self) -> dict[str, Any]:
        entries = {key: value for key, value in self.config.items() if "." in key}  # the engine's
        return {
            key: value
            for key, value in (self.attributes | entries).items()
            if key not in _FILE_ATTRIBUTES and not key.startswith(_FILE_ENTRIES)
        }

    def _read_call(self, name: str, arguments: Any) -> None:
        call: tuple[Any, ...] = (name, *arguments)
        match call:
            case "add_session_config_entry", key, value:
                self.config[key] = value
            case "add_free_dimension_override_by_name", key, size:
                self.sizes_by_name[key] = int(size)
            case "add_free_dimension_override_by_denotation", key, size:
                self.sizes_by_denotation[key.lower()] = int(size)
            case "add_initializer", key, value:
                self.initializers[key] = value
            case "add_external_initializers", keys, values:
                self.initializers.update(zip(keys, values, strict=True))
            case "add_external_initializers_from_files_in_memory", keys, buffers, lengths:
                for key, buffer, length in zip(keys, buffers, lengths, strict=True):
                    self.external_files[os.path.normpath(key)] = buffer, length
            case "register_custom_ops_library", path:
                self.libraries.append(os.fspath(path))
            case "add_provider", provider, given:
                self._added_providers[provider] = dict(given)
            case "add_provider_for_devices", [device], given:
                kind = {"device_type": device.device.type.name}
                self._added_providers[device.ep_name] = kind | dict(given)
            case _:
                self.engine_only = f"SessionOptions.{name}"


def options_from(values: Mapping[str, Any]) -> Any:
    """Return a `SessionOptions` with these attributes, and for keys with a dot, config entries."""
    options = api.SessionOptions()
    for key, value in values.items():
        if key in _defaults():
            setattr(options, key, type(getattr(options, key))(value))
        else:
            options.add_session_config_entry(key, value)
    return options


def _changed_attributes(options: Any) -> dict[str, Any]:
    values = _read_attributes(options) if options is not None else {}
    return {name: value for name, value in values.items() if value != _defaults()[name]}


@cache
def _defaults() -> dict[str, Any]:
    return _read_attributes(api.SessionOptions())


def _read_attributes(options: Any) -> dict[str, Any]:
    """A member of an enumeration becomes its number."""
    names = (name for name in dir(api.SessionOptions) if not name.startswith("_"))
    return {
        name: int(value) if hasattr(type(value), "__members__") else value
        for name in names
        if not callable(value := getattr(options, name))
    }
