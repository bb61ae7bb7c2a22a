"""Inlines a model's own functions, and gives each value of each graph a name of its own.

With that no name can hide another, however the layers are later reordered or split. The exception
is the inputs and outputs of a custom operator's body, which the operator may look up by name.
"""

from collections import ChainMap
from collections.abc import Iterable, Iterator, Mapping, MutableSequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TypeAlias

import onnx
from onnx import helper

from armnn.compile.formats.convert import convert_node
from armnn.compile.formats.walk import bodies_of, defined_names, opsets_of
from armnn.errors import ModelError

FunctionKey: TypeAlias = tuple[str, str, str]
_Declarations: TypeAlias = MutableSequence[onnx.ValueInfoProto]


def functions_of(model: onnx.ModelProto) -> dict[FunctionKey, onnx.FunctionProto]:
    return {(f.domain, f.name, f.overload): f for f in model.functions}


def key_of(node: onnx.NodeProto) -> FunctionKey:
    return node.domain, node.op_type, node.overload


class _NameSupply:
    """Hands out `x`, `x_2`, `x_3`..., each in constant time."""

    def __init__(self, taken: Iterable[str]) -> None:
        self._taken = set(taken)
        self._counts: dict[str, int] = {}

    def take(self, wish: str) -> str:
        name = wish
        while name in self._taken:
            count = self._counts[wish] = self._counts.get(wish, 1) + 1
            name = f"{wish}_{count}"
        self._taken.add(name)
        return name


@dataclass(frozen=True, slots=True)
class _Scope:
    """What the names in some nodes stand for."""

    opsets: Mapping[str, int]
    names: ChainMap[str, str] = field(default_factory=ChainMap)
    function: str = ""  # the one that the nodes belong to
    # A graph among the attributes reads the values of the scope in which it was written.
    attributes: Mapping[str, tuple[onnx.AttributeProto, "_Scope"]] = field(default_factory=dict)

    def resolve(self, name: str) -> str:
        if name and self.function and name not in self.names:
            raise ModelError(
                f"has a function {self.function!r} that reads {name!r}, which is no input or "
                "result of it. Export it again"
            )
        return self.names.get(name, name)


