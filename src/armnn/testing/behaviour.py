"""The checks of a network beyond its first result: later runs, threads and kept tensors."""

import copy
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from types import FrameType
from typing import Any

import numpy as np

from armnn.errors import ArmNNError, ExecutionError
from armnn.ir.graph import Array, format_shape
from armnn.reference.comparison.noise import NoisyRuns
from armnn.reference.comparison.outputs import compare_outputs
from armnn.reference.comparison.tolerance import Judge, is_float
from armnn.runtime import DeviceTensor
from armnn.session import Session
from armnn.testing.jobs import Values
from armnn.testing.outcomes import BrokenRuleError, KitRule

_THREADS = 4
_RUNS_IN_A_THREAD = 6
_PAUSES_IN_A_RUN = 30
_NOT_BACKENDS = frozenset({"armnn", "numpy", "onnx", "pluggy", *sys.stdlib_module_names})


@dataclass(frozen=True)
class Run:
    """Inputs, and the outputs that they must give."""

    inputs: Values
    expected: Values
    judge: Judge
    noisy: NoisyRuns | None = None

    def find_difference(self, outputs: Values) -> str | None:
        wrong = compare_outputs(outputs, self.expected, self.judge, self.noisy).wrong
        return next((f"the output {name!r} {text}" for name, text in wrong.items()), None)

    def check(
        self, session: Session, rule: KitRule, when: str, inputs: Values | None = None
    ) -> Values:
        """Run the network, and return its outputs if they are right."""
        with raising_breaks(rule, when):
            outputs = session.run(copy.deepcopy(self.inputs) if inputs is None else inputs)
        if difference := self.find_difference(outputs):
            raise BrokenRuleError(rule, f"{when}, {difference}")
        return outputs


def run_on_copies(session: Session, inputs: Values) -> Values:
    """Run the network, and check that it does not change its inputs."""
    given = copy.deepcopy(inputs)
    outputs = session.run(given)
    if changed := _find_changed(given, inputs):
        raise BrokenRuleError(
            KitRule.INPUTS_UNCHANGED, f"it wrote to its input {changed!r}; compute into a new array"
        )
    return outputs


class LaterRunError(BrokenRuleError):
    """A later run failed, either because of its own inputs or because of an earlier run."""

    def __init__(self, run: Run, text: str) -> None:
        super().__init__(KitRule.STABLE_RESULTS, text)
        self.run = run


def check_clashing_sizes(session: Session, inputs: Values) -> None:
    try:
        session.run(copy.deepcopy(inputs))
    except ArmNNError:
        return
    shapes = ", ".join(f"{name} {format_shape(np.shape(value))}" for name, value in inputs.items())
    raise BrokenRuleError(
        KitRule.CLASHING_SIZES, f"it gave an answer for sizes that do not fit its layers: {shapes}"
    )


def check_later_runs(session: Session, outputs: Values, first: Run, later: Sequence[Run]) -> None:
    """Check the runs after the one that gave `outputs`, and unload the network."""
    kept = copy.deepcopy(outputs)
    for run in later:
        given = copy.deepcopy(run.inputs)
        try:
            latest = run.check(session, KitRule.STABLE_RESULTS, "in a later run", given)
        except BrokenRuleError as error:
            raise LaterRunError(run, str(error)) from error.__cause__
        shared = (name for name in outputs if _share_memory(outputs[name], latest[name]))
        if name := _find_changed(outputs, kept) or next(shared, None):
            raise BrokenRuleError(
                KitRule.OUTPUTS_KEPT,
                f"a later run reused the buffer of its output {name!r}; return new arrays",
            )
    for value in (*outputs.values(), *latest.values()):
        if isinstance(value, np.ndarray):
            value[...] = np.ones((), value.dtype)  # a caller may write to outputs
    outputs = first.check(session, KitRule.STABLE_RESULTS, "when the first run was repeated")
    if name := _find_changed(given, later[-1].inputs):
        raise BrokenRuleError(
            KitRule.INPUTS_UNCHANGED,
            f"a later run wrote to the input {name!r} of an earlier one; keep no input after a run",
        )
    kept = copy.deepcopy(outputs)
    for layout, arrange in _LAYOUTS.items():
        inputs = {n: arrange(v) if _is_tensor(v) else v for n, v in first.inputs.items()}
        first.check(session, KitRule.STRIDED_INPUTS, f"on {layout} inputs", inputs)
    with raising_breaks(KitRule.LOAD_AND_UNLOAD, "when it was unloaded"):
        session.close()
    if name := _find_changed(outputs, kept):
        raise BrokenRuleError(KitRule.OUTPUTS_KEPT, f"its output {name!r} changed at the unload")


