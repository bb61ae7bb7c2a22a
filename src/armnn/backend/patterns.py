"""`@pattern`: one kernel for several layers."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from armnn.backend.binding import Constraints, _opset_objection, read_parameters
from armnn.backend.kernels import _read_dtypes
from armnn.backend.matching import Match, find_leak, find_matches
from armnn.backend.pattern_syntax import parse_pattern
from armnn.backend.workloads import Workload
from armnn.errors import InvalidArgumentError
from armnn.graph import Array, Layer, SubgraphView
from armnn.registry import declare_operation, operation_registry

_Kernel = TypeVar("_Kernel", bound=Callable[..., Any])

# Patterns are kept among the kernels, under a name that no operator has. So the loader holds
# them back with those, until it accepts their backend.
_ENTRY = "<pattern>"
_SUPPLIED = frozenset({"backend", "allocate"})


class Pattern:
    """Several layers that a backend runs as one. `armnn.pattern` makes it."""

    def __init__(
        self,
        text: str,
        constraints: Constraints,
        supports: Callable[[Match], str | None] | None,
        rtol: float,
    ) -> None:
        self._expression = parse_pattern(text)
        self._name = "; ".join(line.strip() for line in text.strip().splitlines())
        self._constraints = constraints
        self._supports = supports
        self._rtol = rtol
        self._kernel: Workload | None = None

    def __call__(self, kernel: _Kernel) -> _Kernel:
        """Make the function the pattern's kernel. A decorator."""
        if self._kernel is not None:
            raise InvalidArgumentError(f"The pattern {self._name!r} has a kernel already.")
        self._check_signature(kernel)
        self._kernel = kernel
        return kernel

    def match(self, layer: Layer) -> Match | None:
        """Return the layers that fit the pattern and end in this one, or `None`."""
        found = self._find(layer)
        return found if isinstance(found, Match) else None

    def _find(self, layer: Layer) -> Match | str | None:
        """Return the match, else why layers that look like one are declined, else `None`."""
        reason = None
        for match in find_matches(self._expression, layer, self._rtol):
            objection = find_leak(match) or self._find_objection(match)
            if objection is None:
                return match
            reason = reason or f"its pattern {self._name!r} ends here, but {objection}"
        return reason

    def _find_objection(self, match: Match) -> str | None:
        for layer in match.layers:
            if objection := _opset_objection(self._constraints, layer):
                return objection
        tensors = list(match.inputs.values())
        if any(tensor.kind != "tensor" for tensor in (*tensors, match.output)):
            return "it takes tensors only"
        dtypes = self._constraints.dtypes
        if dtypes is not None and tensors:
            dtype = tensors[0].dtype
            if dtype is None or dtype not in map(np.dtype, dtypes):
                found = "a type that the model does not declare" if dtype is None else dtype
                return f"it takes {', '.join(dtypes)}, not {found}"
        reason: object = self._supports(match) if self._supports else None
        if reason is None or (isinstance(reason, str) and reason):
            return reason
        return f"its supports= function returned {reason!r}; it must return None or a reason"

    def _check_signature(self, kernel: Workload) -> None:
        parameters = read_parameters(kernel)
        names = {*self._expression.inputs, *self._expression.attributes}
        if not parameters.any_attributes and (missing := names - parameters.nameable):
            raise InvalidArgumentError(
                f"The kernel of the pattern {self._name!r} needs a parameter {min(missing)!r}."
            )
        if extra := parameters.required - names - (_SUPPLIED & parameters.keyword_only):
            raise InvalidArgumentError(
                f"The pattern {self._name!r} has no {min(extra)!r}, which its kernel needs."
            )

    def _bind(
        self, match: Match, part: SubgraphView, backend: object
    ) -> tuple[Workload, list[Array]]:
        """Return a workload that takes the part's inputs and then some constants, and those."""
        assert self._kernel is not None
        supplied = _SUPPLIED & read_parameters(self._kernel).keyword_only
        settings = {"backend": backend} if "backend" in supplied else {}
        kernel = partial(self._kernel, **settings, **match.attributes)
        constants = {match.inputs[name].name: value for name, value in match.constants.items()}
        order = [*(tensor.name for tensor in part.inputs), *constants]
        positions = {name: order.index(tensor.name) for name, tensor in match.inputs.items()}

        def run(*values: Any, **given: Any) -> Any:
            return kernel(**{name: values[index] for name, index in positions.items()}, **given)

        def run_allocating(*values: Any, allocate: Any) -> Any:
            return run(*values, allocate=allocate)

        return run_allocating if "allocate" in supplied else run, list(constants.values())

    def __repr__(self) -> str:
        return f"<pattern {self._name!r}>"


def pattern(
    text: str,
    *,
    target: str,
    dtypes: Iterable[DTypeLike] | None = None,
    opsets: range | None = None,
    supports: Callable[[Match], str | None] | None = None,
    rtol: float = 1e-5,
) -> Pattern:
    """Declare that the backend `target` runs these layers as one, and decorate their kernel.

    `text` is an expression such as `"x * Sigmoid(1.702 * x)"`. The kernel has a parameter for
    each name in it, and is given a keyword-only `backend` or `allocate` too.

    Args:
        dtypes: The types that the first name's value may have.
        opsets: As for `operation`, for each of the layers.
        supports: A function of the match that returns `None`, or the reason to decline it.
        rtol: How far a float constant may be from the pattern's number, as a share of that.
    """
    if not isinstance(text, str) or not isinstance(target, str):
        raise InvalidArgumentError(
            'Write @pattern("x * Sigmoid(x)", target="Foo"), with the layers and the backend id '
            "as text"
        )
    if not isinstance(rtol, int | float) or not 0 <= rtol < 1:
        raise InvalidArgumentError(f"rtol is a number from 0 to below 1, not {rtol!r}")
    declared = Pattern(
        text, Constraints(None if dtypes is None else _read_dtypes(dtypes), opsets), supports, rtol
    )
    declare_operation(_ENTRY, target, declared, None)
    return declared


def declared_patterns(backend_id: str) -> Sequence[Pattern]:
    """Return a backend's patterns, in the order of their declaring."""
    entries = operation_registry()._find_all(_ENTRY, backend_id)
    return [entry for entry, _ in entries if isinstance(entry, Pattern)]
