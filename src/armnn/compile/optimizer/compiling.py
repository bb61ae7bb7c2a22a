"""Has a `CompilerBackend` compile a subgraph, and if that fails, finds the layers to blame."""

from collections.abc import Container, Iterator
from typing import TypeAlias

from armnn.backend import CompilerBackend
from armnn.backend.tracebacks import log_traceback
from armnn.compile.optimizer.groups import Group, indivisible_units, members_of, nodes_of
from armnn.compile.optimizer.rewriting import Draft
from armnn.compile.optimizer.temporary_errors import may_be_temporary
from armnn.compile.optimizer.views import Compiled, make_step
from armnn.errors import (
    BackendUnavailableError,
    UnsupportedLayerError,
    describe,
)
from armnn.ir.graph import Node, SubgraphView
from armnn.ir.graph.views import graph_of, layer_of, node_of, nodes_in
from armnn.ir.plan import Step, name_layers
from armnn.runtime import LiveStep

COMPILE_FAILURE = "it failed to compile: "
"""How the reason begins, for a layer that was claimed and then blamed."""

# After so many failures and no success, it may be the compiler that is broken, and not a layer.
_FAILURES_BEFORE_SAMPLING = 32
_LONGEST_REASON = 2000  # characters

# The search never looks inside a group. The units are in running order.
_Unit: TypeAlias = Node | Group
_Units: TypeAlias = tuple[_Unit, ...]


class _BrokenCompilerError(Exception):
    """Nothing will compile, for the reason in its text."""


class PartCompiler:
    """Compiles one subgraph into as few parts as possible. No set of layers is tried twice."""

    def __init__(
        self, backend: CompilerBackend, subgraph: SubgraphView, draft: Draft, needs_bytes: bool
    ) -> None:
        self._backend = backend
        self._subgraph = subgraph
        self._draft = draft
        self._needs_bytes = needs_bytes
        self._units = tuple(indivisible_units(nodes_in(subgraph), draft.replaced, draft.groups))
        self._parts: dict[_Units, tuple[Step, LiveStep]] = {}
        self._errors: dict[_Units, tuple[str, list[_Unit]]] = {}  # the reason, and those named
        self._has_succeeded = False
        self.warning: str | None = None
        self.temporary_error: str | None = None  # one that the next start may not meet

    def run(self) -> Compiled:
        compiled = Compiled({}, [])
        waiting = [self._units]
        try:
            while waiting:
                units = waiting.pop()
                if self._compiles(units):
                    step, live = self._parts[units]
                    compiled.steps[step] = live
                elif blamed := dict(self._blame(units)):
                    compiled.failed.extend(
                        (layer_of(graph_of(self._subgraph), node), reason)
                        for unit, reason in blamed.items()
                        for node in members_of(unit)
                    )
                    waiting += pieces_around(units, blamed)
                else:  # layers that fail only together, as in a faulty fusion, compile apart
                    waiting += _halves(units)
                    self.warning = self.warning or self._describe_split(units)
        except _BrokenCompilerError as error:
            return Compiled({}, [(layer, str(error)) for layer in self._subgraph])
        return compiled

    def _describe_split(self, units: _Units) -> str:
        layers = name_layers(nodes_of(units, graph_of(self._subgraph)))
        reason = self._errors[units][0].removeprefix(COMPILE_FAILURE)
        return (
            f"Backend {self._backend.id!r} runs {layers} in several parts, since they compile only "
            f"apart: {reason}."
        )

    def _blame(self, units: _Units) -> Iterator[tuple[_Unit, str]]:
        """Yield those of some failing units that the backend names, or that fail alone."""
        reason, named = self._errors[units]
        if named or len(units) == 1:
            yield from ((unit, reason) for unit in named or units)
            return
        for half in _halves(units):
            if not self._compiles(half):
                self._give_up_on_a_broken_compiler()
                yield from self._blame(half)

    def _give_up_on_a_broken_compiler(self) -> None:
        if not self._has_succeeded and len(self._errors) >= _FAILURES_BEFORE_SAMPLING:
            # The last of each operator, since the search has met the first ones.
            samples = {tuple((n.domain, n.op) for n in members_of(u)): u for u in self._units}
            if not any(self._compiles((unit,)) for unit in samples.values()):
                raise _BrokenCompilerError(self._errors[self._units][0])

    def _compiles(self, units: _Units) -> bool:
        if units not in self._parts and units not in self._errors:
            part, graph = self._subgraph, graph_of(self._subgraph)
            if len(units) < len(self._units):
                part = SubgraphView(graph, nodes_of(units, graph))
            try:
                self._parts[units] = self._compile(part)
                self._has_succeeded = True
            except Exception as error:
                if len(units) == len(self._units):  # the search for the layers to blame repeats it
                    log_traceback(self._backend.id, "to compile", error)
                reason = COMPILE_FAILURE + _shortened(describe(error).rstrip("."))
                if may_be_temporary(error):
                    self.temporary_error = reason.removeprefix(COMPILE_FAILURE)
                if isinstance(error, BackendUnavailableError):
                    raise _BrokenCompilerError(reason) from error
                layers = error.layers if isinstance(error, UnsupportedLayerError) else ()
                named = {node_of(layer) for layer in layers if layer in part}
                blamed = [unit for unit in units if not named.isdisjoint(members_of(unit))]
                self._errors[units] = reason, blamed
        return units in self._parts

    def _compile(self, part: SubgraphView) -> tuple[Step, LiveStep]:
        backend, data = self._backend, None
        workload = None if self._needs_bytes else backend.compile_and_load(part)
        if workload is None:
            data = as_bytes(backend.compile(part))
        return make_step(backend.id, "compiled", part, self._draft, data), LiveStep(part, workload)


def as_bytes(compiled: object) -> memoryview:
    try:
        view = memoryview(compiled)  # type: ignore[arg-type]
    except TypeError:
        raise BackendUnavailableError(
            f"its compile returned {type(compiled).__name__}; return bytes"
        ) from None
    # A buffer that the backend can change may be the one that it fills for the next part.
    return view if type(compiled) is bytes else memoryview(view.tobytes())


def _shortened(text: str) -> str:
    """A compiler may quote its whole input, and the reason is kept for each layer."""
    return text if len(text) <= _LONGEST_REASON else f"{text[:_LONGEST_REASON]} [...]"


def _halves(units: _Units) -> list[_Units]:
    middle = len(units) // 2
    return [units[:middle], units[middle:]]


def pieces_around(units: _Units, failed: Container[_Unit]) -> list[_Units]:
    """Sort the other units by the most failed ones on a way to them, which leaves no cycle."""
    stage_of_value: dict[str, int] = {}
    stages: dict[int, list[_Unit]] = {}
    for unit in units:
        stage = max((stage_of_value.get(tensor.name, 0) for tensor in unit.reads), default=0)
        if unit in failed:
            stage += 1
        else:
            stages.setdefault(stage, []).append(unit)
        stage_of_value |= {tensor.name: stage for tensor in unit.outputs if tensor}
    return [tuple(stage) for stage in stages.values()]
