"""Which plug-ins the application wants: `only`, `disable`, their variable, and the observers."""

import logging
import re
from collections.abc import Iterable, Sequence
from typing import Any

from armnn.errors import InvalidArgumentError
from armnn.plugins.loader.records import LoadRecord
from armnn.plugins.loader.report import Candidate
from armnn.plugins.registry import did_you_mean, environment_list, split_names


class Selection:
    """Tells why a candidate is disabled, before anything of it is imported."""

    def __init__(
        self, only: Iterable[str] | None, disable: Iterable[str] | None, observers: Iterable[object]
    ) -> None:
        self._only = None if only is None else _names("only", only)
        self._disabled_by = {
            "disable=": [] if disable is None else _names("disable", disable),
            "ARMNN_DISABLE_BACKENDS": environment_list("ARMNN_DISABLE_BACKENDS"),
        }
        self._hooks: Any = None
        if observers:
            from armnn.plugins.observers import observer_hooks

            self._hooks = observer_hooks(observers)

    def reason_to_skip(self, candidate: Candidate) -> str | None:
        """Return why the candidate is disabled, if it is."""
        for source, names in self._disabled_by.items():
            if any(_matches(name, candidate) for name in names):
                return f"It is named in {source}. Take it out of there to use it."
        if self._only is not None and not any(_matches(name, candidate) for name in self._only):
            return "It is not named in only=. Add it there to use it."
        return self.ask_observers(candidate)

    def ask_observers(self, entry_point: Candidate | LoadRecord) -> str | None:
        """Return the first observer's reason to refuse an entry point, if one has any."""
        reason = self._hooks and self._hooks.refuse_backend(
            name=entry_point.name,
            distribution=entry_point.distribution,
            distribution_version=entry_point.distribution_version,
        )
        if reason is None:
            return None
        if not isinstance(reason, str) or not reason:
            raise InvalidArgumentError(
                f"An observer's refuse_backend must return a reason or None, not {reason!r}."
            )
        return f"An observer refused it: {reason.rstrip('.')}."

    def tell_observers(self, records: Iterable[LoadRecord]) -> None:
        for record in records if self._hooks else ():
            self._hooks.after_load_backend(record=record)

    def warn_of_unmatched_names(self, candidates: Sequence[Candidate]) -> None:
        for source, names in {"only=": self._only or [], **self._disabled_by}.items():
            for name in names:
                if any(_matches(name, candidate) for candidate in candidates):
                    continue
                known = [text for each in candidates for text in (each.name, each.distribution)]
                logging.getLogger("armnn").warning(
                    "%r in %s matches no backend's entry point or distribution.%s",
                    name,
                    source,
                    did_you_mean(name, known),
                )


def normalize(distribution: str) -> str:
    """Return a distribution's name as package indexes compare it."""
    return re.sub(r"[-_.]+", "-", distribution).lower()


def _names(argument: str, value: Iterable[str]) -> list[str]:
    if isinstance(value, str):
        return split_names(value)
    names = list(value) if isinstance(value, Iterable) else [value]
    if not all(isinstance(name, str) for name in names):
        raise InvalidArgumentError(f"{argument} must be a name or a list of names, not {value!r}.")
    return names


def _matches(name: str, candidate: Candidate) -> bool:
    is_entry_point = name.casefold() == candidate.name.casefold()
    return is_entry_point or normalize(name) == normalize(candidate.distribution)
