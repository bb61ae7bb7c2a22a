"""Converts the operators of a subgraph, one after the other."""

import logging
import struct

import onnx

from ..tflite.reading import OMITTED, damaged
from . import (  # noqa: F401  (each registers its converters)
    control_flow,
    detection,
    elementwise,
    movement,
    neural,
    reductions,
    shapes,
    stateful,
)
from .builder import NoOnnxFormError, Provenance
from .opaque import convert_opaquely
from .operator import CONVERTERS, Operator
from .scope import Computed, Scope

_log = logging.getLogger("armnn")

# What a converter runs into when the ranks, the sizes or the options of an operator do not fit.
_MISFITS = (
    *(ArithmeticError, AttributeError, LookupError, TypeError, ValueError),
    *(onnx.shape_inference.InferenceError, struct.error),
)


def convert_operators(scope: Scope) -> None:
    for index in range(len(scope.subgraph.operators)):
        scope.conversion.operators_left -= 1
        if scope.conversion.operators_left < 0:
            raise damaged("its subgraphs call each other too often")
        op = Operator(scope, index)
        try:
            if not _compute_weights(op):
                _add(_converted(op))
        except _MISFITS as error:
            cause = str(error).splitlines()[0] if str(error) else type(error).__name__
            raise damaged(f"its {op} does not fit its tensors ({cause})") from error


def _compute_weights(op: Operator) -> bool:
    """Do now what only unpacks weights. The operator is noted, for a part that runs on LiteRT."""
    if op.name not in ("DENSIFY", "DEQUANTIZE") or (values := op.constant(0)) is None:
        return False
    if op.name == "DEQUANTIZE":
        quantization = op.input(0).quantization
        is_kept = quantization and not op.scope.conversion.folds_weights
        if is_kept or op.input(0).has_unknown_quantization:
            return False
        values = quantization.dequantize(values) if quantization else values
    earlier = op.scope.computed.get(op.input(0).index)
    operators = [*(earlier.operators if earlier else ()), op.index]
    values = values.astype(op.output().dtype, copy=False)
    op.scope.computed[op.output().index] = Computed(values, operators)
    return True


def _converted(op: Operator) -> Operator:
    try:
        if op.name not in CONVERTERS:
            raise NoOnnxFormError("it is unknown to the parser")
        CONVERTERS[op.name](op)
    except NoOnnxFormError as reason:
        _log.info("The model's %s has no ONNX form, since %s.", op, reason)
        op = Operator(op.scope, op.index)
        convert_opaquely(op)
    return op


def _add(op: Operator) -> None:
    scope, given = op.scope, [index for index in op.entry.inputs if index != OMITTED]
    op.build.drop_unneeded(list(op.made.values()), lambda node: True)
    used = {value for node in op.build.nodes for value in node.reads()}
    read = {port: value for port, value in op.read.items() if value in used}
    weights = [scope.computed[index] for index in given if index in scope.computed]
    operators = [*(each for computed in weights for each in computed.operators), op.index]
    unread = {index for index in given if scope.has_values(index) and scope.constant(index) is None}
    unread -= {port.tensor for port in read}
    label = f"{op.name}_{op.index}" + f"_in_{scope.index}" * (scope.index > 0)
    scope.adopt(
        op.build, Provenance(op.name, label, scope.index, operators, read, op.made, sorted(unread))
    )
    for port, value in op.made.items():
        scope.define(port.tensor, value, port.form)
