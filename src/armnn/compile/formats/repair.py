"""Checks a model's structure, and fixes what exporters commonly leave untidy."""

from collections.abc import Iterator, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter

import onnx

from armnn.compile.formats.walk import all_graphs, bodies_of, is_constant, opsets_of
from armnn.errors import ModelError
from armnn.ir.protobuf.schemas import find_schema


def repair(model: onnx.ModelProto) -> None:
    """Sort the nodes, name each layer uniquely, and check each node against its schema."""
    opsets = _tidy_opsets(model)
    if not model.graph.output:
        raise ModelError("has no outputs. Export it again")
    context = onnx.checker.C.CheckerContext()
    context.ir_version = model.ir_version
    context.opset_imports = opsets
    for graph in all_graphs(model.graph):
        _check_names(graph)
        name_layers(graph)
        for node in graph.node:
            _check_node(node, opsets, context)
    undefined = _sort(model.graph)
    if undefined:
        name = min(undefined, key=str)
        raise ModelError(f"reads {name!r}, which is no input, weight or result. Export it again")


def name_layers(graph: onnx.GraphProto) -> None:
    """Give each layer a name of its own. The first holder of a name keeps it."""
    taken = {node.name for node in graph.node}
    seen = set()
    for index, node in enumerate(graph.node):
        if is_constant(node):
            continue
        if not node.name or node.name in seen:
            name = f"{node.name or node.op_type}_{index}"
            while name in taken:
                name += "_"
            node.name = name
            taken.add(name)
        seen.add(node.name)


def _check_names(graph: onnx.GraphProto) -> None:
    names: list[object] = [value.name for value in graph.input]
    names += (tensor.name for tensor in graph.initializer)
    names += (name for node in graph.node for name in (node.name, *node.output))
    for name in names:
        if isinstance(name, bytes):  # protobuf's form of a string that it cannot decode
            raise ModelError(f"has a name that is not UTF-8 ({name!r}). Export it again")


def _tidy_opsets(model: onnx.ModelProto) -> dict[str, int]:
    opsets = opsets_of(model)
    if not opsets:
        raise ModelError("names no opset. Export it again")
    newest = onnx.defs.onnx_opset_version()
    if not 1 <= opsets.get("", 1) <= newest:
        raise ModelError(
            f"uses opset {opsets['']}, and the installed onnx knows 1 to {newest}. "
            "Upgrade onnx, or export the model for an older opset"
        )
    del model.opset_import[:]
    model.opset_import.extend(onnx.helper.make_opsetid(*opset) for opset in opsets.items())
    return opsets


def _check_node(
    node: onnx.NodeProto, opsets: Mapping[str, int], context: onnx.checker.C.CheckerContext
) -> None:
    if node.domain == "ai.onnx":
        node.domain = ""
    if node.domain not in opsets:
        raise ModelError(
            f"has a layer {node.name!r} of domain {node.domain!r}, and names no opset for that "
            "domain. Add it to the model's opset imports"
        )
    schema = find_schema(node.op_type, node.domain, opsets[node.domain])
    if schema is None or schema.deprecated:
        return  # the checker would refuse it, but a backend may know it
    if bodies_of(
        node
    ):  # out of their scope they would not pass; their nodes are checked in their turn
        node = onnx.NodeProto.FromString(node.SerializeToString())
        for _, body in bodies_of(node):
            body.CopyFrom(onnx.GraphProto(name="body"))
    try:
        onnx.checker.check_node(node, context)
        if len(node.attribute) != 1 and is_constant(node):
            raise onnx.checker.ValidationError("a Constant has one value")
    except onnx.checker.ValidationError as error:
        cause = str(error).splitlines()[0].rstrip(".")
        raise ModelError(
            f"has an invalid layer {node.name!r} ({node.op_type}): {cause}. Export it again"
        ) from error


def _sort(graph: onnx.GraphProto) -> set[str]:
    """Put the nodes in an order in which they can run, and return the outer names they read."""
    given = {value.name for value in graph.input} | {tensor.name for tensor in graph.initializer}
    producers: dict[str, int] = {}
    for index, node in enumerate(graph.node):
        for name in filter(None, node.output):
            if name in producers or name in given:
                raise ModelError(f"makes the value {name!r} twice. Export it again")
            producers[name] = index

    reads = [set(_reads(node)) for node in graph.node]
    needs = [[producers[name] for name in names if name in producers] for names in reads]
    if any(earlier >= index for index, needed in enumerate(needs) for earlier in needed):
        _reorder(graph, needs)
    read = {output.name for output in graph.output}.union(*reads)
    return read.difference(given, producers)


def _reads(node: onnx.NodeProto) -> Iterator[str]:
    yield from filter(None, node.input)
    for _, body in bodies_of(node):
        yield from _sort(body)


def _reorder(graph: onnx.GraphProto, needs: Sequence[Sequence[int]]) -> None:
    try:
        order = list(TopologicalSorter({i: sorted(n) for i, n in enumerate(needs)}).static_order())
    except CycleError as error:
        names = [repr(graph.node[index].name) for index in error.args[1]]
        shown = names if len(names) <= 6 else [*names[:5], "..."]
        raise ModelError(
            f"has a cycle ({' -> '.join(shown)}). Export it again, with a Loop for the recurrence"
        ) from None
    ordered = onnx.GraphProto(node=[graph.node[index] for index in order])
    del graph.node[:]
    graph.node.extend(ordered.node)
