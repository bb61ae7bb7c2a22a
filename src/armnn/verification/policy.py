"""What `verify=` asks for."""

import math
import os
from dataclasses import dataclass
from typing import Self

from armnn.errors import InvalidArgumentError
from armnn.ir.plan import Request
from armnn.plugins.registry import CPU_REF

DEFAULT_SECONDS = 10.0


@dataclass
class Policy:
    """How much to check. A session's networks share one, and so its time limit."""

    runs: int | None = None  # of every step. None: untrusted steps, once for each of some shapes
    seconds_left: float = DEFAULT_SECONDS

    @classmethod
    def read(cls, verify: bool | int | None) -> Self | None:
        """Return the policy for a value of `verify=`, or `None` if nothing is to be checked."""
        if verify is None:
            return None if os.environ.get("ARMNN_VERIFY", "").strip() == "0" else cls()
        if not isinstance(verify, int) or verify < 0:
            raise InvalidArgumentError(f"verify is True, False or a number of runs, not {verify!r}")
        return cls(int(verify), math.inf) if verify else None

    def checked_backends(self, request: Request) -> set[str]:
        trusted = request.trust if self.runs is None else ()
        return set(request.backends).difference(trusted, [CPU_REF])
