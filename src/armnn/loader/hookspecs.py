"""The three functions of a backend as pluggy hook specifications."""

from collections.abc import Sequence
from types import FunctionType, SimpleNamespace
from typing import Any

import pluggy

_hookspec = pluggy.HookspecMarker("armnn")


class _EntryModuleSpecification:
    @_hookspec
    def get_backend_id(self) -> Any:
        """Return the id under which the backend is registered."""

    @_hookspec
    def get_version(self) -> Any:
        """Return the Backend API version that it was written for, as (major, minor)."""

    @_hookspec
    def backend_factory(self) -> Any:
        """Return a new `Backend`."""


def accepts(hook: str, required_parameters: Sequence[str]) -> bool:
    """Tell whether a function with these required parameters implements the hook."""
    manager = pluggy.PluginManager("armnn")  # private: it never holds two backends
    manager.add_hookspecs(_EntryModuleSpecification)
    implementation = pluggy.HookimplMarker("armnn")(_plain_function(required_parameters))
    try:
        manager.register(SimpleNamespace(**{hook: implementation}))
    except pluggy.PluginValidationError:
        return False
    return True


def _plain_function(parameters: Sequence[str]) -> FunctionType:
    """Stand in for the real one: pluggy takes no class, partial or callable object."""
    code = (lambda: None).__code__.replace(
        co_argcount=len(parameters), co_nlocals=len(parameters), co_varnames=tuple(parameters)
    )
    return FunctionType(code, {})
