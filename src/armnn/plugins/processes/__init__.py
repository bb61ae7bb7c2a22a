"""Starts, watches and ends child processes: for the probe, the workers, the kit and tuning.

`supervisor` runs a child, and `channel` carries its messages. On top of these, `calls` (in the
host) and `service` (in the child) are the one way to call into a child. They bring back errors and
`logs`, and pass `shared_memory` and further channels. The probe needs none of that and has to start
fast, so those modules are imported by their own names.
"""

from armnn.plugins.processes.channel import Channel
from armnn.plugins.processes.supervisor import (
    DAMAGED,
    START_SECONDS,
    ChildEndedError,
    ChildProcess,
    NoChildError,
    can_start_this_python,
    importing_alone,
)

__all__ = [
    "DAMAGED",
    "START_SECONDS",
    "Channel",
    "ChildEndedError",
    "ChildProcess",
    "NoChildError",
    "can_start_this_python",
    "importing_alone",
]
