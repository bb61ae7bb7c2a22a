"""Has a `CompilerBackend` compile a subgraph, and if that fails, finds the layers to blame."""

from collections.abc import Container, Iterator, Sequence
from typing import TypeAlias

from armnn.backend import CompilerBackend
from armnn.errors import (
    BackendUnavailableError,
    UnsupportedLayerError,
    describe,
    reraise_signal_exception,
)
from armnn.graph import Layer, SubgraphView
from armnn.optimizer.rewriting import Draft
from armnn.optimizer.views import Compiled, make_step
from armnn.plan import Step
from armnn.runtime import LiveStep

COMPILE_FAILURE = "it failed to compile: "
"""How the reason begins, for a layer that was claimed and then blamed."""

# After so many failures and no success, it may be the compiler that is broken, and not a layer.
_FAILURES_BEFORE_DOUBT = 32

_Layers: TypeAlias = tuple[Layer, ...]


class _HopelessError(Exception):
    """Nothing will compile, for the reason in its text."""


class PartCompiler:
    """Compiles one subgraph as few parts as it can. No set of layers is tried twice."""

    def __init__(
        self, backend: CompilerBackend, subgraph: SubgraphView, draft: Draft, wants_bytes: bool
    ) -> None:
        self._backend = backend
        self._subgraph = subgraph
        self._draft = draft
        self._wants_bytes = wants_bytes
        self._parts: dict[_Layers, tuple[Step, LiveStep]] = {}
        self._errors: dict[_Layers, tuple[str, list[Layer]]] = {}  # the reason, and those named
        self._has_succeeded = False

    def run(self) -> Compiled:
        compiled = Compiled({}, [])
        waiting = [self._subgraph.layers]
        try:
            while waiting:
                layers = waiting.pop()
                if self._compiles(layers):
                    step, live = self._parts[layers]
                    compiled.steps[step] = live
                elif blamed := dict(self._blame(layers)):
                    compiled.failed.extend(blamed.items())
                    waiting += _pieces_around(layers, blamed)
                else:  # layers that fail only together, as in a faulty fusion, compile apart
                    waiting += _halves(layers)
        except _HopelessError as error:
            return Compiled({}, [(layer, str(error)) for layer in self._subgraph])
        return compiled

    def _blame(self, layers: _Layers) -> Iterator[tuple[Layer, str]]:
        """Yield those of some failing layers that the backend names, or that fail alone."""
        reason, named = self._errors[layers]
        if named or len(layers) == 1:
            yield from ((layer, reason) for layer in named or layers)
            return
        for half in _halves(layers):
            if not self._compiles(half):
                self._check_hope()
                yield from self._blame(half)

    def _check_hope(self) -> None:
        if not self._has_succeeded and len(self._errors) >= _FAILURES_BEFORE_DOUBT:
            # The last of each operator, since the search has met the first ones.
            samples = {(layer.domain, layer.op): layer for layer in self._subgraph}
            if not any(self._compiles((layer,)) for layer in samples.values()):
                raise _HopelessError(self._errors[self._subgraph.layers][0])

    def _compiles(self, layers: _Layers) -> bool:
        if layers not in self._parts and layers not in self._errors:
            is_whole = len(layers) == len(self._subgraph)
            part = self._subgraph if is_whole else self._subgraph.select(layers)
            try:
                self._parts[layers] = self._compile(part)
                self._has_succeeded = True
            except Exception as error:
                reraise_signal_exception(error)
                reason = COMPILE_FAILURE + describe(error).rstrip(".")
                if isinstance(error, BackendUnavailableError):
                    raise _HopelessError(reason) from error
                named = error.layers if isinstance(error, UnsupportedLayerError) else ()
                self._errors[layers] = reason, [layer for layer in named if layer in part]
        return layers in self._parts

    def _compile(self, part: SubgraphView) -> tuple[Step, LiveStep]:
        backend, data = self._backend, None
        workload = None if self._wants_bytes else backend.compile_and_load(part)
        if workload is None:
            data = _as_bytes(backend.compile(part))
        return make_step(backend.id, "compiled", part, self._draft, data), LiveStep(part, workload)


def _as_bytes(compiled: object) -> memoryview:
    try:
        view = memoryview(compiled)  # type: ignore[arg-type]
    except TypeError:
        raise BackendUnavailableError(
            f"its compile returned {type(compiled).__name__}; return bytes"
        ) from None
    # A buffer that the backend can change may be the one that it fills for the next part.
    return view if type(compiled) is bytes else memoryview(view.tobytes())


def _halves(layers: _Layers) -> list[_Layers]:
    middle = len(layers) // 2
    return [layers[:middle], layers[middle:]]


def _pieces_around(layers: Sequence[Layer], failed: Container[Layer]) -> list[_Layers]:
    """Group the other layers by the most failed layers on a way to them, which leaves no cycle."""
    stage_of_value: dict[str, int] = {}
    stages: dict[int, list[Layer]] = {}
    for layer in layers:
        stage = max((stage_of_value.get(t.name, 0) for t in layer._node.reads), default=0)
        if layer in failed:
            stage += 1
        else:
            stages.setdefault(stage, []).append(layer)
        stage_of_value |= {tensor.name: stage for tensor in layer.outputs if tensor}
    return [tuple(stage) for stage in stages.values()]
