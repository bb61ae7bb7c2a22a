"""Finds the fastest placement of a model that is verified right.

`search` proposes `candidates` and `mixes`, and `contest` sets each against the best so far. A
candidate lives in a child process, with `runner` at this end and `inside` at the other.
"""

from armnn.tools.tuning.front import Tuning, tune

__all__ = ["Tuning", "tune"]
