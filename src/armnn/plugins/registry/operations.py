"""Kernels by operator and target, after Compute Library's `OperationRegistry`."""

import os
import sys
import threading
from collections.abc import Callable
from types import FrameType
from typing import Any

from armnn.errors import InvalidArgumentError

Kernel = Callable[..., Any]


class Origin:
    """The top-level code that is running now: a module's, a script's or a notebook cell's.

    A kernel's own `__module__` says less: it may be NumPy's, or that of a decorator.
    """

    def __init__(self) -> None:
        frame: FrameType | None = sys._getframe()
        while frame is not None and not frame.f_code.co_name.startswith("<module"):
            frame = frame.f_back
        self.module = str(frame.f_globals.get("__name__", "")) if frame else ""
        self.code = frame and frame.f_code


class OperationRegistry:
    """The kernels of each operator on each target, in the order they were added. Thread-safe."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        # Writers replace a whole tuple, so readers need no lock.
        self._operations: dict[tuple[str, str], tuple[tuple[Kernel, Any, Origin], ...]] = {}

    def add_operation(self, name: str, target: str, kernel: Kernel) -> None:
        """Add a kernel after those that the operator already has on this target."""
        self._add(name, target, kernel, None, Origin(), replaces=False)

    def contains(self, name: str, target: str) -> bool:
        """Tell whether the operator has a kernel on the target."""
        return (name, target) in self._operations

    def find_operation(self, name: str, target: str) -> Kernel | None:
        """Return the operator's first kernel on the target, or None."""
        operations = self._operations.get((name, target))
        return operations[0][0] if operations else None

    # For `@operation`, whose constraints are no part of the public interface.

    def _add(
        self,
        name: str,
        target: str,
        kernel: Kernel,
        constraints: Any,
        origin: Origin,
        replaces: bool = True,
    ) -> None:
        """Add a kernel. A new definition of a kernel, as in a notebook, replaces the old one."""
        if not callable(kernel):
            raise InvalidArgumentError(
                f"The kernel for {name!r} on {target!r} must be callable, not {kernel!r}."
            )
        new = (kernel, constraints, origin)
        with self._lock:
            olds = self._operations.get((name, target), ())
            is_former = [replaces and _is_defined_again(old, new) for old in olds]
            kept = [old for old, former in zip(olds, is_former, strict=True) if not former]
            kept.insert([*is_former, True].index(True), new)
            self._operations[name, target] = tuple(kept)


def _is_defined_again(old: tuple[Any, Any, Origin], new: tuple[Any, Any, Origin]) -> bool:
    """Tell a kernel of a module or cell that was run again from a namesake in the same run."""
    import inspect

    was, now = inspect.unwrap(old[0]), inspect.unwrap(new[0])
    if old[0] is new[0] or not inspect.isfunction(was) or not inspect.isfunction(now):
        return bool(old[0] is new[0] and old[1] == new[1])
    return (
        (was.__module__, was.__qualname__) == (now.__module__, now.__qualname__)
        and was.__code__ is not now.__code__
        and old[2].code is not new[2].code
        and (now.__name__ not in ("<lambda>", "_") or old[1] == new[1])
    )


_PROCESS_WIDE = OperationRegistry()
if sys.platform != "win32":  # a fork lacks the thread that may hold the lock
    os.register_at_fork(after_in_child=lambda: setattr(_PROCESS_WIDE, "_lock", threading.Lock()))


def operation_registry() -> OperationRegistry:
    """Return the process-wide operation registry, which `@armnn.operation` fills."""
    return _PROCESS_WIDE


# For the core alone. They are functions so that the documented class does not show them.


def find_kernels(name: str, target: str) -> list[tuple[Kernel, Any]]:
    """Return all of an operator's kernels on the target, each with its constraints."""
    return [each[:2] for each in _PROCESS_WIDE._operations.get((name, target), ())]


def find_kernel_modules(target: str) -> set[str]:
    """Return the modules that have declared kernels for the target."""
    operations = _PROCESS_WIDE._operations.copy()
    found = [entries for key, entries in operations.items() if key[1] == target]
    return {origin.module for entries in found for _, _, origin in entries}
