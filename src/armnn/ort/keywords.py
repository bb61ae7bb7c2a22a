"""From ONNX Runtime's providers and options to the keywords of a `Session`."""

import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

from armnn.ort.engine import ENGINE_ID, real_package
from armnn.ort.options import WEIGHTS_FOLDER_KEY, SessionOptions
from armnn.plugins.loader import ensure_loaded
from armnn.plugins.registry import backend_registry
from armnn.runtime.selection import list_backends

Providers: TypeAlias = dict[str, dict[str, Any]]

CPU = "CPUExecutionProvider"
AZURE = "AzureExecutionProvider"  # it runs no operator of its own

_LEVEL_NAMES = {0: "none", 1: "basic", 2: "extended", 3: "layout", 99: "all"}
_HANDLED_HERE = ("enable_profiling", "optimized_model_filepath", "profile_file_prefix")
_SAVING_PREFIXES = ("session.optimized_model_", "session.save_")

configured: dict[str, Any] = {}
"""The keywords that `install` was given."""


def is_engine_provider(name: str) -> bool:
    return name.endswith("ExecutionProvider")


def engine_providers() -> list[str]:
    package = real_package()
    return package.get_available_providers() if package else [CPU]


def read_providers(providers: Any, provider_options: Any) -> Providers:
    """Check the two arguments, and leave out with a warning what the engine does not have."""
    if providers is None:
        return {}
    if not isinstance(providers, Sequence):
        raise ValueError("'providers' should be a sequence.")
    entries = [providers] if isinstance(providers, str) else providers
    if provider_options is not None:
        if not isinstance(provider_options, Sequence) or len(provider_options) != len(entries):
            raise ValueError("'provider_options' should be a sequence as long as 'providers'.")
        entries = list(zip(entries, provider_options, strict=True))
    found: Providers = {}
    for entry in entries:
        match entry:
            case str(name):
                found.setdefault(name, {})
            case (str(name), Mapping() as given):
                found.setdefault(name, dict(given))
            case _:
                raise ValueError(f"A provider is a name, or a name and a dict, not {entry!r}.")
    for name in list(found):
        if is_engine_provider(name) and name != CPU and not _may_be_installed(name):
            warn_of_missing_provider(name)
            del found[name]
    return found


def warn_of_missing_provider(name: str) -> None:
    warnings.warn(
        f"Specified provider {name!r} is not in available provider names, or does not start. "
        f"Available providers: {', '.join(engine_providers())}",
        stacklevel=2,
    )


def _may_be_installed(name: str) -> bool:
    """A plug-in is not listed as available until the backend has registered it."""
    from pkgutil import iter_modules

    return name in engine_providers() or any(
        module.name.startswith("onnxruntime_ep_") for module in iter_modules()
    )


def session_keywords(
    providers: Providers, options: SessionOptions, disabled_optimizers: Iterable[str]
) -> dict[str, Any]:
    backends = _choose_backends(providers)
    by_backend = {name: dict(given) for name, given in providers.items() if name in backends}
    by_backend[ENGINE_ID] = {
        **_engine_options(providers, options, disabled_optimizers),
        **by_backend.get(ENGINE_ID, {}),
    }
    if options.intra_op_num_threads > 0:
        for threaded in (ENGINE_ID, "OpenVino"):
            by_backend.setdefault(threaded, {}).setdefault(
                "threads", int(options.intra_op_num_threads)
            )
    for name, given in (configured.get("options") or {}).items():
        by_backend.setdefault(name, {}).update(given)
    return {
        "profile": options.enable_profiling,
        **configured,
        "backends": backends,
        "options": {name: given for name, given in by_backend.items() if name in backends},
        "trust": _trusted(backends),
    }


def _choose_backends(providers: Providers) -> list[str]:
    """The backends that the user chose stand where the engine's first provider does."""
    ensure_loaded(observers=configured.get("observers", ()))
    registry = configured.get("registry") or backend_registry()
    names = list(providers)
    place = next((i for i, name in enumerate(names) if is_engine_provider(name)), len(names))
    before, after = names[:place], [name for name in names[place:] if not is_engine_provider(name)]
    chosen = list(list_backends(configured.get("backends"), registry))
    is_default = not (configured.get("backends") or os.environ.get("ARMNN_BACKENDS"))
    if (before or after) and is_default and ENGINE_ID in chosen:
        chosen = [ENGINE_ID, *after, "CpuRef"]
    return list(dict.fromkeys([*before, *chosen, *after]))


def _trusted(backends: Sequence[str]) -> Any:
    given = configured.get("trust")
    if given is True or given is False:
        return given
    named = [given] if isinstance(given, str) else given or ()
    return [name for name in backends if name == ENGINE_ID or name in named]


def _engine_options(
    providers: Providers, options: SessionOptions, disabled_optimizers: Iterable[str]
) -> dict[str, Any]:
    """Return those options of `OnnxRuntime` that differ from its defaults."""
    attributes = options._changed_attributes()
    attributes.pop("intra_op_num_threads", None)
    level = attributes.pop("graph_optimization_level", None)
    others = [[name, given] for name, given in providers.items() if is_engine_provider(name)]
    others = [entry for entry in others if entry[0] != AZURE]
    found = {
        "optimization": _LEVEL_NAMES.get(level) if level is not None else None,
        "providers": any(name != CPU for name, _ in others)
        and others + ([] if CPU in providers else [CPU]),
        "session_options": {
            key: value
            for key, value in (attributes | options._config).items()
            if key not in (*_HANDLED_HERE, WEIGHTS_FOLDER_KEY)
            and not key.startswith(_SAVING_PREFIXES)
        },
        "disabled_optimizers": sorted(disabled_optimizers),
        "custom_op_libraries": list(options._libraries),
    }
    return {key: value for key, value in found.items() if value}
