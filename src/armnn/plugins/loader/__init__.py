"""Finds installed backends and parsers, probes them in a child process, and loads the sound ones.

A warm start runs `load`, which takes the remembered results from `cache`, keeps a file of
`markers` while `contract` imports and checks each plug-in, and registers its `guard`. Every other
file is imported when it is needed: `discovery` and `probe` at a first start, `arguments` and
`selection` for what is not the default, `remedies` for a plug-in that is refused, and `records`
when the `report` is read.
"""

from typing import TYPE_CHECKING

from armnn.plugins.loader.cache import cache_folder
from armnn.plugins.loader.load import (
    DEFAULT_TIMEOUT,
    ensure_loaded,
    find_rejection,
    load_dynamic_backends,
    load_parsers,
)
from armnn.plugins.loader.report import ENTRY_POINT_GROUP, LoadReport

__all__ = [
    "DEFAULT_TIMEOUT",
    "ENTRY_POINT_GROUP",
    "LoadRecord",
    "LoadReport",
    "LoadStatus",
    "cache_folder",
    "ensure_loaded",
    "find_rejection",
    "load_dynamic_backends",
    "load_parsers",
]

if TYPE_CHECKING:
    from armnn.plugins.loader.records import LoadRecord, LoadStatus
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from armnn.plugins.loader import records

        return getattr(records, name)
