"""One check of one backend, from its arguments to its report."""

import inspect
import json
import os
import pickle
import tempfile
from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from onnx import defs

from armnn.errors import InvalidArgumentError, describe
from armnn.plugins.loader.guard import GuardedFactory
from armnn.plugins.registry import (
    CPU_REF,
    BackendFactory,
    backend_registry,
    did_you_mean,
    environment_list,
)
from armnn.plugins.shell import format_command
from armnn.reference.comparison.tolerance import Tolerance
from armnn.runtime.option_text import OptionText
from armnn.testing.campaign import Campaign
from armnn.testing.cases import Case
from armnn.testing.entry_module import check_packaging
from armnn.testing.foreground import ForegroundRunner, ForegroundScheduler
from armnn.testing.jobs import BackendUnderTest
from armnn.testing.node_cases import node_cases
from armnn.testing.outcomes import KitRule, Outcome, Status
from armnn.testing.report import Failure, Report
from armnn.testing.runner import CaseRunner
from armnn.testing.scheduler import Progress, Scheduler
from armnn.testing.series import CaseRecord
from armnn.testing.tally import add_failures, count_cases
from armnn.workers import Worker

_ABOUT_CUSTOM_OPERATORS = ' To check only a custom one, pass --case FOLDER and --operators "".'
_MOST_JOBS = 4
_FAILING_SAVED_NETWORKS_TO_STOP = 3


@dataclass(frozen=True, kw_only=True)
class CheckSettings:
    """See `conformance_tests`."""

    cases: Sequence[Case] = ()
    operators: Collection[str] | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    factory: BackendFactory | str | None = None
    rtol: float = 0.0
    atol: float = 0.0
    seed: int = 0
    generated: int | None = None
    timeout: float = 60.0
    jobs: int | None = None
    graphs: int | None = None
    budget: float | None = None
    worker: Worker | None = None
    in_foreground: bool = False  # run the cases in this thread, for debugging

    def __post_init__(self) -> None:
        for keyword in ("generated", "timeout", "jobs", "graphs", "budget"):
            value = getattr(self, keyword)
            if value is not None and not 0 < value <= 1e6:
                raise InvalidArgumentError(f"{keyword} is above 0 and at most 1e6, not {value!r}.")
        for case in self.cases:
            if not isinstance(case, Case):
                raise InvalidArgumentError(f"cases holds armnn.testing.Case objects, not {case!r}.")
        known = {schema.name for schema in defs.get_all_schemas()} if self.operators else set()
        for name in self.operators or ():
            if name not in known:
                suggestion = did_you_mean(name, known) or _ABOUT_CUSTOM_OPERATORS
                raise InvalidArgumentError(f"ONNX has no operator {name!r}.{suggestion}")


def check_backend(
    backend_id: str,
    settings: CheckSettings,
    failures_folder: Path | None = None,
    progress: Progress = lambda stage, done, total: None,
) -> Report:
    """Run the kit. Without a `failures_folder`, failures are saved in a new temporary one."""
    tolerance = Tolerance(settings.rtol, settings.atol)
    factory = _pickled_factory(backend_id, settings.factory)
    is_named = backend_id in environment_list("ARMNN_WORKERS")
    worker = settings.worker or (Worker() if is_named else None)
    report = Report(backend_id, settings.seed, settings.rtol, settings.atol)
    with tempfile.TemporaryDirectory(prefix="armnn-saved-") as scratch:
        options = dict(settings.options)
        backend = BackendUnderTest(backend_id, options, tolerance, factory, Path(scratch), worker)
        records = _run_cases(backend, settings, report, progress)
        records += _run_saved_networks(backend, records, settings.timeout, progress)
    count_cases(report, records)
    add_failures(report, records, failures_folder)
    for failure in report.failures:
        failure.command = failure.folder and _replay_command(backend_id, settings, failure.folder)
    if not (report.cases[Status.PASSED] or report.failures):
        report.failures.append(Failure(KitRule.SOMETHING_TESTED, None, _why_untested(report)))
    return report


