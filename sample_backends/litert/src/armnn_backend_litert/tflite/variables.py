"""Turns what a model keeps between runs into extra inputs and outputs."""

from copy import copy
from typing import Any, NamedTuple

import numpy as np

from .reading import (
    Array,
    Model,
    Subgraph,
    damaged,
    operator_name,
    reachable_subgraphs,
    subgraph_fields,
    text,
)
from .tensors import Tensor, is_handle

_RESOURCE_OPERATORS = {"VAR_HANDLE": (0, 1), "READ_VARIABLE": (1, 1), "ASSIGN_VARIABLE": (2, 0)}


class Variable(NamedTuple):
    name: str
    before: int  # the tensor with its value at the start of a run
    after: int  # and at the end. An LSTM changes its state in place, so both may be the same.
    initial: Tensor | None = None  # the constant that it starts with


class Interface(NamedTuple):
    """The first subgraph's inputs and outputs, each as a name and a tensor."""

    inputs: list[tuple[str, int]]
    outputs: list[tuple[str, int]]
    variables: list[Variable]
    is_edited: bool  # whether the model now differs from its file
    has_hidden_state: bool  # whether tables, lists or variables are left that only LiteRT can hold


def expose_variables(model: Model) -> Interface:
    """Edit the model so that it has no resource variables, if that can be done."""
    main, *called = reachable_subgraphs(model)
    inputs, outputs = (
        [(text(main.tensors[index].name), index) for index in indices]
        for indices in (main.inputs, main.outputs)
    )
    variables = []
    initial = _read_initial_values(model, main)
    is_edited = initial is not None and _has_only_plain_resources(model, main, called)
    if initial is not None and is_edited:
        variables = _replace_resources(model, main, initial)
        outputs = [(name, index) for (name, _), index in zip(outputs, main.outputs, strict=False)]
        main, *called = reachable_subgraphs(model)
    if any(_holds_state(each, may_have_variables=each is main) for each in (main, *called)):
        return Interface(inputs, outputs, [], is_edited, has_hidden_state=True)
    read = {index for operator in main.operators for index in operator.inputs}
    for index, entry in enumerate(main.tensors):
        if entry.isVariable and index in read and index not in main.inputs:
            variables.append(Variable(text(entry.name) or f"state_{index}", index, index))
    return Interface(inputs, outputs, variables, is_edited, has_hidden_state=False)


def initial_value(model: Model, variable: Variable) -> Array:
    """Return what LiteRT gives a variable before the first run."""
    if variable.initial:
        return variable.initial.values.copy()
    tensor = Tensor(model, model.subgraphs[0], variable.before)
    is_offset = tensor.quantization and tensor.dtype.itemsize == 1
    zero = tensor.quantization.zero_point if tensor.quantization and is_offset else 0
    return np.full(tensor.stored_shape, zero, tensor.dtype)


def _holds_state(subgraph: Subgraph, may_have_variables: bool) -> bool:
    used = {index for each in subgraph.operators for index in (*each.inputs, *each.outputs)}
    entries = [subgraph.tensors[index] for index in used if index >= 0]
    return any(is_handle(each) or (each.isVariable and not may_have_variables) for each in entries)


def _name_of_resource(operator: Any) -> str:
    options = operator.builtinOptions
    parts = [text(getattr(options, field, None)) for field in ("container", "sharedName")]
    return "/".join(filter(None, parts)) or "variable"


def _resource_operator(model: Model, operator: Any) -> str | None:
    name = operator_name(model, operator)
    if name not in _RESOURCE_OPERATORS:
        return None
    if (len(operator.inputs), len(operator.outputs)) != _RESOURCE_OPERATORS[name]:
        raise damaged(f"its {name} has the wrong number of tensors")
    return name


def _read_initial_values(model: Model, main: Subgraph) -> dict[str, Tensor] | None:
    """Return the constants that `CALL_ONCE` assigns, or `None` if it does anything else."""
    found: dict[str, Tensor] = {}
    calls = [each for each in main.operators if operator_name(model, each) == "CALL_ONCE"]
    for index in (i for call in calls for _, called in subgraph_fields(call) for i in called):
        subgraph, names = model.subgraphs[index], {}
        for operator in subgraph.operators:
            kind = _resource_operator(model, operator)
            if kind == "VAR_HANDLE":
                names[operator.outputs[0]] = _name_of_resource(operator)
            elif kind == "ASSIGN_VARIABLE" and operator.inputs[0] in names:
                found[names[operator.inputs[0]]] = Tensor(model, subgraph, operator.inputs[1])
            else:
                return None
    return found


def _has_only_plain_resources(model: Model, main: Subgraph, called: list[Subgraph]) -> bool:
    """Tell whether there are resource variables, and only `main` reads and assigns them."""
    handles: set[int] = set()
    once: set[int] = set()
    for operator in main.operators:
        kind = _resource_operator(model, operator)
        if kind == "VAR_HANDLE":
            handles.add(operator.outputs[0])
        elif kind and operator.inputs[0] not in handles:
            return False
        elif operator_name(model, operator) == "CALL_ONCE":
            once.update(
                id(model.subgraphs[i]) for _, each in subgraph_fields(operator) for i in each
            )
        elif not kind and not handles.isdisjoint(operator.inputs):
            return False
    others = [subgraph for subgraph in called if id(subgraph) not in once]
    return bool(handles) and not any(_holds_state(each, False) for each in others)


def _replace_resources(model: Model, main: Subgraph, initial: dict[str, Tensor]) -> list[Variable]:
    names: dict[int, str] = {}  # of the resource behind each handle
    before: dict[str, int] = {}
    current: dict[str, int] = {}
    read_as: dict[int, int] = {}  # the tensor that each result of a READ_VARIABLE stands for
    kept = []
    for operator in main.operators:
        operator.inputs = [read_as.get(index, index) for index in operator.inputs]
        kind = _resource_operator(model, operator)
        if kind == "VAR_HANDLE":
            names[operator.outputs[0]] = _name_of_resource(operator)
        elif kind:
            name = names[operator.inputs[0]]
            value = operator.outputs[0] if kind == "READ_VARIABLE" else operator.inputs[1]
            if name not in before:
                before[name] = current[name] = len(main.tensors)
                main.tensors.append(copy(main.tensors[value]))
                main.tensors[-1].name, main.tensors[-1].buffer = name, 0
            if kind == "READ_VARIABLE":
                read_as[value] = current[name]
            else:
                current[name] = value
        elif operator_name(model, operator) != "CALL_ONCE":
            kept.append(operator)
    main.operators = kept
    main.inputs = [*main.inputs, *before.values()]
    main.outputs = [read_as.get(index, index) for index in main.outputs]
    main.outputs += [
        index for index in dict.fromkeys(current.values()) if index not in main.outputs
    ]
    model.signatureDefs = None  # they would name tensors that nothing makes
    return [Variable(name, before[name], current[name], initial.get(name)) for name in before]
