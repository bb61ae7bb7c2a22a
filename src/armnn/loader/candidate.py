"""Entry points on their way through the loader, and which of them are wanted."""

import logging
import re
from collections.abc import Iterable, Sequence
from types import SimpleNamespace

from armnn.errors import InvalidArgumentError
from armnn.loader.report import LoadStatus
from armnn.registry import did_you_mean, environment_list

ENTRY_POINT_GROUP = "armnn.backends"
_DISABLE_VARIABLE = "ARMNN_DISABLE_BACKENDS"


class Candidate(SimpleNamespace):
    """What discovery learns without importing anything. It is remembered as JSON."""

    name: str
    distribution: str
    distribution_version: str | None
    module: str = ""
    attribute: str = ""
    refused_as: str = ""
    """The status, if the metadata alone refuses it."""
    refused_because: str = ""

    @property
    def target(self) -> str:
        return f"{self.module}:{self.attribute}".removesuffix(":")

    @property
    def identity(self) -> tuple[str, str, str]:
        """What stays the same when its distribution is upgraded."""
        return (self.distribution, self.name, self.target)


class Refusal(Exception):
    """Ends a candidate's way. Its text is the reason."""

    def __init__(self, status: LoadStatus, reason: str, details: str = "") -> None:
        super().__init__(reason)
        self.status = status
        self.details = details


class Selection:
    """The names in `only`, in `disable` and in ARMNN_DISABLE_BACKENDS."""

    def __init__(self, only: Iterable[str] | None, disable: Iterable[str] | None) -> None:
        self._only = None if only is None else _names("only", only)
        self._disabled_by = {
            "disable=": [] if disable is None else _names("disable", disable),
            _DISABLE_VARIABLE: environment_list(_DISABLE_VARIABLE),
        }

    def reason_to_skip(self, candidate: Candidate) -> str | None:
        """Return why the candidate is disabled, if it is."""
        for source, names in self._disabled_by.items():
            if any(_matches(name, candidate) for name in names):
                return f"It is named in {source}. Take it out of there to use it."
        if self._only is not None and not any(_matches(name, candidate) for name in self._only):
            return "It is not named in only=. Add it there to use it."
        return None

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


def _names(argument: str, value: Iterable[str]) -> list[str]:
    names = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    if not all(isinstance(name, str) for name in names):
        raise InvalidArgumentError(f"{argument} must be a name or a list of names, not {value!r}.")
    return names


def _matches(name: str, candidate: Candidate) -> bool:
    is_entry_point = name.casefold() == candidate.name.casefold()
    return is_entry_point or normalize(name) == normalize(candidate.distribution)


def normalize(distribution: str) -> str:
    """Return a distribution's name as package indexes compare it."""
    return re.sub(r"[-_.]+", "-", distribution).lower()
