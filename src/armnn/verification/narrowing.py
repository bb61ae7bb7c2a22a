"""Narrows a compiled part down to the fewest layers that are wrong.

A fusion's fault vanishes when its layers are compiled apart, or when a value between them becomes
an output. So stretches of layers are compiled as they stand, with only the outputs that the rest
of the model reads: first ever longer ones, until one is wrong, and then ever less of that one.
"""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from armnn.ir.graph import Graph, Node
from armnn.reference.comparison.tolerance import QUANTIZING
from armnn.verification.referee import Judgement, Referee, is_random, names_made_by
from armnn.verification.running import Values, cut_out

_MOST_TO_PRUNE = 64  # layers, which are left out one at a time
_AROUND_A_GROUP = ("DequantizeLinear", "QuantizeLinear")
_MOST_CULPRITS = 32  # in one stretch: after so many, the rest of it is blamed as a whole


class Culprit(NamedTuple):
    """Layers that are wrong together, and right without any one of them."""

    nodes: Sequence[Node]
    fault: str
    cure: Node | None = None  # with this one on `CpuRef`, all of them are right


def main_nodes(nodes: Sequence[Node]) -> list[Node]:
    """Return the layers without the quantization around them."""
    return [node for node in nodes if node.op not in _AROUND_A_GROUP] or [*nodes]


class Narrower:
    """Searches one part. Each stretch of it gets its inputs from `CpuRef`."""

    def __init__(self, part: Graph, inputs: Values, referee: Referee) -> None:
        self.unchecked: dict[Node, str] = {}
        self._part = part
        self._referee = referee
        self._values = dict(inputs)
        self._judgements: dict[tuple[frozenset[Node], Node | None], Judgement] = {}
        # These go with each layer that reads them, or its weights would become inputs.
        self._feeders: set[Node] = set()
        constants = set(part.constants)
        for node in part.nodes:
            is_constant = all(t.name in constants for t in node.reads) and not is_random(node, part)
            if is_constant:
                constants |= names_made_by([node])
            if is_constant or node.op == "DequantizeLinear":
                self._feeders.add(node)
        self._layers = [
            node
            for node in part.nodes
            if node not in self._feeders or names_made_by([node]) & part.output_names
            if not is_random(node, part)
        ]

    def search_sections(self) -> Iterator[Culprit]:
        """Search each stretch that ends in a quantizer, or at a random layer, on its own.

        No drift builds up inside one, so a fault shows that the whole part's drift would hide.
        """
        for section in self._sections():
            judgement = self._judge(self._with_feeders(section))
            self.unchecked.update(judgement.unchecked)
            if judgement.fault:
                yield from self.search(section)

    def search(self, layers: Sequence[Node] | None = None) -> Iterator[Culprit]:
        """Yield the culprits in running order."""
        layers = self._layers if layers is None else layers
        for _ in range(_MOST_CULPRITS):
            if (end := self._first_wrong_end(layers)) is None:
                return
            yield self._shrink(layers[:end])
            layers = layers[end:]
        if layers and (fault := self._judge(nodes := self._with_feeders(layers)).fault):
            yield Culprit(nodes, fault)

    @property
    def has_sections(self) -> bool:
        part = self._part
        return any(node.op in QUANTIZING or is_random(node, part) for node in part.nodes)

    def _sections(self) -> Iterator[list[Node]]:
        part, left = self._part, set(self._layers)
        for end in part.nodes:
            if (end.op in QUANTIZING and end in left) or is_random(end, part):
                found, waiting = [], [end]
                while waiting:
                    node = waiting.pop()
                    if node in left:
                        left.remove(node)
                        found.append(node)
                    elif node is not end or end in found:
                        continue
                    waiting += self._producers(node)
                if found:
                    yield self._in_order(found)
        if left:
            yield self._in_order(left)

    def _first_wrong_end(self, layers: Sequence[Node]) -> int | None:
        right, end = 0, min(8, len(layers))
        while end > right and not self._is_wrong(layers[:end]):
            right, end = end, min(4 * end, len(layers))
        if end == right:
            return None
        return bisect_left(range(end), True, right + 1, key=lambda n: self._is_wrong(layers[:n]))

    def _shrink(self, layers: Sequence[Node]) -> Culprit:
        kept = 1
        while kept < len(layers) and not self._is_wrong(layers[-kept:]):
            kept *= 2
        nodes = self._with_feeders(layers[-kept:])
        is_minimal = len(nodes) <= _MOST_TO_PRUNE
        if not is_minimal:  # its layers may lie far apart in the order, with others between
            needed = self._part.needed_for(names_made_by(nodes[-1:]))
            fewer = self._in_order(set(nodes).intersection(needed))
            nodes = fewer if self._judge(fewer).fault else nodes
            is_minimal = len(nodes) <= _MOST_TO_PRUNE
        for node in nodes if is_minimal else ():
            fewer = [other for other in nodes if other is not node]
            if fewer and self._judge(fewer).fault:
                nodes = fewer
        # Splitting a fusion fixes it. Where one layer magnifies another's error, that one must go.
        movable = reversed(main_nodes(nodes)) if is_minimal and len(nodes) > 1 else ()
        cure = next((node for node in movable if not self._judge(nodes, node).fault), None)
        return Culprit(nodes, str(self._judge(nodes).fault), cure)

    def _is_wrong(self, layers: Sequence[Node]) -> bool:
        return self._judge(self._with_feeders(layers)).fault is not None

    def _judge(self, nodes: Sequence[Node], moved: Node | None = None) -> Judgement:
        key, part = (frozenset(nodes), moved), self._part
        if key not in self._judgements:
            fed = {t.name for node in nodes for t in node.reads} - part.output_names
            fed &= names_made_by(self._feeders.intersection(nodes))
            outputs = [tensor for tensor in part.outputs_of(nodes) if tensor.name not in fed]
            stretch = cut_out(part, nodes, outputs)
            self._compute([tensor.name for tensor in stretch.inputs])
            self._judgements[key] = self._referee.judge_apart(stretch, self._values, moved)
        return self._judgements[key]

    def _compute(self, names: Iterable[str]) -> None:
        """Have `CpuRef` go on from the values that are known to these."""
        part, nodes = self._part, set[Node]()
        waiting = [name for name in names if name not in self._values]
        while waiting:
            if (node := part.producers[waiting.pop()]) not in nodes:
                nodes.add(node)
                unknown = (t.name for t in node.reads if t.name not in self._values)
                waiting += [name for name in unknown if name in part.producers]
        if ordered := self._in_order(nodes):
            # All that leaves them is kept, so that no random layer is ever run twice.
            wanted = {t for node in ordered for t in node.outputs if t and t.name in names}
            graph = cut_out(part, ordered, [*wanted.union(part.outputs_of(ordered))])
            self._values = self._referee.compute(graph, self._values) | self._values

    def _with_feeders(self, layers: Sequence[Node]) -> list[Node]:
        found, waiting = set(layers), list(layers)
        while waiting:
            feeders = self._feeders.intersection(self._producers(waiting.pop())) - found
            found |= feeders
            waiting += feeders
        return self._in_order(found)

    def _producers(self, node: Node) -> list[Node]:
        producers = self._part.producers
        return [producers[tensor.name] for tensor in node.reads if tensor.name in producers]

    def _in_order(self, nodes: Iterable[Node]) -> list[Node]:
        return sorted(nodes, key=self._part.positions.__getitem__)
