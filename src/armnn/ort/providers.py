"""Separates the engine's providers from the ids of backends, which a program may list with them."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

from armnn import dropin
from armnn.ort.engine import api

CPU = "CPUExecutionProvider"
AZURE = "AzureExecutionProvider"  # it runs no operator of its own


def get_available_providers() -> list[str]:
    """Return the engine's providers, with the ids of the backends before the CPU's."""
    return _with_backends(api.get_available_providers())


def get_all_providers() -> list[str]:
    return _with_backends(api.get_all_providers())


def is_device_provider(name: str) -> bool:
    return name not in (AZURE, CPU) and not dropin.is_backend(name)


def _is_engines(name: str) -> bool:
    """A plug-in that the program has registered may have any name."""
    return name.endswith("ExecutionProvider") or name in api.get_available_providers()


def _with_backends(providers: Sequence[str]) -> list[str]:
    return [*(name for name in providers if name != CPU), *dropin.default_backends(), CPU]


class Providers:
    """The arguments `providers` and `provider_options` of a session."""

    def __init__(self, providers: Any, provider_options: Any) -> None:
        self.for_engine: tuple[Any, Any] = providers, provider_options
        """The two arguments without the backends. The engine judges them, as it always does."""
        entries = _read(providers, provider_options)
        backends = {name: given for name, given in entries.items() if dropin.is_backend(name)}
        self.asked = {name: given for name, given in entries.items() if _is_engines(name)}
        """The engine's providers, with their options."""
        if backends or self.asked:
            for name in entries.keys() - backends.keys() - self.asked.keys():
                message = "The provider %r is neither the engine's nor a backend. It is skipped."
                logging.getLogger("armnn").warning(message, name)
            if len(self.asked) < len(entries):
                self.for_engine = list(self.asked.items()) or None, None
        if self.asked and backends and set(dropin.default_backends()) <= backends.keys():
            backends = {}  # as from get_available_providers(), which states no preference

        self.options = {name: given for name, given in backends.items() if given}
        """The options of the backends."""
        names = [name for name in entries if name != AZURE]
        place = next((i for i, name in enumerate(names) if name in self.asked), len(names))
        self.before = [name for name in names[:place] if name in backends]
        self.after = [name for name in names[place:] if name in backends]

    @property
    def need_registering(self) -> bool:
        """Whether one may be a plug-in that the program has not registered. Our backend can."""
        if self.asked.keys() <= {CPU, *api.get_available_providers()}:
            return False
        from pkgutil import iter_modules

        return any(module.name.startswith("onnxruntime_ep_") for module in iter_modules())


def _read(providers: Any, provider_options: Any) -> dict[str, dict[str, Any]]:
    """Return the options by name, or nothing for arguments that are not well-formed."""
    if isinstance(providers, str) or not isinstance(providers, Sequence):
        return {}
    if provider_options is not None:
        if not isinstance(provider_options, Sequence) or len(provider_options) != len(providers):
            return {}
        providers = list(zip(providers, provider_options, strict=True))
    found: dict[str, dict[str, Any]] = {}
    for entry in providers:
        match entry:
            case str(name):
                found.setdefault(name, {})
            case (str(name), Mapping() as given):
                found.setdefault(name, dict(given))
            case _:
                return {}
    return found
