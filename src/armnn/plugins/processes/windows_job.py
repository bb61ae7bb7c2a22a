"""A Windows job object, which ends a child and its descendants together, and with the host."""

import sys

assert sys.platform == "win32"

import ctypes  # noqa: E402
import threading  # noqa: E402
from ctypes import wintypes  # noqa: E402

CREATE_SUSPENDED = 0x4
KILLED_STATUS = 0x40010004  # DBG_TERMINATE_PROCESS, which no program exits with by itself

_EXTENDED_LIMIT_INFORMATION = 9
_DIE_ON_UNHANDLED_EXCEPTION = 0x400  # a crash shows no dialog box
_KILL_ON_JOB_CLOSE = 0x2000

_kernel32 = ctypes.WinDLL("kernel32", use_last_error=True)
_kernel32.CreateJobObjectW.restype = wintypes.HANDLE
_ntdll = ctypes.WinDLL("ntdll")


class _BasicLimits(ctypes.Structure):
    _fields_ = (
        ("user_time_limits", ctypes.c_int64 * 2),
        ("flags", wintypes.DWORD),
        ("working_set_sizes", ctypes.c_size_t * 2),
        ("active_process_limit", wintypes.DWORD),
        ("affinity", ctypes.c_size_t),
        ("priority_and_scheduling_class", wintypes.DWORD * 2),
    )


class _ExtendedLimits(ctypes.Structure):
    _fields_ = (
        ("basic", _BasicLimits),
        ("io_counters", ctypes.c_uint64 * 6),
        ("memory_limits_and_peaks", ctypes.c_size_t * 4),
    )


class Job:
    """Only the host has its handle, so Windows kills the job's processes when the host dies."""

    def __init__(self) -> None:
        self._closing = threading.RLock()
        self._handle = wintypes.HANDLE(_checked(_kernel32.CreateJobObjectW(None, None)))
        limits = _ExtendedLimits()
        limits.basic.flags = _KILL_ON_JOB_CLOSE | _DIE_ON_UNHANDLED_EXCEPTION
        _checked(
            _kernel32.SetInformationJobObject(
                self._handle,
                _EXTENDED_LIMIT_INFORMATION,
                ctypes.byref(limits),
                ctypes.sizeof(limits),
            )
        )

    def add_and_resume(self, process_handle: int) -> None:
        """The process was created suspended, so it has no descendant outside the job."""
        process = wintypes.HANDLE(process_handle)
        _checked(_kernel32.AssignProcessToJobObject(self._handle, process))
        if status := _ntdll.NtResumeProcess(process):
            raise ctypes.WinError(_ntdll.RtlNtStatusToDosError(status))

    def kill(self) -> None:
        with self._closing:
            if self._handle:
                _kernel32.TerminateJobObject(self._handle, KILLED_STATUS)

    def close(self) -> None:
        with self._closing:
            _kernel32.CloseHandle(self._handle)
            self._handle = wintypes.HANDLE()


def _checked(result: int | None) -> int:
    if not result:
        raise ctypes.WinError(ctypes.get_last_error())
    return result
