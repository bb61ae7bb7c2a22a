"""`@operation`: one table that gives both what a backend claims and what it runs."""

from collections.abc import Callable, Iterable
from typing import Any, Protocol, TypeVar

from numpy.typing import DTypeLike

from armnn.backend.binding import (
    PATTERN_ENTRY,
    Constraints,
    bind_kernel,
    find_refusal,
    read_dtypes,
    read_opsets,
    read_parameters,
)
from armnn.backend.inference import Infer
from armnn.backend.tracebacks import log_traceback
from armnn.backend.workloads import Support, Workload
from armnn.errors import ExecutionError, InvalidArgumentError, describe
from armnn.ir.graph import Layer
from armnn.plugins.registry import declare_operation, operation_registry
from armnn.plugins.registry.operations import find_kernels

_Kernel = TypeVar("_Kernel", bound=Callable[..., Any])


def operation(
    name: str,
    *,
    target: str,
    dtypes: Iterable[DTypeLike] | None = None,
    opsets: range | None = None,
    domain: str = "",
    supports: Callable[[Layer], str | None] | None = None,
    optional_outputs: bool = False,
    infer: Infer | None = None,
) -> Callable[[_Kernel], _Kernel]:
    """Register a function as the backend `target`'s kernel for the operator `name`.

    The kernel takes the layer's inputs by position and its attributes by keyword. A kernel that
    declares a keyword-only parameter named `backend` receives the backend instance. The same holds
    for `layer` and `allocate`.

    Args:
        dtypes: The types that the first input may have.
        opsets: The model opsets that the kernel is right for. Without it, the kernel is offered
            only layers whose operator means what it did in opset 17.
        domain: The custom operator set that `name` belongs to.
        supports: A function of the layer that returns `None`, or the reason to decline it.
        optional_outputs: Whether the kernel makes the operator's optional outputs.
        infer: For a custom operator, a function of the layer that returns one `(dtype, shape)`
            for each output. A size may be a symbol or `None`.
    """
    if not isinstance(name, str) or not isinstance(target, str):
        raise InvalidArgumentError(
            'Write @operation("Relu", target="Foo"), with the operator and the backend id as text'
        )
    if infer is not None and not callable(infer):
        raise InvalidArgumentError(f"infer is a function of the layer, not {infer!r}")
    if infer is not None and domain in ("", "ai.onnx"):
        raise InvalidArgumentError(
            f"infer= is for custom operators, so give the domain= of {name!r} too. "
            "The core infers the types of ONNX's own operators."
        )
    constraints = Constraints(
        dtypes=read_dtypes(dtypes),
        opsets=read_opsets(opsets),
        domain="" if domain == "ai.onnx" else domain,
        supports=supports,
        optional_outputs=optional_outputs,
        infer=infer,
    )

    def register(kernel: _Kernel) -> _Kernel:
        declare_operation(name, target, kernel, constraints)
        return kernel

    return register


class _Owner(Protocol):
    id: str


class KernelTable:
    """The default layer support and workload factory: the kernels and patterns of `target`."""

    def __init__(self, backend: _Owner, target: str | None = None) -> None:
        self._backend = backend
        self._target = target or backend.id

    def is_layer_supported(self, layer: Layer) -> Support:
        found = self._find(layer)
        alone = Support.no(found) if isinstance(found, str) else Support.yes()
        if not operation_registry().contains(PATTERN_ENTRY, self._target):
            return alone
        from armnn.backend.patterns import claim_matches  # most backends start without it

        return claim_matches(self._target, layer, alone)

    def create_workload(self, layer: Layer) -> Workload:
        found = self._find(layer)
        if isinstance(found, str):
            raise ExecutionError(
                f"it claimed the layer and left it untouched, but {found}; substitute the layer "
                "in optimize_subgraph_view, add a kernel, or override create_workload_factory"
            )
        kernel, constraints = found
        return bind_kernel(kernel, constraints, layer, self._backend)

    def _find(self, layer: Layer) -> tuple[Workload, Constraints] | str:
        """Return the first kernel that accepts the layer, or why none does."""
        refusals = []
        for kernel, declared in find_kernels(layer.op, self._target):
            constraints = declared if isinstance(declared, Constraints) else Constraints()
            try:
                refusal = find_refusal(read_parameters(kernel), constraints, layer)
            except Exception as error:
                log_traceback(self._target, f"to decide on layer {layer.name!r}", error)
                refusal = f"its support query raised {describe(error)}"
            if refusal is None:
                return kernel, constraints
            refusals.append(refusal)
        return "; ".join(dict.fromkeys(refusals)) or f"it has no kernel for {layer.op}"
