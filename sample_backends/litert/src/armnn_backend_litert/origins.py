"""What the parser tells the backend about each layer, through `Layer.source`."""

import json
from typing import NamedTuple, Self

import numpy as np

from .tflite.reading import Array


class Form(NamedTuple):
    """How an ONNX value differs from the file's tensor that it stands for."""

    channels_first: bool = False
    unsigned: bool = False  # int8 values are raised by 128, on which ONNX Runtime is faster

    def to_file(self, value: Array) -> Array:
        if self.unsigned:
            value = (value ^ np.uint8(128)).view(np.int8)
        return np.moveaxis(value, 1, -1) if self.channels_first else value

    def from_file(self, value: Array) -> Array:
        if self.unsigned:
            value = value.view(np.uint8) ^ np.uint8(128)
        return np.ascontiguousarray(np.moveaxis(value, -1, 1)) if self.channels_first else value


FILE_FORM = Form()


class Port(NamedTuple):
    """One of the file's tensors, in some form."""

    tensor: int
    form: Form


class Origin(NamedTuple):
    """The operator of the file that some layers were made from."""

    subgraph: int
    # That operator, after those that compute its weights. There is none behind an *adapter*: the
    # layers that only change the form of a tensor.
    operators: list[int]
    inputs: list[tuple[str, Port]]  # each with the name of its ONNX value
    outputs: list[tuple[str, Port]]
    unread: list[int]  # the tensors that the operator is given, and has no use for

    def encode(self) -> str:
        return json.dumps(self, separators=(",", ":"))

    @classmethod
    def decode(cls, details: str) -> Self:
        subgraph, operators, *sides, unread = json.loads(details)
        inputs, outputs = (
            [(name, Port(tensor, Form(*form))) for name, (tensor, form) in side] for side in sides
        )
        return cls(subgraph, operators, inputs, outputs, unread)
