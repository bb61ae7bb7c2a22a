"""Names the kind of CPU, for a backend whose compiled parts depend on it."""

import os
import re
import sys
from functools import cache

_FEATURE_LINES = ("flags", "Features", "features", "isa")
# Linux's names. On x86, `sme` and `smep` are about memory protection.
_X86_VECTORS = r"(?:amx|avx|f16c|fma|sse4)\w*"
_ARM_VECTORS = r"(?:asimd|e?bf16|f8|fphp|i8mm|neon|sme|sve|vfp)\w*"


@cache
def describe_cpu() -> str:
    """Return text that differs between two CPUs if their vector instructions do.

    On Linux that is the architecture and those instructions, such as `aarch64 asimd asimddp`.
    macOS and Windows do not list them all, so there it is the processor's model.
    """
    if sys.platform == "win32":
        import winreg

        path = r"HARDWARE\DESCRIPTION\System\CentralProcessor\0"
        with winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, path) as key:
            return str(winreg.QueryValueEx(key, "Identifier")[0])
    if sys.platform == "darwin":
        return f"{os.uname().machine} {_read_sysctl('machdep.cpu.brand_string')}"
    try:
        with open("/proc/cpuinfo", encoding="ascii", errors="replace") as lines:  # noqa: PTH123
            features = next((line for line in lines if line.startswith(_FEATURE_LINES)), "")
    except OSError:
        features = ""
    return " ".join([os.uname().machine, *vector_instructions(features)])


def vector_instructions(line: str) -> list[str]:
    """Return those that a line of /proc/cpuinfo names. Of a CPU other than x86 or Arm, all."""
    title, _, features = line.partition(":")
    pattern = {"flags": _X86_VECTORS, "Features": _ARM_VECTORS}.get(title.strip(), r".+")
    return sorted(name for name in features.split() if re.fullmatch(pattern, name))


def _read_sysctl(name: str) -> str:
    import ctypes

    text = ctypes.create_string_buffer(256)
    size = ctypes.c_size_t(len(text))
    ctypes.CDLL(None).sysctlbyname(
        name.encode(), text, ctypes.byref(size), None, ctypes.c_size_t(0)
    )
    return text.value.decode()
