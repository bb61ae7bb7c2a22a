"""The entry module. It is imported at every start, so it imports nothing heavy."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import armnn

PRIORITY = -40


def get_backend_id() -> str:
    return "SampleDynamic"


def get_version() -> tuple[int, int]:
    return (1, 2)  # a literal: the host's own constant would pass every check


def backend_factory() -> "armnn.Backend":
    from .backend import SampleDynamicBackend

    return SampleDynamicBackend()
