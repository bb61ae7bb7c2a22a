"""Finds the files that a backend's options name, since a result may depend on their content."""

import os
from collections.abc import Iterator, Mapping

from armnn.backend import Backend
from armnn.plugins.digests import digest_file, digest_json


def plain_values_in(value: object) -> Iterator[str | float]:
    """Yield each text, path and number, at any depth."""
    if isinstance(value, os.PathLike):
        yield os.fspath(value)
    elif isinstance(value, str | int | float):
        yield value
    elif isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from plain_values_in(item)


def digest_default_options(backend: Backend) -> str:
    """Return a digest of the defaults, which may come from the environment, and of their files.

    Folders are left out, since a default folder is usually one to write to, such as `/tmp`.
    """
    values = list(plain_values_in(backend.default_options))
    paths = [os.path.expanduser(each) for each in values if isinstance(each, str)]  # noqa: PTH111
    readable = [p for p in paths if os.path.isfile(p) and os.access(p, os.R_OK)]  # noqa: PTH113
    return digest_json([values, [digest_file(path) for path in readable]])