class Inliner:
    """Gives a model's nodes with the calls replaced. It leaves the model as it is.

    `opsets` has the newest version that the model or one of its functions names for each domain.
    """

    def __init__(self, model: onnx.ModelProto, other_names: Iterable[str]) -> None:
        self._graph = model.graph
        self._other_names = other_names
        self._functions = functions_of(model)
        self._main = _Scope(opsets_of(model))
        self.opsets = dict(self._main.opsets)
        for function in model.functions:
            for domain, version in opsets_of(function).items():
                self.opsets[domain] = max(version, self.opsets.get(domain, version))

    def main_nodes(self, declarations: _Declarations) -> Iterator[onnx.NodeProto]:
        """Yield the main graph's nodes. The types that functions declare join `declarations`."""
        for node in self._graph.node:
            if self._functions or bodies_of(node):
                yield from self._expand(node, self._main, declarations)
            else:
                yield node

    @cached_property
    def _values(self) -> _NameSupply:
        graph = self._graph
        mentioned = [name for node in graph.node for name in node.input]
        mentioned += (value.name for value in (*graph.output, *graph.value_info))
        return _NameSupply([*defined_names(graph), *mentioned, *self._other_names])

    @cached_property
    def _layers(self) -> _NameSupply:
        calls = self._functions
        return _NameSupply(node.name for node in self._graph.node if key_of(node) not in calls)

    def _expand(
        self, node: onnx.NodeProto, scope: _Scope, declarations: _Declarations
    ) -> Iterator[onnx.NodeProto]:
        inputs = [scope.resolve(name) for name in node.input]
        outputs = [scope.resolve(name) for name in node.output]
        attributes = dict(_bind(node.attribute, scope))
        if function := self._functions.get(key_of(node)):
            yield from self._call(function, inputs, outputs, attributes, declarations)
            return

        domain = "" if node.domain == "ai.onnx" else node.domain
        copy = onnx.NodeProto(op_type=node.op_type, domain=domain, input=inputs, output=outputs)
        copy.name = self._layers.take(node.name) if node.name and scope.function else node.name
        for name, (attribute, home) in attributes.items():
            if attribute.type == onnx.AttributeProto.GRAPH:
                body = copy.attribute.add(name=name, type=attribute.type).g
                self._copy_body(attribute.g, home, body, keeps_interface=bool(domain))
            else:
                copy.attribute.append(attribute)
                copy.attribute[-1].name = name
        opset = scope.opsets.get(domain)
        if opset is None or opset == self.opsets[domain]:
            yield copy
        else:
            yield from convert_node(copy, opset, self.opsets[domain], self._values.take)

    def _call(
        self,
        function: onnx.FunctionProto,
        inputs: list[str],
        outputs: list[str],
        attributes: dict[str, tuple[onnx.AttributeProto, _Scope]],
        declarations: _Declarations,
    ) -> Iterator[onnx.NodeProto]:
        if len(inputs) > len(function.input) or len(outputs) > len(function.output):
            raise ModelError(
                f"calls its function {function.name!r} with too many inputs or outputs. "
                "Export it again"
            )
        wanted = [(own, name) for own, name in zip(function.output, outputs, strict=False) if name]
        results = dict(wanted)
        made = {
            name: results.get(name) or self._values.take(name)
            for node in function.node
            for name in filter(None, node.output)
        }
        given = dict.fromkeys(function.input, "") | dict(zip(function.input, inputs, strict=False))
        scope = _Scope(opsets_of(function), ChainMap(given | made), function.name)
        defaults = dict(_bind(function.attribute_proto, scope))
        scope = replace(scope, attributes=defaults | attributes)
        for node in function.node:
            yield from self._expand(node, scope, declarations)
        for own, name in wanted:
            if made.get(own) != name:  # the function returns an input, or one value twice
                yield helper.make_node("Identity", [scope.resolve(own)], [name])
        for value in function.value_info:
            if value.name in made:
                declarations.append(onnx.ValueInfoProto(name=made[value.name], type=value.type))

    def _copy_body(
        self, body: onnx.GraphProto, outer: _Scope, copy: onnx.GraphProto, *, keeps_interface: bool
    ) -> None:
        own = {name: self._values.take(name) for name in dict.fromkeys(defined_names(body))}
        if keeps_interface:
            # A name must not hide the new name of an outer value, which the body may read.
            in_use = {new for old, new in outer.names.items() if old != new}
            interface = {value.name for value in (*body.input, *body.output)}
            own |= {name: name for name in interface.intersection(own) - in_use}
        scope = replace(outer, names=outer.names.new_child(own))
        copy.name = body.name
        for kind in ("input", "output", "value_info", "initializer"):
            for item in getattr(body, kind):
                if kind != "value_info" or item.name in own:
                    getattr(copy, kind).append(item)
                    getattr(copy, kind)[-1].name = scope.resolve(item.name)
        copy.sparse_initializer.extend(body.sparse_initializer)
        for sparse in copy.sparse_initializer:
            sparse.values.name = own[sparse.values.name]
        for node in body.node:
            copy.node.extend(self._expand(node, scope, copy.value_info))


def _bind(
    attributes: Iterable[onnx.AttributeProto], scope: _Scope
) -> Iterator[tuple[str, tuple[onnx.AttributeProto, _Scope]]]:
    """Follow each reference to an attribute of the call. One that was not given is left out."""
    for attribute in attributes:
        if not attribute.ref_attr_name:
            yield attribute.name, (attribute, scope)
        elif attribute.ref_attr_name in scope.attributes:
            yield attribute.name, scope.attributes[attribute.ref_attr_name]
