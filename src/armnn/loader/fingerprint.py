"""Tells from folder listings and `stat` alone whether anything has changed."""

import os
from collections.abc import Iterable, Mapping
from typing import Any
from zlib import crc32

from armnn.loader.child import signature
from armnn.registry.version import __version__

_METADATA_SUFFIXES = (".dist-info", ".egg-info", "EGG-INFO")


def installation_key(folders: Iterable[str]) -> list[object]:
    """Sum up the host's version, the distributions in the folders, and their entry points."""
    return [__version__, *(_folder_key(folder) for folder in folders)]


def _folder_key(folder: str) -> int:
    # A folder's own time will not do: it is coarse, and blind to edits further down.
    try:
        names = [name for name in os.listdir(folder) if name.endswith(_METADATA_SUFFIXES)]
    except (OSError, ValueError):
        return signature(folder)  # a zip file, or nothing
    names.sort()
    prefix, suffix = folder + os.sep, os.sep + "entry_points.txt"
    entry_points = [signature(prefix + name + suffix) for name in names]
    return hash((crc32(os.fsencode("/".join(names))), *entry_points))


def describe_files(signatures: Mapping[str, int]) -> dict[str, Any]:
    """Return the files' state, as JSON that is quick to read."""
    return {"paths": list(signatures), "digest": hash(tuple(signatures.values()))}


def files_unchanged(description: Mapping[str, Any]) -> bool:
    """Tell whether the files are as `describe_files` had them."""
    return bool(hash(tuple(map(signature, description["paths"]))) == description["digest"])
