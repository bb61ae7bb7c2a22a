"""Collects the rules about single layers, by operator."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

import armnn

DTypes: TypeAlias = Sequence[np.dtype[Any] | None]
Rule: TypeAlias = Callable[[armnn.Layer, DTypes], str | None]


class _Rules:
    """Called with a layer and the types of its inputs, it returns the first rule's refusal."""

    def __init__(self) -> None:
        self._by_op: dict[str, list[Rule]] = {}

    def __call__(self, layer: armnn.Layer, dtypes: DTypes) -> str | None:
        is_standard = layer.domain in ("", "ai.onnx.ml")
        rules = self._by_op.get(layer.op if is_standard else f"{layer.domain}.{layer.op}", ())
        return next(filter(None, (rule(layer, dtypes) for rule in rules)), None)

    def add(self, *ops: str) -> Callable[[Rule], Rule]:
        def add_rule(rule: Rule) -> Rule:
            for op in ops:
                self._by_op.setdefault(op, []).append(rule)
            return rule

        return add_rule


known_fault = _Rules()
known_doubt = _Rules()  # the layer is inexact, or wrong on rare values
