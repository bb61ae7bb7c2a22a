"""Watching other processes."""

import sys
import time

import psutil
import pytest

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="it is about POSIX alone")
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="it is about Linux alone")


def count_handles():
    host = psutil.Process()
    return host.num_handles() if sys.platform == "win32" else host.num_fds()


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def is_alive(pid):
    try:
        return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
