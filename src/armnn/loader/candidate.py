"""An entry point on its way through the loader."""

import re
from typing import NamedTuple

from armnn.loader.report import LoadStatus

ENTRY_POINT_GROUP = "armnn.backends"


class Candidate(NamedTuple):
    """What discovery learns without importing anything. It is remembered as JSON."""

    name: str
    distribution: str
    distribution_version: str | None
    module: str = ""
    attribute: str = ""
    refused_as: str = ""
    """The status, if the metadata alone refuses it."""
    refused_because: str = ""

    @property
    def target(self) -> str:
        return f"{self.module}:{self.attribute}".removesuffix(":")

    @property
    def identity(self) -> tuple[str, str, str]:
        """What stays the same when its distribution is upgraded."""
        return (self.distribution, self.name, self.target)


class Refusal(Exception):
    """Ends a candidate's way. Its text is the reason."""

    def __init__(self, status: LoadStatus, reason: str, details: str = "") -> None:
        super().__init__(reason)
        self.status = status
        self.details = details


def normalize(distribution: str) -> str:
    """Return a distribution's name as package indexes compare it."""
    return re.sub(r"[-_.]+", "-", distribution).lower()
