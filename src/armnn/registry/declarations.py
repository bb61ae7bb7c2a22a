"""What decorators register, and how the loader holds that back until it accepts a backend."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any, TypeVar

from armnn.errors import InvalidArgumentError
from armnn.registry.backends import backend_registry
from armnn.registry.operations import Kernel, operation_registry

_BackendClass = TypeVar("_BackendClass", bound=type)


class Declarations:
    """What the decorators of one module asked for."""

    def __init__(self) -> None:
        self.backends: list[Any] = []
        self.operations: list[tuple[str, str, Kernel, Any]] = []


class _Holding(threading.local):
    by_module: dict[str, Declarations] | None = None


_holding = _Holding()


@contextmanager
def held_back() -> Iterator[dict[str, Declarations]]:
    """Collect this thread's declarations, by the module whose import made them."""
    outer, _holding.by_module = _holding.by_module, {}
    try:
        yield _holding.by_module
    finally:
        _holding.by_module = outer


def register_backend(backend_class: _BackendClass) -> _BackendClass:
    """Register a `Backend` class under its `id` in the process-wide registry. A decorator."""
    backend_id = getattr(backend_class, "id", None)
    if not isinstance(backend_class, type) or not isinstance(backend_id, str) or not backend_id:
        raise InvalidArgumentError(
            f"@register_backend needs a Backend class with an id, not {backend_class!r}."
        )
    held = _held_declarations()
    if held is not None:
        held.backends.append(backend_class)
    elif not _loaded_by_entry_point(backend_id, backend_class):
        backend_registry().register(backend_id, backend_class)
    return backend_class


def declare_operation(name: str, target: str, kernel: Kernel, constraints: Any) -> None:
    """Add a kernel to the process-wide operation registry, unless the loader holds it back."""
    held = _held_declarations()
    if held is not None and callable(kernel):
        held.operations.append((name, target, kernel, constraints))
    else:
        operation_registry()._add(name, target, kernel, constraints)


def top_package(module_name: str) -> str:
    """Return the first part of a dotted name."""
    return module_name.partition(".")[0]


def _held_declarations() -> Declarations | None:
    if _holding.by_module is None:
        return None
    module_name = _module_being_imported()
    # A module runs once: CpuRef must keep its kernels though a refused backend imported it first.
    if top_package(module_name) == "armnn":
        return None
    return _holding.by_module.setdefault(module_name, Declarations())


def _module_being_imported() -> str:
    frame: FrameType | None = sys._getframe()
    while frame is not None and frame.f_code.co_name != "<module>":
        frame = frame.f_back
    return str(frame.f_globals.get("__name__", "")) if frame else ""


def _loaded_by_entry_point(backend_id: str, backend_class: type) -> bool:
    """Tell whether the class's own package holds the id, as when its factory imports it."""
    if backend_id not in backend_registry():
        return False
    entry_module = getattr(backend_registry().get_factory(backend_id), "entry_module", "")
    return top_package(entry_module) == top_package(backend_class.__module__)
