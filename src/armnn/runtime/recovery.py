"""Finishes a run on another backend, when a step's own backend declines the step or fails."""

import logging
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from time import perf_counter_ns
from typing import Any, Protocol

from armnn.backend import Cancellation
from armnn.backend.tracebacks import log_traceback
from armnn.errors import (
    ArmNNError,
    BackendUnavailableError,
    ExecutionError,
    RunDeclinedError,
    describe,
)
from armnn.ir.graph import Graph
from armnn.ir.plan import Exclusion, name_layers
from armnn.plugins.locks import fork_safe_lock
from armnn.plugins.registry import CPU_REF
from armnn.plugins.signals import passing_signal_errors
from armnn.runtime.device_tensors import KeptTensors
from armnn.runtime.failures import PassThroughError, failure
from armnn.runtime.fallbacks import FallbackLog
from armnn.runtime.instructions import (
    LEASES_SLOT,
    RUN_SLOT,
    Instruction,
    Operand,
    WrongShapeError,
    WrongTypeError,
)
from armnn.runtime.profiling import add_events, event_since
from armnn.runtime.steps import LoadedStep, Stranded
from armnn.runtime.transfers import HOST

_log = logging.getLogger("armnn")


class Substitute(Protocol):
    """A network that runs some layers in the place of their own backend."""

    def execute(self, feeds: Sequence[Any], cancellation: Cancellation | None) -> Sequence[Any]: ...

    def unload(self) -> None: ...


class SubstituteLoader(Protocol):
    def load_substitute(
        self, graph: Graph, exclusions: Sequence[Exclusion], *, adds_cpu_ref: bool
    ) -> Substitute:
        """Plan and load a graph without the excluded backends, and perhaps with `CpuRef` last."""

    def load_reference(self, graph: Graph) -> Substitute:
        """Plan and load a graph on `CpuRef` alone, unseen by the application's observers."""


class LostRunError(PassThroughError):
    """A backend failed in such a way that only running the whole model without it can help."""

    def __init__(self, backend: str, doing: str) -> None:
        super().__init__(backend, doing)
        self.backend, self.doing = backend, doing


