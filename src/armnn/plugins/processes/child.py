"""What every child process does first.

A child imports this file alone, without the package around it, so it needs nothing of armnn.
"""

import faulthandler
import marshal
import os
import sys

TYPE_CHECKING = False  # `typing` would double the child's start-up time
if TYPE_CHECKING:
    from collections.abc import Callable

    from armnn.plugins.processes.channel import Channel


def prepare(needs_watchdog: bool = False) -> None:
    """Have a crash print a traceback and leave no core dump, and detach standard input."""
    faulthandler.enable(2)
    if needs_watchdog:
        # Standard input ends when the host is gone. A shell then kills this process group, which
        # works even if the child is stopped, or is stuck in native code with the interpreter lock.
        os.posix_spawn("/bin/sh", ["sh", "-c", "read -r line; kill -s KILL 0"], {})
        with open(os.devnull) as nothing:
            os.dup2(nothing.fileno(), 0)
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


def main(open_first_channel: "Callable[[str], Channel]") -> None:
    """Take on the host's settings, and run the code that the host sends."""
    channel = open_first_channel(sys.argv.pop())
    code, settings, needs_watchdog = marshal.loads(channel.receive())
    prepare(needs_watchdog)
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    for name, value in settings.items():
        setattr(sys, name, value)
    exec(code, {"__name__": "__armnn_child__", "channel": channel})
