"""Finishes a run on another backend, when a step's own declines it or fails."""

import logging
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from armnn.backend import Cancellation
from armnn.errors import (
    ArmNNError,
    ExecutionError,
    RunDeclinedError,
)
from armnn.ir.graph import Array, Graph, Node
from armnn.ir.plan import Step, name_layers
from armnn.plugins.registry import CPU_REF
from armnn.plugins.signals import passing_signal_errors, raised_by_signal_handler
from armnn.runtime.blame import CarrierError, failure
from armnn.runtime.fallbacks import FallbackLog
from armnn.runtime.instructions import (
    CANCELLATION_SLOT,
    LEASES_SLOT,
    Instruction,
    Operand,
    Stranded,
    WrongShapeError,
)
from armnn.runtime.memory import MemoryPool
from armnn.runtime.profiling import Stopwatch
from armnn.runtime.transfers import HOST

_log = logging.getLogger("armnn")


class Substitute(Protocol):
    """A network that runs some layers in the place of their own backend."""

    def _execute(
        self, feeds: Sequence[Any], cancellation: Cancellation | None
    ) -> Sequence[Any]: ...

    def _hurry(self) -> None: ...

    def unload(self) -> None: ...


class LostRunError(CarrierError):
    """A backend failed in such a way that only running the whole model without it can help."""

    def __init__(self, backend: str, doing: str) -> None:
        super().__init__(backend, doing)
        self.backend, self.doing = backend, doing


class Excerpt(NamedTuple):
    """A step, with as much of its graph as another backend needs to run it."""

    step: Step
    constants: Mapping[str, Array]
    opsets: Mapping[str, int]
    ir_version: int

    def to_graph(self) -> Graph | None:
        """Return the step's layers as a graph, unless a rewrite has given it values of its own."""
        nodes = list(self.step.origins)
        reads = {tensor.name: tensor for node in nodes for tensor in node.reads}
        constants = {name: self.constants[name] for name in reads if name in self.constants}
        made = {tensor.name for node in nodes for tensor in node.outputs if tensor}
        inputs = tuple(t for name, t in reads.items() if name not in made and name not in constants)
        outputs = tuple(tensor for tensor in self.step.outputs if tensor)
        given = {tensor.name for tensor in self.step.reads}
        if any(t.name not in given for t in inputs) or any(t.name not in made for t in outputs):
            return None
        return Graph(nodes, inputs, outputs, constants, self.opsets, self.ir_version)


