"""Decides what has to be tried in a child process, and what the outcome means."""

import logging
import os
import sys
from collections.abc import Sequence, Set

from armnn.loader.cache import Cache
from armnn.loader.candidate import Refusal
from armnn.loader.child import FACTORY, IMPORT
from armnn.loader.report import LoadStatus

_ACTIVITY = {IMPORT: "Loading it", FACTORY: "its factory"}


def vet(
    phase: str,
    targets: Sequence[str],
    cache: Cache,
    timeout: float,
    *,
    afresh: bool,
    already_running: Set[str] = frozenset(),
) -> dict[str, Refusal]:
    """Return a refusal for each target that kills or hangs a process."""
    if not _can_start_children():
        return {}
    refusals: dict[str, Refusal] = {}
    targets = list(dict.fromkeys(targets))
    new = targets
    if not afresh:
        known = cache.find_survivors(phase, targets) | already_running
        for target in targets:
            if target not in known and (hang := cache.find_hang(phase, target, timeout)):
                refusals[target] = _timed_out(phase, *hang)
        new = [target for target in targets if target not in known and target not in refusals]

    # The new ones go first, alone: one that crashes at every start then costs one small child.
    # Those that live are tried beside the others, since two native libraries can clash.
    if new:
        refusals |= _find_culprits(phase, new, cache, timeout)
        together = [target for target in targets if target not in refusals]
        survivors = [target for target in new if target not in refusals]
        if survivors and survivors != together:
            refusals |= _find_culprits(phase, together, cache, timeout)
    if afresh:
        return refusals
    return {target: refusals[target] for target in refusals.keys() - already_running}


def _can_start_children() -> bool:
    """Tell whether `sys.executable` is Python, and not the application that holds it."""
    name = os.path.basename(sys.executable or "").lower()
    return not getattr(sys, "frozen", False) and ("python" in name or "pypy" in name)


def _find_culprits(
    phase: str, targets: Sequence[str], cache: Cache, timeout: float
) -> dict[str, Refusal]:
    """Run children until one has got through all targets that killed or hung no earlier one."""
    from armnn.loader.probe import NoChildError, run_child

    refusals: dict[str, Refusal] = {}
    remaining = list(targets)
    while True:
        try:
            outcome = run_child(phase, remaining, timeout)
        except NoChildError as error:
            logging.getLogger("armnn").warning(
                "Backends are used untried, because no child process could start: %s", error
            )
            return refusals
        if not outcome.done:
            earlier = remaining[: outcome.begun - 1]
            culprit = remaining.pop(len(earlier))
            details = outcome.output
            if earlier:
                details += f"\nThe same child had imported: {', '.join(earlier)}"
            cache.forget(phase, culprit)
            if outcome.timed_out:
                cache.remember_hang(phase, culprit, outcome.files, timeout, details)
                refusals[culprit] = _timed_out(phase, timeout, details)
            else:
                refusals[culprit] = _crashed(phase, outcome.ending, details)
            if earlier != remaining:
                continue
        cache.remember_survivors(phase, remaining, outcome.files)
        return refusals


def _crashed(phase: str, ending: str, details: str) -> Refusal:
    return Refusal(
        LoadStatus.CRASHED,
        f"{_ACTIVITY[phase]} killed a child process ({ending}). Check its driver, or reinstall or "
        "uninstall it. `armnn backends --check --verbose` shows its last output.",
        details,
    )


def _timed_out(phase: str, timeout: float, details: str) -> Refusal:
    return Refusal(
        LoadStatus.TIMED_OUT,
        f"{_ACTIVITY[phase]} did not finish within {timeout:g} s in a child process. Check its "
        "driver, raise the timeout, or uninstall it. `armnn backends --check --verbose` tries "
        "again and shows where it hangs.",
        details,
    )
