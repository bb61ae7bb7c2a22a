"""Which candidates the caller and the environment want."""

import logging
from collections.abc import Iterable, Sequence

from armnn.errors import InvalidArgumentError
from armnn.loader.candidate import Candidate, normalize
from armnn.registry import environment_list, nearest

_DISABLE_VARIABLE = "ARMNN_DISABLE_BACKENDS"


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
                guess = nearest(name, known)
                logging.getLogger("armnn").warning(
                    "%r in %s matches no backend's entry point or distribution.%s",
                    name,
                    source,
                    f" Did you mean {guess!r}?" if guess else "",
                )


def _names(argument: str, value: Iterable[str]) -> list[str]:
    names = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    if not all(isinstance(name, str) for name in names):
        raise InvalidArgumentError(f"{argument} must be a name or a list of names, not {value!r}.")
    return names


def _matches(name: str, candidate: Candidate) -> bool:
    is_entry_point = name.casefold() == candidate.name.casefold()
    return is_entry_point or normalize(name) == normalize(candidate.distribution)