class Recovery:
    """Makes the substitutes of one network when they are first needed, and keeps them."""

    def __init__(
        self,
        listed: Sequence[str],
        load_substitute: Callable[[Graph, Sequence[str], bool], Substitute],
        log: FallbackLog,
        stopwatch: Stopwatch | None,
        covers_failures: bool,
    ) -> None:
        """`load_substitute` takes a graph, a list of backends, and whether it is only a check."""
        self.covers_failures = covers_failures
        self.whole_graph: Graph | None = None
        self._listed = listed
        self._load_substitute = load_substitute
        self._log = log
        self._stopwatch = stopwatch
        self._lock = threading.RLock()
        self._substitutes: dict[object, tuple[Graph, Substitute] | ArmNNError] = {}

    def covers(self, error: BaseException) -> bool:
        return self.covers_failures or isinstance(error, RunDeclinedError)

    def hurry(self) -> None:
        for entry in self._substitutes.copy().values():
            if not isinstance(entry, ArmNNError):
                entry[1]._hurry()

    def close(self) -> None:
        with self._lock:
            made, self._substitutes, self.whole_graph = self._substitutes, {}, None
        for entry in made.values():
            if not isinstance(entry, ArmNNError):
                entry[1].unload()

    def recover_crossing(
        self, source: Operand, instruction: Instruction, error: Exception, _: Any, values: list[Any]
    ) -> None:
        """Leave the value on the host, so that each step that reads it falls back."""
        (result,) = filter(None, instruction.results)
        if type(values[source.slot]) is not Stranded:
            if not self.covers(error):
                raise failure(instruction.backend, instruction.doing, error) from error
            if result.location.factory is HOST:
                raise LostRunError(instruction.backend, instruction.doing) from error
        (array,) = _download([source], values, instruction, error).values()
        values[result.slot] = array if result.location.factory is HOST else Stranded(array, error)

    def recover_step(
        self,
        excerpt: Excerpt | None,
        inputs: Sequence[Operand],
        pools: Mapping[str, MemoryPool],
        instruction: Instruction,
        error: Exception,
        result: Any,
        values: list[Any],
    ) -> None:
        """Fill the step's results, or raise. Without an excerpt its weights have been freed."""
        if isinstance(error, WrongShapeError) and self._is_inference_wrong(
            excerpt, inputs, instruction, error, result, values
        ):
            instruction.results = [r and r.of_any_shape() for r in instruction.results]
            try:
                return instruction.store(result, values)
            except ExecutionError as further:
                error = further
        if not self.covers(error) or excerpt is None:
            raise failure(instruction.backend, instruction.doing, error) from error

        step = excerpt.step
        later = self._listed[self._listed.index(step.backend) + 1 :]
        feeds = _download(inputs, values, instruction, error)
        run: Callable[..., Sequence[Any]] = self._run_elsewhere
        if self._stopwatch:
            run = self._stopwatch.time_step(run, step, is_fallback=True)
        cancellation = values[CANCELLATION_SLOT]
        outputs = run(step, excerpt.to_graph, later, feeds, cancellation, instruction, error)
        for operand, value in zip(filter(None, instruction.results), outputs, strict=True):
            values[operand.slot] = _upload(value, operand, pools, values)
        return self._record(step.backend, step.origins, step.label, error)

    def rerun(
        self, lost: LostRunError, feeds: Sequence[Any], cancellation: Cancellation | None
    ) -> Sequence[Any]:
        """Run the whole model without the backend that lost the run."""
        error, graph = lost.__cause__, self.whole_graph
        assert isinstance(error, Exception)
        if graph is None or not self.covers(error):
            raise failure(lost.backend, lost.doing, error) from error
        others = [id for id in self._listed if id != lost.backend]
        named = {tensor.name: feed for tensor, feed in zip(graph.inputs, feeds, strict=True)}
        outputs = self._run_elsewhere(
            lost.backend, lambda: graph, others, named, cancellation, lost, error
        )
        self._record(lost.backend, graph.nodes, name_layers(graph.nodes), error)
        return outputs

    def _run_elsewhere(
        self,
        key: object,
        get_graph: Callable[[], Graph | None],
        backends: Sequence[str],
        feeds: Mapping[str, Any],
        cancellation: Cancellation | None,
        failed: Instruction | LostRunError,
        error: Exception,
    ) -> Sequence[Any]:
        if isinstance(error, RunDeclinedError) and CPU_REF not in (*backends, failed.backend):
            backends = [*backends, CPU_REF]
        if not backends:
            raise failure(failed.backend, failed.doing, error) from error
        try:
            found = self._substitute((key, *backends), get_graph, backends, is_check=False)
            if found is None:
                raise LostRunError(failed.backend, failed.doing) from error
            graph, substitute = found
            return substitute._execute([feeds[t.name] for t in graph.inputs], cancellation)
        except ArmNNError as further:
            raise ExecutionError(
                f"{str(failure(failed.backend, failed.doing, error)).rstrip('.')}. "
                f"No other backend could step in. {further}"
            ) from error

    @passing_signal_errors()
    def _substitute(
        self,
        key: object,
        get_graph: Callable[[], Graph | None],
        backends: Sequence[str],
        is_check: bool,
    ) -> tuple[Graph, Substitute] | None:
        with self._lock:
            if key not in self._substitutes:
                if (graph := get_graph()) is None:
                    return None
                try:
                    self._substitutes[key] = graph, self._load_substitute(graph, backends, is_check)
                except ArmNNError as error:
                    self._substitutes[key] = error
            entry = self._substitutes[key]
        if isinstance(entry, ArmNNError):
            raise entry.with_traceback(None)
        return entry

    def _is_inference_wrong(
        self,
        excerpt: Excerpt | None,
        inputs: Sequence[Operand],
        instruction: Instruction,
        error: Exception,
        result: Any,
        values: list[Any],
    ) -> bool:
        """An inferred shape is a guess, so ask `CpuRef` whose shape is the right one."""
        if excerpt is None:
            _log.warning(
                "%s. The result stands, since the shape was only inferred.",
                failure(instruction.backend, instruction.doing, error),
            )
            return True
        step = excerpt.step
        if step.backend == CPU_REF:  # a custom operator's shape is declared, and no guess
            return all(node.schema for node in step.origins)
        try:
            found = self._substitute(step, excerpt.to_graph, [CPU_REF], is_check=True)
            if found is None:
                return False
            feeds = _download(inputs, values, instruction, error)
            expected = found[1]._execute(
                [feeds[tensor.name] for tensor in found[0].inputs], values[CANCELLATION_SLOT]
            )
        except ArmNNError:
            return False
        returned = zip(instruction.results, instruction.unpack(result), strict=True)
        shapes = [getattr(value, "shape", None) for operand, value in returned if operand]
        return shapes == [getattr(value, "shape", None) for value in expected]

    def _record(self, backend: str, nodes: Iterable[Node], label: str, error: Exception) -> None:
        # The record keeps the error, whose frames must not keep the run's tensors.
        cause: BaseException | None = error
        while cause is not None:
            cause.__traceback__ = None
            cause = cause.__cause__
        self._log.add(backend, tuple([node.name for node in nodes]), label, error)


def _download(
    operands: Iterable[Operand], values: list[Any], instruction: Instruction, error: Exception
) -> dict[str, Any]:
    try:
        return {operand.tensor.name: operand.on_host(values) for operand in operands}
    except Exception as further:  # the device has gone, and the values with it
        if raised_by_signal_handler(further):
            raise
        raise LostRunError(instruction.backend, instruction.doing) from error


def _upload(
    value: Any, operand: Operand, pools: Mapping[str, MemoryPool], values: list[Any]
) -> Any:
    factory = operand.location.factory
    if factory is HOST:
        return value
    try:
        buffer = values[LEASES_SLOT][pools[factory.id]].take_until_the_end(value.nbytes)
        handle = factory.create_handle(value.shape, value.dtype, buffer, 0)
        factory.upload(value, handle)
    except Exception as error:
        if raised_by_signal_handler(error):
            raise
        return Stranded(value, error)
    return handle
