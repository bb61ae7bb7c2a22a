"""Layers that a backend claimed together, as the units that the optimizer orders and splits."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from armnn.compile.optimizer.scheduling import Unit, find_cyclic, in_running_order
from armnn.ir.graph import Graph, Node, TensorInfo
from armnn.ir.plan import Step


class Group:
    """Some nodes in running order, seen from outside."""

    __slots__ = ("has_kernel", "nodes", "outputs", "reads")

    def __init__(self, nodes: Sequence[Node], has_kernel: bool = False) -> None:
        self.nodes = nodes
        self.has_kernel = has_kernel  # a pattern's kernel runs the group, so nothing is compiled
        self.outputs: list[TensorInfo] = [t for node in nodes for t in node.outputs if t]
        made = {tensor.name for tensor in self.outputs}
        self.reads = [t for node in nodes for t in node.reads if t.name not in made]


def as_units(nodes: Iterable[Node], groups: Mapping[Node, Group]) -> list[Node | Group]:
    """Return the nodes, with each group once in the place of its members."""
    return list(dict.fromkeys([groups.get(node, node) for node in nodes]))


def members_of(unit: Node | Group) -> Sequence[Node]:
    return unit.nodes if isinstance(unit, Group) else (unit,)


def nodes_of(units: Iterable[Node | Group], graph: Graph) -> list[Node]:
    """Return the units' nodes in running order."""
    nodes = [node for unit in units for node in members_of(unit)]
    return sorted(nodes, key=graph.positions.__getitem__)


def find_impossible(graph: Graph, groups: Sequence[Group], others: Iterable[Unit]) -> set[Group]:
    """Return the groups that cannot run as one, since they wait for a result of their own.

    `others` is the rest of the graph. It is read only if some group can be on a cycle at all.
    """
    suspects = {group for group in groups if not _has_one_exit(graph, group)}
    return suspects.intersection(find_cyclic([*groups, *others])) if suspects else set()


def _has_one_exit(graph: Graph, group: Group) -> bool:
    """Tell whether all members lead to the last, and only there."""
    members = set(group.nodes)
    for node in group.nodes[:-1]:
        readers = [graph.consumers.get(tensor.name, ()) for tensor in node.outputs if tensor]
        if not any(readers) or not all(reader in members for each in readers for reader in each):
            return False
    return True


def groups_of_steps(
    graph: Graph, steps: Sequence[Step], others: Sequence[Step]
) -> dict[Node, Group]:
    """Return groups that keep the layers of each step together, when they are compiled again."""
    uses = Counter(node for step in steps for node in step.origins)  # a rewrite may have split one
    groups = [
        Group(nodes_of(step.origins, graph))
        for step in steps
        if len(step.origins) > 1 and all(uses[node] == 1 for node in step.origins)
    ]
    grouped = {node for group in groups for node in group.nodes}
    impossible = find_impossible(graph, groups, [*others, *(n for n in uses if n not in grouped)])
    return {node: group for group in groups if group not in impossible for node in group.nodes}


def indivisible_units(
    nodes: Sequence[Node], origins: Mapping[Node, Sequence[Node]], groups: Mapping[Node, Group]
) -> Sequence[Node | Group]:
    """Split a subgraph as finely as its groups allow, into units in running order.

    `origins` has the nodes that each node of a rewrite stands for. It ties their groups together.
    """
    leaders: dict[Node | Group, Node | Group] = {}

    def leader_of(unit: Node | Group) -> Node | Group:
        while unit in leaders:
            leaders[unit] = leaders.get(leaders[unit], leaders[unit])  # shortens the next search
            unit = leaders[unit]
        return unit

    for node in nodes:
        for origin in origins.get(node, (node,)):
            if origin in groups and (tied := leader_of(groups[origin])) is not leader_of(node):
                leaders[leader_of(node)] = tied
    if not leaders:
        return nodes
    pieces: dict[Node | Group, list[Node]] = {}
    for node in nodes:
        pieces.setdefault(leader_of(node), []).append(node)
    ordered = in_running_order([Group(piece) for piece in pieces.values()])
    return ordered if len(ordered) == len(pieces) else [Group(nodes)]