class Recovery:
    """Makes the substitutes of one network when they are first needed, and keeps them."""

    def __init__(
        self,
        listed: Sequence[str],
        loader: SubstituteLoader | None,
        log: FallbackLog,
        kept_tensors: KeptTensors,
        *,
        covers_failures: bool,
    ) -> None:
        """Nothing falls back without a `loader`, and only declined runs do by default."""
        self.whole_graph: Graph | None = None  # None if some of the weights have been freed
        self._listed = listed
        self._loader = loader
        self._log = log
        self._kept_tensors = kept_tensors
        self._covers_failures = covers_failures
        self._lock = fork_safe_lock()
        self._substitutes: dict[Hashable, tuple[Graph, Substitute] | ArmNNError] = {}

    def close(self) -> None:
        with self._lock:
            made, self._substitutes, self.whole_graph = self._substitutes, {}, None
        for entry in made.values():
            if not isinstance(entry, ArmNNError):
                entry[1].unload()

    def recover(self, instruction: Instruction, error: Exception, values: list[Any]) -> None:
        """Fill in the results of an instruction that has failed, or raise."""
        if isinstance(error, BackendUnavailableError):
            self._kept_tensors.mark_lost(instruction.backend, error)
        if not isinstance(error, WrongTypeError):  # which has no line of the backend's to show
            log_traceback(instruction.backend, instruction.doing, error)
        step = instruction.step
        if step is None:
            self._recover_transfer(instruction, error, values)
        elif step.kind != "control":
            self._recover_step(step, instruction, error, values)
        elif isinstance(error, ExecutionError):  # a step in its body is to blame
            raise ExecutionError(f"In {step}: {error}") from error.__cause__
        else:
            raise failure(instruction.backend, instruction.doing, error) from error

    def rerun(
        self, lost: LostRunError, feeds: Sequence[Any], cancellation: Cancellation | None
    ) -> dict[str, Any]:
        """Run the whole model without the backend that lost the run, and return its outputs."""
        error, graph = lost.__cause__, self.whole_graph
        assert isinstance(error, Exception)
        if graph is None or not self._covers(error):
            raise failure(lost.backend, lost.doing, error) from error
        named = {tensor.name: feed for tensor, feed in zip(graph.inputs, feeds, strict=True)}
        outputs = self._run_elsewhere(
            lost.backend, lambda: graph, [lost.backend], named, cancellation, lost, error
        )
        layers = tuple(node.name for node in graph.nodes)
        self._record(lost.backend, layers, name_layers(graph.nodes), error)
        return {tensor.name: value for tensor, value in zip(graph.outputs, outputs, strict=True)}

    def _covers(self, error: BaseException) -> bool:
        is_covered = self._covers_failures or isinstance(error, RunDeclinedError)
        return is_covered and self._loader is not None

    def _recover_transfer(
        self, instruction: Instruction, error: Exception, values: list[Any]
    ) -> None:
        """Leave the value on the host, so that each step that reads it falls back."""
        (source,), (result,) = instruction.inputs, filter(None, instruction.results)
        if type(values[source.slot]) is not Stranded:
            if not self._covers(error):
                raise failure(instruction.backend, instruction.doing, error) from error
            if result.location.factory is HOST:
                raise LostRunError(instruction.backend, instruction.doing) from error
        (array,) = _download([source], values, instruction, error).values()
        values[result.slot] = array if result.location.factory is HOST else Stranded(array, error)

    def _recover_step(
        self, step: LoadedStep, instruction: Instruction, error: Exception, values: list[Any]
    ) -> None:
        if isinstance(error, WrongShapeError):
            returned, error.returned = error.returned, None
            if self._is_inference_wrong(step, instruction, error, returned, values):
                instruction.accept_any_shape()
                try:
                    return instruction.store(returned, values)
                except ExecutionError as further:
                    error = further
        if not self._covers(error) or step.source is None:
            raise failure(instruction.backend, instruction.doing, error) from error

        run, start = values[RUN_SLOT], perf_counter_ns()
        up_to_own = self._listed[: self._listed.index(step.backend) + 1]
        feeds = _download(instruction.inputs, values, instruction, error)
        outputs = self._run_elsewhere(
            step, step.source.to_graph, up_to_own, feeds, run.cancellation, instruction, error
        )
        if run.profile:
            add_events(run.profile, [event_since(start, instruction, "fallback")])
        for operand, value in zip(filter(None, instruction.results), outputs, strict=True):
            values[operand.slot] = _upload(value, operand, values)
        return self._record(step.backend, step.layers, step.label, error)

    def _run_elsewhere(
        self,
        key: Hashable,
        get_graph: Callable[[], Graph | None],
        passed_over: Sequence[str],
        feeds: Mapping[str, Any],
        cancellation: Cancellation | None,
        failed: Instruction | LostRunError,
        error: Exception,
    ) -> Sequence[Any]:
        # CpuRef takes a declined run even if it is not listed, or listed earlier.
        adds_cpu_ref = isinstance(error, RunDeclinedError) and failed.backend != CPU_REF
        if adds_cpu_ref:
            passed_over = [id for id in passed_over if id != CPU_REF]
        elif set(passed_over).issuperset(self._listed):
            raise failure(failed.backend, failed.doing, error) from error
        exclusions = [Exclusion(id, describe(error), is_silent=True) for id in passed_over]

        def load(loader: SubstituteLoader, graph: Graph) -> Substitute:
            return loader.load_substitute(graph, exclusions, adds_cpu_ref=adds_cpu_ref)

        try:
            if (found := self._substitute((key, adds_cpu_ref), get_graph, load)) is None:
                raise LostRunError(failed.backend, failed.doing) from error
            graph, substitute = found
            return substitute.execute([feeds[t.name] for t in graph.inputs], cancellation)
        except ArmNNError as further:
            raise ExecutionError(
                f"{str(failure(failed.backend, failed.doing, error)).rstrip('.')}. "
                f"No other backend could step in. {further}"
            ) from error

    def _substitute(
        self,
        key: Hashable,
        get_graph: Callable[[], Graph | None],
        load: Callable[[SubstituteLoader, Graph], Substitute],
    ) -> tuple[Graph, Substitute] | None:
        if key not in self._substitutes:
            with passing_signal_errors(), self._lock:
                if key not in self._substitutes:
                    if self._loader is None or (graph := get_graph()) is None:
                        return None
                    try:
                        self._substitutes[key] = graph, load(self._loader, graph)
                    except ArmNNError as error:
                        self._substitutes[key] = error
        if isinstance(entry := self._substitutes[key], ArmNNError):
            raise entry.with_traceback(None)
        return entry

    def _is_inference_wrong(
        self,
        step: LoadedStep,
        instruction: Instruction,
        error: Exception,
        returned: Any,
        values: list[Any],
    ) -> bool:
        """An inferred shape is a guess, so ask `CpuRef` which shape is the right one."""
        if step.source is None:
            _log.warning(
                "%s. The result stands, since the shape was only inferred.",
                failure(instruction.backend, instruction.doing, error),
            )
            return True
        if step.backend == CPU_REF:  # a custom operator's shape is declared, and no guess
            return all(node.schema for node in step.source.step.origins)
        try:
            found = self._substitute(
                step, step.source.to_graph, lambda loader, graph: loader.load_reference(graph)
            )
            if found is None:
                return False
            feeds = _download(instruction.inputs, values, instruction, error)
            expected = found[1].execute(
                [feeds[tensor.name] for tensor in found[0].inputs], values[RUN_SLOT].cancellation
            )
        except ArmNNError:
            return False
        results = zip(instruction.results, returned, strict=True)
        shapes = [getattr(value, "shape", None) for operand, value in results if operand]
        return shapes == [getattr(value, "shape", None) for value in expected]

    def _record(self, backend: str, layers: tuple[str, ...], label: str, error: Exception) -> None:
        # The record keeps the error, whose frames must not keep the run's tensors.
        cause: BaseException | None = error
        while cause is not None:
            cause.__traceback__ = None
            cause = cause.__cause__
        self._log.add(backend, layers, label, error)


@passing_signal_errors()
def _download(
    operands: Iterable[Operand], values: list[Any], instruction: Instruction, error: Exception
) -> dict[str, Any]:
    try:
        return {operand.tensor.name: operand.on_host(values) for operand in operands}
    except Exception:  # the device has gone, and the values with it
        raise LostRunError(instruction.backend, instruction.doing) from error


def _upload(value: Any, operand: Operand, values: list[Any]) -> Any:
    factory, plan, _ = operand.location
    if plan is None:
        return value
    with passing_signal_errors():
        try:
            buffer = values[LEASES_SLOT][plan].take_until_the_end(value.nbytes)
            handle = factory.create_handle(value.shape, value.dtype, buffer, 0)
            factory.upload(value, handle)
        except Exception as error:
            return Stranded(value, error)
    return handle
