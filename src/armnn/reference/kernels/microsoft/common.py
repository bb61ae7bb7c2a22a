"""What the kernels of `com.microsoft` share."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from armnn.backend import operation
from armnn.ir.graph import Array, Layer
from armnn.plugins.registry import CPU_REF

_Kernel = TypeVar("_Kernel", bound=Callable[..., Any])


def microsoft_kernel(
    op: str, *, outputs: int = 1, only: Mapping[str, tuple[object, ...]] | None = None
) -> Callable[[_Kernel], _Kernel]:
    """Register a kernel that makes up to `outputs` outputs.

    `only` lists the values that the kernel computes, for attributes that may have others.
    """

    def find_refusal(layer: Layer) -> str | None:
        if len(layer.outputs) > outputs:
            return f"its kernel does not make output {outputs}"
        for name, values in (only or {}).items():
            if name in layer.attributes and layer.attributes[name] not in values:
                return f"its kernel does not compute {name}={layer.attributes[name]!r}"
        return None

    return operation(
        op,
        target=CPU_REF,
        domain="com.microsoft",
        opsets=range(1, 2),
        supports=find_refusal,
        optional_outputs=outputs > 1,
    )


def look_up(table: Array, rows: Array) -> Array:
    """Return rows of a table. Unlike in `Gather`, a negative index is an error."""
    if rows.size and not 0 <= rows.min() <= rows.max() < len(table):
        raise IndexError(
            f"the indices {rows.min()} to {rows.max()} do not fit a table of {len(table)} rows"
        )
    return table.take(rows, 0)
