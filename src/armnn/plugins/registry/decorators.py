"""Registers the classes of `@register_backend` and the kernels of `@operation`."""

from functools import partial
from typing import Any, TypeVar

from armnn.errors import InvalidArgumentError
from armnn.plugins.registry.backends import backend_registry, replace_factory
from armnn.plugins.registry.declarations import pending, top_package
from armnn.plugins.registry.operations import Origin, operation_registry

_BackendClass = TypeVar("_BackendClass", bound=type)


def register_backend(backend_class: _BackendClass) -> _BackendClass:
    """Register a `Backend` class under its `id` in the process-wide registry. A decorator.

    A class that is defined again, as in a notebook, replaces the old one.
    """
    backend_id = getattr(backend_class, "id", None)
    if not isinstance(backend_class, type) or not isinstance(backend_id, str) or not backend_id:
        raise InvalidArgumentError(
            f"@register_backend needs a Backend class with an id, not {backend_class!r}."
        )
    if pending.hold_class(Origin().module, backend_class):
        return backend_class
    registry = backend_registry()
    holder = registry.get_factory(backend_id) if backend_id in registry else None
    if top_package(getattr(holder, "entry_module", "")) == top_package(backend_class.__module__):
        return backend_class  # its entry point holds the id, and the factory has imported this
    if isinstance(holder, type) and _is_defined_again(holder, backend_class):
        replace_factory(registry, backend_id, backend_class)
    else:
        registry.register(backend_id, backend_class)
    return backend_class


def declare_operation(name: str, target: str, kernel: Any, constraints: Any) -> None:
    """Add a kernel to the process-wide operation registry, now or once its backend is loaded."""
    origin = Origin()
    add = partial(operation_registry()._add, name, target, kernel, constraints, origin)
    if not callable(kernel) or not pending.hold_kernel(origin.module, add):
        add()


def _is_defined_again(old: type, new: type) -> bool:
    has_same_name = (old.__module__, old.__qualname__) == (new.__module__, new.__qualname__)
    return has_same_name and old is not new
