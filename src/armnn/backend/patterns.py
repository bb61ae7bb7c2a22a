"""`@pattern`: one kernel for several layers."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from numpy.typing import DTypeLike

from armnn.backend.binding import (
    PATTERN_ENTRY,
    Constraints,
    find_opset_refusal,
    find_type_refusal,
    read_dtypes,
    read_opsets,
    read_parameters,
    read_supports,
)
from armnn.backend.matching import Match, find_leak, find_matches
from armnn.backend.pattern_syntax import Expression, parse_pattern
from armnn.backend.workloads import Support, Workload, group_claim
from armnn.errors import BackendUnavailableError, InvalidArgumentError
from armnn.ir.graph import Array, Layer, SubgraphView
from armnn.plugins.registry import declare_operation
from armnn.plugins.registry.operations import find_kernels

_Kernel = TypeVar("_Kernel", bound=Callable[..., Any])

_SUPPLIED = frozenset({"backend", "allocate"})


@dataclass(frozen=True)
class DeclaredPattern:
    """A pattern without its kernel, from which the conformance kit writes graphs."""

    text: str
    expression: Expression
    dtypes: Sequence[str] | None
    opsets: range | None
    rtol: float


class Pattern:
    """Several layers that a backend runs as one. `armnn.pattern` makes it."""

    def __init__(
        self,
        text: str,
        target: str,
        constraints: Constraints,
        supports: Callable[[Match], str | None] | None,
        rtol: float,
    ) -> None:
        self._expression = parse_pattern(text)
        self._name = "; ".join(line.strip() for line in text.strip().splitlines())
        self._target = target
        self._constraints = constraints
        self._supports = supports
        self._rtol = rtol
        self._kernel: Workload | None = None

    def __call__(self, kernel: _Kernel) -> _Kernel:
        """Make the function the pattern's kernel. A decorator."""
        if self._kernel is not None:
            raise InvalidArgumentError(f"The pattern {self._name!r} has a kernel already.")
        self._check_signature(kernel)
        # The registry reads `__wrapped__` to recognize a kernel that a notebook defines again.
        self._kernel = self.__wrapped__ = kernel
        declare_operation(PATTERN_ENTRY, self._target, self, self._name)
        return kernel

    def match(self, layer: Layer) -> Match | None:
        """Return the layers that fit the pattern and end in this one, or `None`."""
        return next((found for found in self._search(layer) if isinstance(found, Match)), None)

    def _search(self, layer: Layer) -> Iterator[Match | str]:
        """Yield each match that ends in the layer, or why it is declined."""
        for match in find_matches(self._expression, layer, self._rtol):
            refusal = find_leak(match) or self._find_refusal(match)
            yield f"its pattern {self._name!r} ends here, but {refusal}" if refusal else match

    def _find_refusal(self, match: Match) -> str | None:
        for layer in match.layers:
            if refusal := find_opset_refusal(self._constraints, layer):
                return refusal
        inputs = list(match.inputs.values())
        if refusal := find_type_refusal(self._constraints, inputs, [match.output]):
            return refusal
        return read_supports(self._supports(match)) if self._supports else None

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
        """Return the match's workload, and the constants that it takes after the part's inputs."""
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
    constraints = Constraints(read_dtypes(dtypes), read_opsets(opsets))
    declared = Pattern(text, target, constraints, supports, rtol)
    declare_operation(PATTERN_ENTRY, target, declared, declared._name)
    return declared


def declaration_of(declared: Pattern) -> DeclaredPattern:
    dtypes, opsets = declared._constraints.dtypes, declared._constraints.opsets
    return DeclaredPattern(declared._name, declared._expression, dtypes, opsets, declared._rtol)


def declared_patterns(backend_id: str) -> Sequence[Pattern]:
    """Return a backend's patterns, in the order in which they were declared."""
    entries = find_kernels(PATTERN_ENTRY, backend_id)
    return [entry for entry, _ in entries if isinstance(entry, Pattern)]


def claim_matches(backend_id: str, layer: Layer, alone: Support) -> Support:
    """Claim the largest match that ends in the layer. Smaller ones and `alone` are alternatives."""
    matches: list[tuple[Match, bool]] = []
    reasons = []
    for declared in declared_patterns(backend_id):
        for found in declared._search(layer):
            if isinstance(found, Match):
                matches.append((found, declared._kernel is not None))
                break
            reasons.append(found)
    answer = Support.no(reasons[0]) if reasons and not alone else alone
    matches.sort(key=lambda each: -len(each[0].layers))
    for match, has_kernel in reversed(matches):
        answer = group_claim(match.layers, has_kernel=has_kernel, otherwise=answer)
    return answer


def bind_match(
    backend_id: str, backend: object, part: SubgraphView
) -> tuple[Workload, list[Array]]:
    """Return the workload of a match that was claimed, and the constants that it is passed."""
    for declared in declared_patterns(backend_id):
        for found in declared._search(part.layers[-1]):
            if declared._kernel and isinstance(found, Match) and found.layers == part.layers:
                return declared._bind(found, part, backend)
    raise BackendUnavailableError(f"it no longer has the pattern that ends in {part.layers[-1]}")
