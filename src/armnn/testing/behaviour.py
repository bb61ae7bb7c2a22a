"""What must hold of a network beyond one right result."""

import copy
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from types import FrameType
from typing import Any, TypeAlias

import numpy as np

from armnn.errors import ArmNNError
from armnn.graph import Array
from armnn.runtime import LoadedNetwork
from armnn.testing.outcomes import BrokenRuleError, Rule
from armnn.testing.tolerance import Judge

Values: TypeAlias = Mapping[str, Any]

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

    def find_difference(self, outputs: Values) -> str | None:
        for name, expected in self.expected.items():
            if difference := self.judge.find_difference(outputs[name], expected):
                return f"the output {name!r} {difference}"
        return None

    def check(
        self, network: LoadedNetwork, rule: Rule, when: str, inputs: Values | None = None
    ) -> Values:
        """Run the network, and return its outputs if they are right."""
        with _raising_breaks(rule, when):
            outputs = network.run(copy.deepcopy(self.inputs) if inputs is None else inputs)
        if difference := self.find_difference(outputs):
            raise BrokenRuleError(rule, f"{when}, {difference}")
        return outputs


def run_on_copies(network: LoadedNetwork, inputs: Values) -> Values:
    """Run the network, and see that it leaves its inputs alone."""
    given = copy.deepcopy(inputs)
    outputs = network.run(given)
    if changed := _find_changed(given, inputs):
        raise BrokenRuleError(
            Rule.INPUTS_UNCHANGED, f"it wrote to its input {changed!r}; compute into a new array"
        )
    return outputs


def check_later_runs(network: LoadedNetwork, outputs: Values, first: Run, second: Run) -> None:
    """Check the runs after the one that gave `outputs`, and unload the network."""
    kept = copy.deepcopy(outputs)
    given = copy.deepcopy(second.inputs)
    later = second.check(network, Rule.STABLE_RESULTS, "in the next run", given)
    shared = (name for name in outputs if _share_memory(outputs[name], later[name]))
    if name := _find_changed(outputs, kept) or next(shared, None):
        raise BrokenRuleError(
            Rule.OUTPUTS_KEPT,
            f"the next run reused the buffer of its output {name!r}; return a new array each time",
        )
    for value in (*outputs.values(), *later.values()):
        if isinstance(value, np.ndarray):
            value[...] = np.ones((), value.dtype)  # the caller owns them
    outputs = first.check(network, Rule.STABLE_RESULTS, "when the first run was repeated")
    if name := _find_changed(given, second.inputs):
        raise BrokenRuleError(
            Rule.INPUTS_UNCHANGED,
            f"a later run wrote to the input {name!r} of an earlier one; keep no input after a run",
        )
    kept = copy.deepcopy(outputs)
    for layout, arrange in _LAYOUTS.items():
        inputs = {n: arrange(v) if _is_tensor(v) else v for n, v in first.inputs.items()}
        first.check(network, Rule.STRIDED_INPUTS, f"on {layout} inputs", inputs)
    with _raising_breaks(Rule.LOAD_AND_UNLOAD, "when it was unloaded"):
        network.unload()
    if name := _find_changed(outputs, kept):
        raise BrokenRuleError(Rule.OUTPUTS_KEPT, f"its output {name!r} changed at the unload")


def check_two_networks(
    load: Callable[[], AbstractContextManager[LoadedNetwork]], first: Run, second: Run
) -> None:
    """Check that networks can come and go beside each other, and serve several threads."""
    rule = Rule.LOAD_AND_UNLOAD
    with _raising_breaks(rule, "when it was loaded again"), load() as one:
        first.check(one, rule, "when it was loaded again")
        with load() as other:
            second.check(other, rule, "in a second network beside the first")
            first.check(one, rule, "after a second network was loaded")
            one.unload()
            second.check(other, rule, "after another network was unloaded")
            _check_threads(other, [first, second])


def _check_threads(network: LoadedNetwork, runs: list[Run]) -> None:
    start = threading.Barrier(_THREADS)

    def work(number: int) -> None:
        start.wait()
        for turn in range(_RUNS_IN_A_THREAD):
            with _pausing_in_backend_code(every=2**turn):
                run = runs[(number + turn // 2) % len(runs)]
                run.check(network, Rule.THREADS, f"with {_THREADS} threads in one network")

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
def _raising_breaks(rule: Rule, when: str) -> Iterator[None]:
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
