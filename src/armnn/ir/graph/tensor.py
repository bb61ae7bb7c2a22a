"""The description of one value in a model."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
Shape: TypeAlias = tuple[int | str | None, ...] | None


@dataclass(frozen=True, slots=True)
class TensorInfo:
    """A value's name, and as much of its type as is known before a run.

    A dimension is a size, the name of a symbolic dimension, or `None` if unknown. `dtype` and
    `shape` are `None` if unknown, and whenever `kind` is not "tensor" but "sequence", "optional"
    or "map". `scale` and `zero_point` are set on a model's quantized inputs and outputs, if its
    format states them: a real value is `(integer - zero_point) * scale`.
    """

    name: str
    """The value's name in the model."""
    dtype: np.dtype[Any] | None = None
    """The NumPy type of the elements, or `None` if it is unknown."""
    shape: tuple[int | str | None, ...] | None = None
    """A size, a symbol or `None` for each dimension, or `None` if the rank is unknown."""
    kind: str = "tensor"
    """ "tensor", "sequence", "optional" or "map"."""
    # The serialized ONNX type of a value that is no tensor.
    _onnx_type: bytes = field(default=b"", compare=False)
    # What a sequence or an optional holds, or a map's keys and values.
    _elements: tuple["TensorInfo", ...] = field(default=(), compare=False)
    scale: float | None = field(default=None, compare=False)
    """The scale of a model's quantized input or output, else `None`."""
    zero_point: int | None = field(default=None, compare=False)
    """The zero point of a model's quantized input or output, else `None`."""

    @property
    def fixed_shape(self) -> tuple[int, ...] | None:
        """The shape if every size is known, else `None`."""
        if self.shape is None:
            return None
        sizes = tuple([size for size in self.shape if isinstance(size, int)])
        return sizes if len(sizes) == len(self.shape) else None

    def __repr__(self) -> str:
        shown = ["name", "dtype", "shape", "kind"]
        shown += [] if self.scale is None else ["scale", "zero_point"]
        return f"TensorInfo({', '.join(f'{name}={getattr(self, name)!r}' for name in shown)})"

    def __str__(self) -> str:
        if self.kind != "tensor":
            return self.kind
        dtype = "unknown type" if self.dtype is None else self.dtype
        text = f"{dtype} {'of any shape' if self.shape is None else format_shape(self.shape)}"
        if self.scale is not None:
            text += f" (scale {self.scale:.6g}, zero point {self.zero_point})"
        return text


def container_info(
    name: str, kind: str, onnx_type: bytes, elements: Iterable[TensorInfo]
) -> TensorInfo:
    """Describe a sequence, an optional or a map."""
    return TensorInfo(name, kind=kind, _onnx_type=onnx_type, _elements=tuple(elements))


def elements_of(tensor: TensorInfo) -> tuple[TensorInfo, ...]:
    """Return what a sequence or an optional holds, or a map's keys and values."""
    return tensor._elements


def onnx_type_of(tensor: TensorInfo) -> bytes:
    """Return the serialized ONNX type of a value that is no tensor."""
    return tensor._onnx_type


def format_shape(shape: Iterable[int | str | None]) -> str:
    return f"[{', '.join('?' if size is None else str(size) for size in shape)}]"


def shape_fits(shape: Sequence[int], known: Sequence[int | str | None] | None) -> bool:
    """Tell whether an actual shape has the known rank and the known sizes."""
    if known is None:
        return True
    if len(shape) != len(known):
        return False
    for size, expected in zip(shape, known, strict=True):
        if size != expected and type(expected) is int:
            return False
    return True


def common_shape(shapes: Iterable[Shape]) -> Shape:
    """Return what is known of a value that has one of these shapes."""
    choices = set(shapes)
    known = [shape for shape in choices if shape is not None]
    if len(known) < len(choices) or len(set(map(len, known))) != 1:
        return None
    return tuple(sizes[0] if len(set(sizes)) == 1 else None for sizes in zip(*known, strict=True))


def merged_shape(first: Shape, second: Shape) -> Shape:
    """Return what is known of a value that has both shapes. Where they clash, the first wins."""
    if first is None or second is None or len(first) != len(second):
        return second if first is None else first
    return tuple(
        other if size is None or (isinstance(size, str) and isinstance(other, int)) else size
        for size, other in zip(first, second, strict=True)
    )


def name_of_axis(input_name: str, axis: int) -> str:
    """Return what `dims=` calls a dimension of an input that has no symbol."""
    return f"{input_name}[{axis}]"


def open_dimensions(tensor: TensorInfo) -> dict[int, str]:
    """Return the name in `dims=` of each of an input's dimensions that is not fixed, by axis."""
    return {
        axis: size or name_of_axis(tensor.name, axis)
        for axis, size in enumerate(tensor.shape or ())
        if not isinstance(size, int)
    }
