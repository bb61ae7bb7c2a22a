"""Runs a backend in a child process, so that its crash or hang does not end the application.

`factory` puts a `proxy` in the backend's place in the registry. The proxy's `keeper` restarts the
worker's `process` when that has died. `runs` sends steps to it over `channels`, and `inside/`
answers them there.
"""

from armnn.workers.settings import Worker, WorkersArgument, with_workers

__all__ = ["Worker", "WorkersArgument", "with_workers"]
