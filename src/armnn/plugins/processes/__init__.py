"""Starts, watches and ends child processes: for the probe, the kit and the workers."""

from armnn.plugins.processes.child import Channel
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
