"""Runs a backend in a child process, so that its crash or hang does not end the application.

`factory` puts a `proxy` in the backend's place in the registry. The proxy's `keeper` starts a
`process` again when it has died. Steps cross to it in `lanes`, and `inside/` answers there.
"""

from armnn.workers.settings import Worker, WorkersArgument, with_workers

__all__ = ["Worker", "WorkersArgument", "with_workers"]
