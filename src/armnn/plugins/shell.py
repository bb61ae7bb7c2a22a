"""Writes commands that a user can paste into the system's shell: cmd.exe on Windows, else sh."""

import re
import shlex
import sys
from collections.abc import Iterable


def format_command(words: Iterable[str]) -> str:
    return " ".join(map(quote_for_cmd if sys.platform == "win32" else shlex.quote, words))


def format_assignment(name: str, value: str) -> str:
    """Return what sets an environment variable."""
    if sys.platform == "win32":
        return f"set {name}={_with_carets(value)}"
    return f"{name}={shlex.quote(value)}"


def quote_for_cmd(word: str) -> str:
    """Return text that passes both cmd.exe and the C runtime's parser as this one argument."""
    if re.fullmatch(r"[\w@+=:,./\\-]+", word):
        return word
    # Backslashes count double before a quote. A quote is doubled too, since cmd.exe would take \"
    # for the end of the quoted text.
    quoted = '"' + re.sub(r'(\\+)(?="|\Z)', r"\1\1", word).replace('"', '""') + '"'
    # cmd.exe expands %NAME% even in quotes, where no caret can escape it.
    return _with_carets(quoted) if word.count("%") > 1 else quoted


def _with_carets(text: str) -> str:
    return re.sub(r'[&|<>^%"()]', r"^\g<0>", text)
