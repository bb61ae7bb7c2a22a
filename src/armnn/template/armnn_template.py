"""Checks and escapes the template's variables, before anything is written.

Cookiecutter imports this file by itself, where armnn may not be installed. Its command is built
on click, as `armnn` is, so both show a `ClickException` as one line.
"""

import json
import re
import unicodedata
from pathlib import Path
from urllib.parse import quote, urlsplit

from click import ClickException
from jinja2 import Environment
from jinja2.ext import Extension

LONGEST_NAME = 38  # with this, the longest generated line is as long as ruff allows
RESERVED_NAMES = ("CpuRef", "MockImport", "Unknown")
# It fails to install, where the bare name would fetch whatever an index has under it.
UNKNOWN_CORE_URL = "file:///PUT-THE-PATH-OR-URL-OF-ARMNN-CORE-HERE"


def distribution_name(name: str) -> str:
    """Return the distribution for a backend's id, or refuse the id."""
    if len(name) > LONGEST_NAME:
        raise ClickException(
            f"The name has {len(name)} characters; the most allowed is {LONGEST_NAME}."
        )
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9]*([-_][A-Za-z0-9]+)*", name):
        raise ClickException(
            f"{name!r} cannot name a backend. Start with a letter, and use ASCII letters and "
            "digits, with single hyphens or underscores between them, as in MyNpu or my-npu."
        )
    for reserved in RESERVED_NAMES:
        if name.lower() == reserved.lower():
            raise ClickException(f"{name!r} cannot name a backend: armnn reserves {reserved}.")
    return f"armnn-backend-{name.lower().replace('_', '-')}"


def class_name(name: str) -> str:
    words = re.split("[-_]", name)
    return "".join(word[0].upper() + word[1:] for word in words) + "Backend"


def toml_author(author: str) -> str:
    """Return the name as a TOML string."""
    # Control characters, undecodable bytes and line breaks, which package metadata cannot hold.
    if any(unicodedata.category(character) in ("Cc", "Cs", "Zl", "Zp") for character in author):
        raise ClickException(f"The author's name must be one line of text, not {author!r}.")
    return json.dumps(author, ensure_ascii=False)


def tox_url(source: str) -> str:
    """Return a path or URL as a URL without credentials, in which tox finds no syntax."""
    if not source:
        return UNKNOWN_CORE_URL
    if "://" not in source:
        path = Path(source).expanduser().resolve()
        if not path.exists():
            raise ClickException(f"The core's source {source!r} is no URL, file or folder.")
        return path.as_uri()
    try:
        url = urlsplit(source)
    except ValueError as error:
        raise ClickException("The core's source is no valid URL.") from error
    # SSH needs its user name. Anywhere else that may be a token, and so may a query.
    user = f"{url.username}@" if url.username and url.scheme.endswith("ssh") else ""
    host = url.netloc.rpartition("@")[2]
    escaped = quote(f"{url.scheme}://{user}{host}{url.path}", safe="%+/:@[]")
    return rf"{escaped}\#{quote(url.fragment, safe='%&/=')}" if url.fragment else escaped


def enclosing_checkout() -> str:
    """Return the repository that holds this template, or nothing if it came with a wheel."""
    root = (Path(__file__).parent / "../../..").resolve()
    return str(root) if (root / "src" / "armnn" / "template").is_dir() else ""


class Filters(Extension):
    """Offers this file's functions to `cookiecutter.json`."""

    def __init__(self, environment: Environment) -> None:
        super().__init__(environment)
        environment.globals["enclosing_checkout"] = enclosing_checkout
        for function in (distribution_name, class_name, toml_author, tox_url):
            environment.filters[function.__name__] = function
