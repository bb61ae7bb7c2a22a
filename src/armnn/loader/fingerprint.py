"""Tells from folder listings and `stat` alone whether anything has changed."""

import os
import sys
from collections.abc import Iterable, Mapping
from typing import Any

from armnn.loader.child import in_standard_library, signature
from armnn.registry.version import __version__

_METADATA_SUFFIXES = (".dist-info", ".egg-info", "EGG-INFO")


def checksum(data: bytes) -> int:
    """Return the data modulo a large prime. Unlike `zlib` or `hashlib`, this costs no import."""
    return hash(int.from_bytes(data))


def installation_key(folders: Iterable[str]) -> list[object]:
    """Sum up the host's version, the distributions in the folders, and their entry points."""
    keys = [_folder_key(folder) for folder in folders if not in_standard_library(folder)]
    return [__version__, len(third_party_distribution_finders()), *keys]


def _folder_key(folder: str) -> int:
    # A folder's own time will not do: it is coarse, and blind to edits further down.
    try:
        names = [name for name in os.listdir(folder) if name.endswith(_METADATA_SUFFIXES)]
    except (OSError, ValueError):
        return signature(folder)  # a zip file, or nothing
    names.sort()
    prefix, suffix = folder + os.sep, os.sep + "entry_points.txt"
    entry_points = [signature(prefix + name + suffix) for name in names]
    return hash((checksum(os.fsencode("/".join(names))), *entry_points))


def third_party_distribution_finders() -> list[object]:
    """Return the finders whose distributions no listing shows."""
    standard = ("_frozen_importlib_external", "importlib_metadata")  # the latter also vendored
    return [
        finder
        for finder in sys.meta_path
        if hasattr(finder, "find_distributions") and not finder.__module__.endswith(standard)
    ]


def describe_files(signatures: Mapping[str, int]) -> dict[str, Any]:
    """Return the files' state, as JSON that is quick to read."""
    return {"paths": list(signatures), "digest": hash(tuple(signatures.values()))}


def files_unchanged(description: Mapping[str, Any]) -> bool:
    """Tell whether the files are as `describe_files` had them."""
    return bool(hash(tuple(map(signature, description["paths"]))) == description["digest"])
