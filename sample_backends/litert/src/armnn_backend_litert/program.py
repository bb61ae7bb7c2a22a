"""A compiled part: a .tflite model, and how the part's values get into it and out of it."""

import json
from collections.abc import Sequence
from typing import NamedTuple, Self

import armnn

from .origins import Form, Port

LAYOUT_VERSION = 1  # of the bytes. With another, saved networks are compiled anew.


class Feed(NamedTuple):
    position: int  # among the part's inputs
    port: Port

    def fixed_shape(self, inputs: Sequence[armnn.TensorInfo]) -> tuple[int, ...] | None:
        """Return the tensor's shape in the file's order, if no size is open."""
        shape = inputs[self.position].fixed_shape
        is_moved = shape and self.port.form.channels_first
        return (shape[0], *shape[2:], shape[1]) if shape and is_moved else shape


class Fetch(NamedTuple):
    """One of the part's outputs. It is a tensor of the model, or an input in another form."""

    port: Port
    copied_from: Feed | None = None
    # The tensor that says how many of its rows LiteRT has written. It leaves garbage in the others.
    row_count: int | None = None


class Program(NamedTuple):
    model: bytes  # empty if the part only changes forms
    feeds: list[Feed]
    fetches: list[Fetch]

    def encode(self) -> bytes:
        return json.dumps([self.feeds, self.fetches]).encode() + b"\n" + self.model

    @classmethod
    def decode(cls, data: memoryview) -> Self:
        header, _, model = bytes(data).partition(b"\n")
        feeds, fetches = json.loads(header)
        return cls(
            model,
            [Feed(position, _port(*port)) for position, port in feeds],
            [
                Fetch(_port(*port), feed and Feed(feed[0], _port(*feed[1])), row_count)
                for port, feed, row_count in fetches
            ],
        )


def _port(tensor: int, form: list[bool]) -> Port:
    return Port(tensor, Form(*form))
