"""Finds the fastest placement of a model that is verified right.

`search` proposes `candidates` and `mixes`, and `contest` times each against the fastest so far. A
candidate lives in a child process: `runner` is the host's end, and `service` the child's.
`armnn bench` shares `candidates` and `verifying`.
"""

from armnn.tools.tuning.api import Tuning, tune

__all__ = ["Tuning", "tune"]
