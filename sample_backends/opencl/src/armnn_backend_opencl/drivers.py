"""Finds the OpenCL devices, and tries them. Nothing here stays reserved."""

import os
import threading
from dataclasses import dataclass
from functools import cache

import numpy as np
import pyopencl as cl

import armnn

from .caches import spare_cache_folder, writable_caches

_WHAT_TO_INSTALL = (
    "Install your GPU maker's OpenCL driver, or PoCL, which runs OpenCL on the CPU "
    "(Debian and Ubuntu: apt install pocl-opencl-icd)"
)
_KINDS = {cl.device_type.GPU: "GPU", cl.device_type.CPU: "CPU"}
_TRIAL = "kernel void trial(global float *y, ulong index) { y[index] = 1.0f; }"

_lock = threading.Lock()
_started_in = os.getpid()


@dataclass(frozen=True)
class ListedDevice:
    """A device that a driver lists, which does not yet show that it works."""

    index: int
    kind: str
    description: str
    handle: cl.Device

    def __str__(self) -> str:
        return f"{self.index}: {self.description}"


def choose_device(option: object) -> ListedDevice:
    """Return the first device that the option matches and that can build a kernel, GPUs first."""
    refuse_forked_process()
    with _lock, writable_caches():
        devices = _list_devices()
        if not devices:
            raise armnn.BackendUnavailableError(f"no OpenCL device was found. {_WHAT_TO_INSTALL}")
        matching = [device for device in devices if _matches(device, option)]
        if not matching:
            raise armnn.InvalidArgumentError(
                f"Backend 'OpenCl' has no device {option!r}. Give a number, 'gpu', 'cpu' or a part "
                f"of a name. The devices are: {'; '.join(map(str, devices))}."
            )
        faults = []
        for device in sorted(matching, key=lambda device: device.kind != "GPU"):
            fault = _find_fault(device.handle)
            if fault is None:
                return device
            faults.append(f"{device.description} cannot build and run a kernel ({fault})")
    raise armnn.BackendUnavailableError(f"{'; '.join(faults)}. {_WHAT_TO_INSTALL}")


def build_program(context: cl.Context, source: str) -> cl.Program:
    options = ["-w"]  # pyopencl turns any remark of the compiler into a Python warning
    (device,) = context.devices
    # Otherwise 6 / 3 may come out just below 2. A device that lacks the option refuses it.
    if device.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT:
        options.append("-cl-fp32-correctly-rounded-divide-sqrt")
    program = cl.Program(context, source)
    program.build(options, cache_dir=spare_cache_folder())
    return program


def is_forked_process() -> bool:
    return os.getpid() != _started_in


def refuse_forked_process() -> None:
    """Raise where the driver would hang, since its threads stayed behind in the parent."""
    if is_forked_process():
        raise armnn.BackendUnavailableError(
            "OpenCL was started before this process was forked, and does not survive that. "
            "Start processes with the 'spawn' or 'forkserver' method"
        )


def _matches(device: ListedDevice, option: object) -> bool:
    if option is None:
        return True
    wanted = str(option).upper()
    if wanted.isdecimal():
        return device.index == int(wanted)
    if wanted in _KINDS.values():
        return device.kind == wanted
    return isinstance(option, str) and wanted in device.description.upper()


@cache
def _list_devices() -> list[ListedDevice]:
    try:
        handles = [handle for platform in cl.get_platforms() for handle in platform.get_devices()]
    except cl.Error as error:
        raise armnn.BackendUnavailableError(
            f"no OpenCL driver answers ({error}). {_WHAT_TO_INSTALL}"
        ) from error
    devices = []
    for index, handle in enumerate(handles):
        kind = next((name for flag, name in _KINDS.items() if handle.type & flag), "accelerator")
        description = f"{handle.name.strip()} ({kind}, {handle.platform.name})"
        devices.append(ListedDevice(index, kind, description, handle))
    return devices


@cache
def _find_fault(handle: cl.Device) -> str | None:
    """Build a kernel, and run it too: PoCL links a kernel only at its first launch."""
    result = np.zeros(1, np.float32)
    try:
        context = cl.Context([handle])
        queue = cl.CommandQueue(context)
        buffer = cl.Buffer(context, cl.mem_flags.WRITE_ONLY, result.nbytes)
        trial = cl.Kernel(build_program(context, _TRIAL), "trial")
        trial(queue, (1,), (1,), buffer, np.uint64(0))
        cl.enqueue_copy(queue, result, buffer)
    except cl.Error as error:
        return " ".join(str(error).split())
    return None if result[0] == 1 else "its result is wrong"
