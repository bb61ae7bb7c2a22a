"""An open device: its context, its queue and its compiled kernels."""

import threading
from importlib.resources import files
from typing import Any

import pyopencl as cl

from .drivers import ListedDevice, build_program, choose_device

_SOURCES = ("common.cl", "conv.cl", "elementwise.cl", "matmul.cl", "pool.cl")

_lock = threading.Lock()
_open_devices: dict[int, "Device"] = {}


def open_device(option: object) -> "Device":
    """Return the process's one `Device` for this option, so that its kernels are built once."""
    listed = choose_device(option)
    with _lock:
        if listed.index not in _open_devices:
            _open_devices[listed.index] = Device(listed)
        return _open_devices[listed.index]


class Device:
    """All sessions and threads share one queue, which runs its commands in order.

    So memory can go to its next user, even in another session, while commands that use it wait.
    """

    def __init__(self, listed: ListedDevice) -> None:
        self.description = listed.description
        self.largest_buffer = listed.handle.max_mem_alloc_size
        self.context = cl.Context([listed.handle])
        self.queue = cl.CommandQueue(self.context)
        self._listed = listed
        folder = files(__package__) / "kernels"
        source = "\n".join((folder / name).read_text(encoding="utf-8") for name in _SOURCES)
        self._program = build_program(self.context, source)
        self._kernels: dict[str, tuple[cl.Kernel, int]] = {}
        self._launching = threading.Lock()  # a kernel object holds one set of arguments

    def launch(self, name: str, items: int, arguments: list[Any]) -> None:
        """Queue a kernel over at least `items` work-items. The kernel ignores the surplus."""
        with self._launching:
            if name not in self._kernels:
                kernel = cl.Kernel(self._program, name)
                self._kernels[name] = kernel, self._group_size(kernel)
            kernel, group = self._kernels[name]
            kernel(self.queue, (-(-items // group) * group,), (group,), *arguments)

    def _group_size(self, kernel: cl.Kernel) -> int:
        """Return one size for all shapes, since PoCL compiles a kernel anew for each size."""
        handle = self._listed.handle
        limit = kernel.get_work_group_info(cl.kernel_work_group_info.WORK_GROUP_SIZE, handle)
        # On a CPU a group is one thread's task, and small ones keep all cores busy.
        wanted = 16 if self._listed.kind == "CPU" else 64
        return min(wanted, limit, handle.max_work_item_sizes[0])
