"""Gives each group its own copy of a `DequantizeLinear` that it shares with other layers."""

from collections import Counter
from collections.abc import Container, Sequence
from dataclasses import replace
from itertools import count
from typing import NamedTuple

from armnn.ir.graph import Graph, Node, TensorInfo
from armnn.ir.graph.structure import with_inner_nodes


class Copied(NamedTuple):
    """A graph in which no two groups share a node."""

    graph: Graph
    groups: list[list[Node]]
    renewed: dict[Node, Node]  # the members that now read a copy, by what they were
    copies: dict[Node, Node]  # the original of each copy


def find_copyable(graph: Graph, members: Sequence[Node]) -> set[Node]:
    """Return the members that merely prepare an input, and that a copy can stand in for."""
    read = {tensor.name for node in members for tensor in node.reads}
    read -= {tensor.name for node in members if node.bodies for tensor in node.reads}
    return {
        node
        for node in members
        if not node.domain
        and any(tensor.name in read for tensor in node.outputs if tensor)
        and (
            node.op == "DequantizeLinear"
            or (node.op == "QuantizeLinear" and all(t.name in graph.constants for t in node.reads))
        )
    }


def copy_shared(graph: Graph, groups: Sequence[Sequence[Node]], taken: Container[Node]) -> Copied:
    """Copy what the groups share. `taken` has the members that one group needs as they are."""
    copier = _Copier(graph, taken)
    own = [copier.separate(members) for members in groups]
    if copier.copies:
        behind: dict[Node, list[Node]] = {}
        for copy, original in copier.copies.items():
            behind.setdefault(original, []).append(copy)
        nodes = [
            each
            for node in graph.nodes
            for each in (copier.renewed.get(node, node), *behind.get(node, ()))
        ]
        graph = replace(graph, nodes=nodes)
    return Copied(graph, own, copier.renewed, copier.copies)


class _Copier:
    def __init__(self, graph: Graph, taken: Container[Node]) -> None:
        self._graph = graph
        self._taken = taken
        self._readers_served: Counter[str] = Counter()
        self._names: set[str] = set()
        self._numbers: dict[str, count[int]] = {}
        self.renewed: dict[Node, Node] = {}
        self.copies: dict[Node, Node] = {}

    def separate(self, members: Sequence[Node]) -> list[Node]:
        """Return the group's own nodes. The last group that needs an original gets that."""
        shared = self._find_shared(members)
        if not shared:
            return list(members)
        from armnn.compile.formats.renaming import rename  # only now is onnx needed

        values: dict[str, TensorInfo] = {}
        own = []
        for node in members:
            if node in shared:
                for tensor in filter(None, node.outputs):
                    values[tensor.name] = replace(tensor, name=self._name_copy(tensor.name))
                own.append(rename(node, self._name_copy(node.name), values))
                self.copies[own[-1]] = node
            elif any(tensor.name in values for tensor in node.reads):
                own.append(rename(node, node.name, values))
                self.renewed[node] = own[-1]
            else:
                own.append(node)
        return own

    def _find_shared(self, members: Sequence[Node]) -> set[Node]:
        graph, copyable, shared = self._graph, find_copyable(self._graph, members), set()
        for node in reversed(members):
            if node in copyable:
                (name,) = (tensor.name for tensor in node.outputs if tensor)
                has_others = self._readers_served[name] < len(graph.consumers[name])
                if has_others or name in graph.output_names or node in self._taken:
                    shared.add(node)
                    continue  # the original stays, and still reads its inputs
            self._readers_served.update(tensor.name for tensor in node.reads)
        return shared

    def _name_copy(self, name: str) -> str:
        if not self._names:
            for node in with_inner_nodes(self._graph.nodes):
                self._names.update([node.name], (t.name for t in (*node.reads, *node.outputs) if t))
            self._names.update(self._graph.constants, (t.name for t in self._graph.inputs))
        numbers = self._numbers.setdefault(name, count(1))
        return next(new for n in numbers if (new := f"{name}.copy{n}") not in self._names)