def _check_kept_tensors(session: Session, first: Run, second: Run) -> None:
    """Check that outputs which stay on the device survive later runs, and being their inputs."""
    rule = KitRule.KEPT_TENSORS
    names = [name for name, value in first.expected.items() if isinstance(value, np.ndarray)]

    def read(outputs: Values) -> Values:
        return {n: v.numpy() if isinstance(v, DeviceTensor) else v for n, v in outputs.items()}

    def check_unchanged(when: str) -> None:
        if name := _find_changed(read(kept), before):
            raise BrokenRuleError(
                rule,
                f"its kept output {name!r} changed {when}; write to no input, "
                "and return new memory from each run",
            )

    with raising_breaks(rule, "with keep="):
        kept = session.run(copy.deepcopy(first.inputs), keep=names)
        before = read(kept)
        if difference := first.find_difference(before):
            raise BrokenRuleError(rule, f"with keep=, {difference}")
        for keep in (names, []):
            session.run(copy.deepcopy(second.inputs), keep=keep)
            check_unchanged("in a later run")
        for name, tensor in _as_inputs(kept, first.inputs):
            with suppress(ExecutionError):  # an output need not be a valid input
                session.run({**copy.deepcopy(first.inputs), name: tensor}, keep=names)
            check_unchanged(f"when a later run took it as the input {name!r}")
        session.close()
        check_unchanged("when its session was closed")


def _as_inputs(outputs: Values, inputs: Values) -> Iterator[tuple[str, DeviceTensor]]:
    """Pair each float input with an output of its type. Other inputs may be sizes or indices."""
    for name, value in inputs.items():
        if isinstance(value, np.ndarray) and is_float(value.dtype):
            tensors = (each for each in outputs.values() if isinstance(each, DeviceTensor))
            fitting = [t for t in tensors if (t.dtype, t.shape) == (value.dtype, value.shape)]
            yield from ((name, tensor) for tensor in fitting[:1])


def check_two_networks(load: Callable[[], Session], first: Run, second: Run) -> None:
    """Check that networks can come and go beside each other, serve threads, and keep outputs."""
    rule = KitRule.LOAD_AND_UNLOAD
    with raising_breaks(rule, "when it was loaded again"), load() as one:
        first.check(one, rule, "when it was loaded again")
        with load() as other:
            second.check(other, rule, "in a second network beside the first")
            first.check(one, rule, "after a second network was loaded")
            one.close()
            second.check(other, rule, "after another network was unloaded")
            _check_threads(other, [first, second])
            _check_kept_tensors(other, first, second)


def _check_threads(session: Session, runs: list[Run]) -> None:
    start = threading.Barrier(_THREADS)

    def work(number: int) -> None:
        start.wait()
        for turn in range(_RUNS_IN_A_THREAD):
            with _pausing_in_backend_code(every=2**turn):
                run = runs[(number + turn // 2) % len(runs)]
                run.check(session, KitRule.THREADS, f"with {_THREADS} threads in one network")

    with ThreadPoolExecutor(_THREADS) as pool:
        list(pool.map(work, range(_THREADS)))


@contextmanager
def _pausing_in_backend_code(every: int) -> Iterator[None]:
    """Let other threads in between a backend's instructions: small runs hardly ever overlap."""
    events = 0

    def pause(frame: FrameType, event: str, argument: object) -> Any:
        nonlocal events
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        if package in _NOT_BACKENDS or events >= every * _PAUSES_IN_A_RUN:
            return None
        frame.f_trace_opcodes = True
        events += 1
        if events % every == 0:
            time.sleep(1e-5)
        return pause

    sys.settrace(pause)
    try:
        yield
    finally:
        sys.settrace(None)


@contextmanager
def raising_breaks(rule: KitRule, when: str) -> Iterator[None]:
    try:
        yield
    except ArmNNError as error:
        raise BrokenRuleError(rule, f"{when}: {error}") from error


def _is_tensor(value: object) -> bool:
    return isinstance(value, np.ndarray) and value.ndim > 0


def _with_gaps(value: Array) -> Array:
    # Reversed within a larger buffer, so that a kernel that ignores strides stays inside that.
    buffer = np.zeros((2, *value.shape, 2), value.dtype)
    view = buffer[0, ..., ::-1, 0]
    view[...] = value
    return view


def _in_fortran_order(value: Array) -> Array:
    arranged = np.array(value, order="F")
    arranged.flags.writeable = False
    return arranged


_LAYOUTS = {"reversed and strided": _with_gaps, "read-only, Fortran-ordered": _in_fortran_order}


def _find_changed(values: Values, before: Values) -> str | None:
    exact = Judge((), ())
    return next(
        (name for name in before if exact.find_difference(values[name], before[name])), None
    )


def _share_memory(one: object, other: object) -> bool:
    are_arrays = isinstance(one, np.ndarray) and isinstance(other, np.ndarray)
    return are_arrays and np.shares_memory(one, other)
