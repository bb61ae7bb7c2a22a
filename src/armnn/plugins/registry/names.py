"""Names as people type them."""

import os
from collections.abc import Iterable


def split_names(text: str) -> list[str]:
    """Return the names in a text such as "A,B" or "A, B,". Commas and white space separate them."""
    return text.replace(",", " ").split()


def environment_list(variable: str) -> list[str]:
    """Return the names that an environment variable lists."""
    return split_names(os.environ.get(variable, ""))


def nearest(name: str, choices: Iterable[str]) -> str | None:
    """Return the choice that `name` most likely means, if one is close."""
    import difflib  # only mistakes pay for it

    by_folded_name = {choice.casefold(): choice for choice in sorted(choices)}
    matches = difflib.get_close_matches(name.casefold(), by_folded_name, n=1)
    return by_folded_name[matches[0]] if matches else None


def did_you_mean(name: str, choices: Iterable[str]) -> str:
    """Return a sentence to append to an error, or nothing if no other choice is close."""
    meant = nearest(name, choices)
    return "" if meant in (None, name) else f" Did you mean {meant!r}?"
