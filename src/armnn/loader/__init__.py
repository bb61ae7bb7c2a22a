"""Finds installed backends, tries them in a child process and registers the sound ones.

A warm start imports no third-party library. `discovery`, `hookspecs` and `probe` hold what is
slow to import, and are themselves imported only when the remembered results do not answer.
"""

from armnn.loader.load import ensure_loaded, find_rejection, load_dynamic_backends
from armnn.loader.report import LoadRecord, LoadReport, LoadStatus

__all__ = [
    "LoadRecord",
    "LoadReport",
    "LoadStatus",
    "ensure_loaded",
    "find_rejection",
    "load_dynamic_backends",
]
