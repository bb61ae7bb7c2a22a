"""One check of one backend, from its arguments to its report."""

import inspect
import json
import os
import pickle
import shlex
import tempfile
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from onnx import defs

from armnn.errors import InvalidArgumentError, describe
from armnn.loader.guard import GuardedFactory
from armnn.registry import CPU_REF, BackendFactory, backend_registry, did_you_mean
from armnn.testing.campaign import Campaign, Progress, Result
from armnn.testing.cases import Case
from armnn.testing.entry_module import check_packaging
from armnn.testing.outcomes import Outcome, Rule, Status
from armnn.testing.report import Failure, Report
from armnn.testing.reproduction import save_case
from armnn.testing.tolerance import Tolerance
from armnn.testing.trial import Subject
from armnn.testing.worker import Worker

_MOST_JOBS = 4
_MOST_NAMED_OPERATORS = 4


@dataclass(frozen=True, kw_only=True)
class Settings:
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

    def __post_init__(self) -> None:
        for keyword in ("generated", "timeout", "jobs"):
            value = getattr(self, keyword)
            if value is not None and not 0 < value <= 1e6:
                raise InvalidArgumentError(f"{keyword} is above 0 and at most 1e6, not {value!r}.")
        for case in self.cases:
            if not isinstance(case, Case):
                raise InvalidArgumentError(f"cases holds armnn.testing.Case objects, not {case!r}.")
        known = {schema.name for schema in defs.get_all_schemas()} if self.operators else set()
        for name in self.operators or ():
            if name not in known:
                suggestion = did_you_mean(name, known)
                raise InvalidArgumentError(f"ONNX has no operator {name!r}.{suggestion}")


def check_backend(
    backend_id: str,
    settings: Settings,
    failures_folder: Path | None = None,
    progress: Progress = lambda stage, done, total: None,
) -> Report:
    """Run the kit. Without a `failures_folder`, failures are saved in a new temporary one."""
    subject = Subject(backend_id, dict(settings.options), Tolerance(settings.rtol, settings.atol))
    factory = _pickled_factory(backend_id, settings.factory)
    cases = [replace(c, name=c.name or f"own_case_{n}") for n, c in enumerate(settings.cases, 1)]
    jobs = settings.jobs or min(os.cpu_count() or 1, _MOST_JOBS)
    report = Report(backend_id, settings.seed, settings.rtol, settings.atol)

    with ExitStack() as stack:
        workers = [
            stack.enter_context(closing(Worker(subject, factory, settings.timeout)))
            for _ in range(jobs)
        ]
        progress("Loading the backend", 0, 1)
        greeting = workers[0].greeting()
        if greeting.bad_argument:
            raise InvalidArgumentError(greeting.bad_argument)
        general, report.notes = check_packaging(greeting.records, max(60.0, settings.timeout))
        if greeting.unusable:
            text, details = greeting.unusable, greeting.details
            general.append(Outcome(Status.WRONG, (), Rule.LOADER_CONTRACT, text, details))
            results = []
        else:
            if not greeting.records:
                report.notes.append("It comes from no entry point, so no packaging was checked.")
            campaign = Campaign(workers, settings.seed, progress)
            campaign.run_own(cases)
            if settings.operators is None or settings.operators:
                campaign.run_operators(settings.operators, settings.generated)
            results = campaign.results
            general += [ending for worker in workers if (ending := worker.finish())][:1]

    report.failures += [Failure(str(o.rule), None, o.text, o.details) for o in general]
    _count(report, results)
    _add_failures(report, results, failures_folder)
    for failure in report.failures:
        failure.command = failure.folder and _replay_command(backend_id, settings, failure.folder)
    if not (report.cases[Status.PASSED] or report.failures):
        message = (
            "it claimed no case, so nothing was tested; for custom operators or patterns, "
            "add a model of your own as a case"
        )
        report.failures.append(Failure(Rule.SOMETHING_TESTED, None, message))
    return report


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


def _replay_command(backend_id: str, settings: Settings, folder: str) -> str:
    words = ["armnn", "check", backend_id, "--replay", folder]
    factory = settings.factory
    if inspect.isclass(factory) or inspect.isfunction(factory):
        factory = f"{factory.__module__}:{factory.__qualname__}"
    if isinstance(factory, str):
        words += ["--factory", factory]
    for key, value in settings.options.items():
        words += ["--option", f"{key}={json.dumps(value, default=str)}"]
    if settings.rtol or settings.atol:
        words += ["--rtol", str(settings.rtol), "--atol", str(settings.atol)]
    return shlex.join(words)


def _label(result: Result) -> str | None:
    """Return the operator to blame, or the few that ran as one."""
    operators = result.outcome.operators
    if len(operators) > _MOST_NAMED_OPERATORS:
        return result.operator or "(several)"
    return "+".join(operators) or result.operator


def _count(report: Report, results: Iterable[Result]) -> None:
    for result in results:
        outcome, source = result.outcome, result.job.source
        report.cases[outcome.status] += 1
        if outcome.status is Status.PASSED:
            rows = list(outcome.operators)
        else:
            label = _label(result) if outcome.status is Status.WRONG else result.operator
            rows = [label] if label else []
        for operator in rows:
            report.operators.setdefault(operator, Counter())[outcome.status] += 1
        is_first_skip = outcome.status is Status.SKIPPED and report.cases[Status.SKIPPED] == 1
        is_untested = outcome.status in (Status.DECLINED, Status.SKIPPED)
        if is_first_skip or (is_untested and isinstance(source, Case)):
            report.notes.append(f"The case {source.name} was {outcome.status}: {outcome.text}")


def _add_failures(report: Report, results: Iterable[Result], folder: Path | None) -> None:
    """Add one failure for each own case, and for the rest one for each operator and rule."""
    failures: dict[object, Failure] = {}
    for result in results:
        outcome, label = result.outcome, _label(result)
        if outcome.status is not Status.WRONG:
            continue
        source = result.job.source
        key = source if isinstance(source, Case) else (label, outcome.rule)
        if key in failures:
            failures[key].count += 1
            continue
        failure = Failure(str(outcome.rule), label, outcome.text, outcome.details, source.name)
        if not isinstance(source, Case):  # an author has the files of their own cases
            folder = folder or Path(tempfile.mkdtemp(prefix="armnn-check-"))
            saved, failure.model = save_case(result.job, folder)
            failure.folder = str(saved)
        failures[key] = failure
    report.failures += failures.values()
