"""`CpuRef`, the built-in fallback."""

from armnn.reference import kernels  # noqa: F401  (importing them registers them)
from armnn.reference.backend import CpuRefBackend

__all__ = ["CpuRefBackend"]
