"""The versions of the distribution and of the Backend API."""

from typing import NamedTuple

__version__ = "1.1.0"


class BackendVersion(NamedTuple):
    """A version of the Backend API."""

    major: int
    minor: int

    def __str__(self) -> str:
        return f"{self.major}.{self.minor}"


BACKEND_API_VERSION = BackendVersion(major=1, minor=2)
