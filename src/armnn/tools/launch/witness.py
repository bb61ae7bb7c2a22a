"""A script that answers the supervisor's questions, and cleans up once the supervisor is gone.

It starts with the forwarded signals blocked, so each one that reaches it stays pending.
"""

import os
import shutil
import signal
import sys
from contextlib import suppress


def main() -> None:
    if sys.platform == "win32":
        return
    program = 0
    with suppress(BrokenPipeError):
        for line in sys.stdin:
            subject, number = line.split()[0], int(line.split()[1])
            program = number if subject == "program" else program
            was_sent_here = subject == "signal" and number in signal.sigpending()
            if was_sent_here:
                signal.sigwait([number])
            os.write(1, b"1" if was_sent_here else b"0")
    if program:
        with suppress(OSError):
            os.kill(program, signal.SIGKILL)
    shutil.rmtree(os.environ["FOLDER_TO_DELETE"], ignore_errors=True)


if __name__ == "__main__":
    main()
