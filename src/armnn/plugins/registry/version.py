"""The version of the Backend API."""

from typing import NamedTuple

from armnn.plugins import API_VERSION


class BackendVersion(NamedTuple):
    """A version of the Backend API."""

    major: int
    minor: int

    def __str__(self) -> str:
        return f"{self.major}.{self.minor}"


BACKEND_API_VERSION = BackendVersion(*API_VERSION)
