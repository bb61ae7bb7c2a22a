"""The geometry that convolution and pooling share."""

from dataclasses import dataclass, fields
from typing import Self

import armnn

from .commands import Shape
from .memory import MAX_ELEMENTS

SPATIAL_AXES = 3  # the kernels see every tensor as having depth, height and width
_AUTO_PADS = ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")


@dataclass(frozen=True, slots=True)
class Sweep:
    """A window's way over an input. Each field has one number for each spatial axis."""

    kernel: Shape
    strides: Shape
    dilations: Shape
    before: Shape
    after: Shape
    output: Shape


@dataclass(frozen=True, slots=True)
class Window:
    """A layer's attributes, as far as they say how its window moves."""

    kernel_shape: Shape | None = None
    strides: Shape | None = None
    dilations: Shape | None = None
    pads: Shape | None = None
    auto_pad: str = "NOTSET"
    ceil_mode: int = 0

    @classmethod
    def of(cls, layer: armnn.Layer) -> Self:
        given = layer.attributes
        return cls(
            **{field.name: given[field.name] for field in fields(cls) if field.name in given}
        )

    def sweep(self, sizes: Shape, kernel: Shape) -> Sweep:
        rank = len(kernel)
        strides, dilations = self.strides or (1,) * rank, self.dilations or (1,) * rank
        pads = self.pads or (0,) * (2 * rank)
        lengths = {len(sizes), len(strides), len(dilations), len(pads) / 2}
        if lengths != {rank} or (self.kernel_shape or kernel) != kernel or min(kernel) < 1:
            raise armnn.ExecutionError(
                f"a window of {kernel} does not fit its attributes and an input of {sizes}"
            )
        axes = zip(sizes, kernel, strides, dilations, pads[:rank], pads[rank:], strict=True)
        before, after, output = zip(*(self._sweep_axis(*axis) for axis in axes), strict=True)
        return Sweep(kernel, strides, dilations, before, after, output)

    def _sweep_axis(
        self, size: int, taps: int, stride: int, dilation: int, before: int, after: int
    ) -> tuple[int, int, int]:
        reach = (taps - 1) * dilation + 1
        if self.auto_pad.startswith("SAME"):
            output = -(-size // stride)
            total = max((output - 1) * stride + reach - size, 0)
            before = total // 2 if self.auto_pad == "SAME_UPPER" else total - total // 2
            after = total - before
        elif self.ceil_mode:
            output = -(-(before + size + after - reach) // stride) + 1
            if (output - 1) * stride >= before + size:  # it would start in the padding
                output -= 1
        else:
            output = (before + size + after - reach) // stride + 1
        if output < 0:
            raise armnn.ExecutionError(
                f"a window of {reach} is larger than its padded input of {before + size + after}"
            )
        if max(before + size + after, reach, stride, dilation) > MAX_ELEMENTS:
            raise armnn.RunDeclinedError(f"a window moves over {MAX_ELEMENTS:,} elements at most")
        return before, after, output


def as_int4(values: Shape, filler: int = 1) -> Shape:
    """Return one to three spatial values as the kernels take them: width in x, depth in z."""
    return (*reversed(values), *(filler,) * (4 - len(values)))


def window_refusal(layer: armnn.Layer) -> str | None:
    """Return why the device does not take a convolution's or a pooling's window."""
    window = Window.of(layer)
    x, y = layer.inputs[0], layer.outputs[0]
    weights = layer.inputs[1] if len(layer.inputs) > 1 else None
    kernel = window.kernel_shape or (weights.shape[2:] if weights and weights.shape else None)
    if kernel is None:
        return "it needs to know the number of spatial dimensions"
    if not 1 <= len(kernel) <= SPATIAL_AXES:
        return f"it takes 1 to {SPATIAL_AXES} spatial dimensions, not {len(kernel)}"
    if window.auto_pad not in _AUTO_PADS:
        return f"it does not know auto_pad={window.auto_pad!r}"
    if window.auto_pad != "NOTSET" and any(window.pads or ()):
        return "ONNX does not define pads together with auto_pad"
    if window.auto_pad == "VALID" and window.ceil_mode:
        return "ONNX's text and its shape inference disagree on auto_pad=VALID with ceil_mode"
    steps = (*(window.strides or ()), *(window.dilations or ()))
    if any(pad < 0 for pad in window.pads or ()) or any(step < 1 for step in steps):
        return "it takes no negative pads, and no strides or dilations below 1"

    sizes, taps = _known(x.shape[2:] if x and x.shape else None), _known(kernel)
    if sizes is None or taps is None:
        return None
    try:
        output = window.sweep(sizes, taps).output
    except armnn.ExecutionError as error:
        return str(error)
    declared = _known(y.shape[2:] if y and y.shape else None)
    if declared not in (None, output):
        return f"it would make an output of {output}, and the model expects {declared}"
    return None


def _known(shape: tuple[int | str | None, ...] | None) -> Shape | None:
    return armnn.TensorInfo("", shape=shape).fixed_shape
