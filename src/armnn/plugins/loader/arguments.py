"""Checks the loader's arguments. A start that leaves them all out does not import this file."""

import logging
import os
from collections.abc import Iterable

from armnn.errors import InvalidArgumentError
from armnn.plugins.registry import BackendRegistry

_LONGEST_TIMEOUT = 1e6  # what every platform's timers can hold


def check_registry(registry: object) -> None:
    if not isinstance(registry, BackendRegistry | None):
        raise InvalidArgumentError(f"registry must be a BackendRegistry, not {registry!r}.")


def check_isolate(isolate: object) -> None:
    if isolate not in ("new", "always", "never"):
        raise InvalidArgumentError(f"isolate must be 'new', 'always' or 'never', not {isolate!r}.")


def read_timeout(timeout: object) -> float:
    if not isinstance(timeout, int | float) or not timeout > 0:
        raise InvalidArgumentError(f"timeout must be a positive number, not {timeout!r}.")
    return float(min(timeout, _LONGEST_TIMEOUT))


def read_timeout_variable(text: str) -> float:
    try:
        return read_timeout(float(text))
    except ValueError:
        raise InvalidArgumentError(
            f"ARMNN_PROBE_TIMEOUT must be a positive number of seconds, not {text!r}."
        ) from None


def find_folders(paths: object) -> list[str]:
    """Return the absolute paths of those that exist, and warn of the others."""
    entries = paths if isinstance(paths, Iterable) and not isinstance(paths, str) else [paths]
    folders = []
    for entry in entries:
        if not isinstance(entry, str | os.PathLike):
            raise InvalidArgumentError(f"paths must be a folder or a list of them, not {paths!r}.")
        folder = os.path.abspath(os.path.expanduser(entry))
        if os.path.exists(folder):
            folders.append(folder)
        else:
            logging.getLogger("armnn").warning("%s in paths= does not exist.", folder)
    return list(dict.fromkeys(folders))
