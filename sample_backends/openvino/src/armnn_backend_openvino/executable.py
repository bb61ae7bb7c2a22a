"""A compiled model with all that its runs must know, and the bytes in which it is saved."""

import io
import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import openvino as ov
from numpy.typing import NDArray

from .engine import Engine

# The bytes are OpenVINO's own, then a `Contract` in JSON, then that text's length.
FORMAT = 2
_LENGTH_BYTES = 4

# The loop switch is a constant that loops read in each step. They end once its first int32 is 0.
# This text follows it, so that it can be found among the saved bytes.
_SWITCH_LABEL = b"armnn.openvino: the switch that ends this model's loops....."


class InputCheck(NamedTuple):
    """What an input must be for OpenVINO to be right."""

    name: str
    limits: tuple[float, float] | None
    is_bound: bool


class Contract(NamedTuple):
    """How a model is called. Its defaults are those of a model that was not edited."""

    checks: list[InputCheck] | None = None

    never_all_empty: Sequence[Sequence[int]] = ()
    """Groups of inputs, by their places. One of each group must have elements."""

    has_check_flag: bool = False
    """Whether a last output tells if the results can be trusted."""

    takes_random_shift: bool = False
    """Whether a last input takes two random numbers from 0 to 1."""

    has_loop_switch: bool = False

    is_dynamic: bool = False
    """Whether any shape in the model is known only in a run."""


@dataclass(frozen=True)
class Executable:
    model: ov.CompiledModel
    contract: Contract
    loop_switch: NDArray[np.int32] | None
    memory: object
    """The memory that the model reads in place, which must outlive the model."""

    source: memoryview | None
    """The bytes that the model was loaded from."""

    def to_bytes(self) -> memoryview:
        if self.source is not None:
            return self.source
        stream = io.BytesIO()
        self.model.export_model(stream)
        stream.seek(0, io.SEEK_END)
        text = json.dumps(self.contract._asdict()).encode()
        stream.write(text + len(text).to_bytes(_LENGTH_BYTES, "little"))
        return stream.getbuffer()

    @classmethod
    def from_bytes(cls, data: memoryview, engine: Engine) -> Self:
        length = int.from_bytes(data[-_LENGTH_BYTES:], "little") + _LENGTH_BYTES
        fields: dict[str, Any] = json.loads(bytes(data[-length:-_LENGTH_BYTES]))
        checks = fields.pop("checks")
        contract = Contract(checks and [InputCheck(*check) for check in checks], **fields)
        memory, switch = np.frombuffer(data[:-length], np.uint8), None
        if contract.has_loop_switch:  # the switch must be writable, and this session's own
            copy = bytearray(data[:-length])
            memory, place = np.frombuffer(copy, np.uint8), copy.find(_SWITCH_LABEL) - 4
            if place >= 0:  # else OpenVINO has found that the loops are never reached
                switch = np.frombuffer(copy, np.int32, 1, place)
                switch[0] = 1
        return cls(engine.import_model(memory), contract, switch, memory, data)


def new_loop_switch() -> NDArray[np.int32]:
    return np.frombuffer(bytearray(np.int32(1).tobytes() + _SWITCH_LABEL), np.int32)
