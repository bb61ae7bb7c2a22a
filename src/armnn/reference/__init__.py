"""`CpuRef`, the built-in fallback."""

from armnn.backend import Backend


class CpuRefBackend(Backend):
    id = "CpuRef"
