"""Finds out in child processes which plug-ins would kill or hang the host.

A fresh interpreter proves only the code that it ran. Where a plug-in raised an exception there,
the host may get further, with a library or a module that only the host has. So that plug-in is
tried once more, in a fork of the host.
"""

import logging
import marshal
import os
import sys
import time
from collections.abc import Callable, Sequence, Set
from contextlib import closing
from importlib.util import find_spec
from typing import Any

from armnn.plugins.loader import probe_child
from armnn.plugins.loader.cache import (
    Cache,
    can_import,
    describe_files,
    files_unchanged,
    in_standard_library,
    sign,
)
from armnn.plugins.loader.lock import FACTORY, IMPORT, PROBE_VARIABLE, SUPPORT
from armnn.plugins.loader.report import Refusal
from armnn.plugins.processes import (
    START_SECONDS,
    ChildEndedError,
    ChildProcess,
    NoChildError,
    can_start_this_python,
    importing_alone,
)
from armnn.plugins.registry.declarations import top_package

_ACTIVITY = {IMPORT: "Loading it", FACTORY: "its factory", SUPPORT: "starting it"}
_CAN_FORK = sys.platform == "linux"  # macOS's system libraries do not survive it
_CORE = os.path.dirname(os.path.dirname(os.path.dirname(__file__))) + os.sep
_GRACE_SECONDS = 0.5  # for the child to say where it hangs
_HANG_SECONDS = 600
_MOST_GROUPS = 32
_NO_PROBE = "Plug-ins are used without a probe, because no child process could start: %s"

_logger = logging.getLogger("armnn")
_raised_in_a_child: set[tuple[str, str]] = set()
"""The phases and targets for which this process need not ask a fresh interpreter again."""


class _Progress:
    """How far one child got."""

    def __init__(self) -> None:
        self.survived = 0
        self.files: dict[str, int] = {}
        """The signature of each file that the child loaded or looked for."""
        self.raised: dict[str, str | None] = {}
        """The targets that raised, each with the name of the missing module if that was why."""
        self.death: ChildEndedError | None = None
        """How the child ended, in the first target that it did not survive."""

    def watch(self, path: str, status: Any) -> None:
        if not in_standard_library(path) and not path.startswith(_CORE):
            self.files[path] = sign(os.stat_result(*status)) if status else 0


