"""The version of the Backend API."""

from typing import NamedTuple

from armnn.plugins import API_VERSION
from armnn.plugins import __version__ as __version__


class BackendVersion(NamedTuple):
    """A version of the Backend API."""

    major: int
    minor: int

    def __str__(self) -> str:
        return f"{self.major}.{self.minor}"


BACKEND_API_VERSION = BackendVersion(*API_VERSION)
