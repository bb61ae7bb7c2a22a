"""The geometry that convolutions and pools share."""

import math
from dataclasses import dataclass
from typing import Any

from numpy.lib.stride_tricks import as_strided

from armnn.ir.graph import Array
from armnn.reference.kernels.common import Ints
from armnn.reference.kernels.shapes import padded


@dataclass(frozen=True, slots=True)
class Axis:
    """How a window slides along one spatial axis."""

    size: int
    taps: int
    stride: int
    dilation: int
    before: int
    after: int
    count: int  # the window's positions

    @property
    def overhang(self) -> int:
        """How far the last window reaches past the data. Negative if the window ends inside."""
        last_tap = (self.count - 1) * self.stride + (self.taps - 1) * self.dilation
        return last_tap + 1 - self.before - self.size

    @property
    def padding(self) -> tuple[int, int]:
        """How much padding the windows cover, before the data and after the data."""
        return self.before, max(self.overhang, 0)


def plan_windows(
    sizes: Ints,
    kernel_shape: Ints,
    strides: Ints = (),
    dilations: Ints = (),
    pads: Ints = (),
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
) -> list[Axis]:
    rank = len(sizes)
    pads = pads if pads and auto_pad == "NOTSET" else (0,) * (2 * rank)
    ones = (1,) * rank
    axes = []
    for size, taps, stride, dilation, before, after in zip(
        sizes,
        kernel_shape,
        strides or ones,
        dilations or ones,
        pads[:rank],
        pads[rank:],
        strict=True,
    ):
        if min(taps, stride, dilation) < 1 or min(before, after) < 0:
            raise ValueError(
                "kernel sizes, strides and dilations must be 1 or more, and pads 0 or more"
            )
        extent = (taps - 1) * dilation + 1
        if auto_pad.startswith("SAME"):
            count = -(-size // stride)
            total = max((count - 1) * stride + extent - size, 0)
            before = total // 2 if auto_pad == "SAME_UPPER" else total - total // 2
            after = total - before
        else:
            room = before + size + after - extent
            # As in engines, a window a little larger than the data still has one position.
            count = (math.ceil if ceil_mode else math.trunc)(room / stride) + 1
            if ceil_mode and (count - 1) * stride >= before + size:
                count -= 1  # that window would start in the padding
        if count < 0:
            raise ValueError(f"a window of {extent} does not fit an axis of {size}")
        axes.append(Axis(size, taps, stride, dilation, before, after, count))
    return axes


def sliding_windows(x: Array, axes: list[Axis], fill: Any) -> Array:
    """Return a read-only view of the padded data, shaped [batch, channel, *taps, *positions]."""
    x = padded(x, [(0, 0), (0, 0), *(axis.padding for axis in axes)], fill)
    steps = list(zip(axes, x.strides[2:], strict=True))
    return as_strided(
        x,
        (*x.shape[:2], *(axis.taps for axis in axes), *(axis.count for axis in axes)),
        (
            *x.strides[:2],
            *(axis.dilation * step for axis, step in steps),
            *(axis.stride * step for axis, step in steps),
        ),
        writeable=False,
    )
