"""Decides which steps of a loaded plan still need a check, and keeps the results."""

import time
from collections.abc import Sequence
from functools import partial
from itertools import takewhile
from typing import TYPE_CHECKING

from armnn.backend import Cancellation
from armnn.backend.cancellation import cancelled_after
from armnn.backend.traits import traits_of
from armnn.ir.plan import Exclusion
from armnn.ir.plan.records import list_some
from armnn.runtime import BoundPlan
from armnn.runtime.failures import CancelledError
from armnn.runtime.option_files import digest_default_options
from armnn.verification.ledger import Ledger, step_key
from armnn.verification.policy import DEFAULT_SECONDS, Policy
from armnn.verification.recording import ON_ZEROS, Recording, Sample, Shapes, StepTable
from armnn.verification.turns import Turns

if TYPE_CHECKING:
    from armnn.verification.comparing import Comparer, Finding
    from armnn.verification.running import Values

_SHAPES_CHECKED = 4  # by default: those of a step's first run, and the next three new ones


class Checker:
    """Checks the runs of one loaded plan, until it finds a fault or nothing is left to check."""

    def __init__(self, bound: BoundPlan, policy: Policy, ledger: Ledger) -> None:
        plan = self.plan = bound.plan
        self.faults: Sequence[Finding] = ()  # once there are any, the plan must be replaced
        self.pending: dict[int, set[Shapes]] = {}  # for each step, the shapes that have passed
        self.checked_input_shapes: Sequence[object] | None = None  # such a run is not recorded
        self._policy = policy
        self._ledger = ledger
        self._pool = bound.backends.pool
        self._table = StepTable(plan)
        self._turns = Turns()
        self._stop = Cancellation()
        self._is_closed = False

        checked = policy.checked_backends(plan.request).intersection(plan.busy_backends)
        self._low_precision = {id for id in checked if _gives_up_precision(bound, id)}
        if policy.runs is None:
            ledger.add_notes_of(plan)
        defaults = {id: digest_default_options(bound.backends.start(id)) for id in checked}
        self._keys = {
            number: step_key(plan, step, defaults[step.backend])
            for number, (_, step) in enumerate(self._table.rows)
            if step.backend in checked
        }
        for number in self._keys:
            self._update(number)

    def record(self, cancellation: Cancellation | None, feeds: Sequence[object] = ()) -> Recording:
        """Return the recording for one run. Give its samples to `judge` afterwards."""
        judge_early = partial(self.judge, cancellation=cancellation)
        feeds = () if self._policy.runs else feeds
        return Recording(self._table, self.pending, self._is_wanted, judge_early, feeds)

    def note_nothing_recorded(self, shapes: Sequence[object]) -> None:
        """Let later runs with these input shapes skip the recording, if that cannot miss a check.

        Call this after a whole run that gave no sample. A step that reads another step's output
        may still meet new shapes, so only steps on the model's inputs can be skipped.
        """
        if self._table.steps_on_inputs.issuperset(self.pending):
            self.checked_input_shapes = shapes

    def judge(
        self,
        samples: Sequence[Sample],
        cancellation: Cancellation | None,
        expected: "Values | None" = None,
    ) -> None:
        """Compare the samples with `CpuRef`, and set `faults` if one is wrong.

        `expected` has `CpuRef`'s outputs for the whole run, if the caller knows them.
        """
        if complete := [sample for sample in samples if sample.is_complete]:
            self._turns.take(partial(self._judge, complete, expected), cancellation)

    def choose_moves(self, round_number: int) -> list[Exclusion]:
        from armnn.verification.moving import choose_moves

        return choose_moves(self.plan, self.faults, round_number)

    def close(self) -> None:
        """Stop a check that is under way."""
        self._is_closed = True
        self._stop.cancel()

    def _is_wanted(self, number: int, shapes: Shapes) -> bool:
        passed = self.pending.get(number)
        return passed is not None and (self._policy.runs is not None or shapes not in passed)

    def _update(self, number: int) -> None:
        """Bring a step's entry in `pending` in line with the ledger."""
        key, step = self._keys[number], self._table.rows[number][1]
        passed = [
            tuple(None if shape is None else tuple(shape) for shape in each)
            for each in self._ledger.shapes.get(key, [])
        ]
        count = len(passed) - passed.count(ON_ZEROS)  # zeros hide most faults
        has_one_shape = all(tensor.fixed_shape is not None for tensor in step.reads)
        needed = self._policy.runs or (1 if has_one_shape else _SHAPES_CHECKED)
        if count >= needed or key in self._ledger.closed:
            self.pending.pop(number, None)
        else:
            self.pending[number] = set(passed)

    def _judge(self, samples: Sequence[Sample], expected: "Values | None") -> None:
        # Another thread may have judged the same steps while this one waited for its turn.
        samples = [each for each in samples if self._is_wanted(each.steps[0], each.shapes)]
        if self.faults or not samples:
            return
        start, policy = time.monotonic(), self._policy
        self._stop = cancelled_after(max(policy.seconds_left, 0))
        if self._is_closed:
            return
        from armnn.verification.comparing import Comparer, describe_unchecked
        from armnn.verification.referee import Standard
        from armnn.verification.threads import one_blas_thread

        standard = Standard(searches_drift=policy.runs is not None)
        comparer = Comparer(self._table, self._pool, standard, self._stop, self._low_precision)
        verdicts: dict[Sample, bool] = {}
        try:
            with self._pool.reusing(), one_blas_thread():
                for sample in samples:
                    if self._stop.is_cancelled:
                        break
                    verdicts[sample] = comparer.judge(sample, expected)
        except CancelledError:
            pass
        finally:
            policy.seconds_left -= time.monotonic() - start
        if self._is_closed:
            return

        if policy.runs is not None:
            self._ledger.warnings |= dict.fromkeys(describe_unchecked(comparer.found))
        late = [sample for sample in samples if sample not in verdicts]
        suspects = self._find_suspects(late, comparer)
        self.faults = [*comparer.found.wrong, *suspects.values()]
        self._note_passed(verdicts, comparer)
        if late and not self.faults:
            self._give_up(late)
        self._ledger.save()

    def _note_passed(self, verdicts: dict[Sample, bool], comparer: "Comparer") -> None:
        wrong = {sample.steps[0] for sample, is_right in verdicts.items() if not is_right}
        unreferenced = {node for finding in comparer.found.unchecked for node in finding.nodes}
        counted: set[object] = set()
        # The steps behind a wrong one got wrong inputs, which may have hidden their own faults.
        for sample in takewhile(verdicts.__getitem__, verdicts):
            first, *others = sample.steps
            # A loop gives several samples of a step, and `verify=N` counts runs.
            identity = first if self._policy.runs else (first, sample.shapes)
            if first in wrong or identity in counted:
                continue
            counted.add(identity)
            shapes = [None if shape is None else list(shape) for shape in sample.shapes]
            self._ledger.shapes.setdefault(self._keys[first], []).append(shapes)
            # The others are recorded whenever the first is.
            self._ledger.closed.update(self._keys[number] for number in others)
            if unreferenced.issuperset(self._table.rows[first][1].origins):
                self._ledger.closed.add(self._keys[first])
            for number in sample.steps:
                self._update(number)

    def _find_suspects(self, late: Sequence[Sample], comparer: "Comparer") -> dict[int, "Finding"]:
        """Blame the unchecked steps of a backend that has been wrong on this model."""
        known = {move.backend for move in self._ledger.moves}
        known.update(finding.backend for finding in comparer.found.wrong)
        text = "the backend is wrong on other layers, and no time was left to check these"
        findings = {sample.steps[0]: comparer.finding_about(sample, text) for sample in late}
        return {number: each for number, each in findings.items() if each.backend in known}

    def _give_up(self, late: Sequence[Sample]) -> None:
        """End the checks, whose time has run out."""
        numbers = {number for sample in late for number in sample.steps}
        self._ledger.closed.update(self._keys[number] for number in numbers)
        numbers.update(number for number, passed in self.pending.items() if not passed)
        steps = [self._table.rows[number][1] for number in sorted(numbers)]
        layers = list_some([layer for step in steps for layer in step.layers])
        backends = ", ".join(map(repr, dict.fromkeys(step.backend for step in steps)))
        warning = (
            f"Layers {layers} on backend {backends} are not fully checked against CpuRef, since "
            f"that takes more than {DEFAULT_SECONDS:g} s. verify=True checks without a time limit."
        )
        self._ledger.warnings[warning] = None
        self.pending.clear()


def _gives_up_precision(bound: BoundPlan, backend_id: str) -> bool:
    """Tell whether the user has set an option that the backend declares to lower its precision."""
    backend, options = bound.backends.start(backend_id), bound.plan.request.options
    return any(
        options[backend_id][name] != backend.default_options.get(name)
        for name in traits_of(backend).low_precision_options
        if name in options.get(backend_id, ())
    )
