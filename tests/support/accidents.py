"""Code that crashes or hangs a process on any platform, and what the core calls each ending."""

import sys

if sys.platform == "win32":
    # ctypes would turn the access violation into an OSError.
    SEGFAULT = "import faulthandler; faulthandler._read_null()"
    HANG_WITH_THE_INTERPRETER_LOCK = "import ctypes; ctypes.PyDLL('kernel32').Sleep(600_000)"
    CRASHED, KILLED = "access violation (exit status 0xc0000005)", "forced termination"
    ABORTED = "exit status 3"
else:
    SEGFAULT = "import ctypes; ctypes.string_at(0)"
    HANG_WITH_THE_INTERPRETER_LOCK = "import ctypes; ctypes.PyDLL(None).sleep(600)"
    CRASHED, KILLED = "signal SIGSEGV", "signal SIGKILL"
    ABORTED = "signal SIGABRT"
