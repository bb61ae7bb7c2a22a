"""The registrations that decorators make, which wait while the loader imports a backend.

A module runs only once, so its declarations belong to the backend whose import ran the module,
and also to the backends whose entry modules are nearest to it in the package tree. They take
effect when one of these backends is loaded.
"""

import sys
import threading
from collections.abc import Callable
from typing import Any


class _Pending:
    """The declarations that wait for a backend. Only the loading thread changes them."""

    def __init__(self) -> None:
        self.entry_modules = {"armnn"}
        """The entry modules of all discovered plug-ins. That of CpuRef is the core itself."""
        self._loaded = {"armnn"}
        self._importer: dict[int, str] = {}
        self._kernels: list[tuple[set[str], str, Callable[[], None]]] = []
        self._classes: list[tuple[set[str], str, Any]] = []

    def collect(self, entry_module: str, run_import: "Callable[[], str]") -> str:
        """Run an import, and hold back its declarations from the registries."""
        self._importer[threading.get_ident()] = entry_module
        try:
            return run_import()
        finally:
            self._importer.clear()
            if entry_module not in sys.modules:  # a module that failed will declare it all again
                self._kernels = [each for each in self._kernels if each[1] in sys.modules]
                self._classes = [each for each in self._classes if each[1] in sys.modules]

    def release(self, entry_module: str) -> list[Any]:
        """Register a loaded backend's kernels, and return its classes with `@register_backend`."""
        self._loaded.add(entry_module)
        for owners, _, add in self._kernels:
            if entry_module in owners:
                add()
        self._kernels = [each for each in self._kernels if entry_module not in each[0]]
        return [declared for owners, _, declared in self._classes if entry_module in owners]

    def hold_kernel(self, module: str, add: "Callable[[], None]") -> bool:
        owners = self._find_owners(module)
        if is_held := bool(owners) and owners.isdisjoint(self._loaded):
            self._kernels.append((owners, module, add))
        return is_held

    def hold_class(self, module: str, backend_class: type) -> bool:
        if owners := self._find_owners(module):
            self._classes.append((owners, module, backend_class))
        return bool(owners)

    def _find_owners(self, module: str) -> set[str]:
        """Return the entry modules that own a module, if this thread is importing a backend."""
        importer = self._importer.get(threading.get_ident())
        nearest: list[str] = []
        while importer and module and not nearest:
            nearest = [each for each in self.entry_modules if f"{each}.".startswith(f"{module}.")]
            module = module.rpartition(".")[0]
        return {importer, *nearest} if importer else set()


pending = _Pending()


def top_package(module_name: str) -> str:
    """Return the first part of a dotted name."""
    return module_name.partition(".")[0]
