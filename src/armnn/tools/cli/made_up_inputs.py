"""Seeded inputs that real models accept.

A model does not say what its inputs mean, so their names decide which values they get.
"""

import math
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

import numpy as np

from armnn.errors import ArmNNError, InvalidArgumentError
from armnn.ir.graph import Array, Graph, TensorInfo, format_shape
from armnn.ir.graph.tensor import name_of_axis

_MOST_VALUES = 2**28
_MOST_DIMENSIONS = 32  # NumPy 1 has no more
_SIZE_BY_WORD = {"batch": 1, "channels": 3, "height": 224, "width": 224}
_USUAL_SIZE = 32


class Inputs(dict[str, Array]):
    """A model's inputs, which know which of them were made up."""

    def __init__(self, given: Mapping[str, Array], made_up: Mapping[str, Array]) -> None:
        super().__init__({**given, **made_up})
        self.made_up = list(made_up)

    @property
    def advice(self) -> str:
        """What to tell the user when a run on these inputs has failed. It may be empty."""
        if not self.made_up:
            return ""
        return (
            f"The inputs {self.made_up} were made up, and may not suit the model. "
            "Pass real ones with --input NAME=FILE.npy."
        )

    @contextmanager
    def advising_on_errors(self) -> Iterator[None]:
        try:
            yield
        except ArmNNError as error:
            if self.made_up:
                error.add_note(self.advice)
            raise


def make_up_inputs(
    tensors: Mapping[str, TensorInfo],
    given: Mapping[str, Array],
    dims: Mapping[str, int],
    seed: int,
    get_graph: Callable[[], Graph],
) -> dict[str, Array]:
    """Return an array for each input that is not given, in sizes that fit the given ones.

    `get_graph` is called only for integer inputs, since a start from the cache has no graph yet.
    """
    missing = [tensor for name, tensor in tensors.items() if name not in given]
    shapes = _choose_shapes(tensors, given, dims)
    length = _sequence_length(tensors, shapes)
    random = np.random.default_rng(seed)
    inputs = {}
    for tensor in missing:
        shape = shapes[tensor.name]
        if tensor.dtype is None or tensor.shape is None:
            raise _cannot_make_up(tensor, "only a tensor of known type and rank can")
        # NumPy refuses huge sizes even beside a 0.
        if math.prod(filter(None, shape)) > _MOST_VALUES or len(shape) > _MOST_DIMENSIONS:
            raise _cannot_make_up(
                tensor,
                f"its shape would be {format_shape(shape)}, and a made-up one spans "
                f"at most {_MOST_VALUES:,} values in {_MOST_DIMENSIONS} dimensions",
            )
        if tensor.dtype.kind in "iub":
            values = _integers(tensor, shape, length, get_graph, random)
        elif tensor.dtype.hasobject:
            values = random.choice(["one", "two", "three"], shape)
        else:
            values = _reals(tensor, shape, random)
        inputs[tensor.name] = np.asarray(values).astype(tensor.dtype, copy=False)
    return inputs


def _cannot_make_up(tensor: TensorInfo, reason: str) -> InvalidArgumentError:
    return InvalidArgumentError(
        f"The input {tensor.name!r} ({tensor}) cannot be made up: {reason}. "
        "Pass a real one with --input NAME=FILE.npy."
    )


def _words(name: str) -> set[str]:
    return set(re.findall("[a-z]+", name.lower()))


def _choose_shapes(
    tensors: Mapping[str, TensorInfo], given: Mapping[str, Array], dims: Mapping[str, int]
) -> dict[str, tuple[int, ...]]:
    sizes = dict(dims)
    for name, array in given.items():
        for symbol, size in zip(tensors[name].shape or (), array.shape, strict=False):
            if isinstance(symbol, str):
                sizes.setdefault(symbol, size)

    shapes = {name: array.shape for name, array in given.items()}
    # Highest rank first: only there does the place of a dimension show that it is a batch.
    for tensor in sorted(tensors.values(), key=lambda tensor: -len(tensor.shape or ())):
        declared = tensor.shape or ()
        shape = []
        for axis, dimension in enumerate(declared):
            size = 1 if axis == 0 and len(declared) > 1 else _USUAL_SIZE
            if isinstance(dimension, str):
                named = (size for word, size in _SIZE_BY_WORD.items() if word in _words(dimension))
                size = sizes.setdefault(dimension, next(named, size))
            size = dims.get(name_of_axis(tensor.name, axis), size)
            shape.append(dimension if isinstance(dimension, int) else size)
        shapes.setdefault(tensor.name, tuple(shape))
    return shapes


def _sequence_length(
    tensors: Mapping[str, TensorInfo], shapes: Mapping[str, tuple[int, ...]]
) -> int:
    """Return what an input of lengths should hold: the first size that varies, batches aside."""
    for name, tensor in tensors.items():
        for dimension, size in zip((tensor.shape or ())[1:], shapes[name][1:], strict=False):
            if not isinstance(dimension, int):
                return size
    return next((shape[1] for shape in shapes.values() if len(shape) > 1), 1)


def _integers(
    tensor: TensorInfo,
    shape: tuple[int, ...],
    length: int,
    get_graph: Callable[[], Graph],
    random: np.random.Generator,
) -> Array:
    words = _words(tensor.name)
    if "mask" in words:
        return np.ones(shape, int)
    if words & {"len", "lens", "length", "lengths"}:
        return np.full(shape, length)
    if words & {"position", "positions"} and shape:
        return np.broadcast_to(np.arange(shape[-1]), shape).copy()
    if tensor.scale is not None and tensor.dtype is not None:  # quantized
        limits = np.iinfo(tensor.dtype)
        return random.integers(limits.min, limits.max, shape, endpoint=True)
    usual_end = 256 if tensor.dtype == np.uint8 else 2  # pixels; 0 and 1 suit most other uses
    return random.integers(0, _rows_looked_up(tensor.name, get_graph()) or usual_end, shape)


def _rows_looked_up(name: str, graph: Graph) -> int | None:
    """Return the size of the smallest table that the input indexes, such as a vocabulary."""
    sizes = []
    for node in graph.consumers.get(name, ()):
        table = node.inputs[0]
        if node.op == "Gather" and table and table.name != name and table.shape:
            axis = node.attributes.get("axis", 0)
            sizes.append(table.shape[axis])
    return min((size for size in sizes if isinstance(size, int)), default=None)


def _reals(tensor: TensorInfo, shape: tuple[int, ...], random: np.random.Generator) -> Array:
    if _words(tensor.name) & {"mask", "scale", "scales"}:
        return np.ones(shape, np.float32)
    return random.random(shape, np.float32)  # from 0 to 1, where Log and Sqrt are defined too
