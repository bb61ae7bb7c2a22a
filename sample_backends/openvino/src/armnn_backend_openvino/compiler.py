"""Turns a part into an OpenVINO model, edited unless the engine is trusted, and compiles it."""

import re
from dataclasses import astuple
from typing import Any

import onnx
from numpy.typing import NDArray
from onnx import helper

import armnn

from . import conversion
from .analysis import float_demands, inputs_that_must_hold_values
from .editor import LOOP_SWITCH, RANDOM_SHIFT, all_onnx_nodes
from .engine import Engine, EngineError, as_engine_error
from .executable import Contract, Executable, InputCheck, new_loop_switch
from .ranges import EXACT_INTEGERS, is_wide_integer
from .rewriting import rewrite
from .rules import rule_of


def compile_part(part: armnn.SubgraphView, engine: Engine, trusted: bool) -> Executable:
    _check_inputs_and_outputs(part)
    model = part.to_onnx(weights="inputs")
    weights = {v.name: part.constants[v.name] for v in model.graph.input[len(part.inputs) :]}
    contract = Contract() if trusted else _edit(model, part, weights)
    try:
        converted = conversion.convert(model, weights)
        conversion.prevent_fusions_lost_on_export(converted)
        if not trusted:
            conversion.make_exact(converted)
        contract = contract._replace(is_dynamic=conversion.is_dynamic(converted))
        # With changing shapes, Snippets reuses a kernel that was made for other sizes.
        snippets = trusted and not contract.is_dynamic
        compiled = engine.compile_model(converted, snippets=snippets)
        if conversion.passes_an_input_through(compiled):
            conversion.copy_outputs(converted)
            compiled = engine.compile_model(converted, snippets=snippets)
    except Exception as error:  # OpenVINO's readers raise several types, with no common base
        failure = as_engine_error(error)
        if lacking := _layers_without_translation(part, str(failure)):
            names = ", ".join(sorted({layer.op for layer in lacking}))
            raise armnn.UnsupportedLayerError(f"OpenVINO lacks {names}", layers=lacking) from error
        raise failure from None
    return Executable(compiled, contract, weights.get(LOOP_SWITCH), weights, None)


def _check_inputs_and_outputs(part: armnn.SubgraphView) -> None:
    for tensor in (*part.inputs, *part.outputs):
        if tensor.dtype is None or tensor.dtype.isbuiltin != 1 or tensor.dtype.kind not in "biuf":
            raise EngineError(
                f"OpenVINO exchanges tensors of NumPy's numbers, and {tensor.name!r} is {tensor}"
            )
    for tensor in part.inputs:
        if tensor.shape is None:
            raise armnn.UnsupportedLayerError(
                f"OpenVINO takes no input of unknown rank, as {tensor.name!r} is",
                layers=[layer for layer in part if tensor in (*layer.inputs, *layer.captured)],
            )


def _edit(
    model: onnx.ModelProto, part: armnn.SubgraphView, weights: dict[str, NDArray[Any]]
) -> Contract:
    has_check_flag = rewrite(model, part)
    read = {name for node in all_onnx_nodes(model.graph) for name in node.input}
    inputs = model.graph.input
    if RANDOM_SHIFT in read:
        inputs.append(helper.make_tensor_value_info(RANDOM_SHIFT, onnx.TensorProto.FLOAT, [2]))
    if LOOP_SWITCH in read:
        switch = weights[LOOP_SWITCH] = new_loop_switch()
        inputs.append(
            helper.make_tensor_value_info(LOOP_SWITCH, onnx.TensorProto.INT32, switch.shape)
        )
    return Contract(
        _input_checks(part),
        inputs_that_must_hold_values(part),
        has_check_flag=has_check_flag,
        takes_random_shift=RANDOM_SHIFT in read,
        has_loop_switch=LOOP_SWITCH in read,
    )


def _input_checks(part: armnn.SubgraphView) -> list[InputCheck]:
    demands = float_demands(part, None)
    read_exactly = {
        tensor.name
        for layer in part
        for index, tensor in enumerate((*layer.inputs, *layer.captured))
        if tensor and index not in rule_of(layer).bounds
    }
    checks = []
    for tensor in part.inputs:
        limits = EXACT_INTEGERS if is_wide_integer(tensor.dtype) else demands.get(tensor.name)
        is_bound = tensor.name not in read_exactly
        checks.append(InputCheck(tensor.name, astuple(limits) if limits else None, is_bound))
    return checks


def _layers_without_translation(part: armnn.SubgraphView, cause: str) -> list[armnn.Layer]:
    """Return the layers that OpenVINO's message names as unknown, which spares the search."""
    listed = re.search(r"No conversion rule found for operations: ((?:\S+, )*\S+)", cause)
    names = {re.sub(r"-\d+$", "", name) for name in listed[1].split(", ")} if listed else ()
    return [layer for layer in part if f"{layer.domain}.{layer.op}".removeprefix(".") in names]
