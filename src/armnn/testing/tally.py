"""Adds the records of the cases up to a report."""

import tempfile
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from armnn.testing.cases import Case
from armnn.testing.generation.graphs import RandomGroup, RandomPattern
from armnn.testing.outcomes import Status
from armnn.testing.report import Failure, Report
from armnn.testing.reproduction import save_case
from armnn.testing.series import CaseRecord

_MOST_NAMED_OPERATORS = 4


def _rows(record: CaseRecord) -> list[str]:
    """Return the rows of the table that the case counts in."""
    outcome, operators = record.outcome, record.outcome.operators
    is_unit = isinstance(record.job.source, RandomGroup | RandomPattern)
    # Of a near miss, a backend may rightly take only a few layers.
    if record.row and is_unit and (record.is_claim or outcome.status is not Status.PASSED):
        return [record.row]
    if outcome.status is Status.PASSED:
        return list(operators)
    if outcome.status is Status.WRONG and operators:  # the one to blame, or those that ran as one
        is_few = len(operators) <= _MOST_NAMED_OPERATORS
        return ["+".join(operators) if is_few else record.row or "(several)"]
    if outcome.status is Status.NOT_COMPILED:
        return [op for op, _ in outcome.not_compiled]
    if outcome.status is Status.RUN_DECLINED:
        return [record.row or "(several)"]
    return [record.row] if record.row else []


def count_cases(report: Report, records: Sequence[CaseRecord]) -> None:
    def count(status: Status, row: str, reason: str = "") -> None:
        report.operators.setdefault(row, Counter())[status] += 1
        if status in (Status.NOT_COMPILED, Status.RUN_DECLINED):
            report.reasons.setdefault(status, {}).setdefault(row, reason)

    for record in records:
        outcome, source = record.outcome, record.job.source
        status = outcome.status
        report.cases[status] += 1
        reasons = dict(outcome.not_compiled)
        for row in _rows(record):
            count(status, row, reasons.get(row, outcome.text))
        for op in reasons if status is not Status.NOT_COMPILED else ():
            count(Status.NOT_COMPILED, op, reasons[op])
        is_first_skip = status is Status.SKIPPED and report.cases[Status.SKIPPED] == 1
        if is_first_skip or (
            isinstance(source, Case) and status not in (Status.PASSED, Status.WRONG)
        ):
            report.notes.append(f"The case {source.name} counts as {status}: {outcome.text}")
    wrong = {row for row, counts in report.operators.items() if counts[Status.WRONG]}
    seen = {each for record in records for each in record.outcome.capabilities}
    report.capabilities = {each for each in seen if each.name not in wrong}


def add_failures(report: Report, records: Iterable[CaseRecord], folder: Path | None) -> None:
    """Add one failure for each own case, and for the rest one for each row and rule."""
    failures: dict[object, Failure] = {}
    for record in records:
        outcome, source = record.outcome, record.job.source
        if outcome.status is not Status.WRONG:
            continue
        row = next(iter(_rows(record)), None)
        key = source if isinstance(source, Case) else (row, outcome.rule)
        if isinstance(source, RandomGroup) and (source.op, outcome.rule) in failures:
            key = (source.op, outcome.rule)  # the operator is wrong alone too
        if key in failures:
            failures[key].count += 1
            continue
        failure = Failure(str(outcome.rule), row, outcome.text, outcome.details, source.name)
        if not isinstance(source, Case):  # an author has the files of their own cases
            folder = folder or Path(tempfile.mkdtemp(prefix="armnn-check-"))
            saved, failure.model = save_case(record.job, outcome.failed_run, folder)
            failure.folder = str(saved)
        elif outcome.failed_run:
            failure.message = f"on its later inputs, {failure.message}"
        failures[key] = failure
    report.failures += failures.values()
