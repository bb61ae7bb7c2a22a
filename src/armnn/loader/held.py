"""What candidates declared by decorator, kept until a backend that it belongs to is loaded.

A module runs once in a process, so nothing can be thrown away on a refusal: a later load, into
this or another registry, may accept the candidate. Only the thread that is loading comes here.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import takewhile
from typing import Any

from armnn.registry import operation_registry
from armnn.registry.declarations import Declarations, held_back


class _Held:
    """The declarations of one module, and the entry module whose import ran it."""

    def __init__(self, name: str, importer: str, declarations: Declarations) -> None:
        self.name = name
        self.module = sys.modules.get(name)
        self.importer = importer
        self.declarations = declarations

    def belongs_to(self, entry_module: str, backend_id: str, target: str) -> bool:
        """A module of one backend may have been imported first by another, which was refused."""
        if entry_module == self.importer:
            return True
        own, importers = self._shared_parts(entry_module), self._shared_parts(self.importer)
        return own > importers or (own == importers > 0 and target == backend_id)

    def _shared_parts(self, module: str) -> int:
        """Count the leading parts that two dotted names have in common."""
        pairs = zip(self.name.split("."), module.split("."), strict=False)
        return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))


_held: list[_Held] = []
_accepted: set[tuple[str, str]] = set()


@contextmanager
def holding_back(entry_module: str) -> Iterator[None]:
    """Keep what is declared in the block out of the registries."""
    with held_back() as by_module:
        try:
            yield
        finally:
            # A module that failed is gone, and will declare it all again if it ever succeeds.
            failed = entry_module not in sys.modules
            _held[:] = [held for held in _held if sys.modules.get(held.name) is held.module]
            _held.extend(
                _Held(name, entry_module, declarations)
                for name, declarations in by_module.items()
                if name in sys.modules or not failed
            )
            # It may have imported the kernels of a backend that is loaded already.
            _release_operations({pair for pair in _accepted if pair[0] != entry_module})


def accept(entry_module: str, backend_id: str) -> list[Any]:
    """Register a loaded backend's kernels, and return its classes with `@register_backend`."""
    _accepted.add((entry_module, backend_id))
    _release_operations({(entry_module, backend_id)})
    return [
        backend_class
        for held in _held
        for backend_class in held.declarations.backends
        if held.belongs_to(entry_module, backend_id, backend_class.id)
    ]


def _release_operations(backends: set[tuple[str, str]]) -> None:
    for held in _held:
        operations, held.declarations.operations = held.declarations.operations, []
        for name, target, kernel, constraints in operations:
            if any(held.belongs_to(module, id, target) for module, id in backends):
                operation_registry()._add(name, target, kernel, constraints)
            else:
                held.declarations.operations.append((name, target, kernel, constraints))
