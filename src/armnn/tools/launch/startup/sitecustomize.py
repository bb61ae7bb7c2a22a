"""Runs at the start of each interpreter under `armnn exec`, and waits for an engine's import.

The interpreter may be any Python 3, with or without armnn. So this file imports only what Python
has loaded anyway, and leaves no trace in `sys.path` or `sys.modules`.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any


class DropInFinder:
    """Calls a drop-in's function in place of the first import of the module that it stands for."""

    def __init__(self, drop_ins: "dict[str, str]") -> None:
        self._waiting = drop_ins

    def find_spec(
        self, name: str, path: "Sequence[str] | None" = None, target: object = None
    ) -> "ModuleSpec | None":
        wanted = [module for module in self._waiting if (module + ".").startswith(name + ".")]
        if not wanted:
            return None
        from importlib.machinery import ModuleSpec

        real = self._find_elsewhere(name, path)
        function = self._waiting[wanted[0]]
        package = function.replace(":", ".").partition(".")[0]
        if package not in sys.modules and not self._find_elsewhere(package, None):
            if real and name in self._waiting:
                del self._waiting[name]
                warning = "Warning: %s has no package %s, so it uses %s itself.\n"
                sys.stderr.write(warning % (sys.executable, package, name))
            return None
        if name not in self._waiting:  # the package around the module, which may be missing too
            return real or ModuleSpec(name, None, is_package=True)
        spec = real or ModuleSpec(name, None)
        spec.loader = _DropInLoader(self._waiting, spec.loader)  # type: ignore[assignment]
        return spec

    def _find_elsewhere(self, name: str, path: "Sequence[str] | None") -> "ModuleSpec | None":
        for finder in sys.meta_path:
            if finder is not self and hasattr(finder, "find_spec"):
                spec = finder.find_spec(name, path)
                if spec is not None:
                    return spec
        return None


class _DropInLoader:
    def __init__(self, waiting: "dict[str, str]", real: object) -> None:
        self._waiting, self._real = waiting, real

    def __getattr__(self, name: str) -> "Any":
        return getattr(self._real, name)

    def create_module(self, spec: "ModuleSpec") -> "ModuleType":
        from importlib import import_module

        function = self._waiting.pop(spec.name, None)  # so that its own import gets the real one
        try:
            if function:
                home, _, name = function.partition(":")
                getattr(import_module(home), name)()
            module = import_module(spec.name)
        except BaseException:
            if function:
                self._waiting[spec.name] = function
            raise
        self._own_spec = module.__spec__
        return module

    def exec_module(self, module: "ModuleType") -> None:
        module.__spec__ = self._own_spec  # the import system has just put this loader's there


if __name__ == "sitecustomize":
    _entries = os.environ.get("_ARMNN_EXEC_DROP_INS", "").split()
    sys.meta_path.insert(0, DropInFinder(dict(entry.split("=") for entry in _entries)))
    _here = os.path.dirname(__file__)  # noqa: PTH120
    sys.path[:] = [folder for folder in sys.path if folder != _here]
    # Now the module that this one hides. If there is none, `site` passes over the error.
    del sys.modules[__name__]
    __import__(__name__)
