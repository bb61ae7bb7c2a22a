"""Finds the backend in the worker, and describes it to the host."""

import logging
import pickle
import sys
from collections.abc import Mapping, Set
from importlib import import_module
from typing import Any

from armnn.backend import Backend, CompilerBackend
from armnn.backend.traits import traits_of
from armnn.errors import BackendUnavailableError, InvalidArgumentError, describe
from armnn.ir.plan.values import encode_value
from armnn.plugins.loader import find_rejection, load_dynamic_backends
from armnn.plugins.loader.guard import GuardedFactory
from armnn.plugins.registry import BackendRegistry, backend_registry
from armnn.runtime.pool import create_backend
from armnn.workers.messages import Description, Recipe


def create(recipe: Recipe) -> Backend:
    """Call the backend's factory, or raise `BackendUnavailableError`."""
    id, registry = recipe.backend_id, BackendRegistry()
    try:
        if recipe.pickled_factory is None:
            factory = find_installed(id, recipe.distribution)
        else:
            factory = pickle.loads(recipe.pickled_factory)
        for module in recipe.modules:
            import_module(module)
    except (ImportError, AttributeError) as error:
        raise BackendUnavailableError(
            f"its worker cannot import its factory or kernels ({describe(error)}). Define them at "
            f"the top level of a module that {sys.executable} can import"
        ) from error
    # This process is itself the child that tries it.
    registry.register(id, factory.unguarded if isinstance(factory, GuardedFactory) else factory)
    return create_backend(registry, id)


def find_installed(backend_id: str, distribution: str | None) -> Any:
    """Return a backend's factory, in a process that may not have loaded it yet."""
    registry, log = backend_registry(), logging.getLogger("armnn")
    if backend_id not in registry:
        log.disabled = True  # what else is installed here is of no interest
        try:
            if distribution is None:
                load_dynamic_backends()
            else:  # the host has seen it survive
                load_dynamic_backends(only=distribution, isolate="never")
        finally:
            log.disabled = False
    if backend_id in registry:
        return registry.get_factory(backend_id)
    if record := find_rejection(registry, backend_id):
        reason = f"the loader in {sys.executable} rejected it ({record.status}): {record.reason}"
        raise BackendUnavailableError(reason)
    raise BackendUnavailableError(
        f"it is not installed for {sys.executable}, which has: "
        f"{registry.get_backend_ids_as_string()}. Install it there"
    )


def describe_backend(backend: Backend) -> Description:
    return Description(
        is_compiler=isinstance(backend, CompilerBackend),
        default_options=_encode(backend.default_options),
        traits=_encode(traits_of(backend)._asdict()),
    )


def _encode(values: Mapping[str, Any]) -> Any:
    """Return them as JSON, with its text in the place of a value that is no plain data."""

    def refuse(array: object) -> None:
        raise InvalidArgumentError

    def plain(value: Any) -> Any:
        value = tuple(value) if isinstance(value, Set) else value
        try:
            encode_value(value, refuse)
        except InvalidArgumentError:
            return repr(value)
        return value

    return encode_value({key: plain(value) for key, value in values.items()}, refuse)
