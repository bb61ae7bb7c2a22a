"""Checks and escapes the template's variables, before anything is written.

Cookiecutter imports this file by itself, where armnn may not be installed. Its command is built
on click, as `armnn` is, so both show a `ClickException` as one line.
"""

import json
import re
import subprocess
import unicodedata
from pathlib import Path
from urllib.parse import quote, urlsplit

from click import ClickException
from jinja2 import Environment, pass_context
from jinja2.ext import Extension
from jinja2.runtime import Context

LONGEST_NAME = 38  # with this, the longest generated line is as long as ruff allows
RESERVED_NAMES = ("CpuRef", "MockImport", "Unknown")
# It fails to install, where the bare name would fetch whatever an index has under it.
UNKNOWN_CORE_URL = "file:///PUT-THE-PATH-OR-URL-OF-ARMNN-CORE-HERE"
OWN_FILES = {
    "compiler": "fusion.py operators.py program.py test_fusion.py",
    "native": "_kernels.c _kernels.pyi setup.py",
    "accelerator": "_device.c _device.pyi compiler.py limits.py memory.py setup.py test_device.py",
    "operator": "example.py",
}


@pass_context
def only(context: Context, file_name: str) -> str:
    """Return the name if the project's kind has this file. Cookiecutter skips an empty name."""
    kind = context["cookiecutter"]["kind"]
    return file_name if file_name in OWN_FILES.get(kind, "").split() else ""


@pass_context
def package(context: Context) -> str:
    return str(context["cookiecutter"]["__package"])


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


@pass_context
def core_url(context: Context) -> str:
    """Return where tox gets the core. A template that was fetched from a URL gives that URL."""
    variables = context["cookiecutter"]
    template, checkout = str(variables["_template"]), enclosing_checkout()
    is_local = Path(template).expanduser().exists()
    if is_local or not checkout or variables["core_source"] != checkout:
        return str(variables["__core_url"])
    if not Path(checkout, ".git").exists():  # an archive
        return tox_url(template if "://" in template else "")

    def git(*arguments: str) -> str:
        return subprocess.check_output(["git", "-C", checkout, *arguments], text=True).strip()

    origin = git("config", "remote.origin.url")  # with an abbreviation such as gh: spelled out
    if "://" not in origin:  # git's short form, user@host:path
        origin = "ssh://" + origin.replace(":", "/", 1)
    return tox_url(f"git+{origin}@{git('rev-parse', 'HEAD')}")


class Filters(Extension):
    """Offers this file's functions to `cookiecutter.json` and to the project's files."""

    def __init__(self, environment: Environment) -> None:
        super().__init__(environment)
        for helper in (enclosing_checkout, core_url, only, package):
            environment.globals[helper.__name__] = helper
        for function in (distribution_name, class_name, toml_author, tox_url):
            environment.filters[function.__name__] = function
