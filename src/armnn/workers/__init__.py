"""Runs a backend in a child process, so that its crash or hang does not end the application.

A session's `pool` creates a `proxy` in the backend's place. The proxy's `keeper` restarts the
worker's `process` when that has died. `runs` sends steps to it over `channels`, and `inside/`
answers them there.
"""

from armnn.workers.settings import Worker, WorkersArgument, read_workers

__all__ = ["Worker", "WorkersArgument", "read_workers"]
