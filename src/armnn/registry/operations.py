"""Kernels by operator and target, after Compute Library's `OperationRegistry`."""

import threading
from collections.abc import Callable
from typing import Any

from armnn.errors import InvalidArgumentError

Kernel = Callable[..., Any]


class OperationRegistry:
    """The kernels of each operator on each target, in the order of their adding. Thread-safe."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        # Writers replace a whole tuple, so readers need no lock.
        self._operations: dict[tuple[str, str], tuple[tuple[Kernel, Any], ...]] = {}

    def add_operation(self, name: str, target: str, kernel: Kernel) -> None:
        """Add a kernel behind those that the operator already has on this target."""
        self._add(name, target, kernel, None)

    def contains(self, name: str, target: str) -> bool:
        """Tell whether the operator has a kernel on the target."""
        return (name, target) in self._operations

    def find_operation(self, name: str, target: str) -> Kernel | None:
        """Return the operator's first kernel on the target, or None."""
        operations = self._find_all(name, target)
        return operations[0][0] if operations else None

    # For `@operation`, whose constraints are no part of the public interface.

    def _add(self, name: str, target: str, kernel: Kernel, constraints: Any) -> None:
        if not callable(kernel):
            raise InvalidArgumentError(
                f"The kernel for {name!r} on {target!r} must be callable, not {kernel!r}."
            )
        with self._lock:
            self._operations[name, target] = (*self._find_all(name, target), (kernel, constraints))

    def _find_all(self, name: str, target: str) -> tuple[tuple[Kernel, Any], ...]:
        """Return all the operator's kernels on the target, each with its constraints."""
        return self._operations.get((name, target), ())


_PROCESS_WIDE = OperationRegistry()


def operation_registry() -> OperationRegistry:
    """Return the process-wide operation registry, which `@armnn.operation` fills."""
    return _PROCESS_WIDE