def _run_cases(
    backend: BackendUnderTest, settings: CheckSettings, report: Report, progress: Progress
) -> list[CaseRecord]:
    """Return the records of the cases. What concerns no case goes into the report."""
    cases = [replace(c, name=c.name or f"own_case_{n}") for n, c in enumerate(settings.cases, 1)]
    records = []
    with ExitStack() as stack:
        runners: list[CaseRunner] = []
        if settings.in_foreground:
            runners.append(stack.enter_context(closing(ForegroundRunner(backend))))
        else:
            for _ in range(settings.jobs or min(os.cpu_count() or 1, _MOST_JOBS)):
                runners.append(stack.enter_context(closing(CaseRunner(backend, settings.timeout))))
        if settings.operators is None or settings.operators:
            node_cases()  # slow, so load them while the children start, outside the budget
        summary = runners[0].summary()
        if summary.bad_argument:
            raise InvalidArgumentError(summary.bad_argument)
        general, report.notes = check_packaging(summary.records, max(60.0, settings.timeout))
        if summary.unusable:
            text, details = summary.unusable, summary.details
            general.append(Outcome(Status.WRONG, (), KitRule.LOADER_CONTRACT, text, details))
        else:
            if not summary.records:
                report.notes.append("It comes from no entry point, so no packaging was checked.")
            scheduler = Scheduler(runners, settings.budget, progress)
            if settings.in_foreground:
                scheduler = ForegroundScheduler(runners[0])
            campaign = Campaign(scheduler, summary, settings.seed, settings.generated)
            campaign.run(cases, settings.operators, settings.graphs)
            records, report.left_out = campaign.records, campaign.left_out()
            report.notes += campaign.notes
            general += [ending for runner in runners if (ending := runner.finish())][:1]
    report.failures += [Failure(str(o.rule), None, o.text, o.details) for o in general]
    return records


def _run_saved_networks(
    backend: BackendUnderTest, records: Sequence[CaseRecord], timeout: float, progress: Progress
) -> list[CaseRecord]:
    """Run the networks that cases saved, in a process that compiles nothing. Return failures."""
    saved = [record for record in records if record.outcome.saved_network]
    failures: list[CaseRecord] = []
    if not saved:
        return failures
    with closing(CaseRunner(backend, timeout)) as runner:
        for done, record in enumerate(saved):
            progress("Saved networks", done, len(saved))
            outcome = runner.run(replace(record.job, saved_network=record.outcome.saved_network))
            if outcome.status is Status.WRONG:
                outcome = replace(outcome, operators=record.outcome.operators)
                if outcome.killed_the_process:
                    text = f"from a saved network, {outcome.text}"
                    outcome = replace(outcome, rule=KitRule.SAVED_NETWORK, text=text)
                failures.append(replace(record, outcome=outcome))
            if len(failures) == _FAILING_SAVED_NETWORKS_TO_STOP:
                break
    return failures


def _why_untested(report: Report) -> str:
    if report.cases[Status.NOT_COMPILED] or report.cases[Status.RUN_DECLINED]:
        return "of the cases that it claimed, it compiled and ran none"
    if report.left_out:
        return "it claimed no case before the budget was spent; give it a larger one"
    return (
        "it claimed no case, so nothing was tested; for custom operators or patterns, "
        "add a model of your own, with --case FOLDER or in the project's pytest tests"
    )


def _pickled_factory(backend_id: str, factory: BackendFactory | str | None) -> bytes | None:
    """Return the factory of a backend that the child would not find among the installed ones."""
    if factory is None and backend_id != CPU_REF and backend_id in backend_registry():
        registered = backend_registry().get_factory(backend_id)
        factory = None if isinstance(registered, GuardedFactory) else registered
    try:
        return None if factory is None else pickle.dumps(factory)
    except (pickle.PicklingError, AttributeError, TypeError) as error:
        raise InvalidArgumentError(
            f"Cases run in a child process, which cannot be told the factory ({describe(error)}). "
            "Define it at the top level of a module."
        ) from error


def _replay_command(backend_id: str, settings: CheckSettings, folder: str) -> str:
    words = ["armnn", "check", backend_id, "--replay", folder]
    factory = settings.factory
    if inspect.isclass(factory) or inspect.isfunction(factory):
        factory = f"{factory.__module__}:{factory.__qualname__}"
    if isinstance(factory, str):
        words += ["--factory", factory]
    if worker := settings.worker:
        words += ["--workers", f"{backend_id}={worker.python}" if worker.python else backend_id]
    for key, value in settings.options.items():
        text = value if isinstance(value, OptionText) else json.dumps(value, default=str)
        words += ["--option", f"{key}={text}"]
    if settings.rtol or settings.atol:
        words += ["--rtol", str(settings.rtol), "--atol", str(settings.atol)]
    return format_command(words)
