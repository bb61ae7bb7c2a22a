"""Device buffers, and the tensor handles that lie in them."""

import math
from typing import Any

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

import armnn

from .commands import Commands, Shape, Tensor
from .drivers import refuse_forked_process

MAX_ELEMENTS = 2**30
"""The kernels index a tensor with 32-bit integers, and need room to round up."""


class DeviceMemory(armnn.MemoryManager):
    """Takes buffers from the driver."""

    def __init__(self, commands: Commands) -> None:
        super().__init__(max_buffer_size=commands.device.largest_buffer)
        self._commands = commands

    def allocate(self, size: int, alignment: int) -> cl.Buffer:
        refuse_forked_process()
        device = self._commands.device
        if size > device.largest_buffer:
            raise armnn.RunDeclinedError(
                f"it needs a buffer of {size:,} bytes, and {device.description} gives "
                f"{device.largest_buffer:,} at most"
            )
        return cl.Buffer(device.context, cl.mem_flags.READ_WRITE, size)

    def free(self, buffer: cl.Buffer) -> None:
        buffer.release()  # the driver keeps it for the commands that are still queued

    def release(self) -> None:
        self._commands.synchronize()  # a failed run may have left some


class DeviceTensors(armnn.TensorHandleFactory):
    """Neither imports nor exports: the device's memory need not be the host's."""

    id = "OpenCl"

    def __init__(self, commands: Commands) -> None:
        self._commands = commands

    def create_handle(self, shape: Shape, dtype: np.dtype[Any], buffer: Any, offset: int) -> Tensor:
        elements = math.prod(shape)
        if elements > MAX_ELEMENTS:
            raise armnn.RunDeclinedError(
                f"a tensor has {elements:,} elements, and its limit is {MAX_ELEMENTS:,}"
            )
        self._check_buffer(buffer, offset + elements * dtype.itemsize)
        return Tensor(shape, dtype, buffer, offset)

    def upload(self, array: NDArray[Any], handle: Tensor) -> None:
        self._commands.upload(array, handle)

    def download(self, handle: Tensor) -> NDArray[Any]:
        return self._commands.download(handle)

    def _check_buffer(self, buffer: object, needed: int) -> None:
        """Refuse a registered allocator's wrong buffer, on which the driver might crash."""
        context = self._commands.device.context
        if not isinstance(buffer, cl.MemoryObjectHolder) or buffer.context != context:
            raise armnn.ExecutionError(
                f"its allocator returned {type(buffer).__name__}, and must return a "
                "pyopencl.Buffer made in armnn_backend_opencl.get_queue(device).context"
            )
        if buffer.size < needed:
            raise armnn.ExecutionError(
                f"its allocator returned {buffer.size:,} bytes, and at least {needed:,} are needed"
            )
