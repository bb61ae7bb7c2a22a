"""What the user asked for, with the flags of `armnn exec` or with a drop-in's `install()`."""

import atexit
import json
import os
from collections.abc import Iterator
from typing import Any

from armnn.errors import InvalidArgumentError
from armnn.plugins.registry import split_names

# `armnn exec` sets these for the program, and every process that it starts inherits them.
KEYWORDS_VARIABLE = "_ARMNN_EXEC_KEYWORDS"
COUNTERS_VARIABLE = "_ARMNN_EXEC_COUNTERS"
SAMPLES_VARIABLE = "_ARMNN_EXEC_SAMPLES"

_configured: dict[str, Any] = {}
_own_counters: str | None = None


def configure(*, report: bool = False, **keywords: Any) -> None:
    """Set keywords of `Session` for all drop-ins. They go before the flags of `armnn exec`.

    With `report`, print what ran where when the program ends.
    """
    if keywords:
        from inspect import signature

        from armnn.session import Session

        known = signature(Session).parameters.keys() - {"model", "outputs"}
        if unknown := keywords.keys() - known:
            raise InvalidArgumentError(f"install() does not take {', '.join(sorted(unknown))}.")
    _configured.clear()
    for name, value in keywords.items():
        if isinstance(value, str) and name in ("backends", "trust", "workers"):
            value = split_names(value)
        if value is not None:
            _configured[name] = list(value) if isinstance(value, Iterator) else value
    if report and counters_folder() is None:
        _report_at_exit()


def user_keywords() -> dict[str, Any]:
    """Return the keywords of `Session` that the user gave."""
    keywords = json.loads(os.environ.get(KEYWORDS_VARIABLE, "{}"))
    if workers := keywords.get("workers"):
        from armnn.workers import Worker

        keywords["workers"] = {id: Worker(**fields) for id, fields in workers.items()}
    return {**keywords, **_configured}


def counters_folder() -> str | None:
    """Return the folder in which runs are counted, if a report is wanted."""
    return _own_counters or os.environ.get(COUNTERS_VARIABLE)


def _report_at_exit() -> None:
    import shutil
    import tempfile

    from armnn.dropin.report import Report

    global _own_counters
    folder = _own_counters = tempfile.mkdtemp(prefix="armnn-report-")
    owner = os.getpid()

    @atexit.register
    def print_report() -> None:
        if os.getpid() == owner:  # a forked child's runs are in its parent's report
            Report(folder).print()
            shutil.rmtree(folder, ignore_errors=True)
