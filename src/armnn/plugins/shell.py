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
        return f"set {name}=" + re.sub(r'[&|<>^%"()]', r"^\g<0>", value)
    return f"{name}={shlex.quote(value)}"


def quote_for_cmd(word: str) -> str:
    """Return text that passes both cmd.exe and the C runtime's parser as this one argument."""
    if re.fullmatch(r"[\w@+=:,./\\-]+", word):
        return word
    # cmd.exe expands `%NAME%` even in quotes, and only outside them can `%` be escaped.
    return "^%".join(map(_in_double_quotes, word.split("%")))


def _in_double_quotes(text: str) -> str:
    """A quote is doubled, since cmd.exe takes `\\"` for the end of the quoted text."""
    text = re.sub(r'(\\+)(?="|\Z)', r"\1\1", text)
    return '"' + text.replace('"', '""') + '"'
