"""The version of the Backend API."""

from typing import NamedTuple

from armnn.plugins import API_VERSION


class BackendVersion(NamedTuple):
    """A version of the Backend API."""

    major: int
    """Changes when existing backends would no longer work."""
    minor: int
    """Rises when the API gains a name, a keyword or a field."""

    def __str__(self) -> str:
        return f"{self.major}.{self.minor}"


BACKEND_API_VERSION = BackendVersion(*API_VERSION)