class Probe:
    """Tries one phase of some targets, and remembers the results that depend only on files."""

    def __init__(self, phase: str, cache: Cache, timeout: float) -> None:
        self._phase = phase
        self._cache = cache
        self._timeout = timeout
        self._refusals: dict[str, Refusal] = {}
        self._unproven: set[str] = set()

    def try_in_children(
        self, targets: Sequence[str], ignores_cache: bool, running: Set[str] = frozenset()
    ) -> None:
        """Try the targets that have no result yet. Those `running` here are never refused."""
        if not can_start_this_python():
            return
        new = targets = list(dict.fromkeys(targets))
        if not ignores_cache:
            known = self._cache.find_survivors(self._phase, targets) | running
            new = [each for each in targets if each not in known and not self._reuse_result(each)]
        # The new ones go first, alone: one that crashes at every start then costs one small child.
        # Those that survive are tried beside the others, since two native libraries can clash.
        self._find_culprits(new)
        if set(new) - self._refusals.keys() - self._unproven and len(new) < len(targets):
            self._find_culprits([each for each in targets if each not in self._refusals])
        for target in running:
            self._refusals.pop(target, None)
            self._unproven.discard(target)
        self._cache.save()

    def find_refusal(self, target: str) -> Refusal | None:
        """Return why the host must not run the target. Ask right before it would."""
        if target in self._unproven and target not in self._refusals and _CAN_FORK:
            job = self._describe_job([target])
            progress = self._follow(
                job, lambda: ChildProcess.fork(lambda end: probe_child.try_targets(end, job, True))
            )
            if progress and progress.death and not _closed_the_channel(progress.death):
                return self._refuse(progress.death, progress.death.output)
        return self._refusals.get(target)

    def _reuse_result(self, target: str) -> bool:
        """Reuse a recent time-out that had at least this limit, or an earlier exception."""
        hang = self._cache.results["hangs"].get(f"{self._phase} {target}")
        if (
            hang
            and 0 <= time.time() - hang["time"] < _HANG_SECONDS
            and self._timeout <= hang["timeout"]
            and files_unchanged(hang["files"])
        ):
            self._refusals[target] = self._timed_out(hang["timeout"], hang["output"])
        elif _CAN_FORK and (self._phase, target) in _raised_in_a_child:
            self._unproven.add(target)
        return target in self._refusals or target in self._unproven

    def _find_culprits(self, targets: Sequence[str]) -> None:
        """Run children, leaving out each target that ends one, until a child survives the rest."""
        remaining = list(targets)
        while remaining and (progress := self._run_fresh_child(remaining)):
            if progress.death:
                earlier = remaining[: progress.survived]
                self._blame(remaining.pop(len(earlier)), progress.death, progress.files, earlier)
                if earlier != remaining:
                    continue
            self._remember_survivors(remaining, progress)
            return

    def _blame(
        self, target: str, death: ChildEndedError, files: dict[str, int], earlier: Sequence[str]
    ) -> None:
        self._cache.forget(self._phase, target)
        if _closed_the_channel(death):
            self._unproven.add(target)
            return
        details = death.output
        if earlier:
            details += f"\nThe same child had imported: {', '.join(earlier)}"
        self._refusals[target] = self._refuse(death, details)
        if death.timed_out:
            hang = {"time": time.time(), "timeout": self._timeout, "output": details}
            hangs = self._cache.results["hangs"]
            hangs[f"{self._phase} {target}"] = hang | {"files": describe_files(files)}
            self._cache.has_changes = True

    def _remember_survivors(self, targets: Sequence[str], progress: _Progress) -> None:
        """Remember the targets as a group: only the first import of a shared file is seen."""
        # That a module is missing is a fact about the files. No other exception is.
        missing = {t: name for t, name in progress.raised.items() if name and not can_import(name)}
        unproven = progress.raised.keys() - missing.keys()
        self._unproven |= unproven
        _raised_in_a_child.update((self._phase, target) for target in unproven)
        for target in unproven:
            self._cache.forget(self._phase, target)
        if survivors := [target for target in targets if target not in unproven]:
            results, files = self._cache.results, describe_files(progress.files)
            kept = [
                group
                for group in results["survivors"]
                if group["phase"] != self._phase or not set(group["targets"]) <= set(survivors)
            ]
            group = {"phase": self._phase, "targets": survivors, "missing": missing, "files": files}
            results["survivors"] = [group, *kept][:_MOST_GROUPS]
            for target in survivors:
                results["hangs"].pop(f"{self._phase} {target}", None)
            self._cache.has_changes = True

    def _describe_job(self, targets: Sequence[str]) -> dict[str, Any]:
        job = {"phase": self._phase, "targets": list(targets), "timeout": self._timeout}
        return job | {"variable": PROBE_VARIABLE}

    def _run_fresh_child(self, targets: Sequence[str]) -> _Progress | None:
        packages = {
            "armnn",
            *(top_package(probe_child.split_target(target)[1]) for target in targets),
        }
        job = self._describe_job(targets) | {"locations": {n: _locate(n) for n in packages}}

        def start() -> ChildProcess:
            code = importing_alone(probe_child.__file__) + "program.main(channel)"
            child = ChildProcess.start(code, variables={PROBE_VARIABLE: IMPORT})
            child.send(marshal.dumps(job))
            return child

        return self._follow(job, start)

    def _follow(self, job: dict[str, Any], start: Callable[[], ChildProcess]) -> _Progress | None:
        """Start a child and listen until it finishes or dies. Return None if it never began."""
        progress, begun = _Progress(), None
        deadline = time.monotonic() + START_SECONDS
        try:
            with closing(start()) as child:
                while progress.survived < len(job["targets"]):
                    match marshal.loads(child.receive(deadline)):
                        case ("begin", begun):
                            deadline = begun + self._timeout + _GRACE_SECONDS
                        case ("file", path, status):
                            progress.watch(path, status)
                        case ("raised", target, missing):
                            progress.raised[target] = missing
                        case ("fault", description):
                            raise child.end(ending=description)
                        case ("survived",):
                            progress.survived += 1
        except NoChildError as error:
            _logger.warning(_NO_PROBE, error)
            return None
        except ChildEndedError as death:
            if begun is None:
                _logger.warning(_NO_PROBE, f"{sys.executable} ended with {death}: {death.output}")
                return None
            death.timed_out |= time.monotonic() >= begun + self._timeout
            progress.death = death
        return progress

    def _refuse(self, death: ChildEndedError, details: str) -> Refusal:
        if death.timed_out:
            return self._timed_out(self._timeout, details)
        return Refusal(
            "crashed",
            f"{_ACTIVITY[self._phase]} killed a child process ({death}). Check its driver, or "
            "reinstall or uninstall it. `armnn backends --check --verbose` shows its last output.",
            details,
        )

    def _timed_out(self, timeout: float, details: str) -> Refusal:
        return Refusal(
            "timed_out",
            f"{_ACTIVITY[self._phase]} did not finish within {timeout:g} s in a child process. "
            "Check its driver, raise the timeout with ARMNN_PROBE_TIMEOUT, or uninstall it. "
            "`armnn backends --check --verbose` tries again and shows where it hangs.",
            details,
        )


def _closed_the_channel(death: ChildEndedError) -> bool:
    return str(death) == f"exit status {probe_child.CHANNEL_CLOSED}"


def _locate(package: str) -> str | None:
    """Return where the host finds a package, without running any of its code."""
    try:
        spec = find_spec(package)
    except Exception:  # the host's import will raise too, and report the error
        return None
    return spec.origin if spec and spec.has_location else None
