"""A model with inputs, as the kit runs it and as a failure leaves it on disk."""

import os
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any

import onnx

from armnn.errors import InvalidArgumentError
from armnn.reference.comparison.tolerance import stated_tolerance


@dataclass(frozen=True, eq=False)
class Case:
    """A model of your own for the conformance kit, for a custom operator or a pattern.

    Args:
        model: A path, bytes or an `onnx.ModelProto`.
        inputs: Its inputs by name.
        expected: Its outputs by name. By default, what `CpuRef` computes.
        name: What the report calls it.
        rtol: With `atol`, replaces the kit's tolerance, for integers too: an element may differ
            by `atol + rtol * abs(expected)`.
        atol: See `rtol`.
        next_inputs: Other inputs, for later runs and for other threads. By default the same, with
            the elements of the first in another order.
    """

    model: str | os.PathLike[str] | bytes | onnx.ModelProto
    inputs: Mapping[str, Any]
    expected: Mapping[str, Any] | None = None
    _: KW_ONLY
    name: str = ""
    rtol: float | None = None
    atol: float | None = None
    next_inputs: Mapping[str, Any] | None = None

    def __post_init__(self) -> None:
        for keyword in ("inputs", "expected", "next_inputs"):
            value = getattr(self, keyword)
            if not isinstance(value, Mapping) and (keyword == "inputs" or value is not None):
                raise InvalidArgumentError(
                    f"A Case's {keyword} is a dict of arrays by name, not {type(value).__name__}."
                )
        stated_tolerance(self.rtol, self.atol)  # refuses bad ones


@dataclass(frozen=True, eq=False, kw_only=True)
class LongCase(Case):
    """A case with more runs than an author's has: a generated graph, or one read from a folder."""

    last_inputs: Mapping[str, Any] | None = None
    clashing_inputs: Mapping[str, Any] | None = None  # if `CpuRef` refuses them, all must
