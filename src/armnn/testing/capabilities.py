"""What a backend was seen to take: operators, quantized groups and patterns, with their types."""

from collections.abc import Collection, Iterator

from armnn.backend.patterns import declaration_of, declared_patterns
from armnn.backend.quantized import QuantizedGroup, quantized_group
from armnn.ir.graph import Graph, Layer, Node, TensorInfo
from armnn.ir.graph.views import layer_of
from armnn.ir.plan import Plan
from armnn.testing.generation import RECIPES
from armnn.testing.outcomes import Capability


def group_label(op: str) -> str:
    return f"{op} (quantized)"


def layers_on(backend_id: str, plan: Plan) -> list[tuple[Graph, Node]]:
    """Return the layers that the backend runs, each with the graph or the body that it is in."""
    # A body's layer may have the name of one outside, so the path into the body counts too.
    placed = {(p.within, p.layer) for p in plan.placement if p.backend == backend_id}

    def search(graph: Graph, within: tuple[tuple[str, str], ...]) -> Iterator[tuple[Graph, Node]]:
        for node in graph.nodes:
            if (within, node.name) in placed:
                yield graph, node
            for name, body in node.bodies.items():
                yield from search(body, (*within, (node.name, name)))

    return list(search(plan.graph, ()))


def find_capabilities(backend_id: str, plan: Plan) -> Iterator[Capability]:
    """Describe the backend's layers. One in a group or a pattern does not count alone."""
    layers = [layer_of(graph, node) for graph, node in layers_on(backend_id, plan)]
    alone, own = dict.fromkeys(layers), set(layers)
    patterns = declared_patterns(backend_id)

    def take(members: Collection[Layer]) -> bool:
        is_whole = own.issuperset(members)
        for member in members if is_whole else ():
            alone.pop(member, None)
        return is_whole

    for layer in layers:
        if (group := quantized_group(layer)) and take(group.layers):
            yield _describe_group(group)
        for pattern in patterns:
            if (match := pattern.match(layer)) and take(match.layers):
                yield Capability(
                    declaration_of(pattern).text,
                    _type_name(next(iter(match.inputs.values()), None)),
                )
    for layer in alone:
        index = RECIPES[layer.op].typed_input if layer.op in RECIPES and not layer.domain else 0
        yield Capability(layer.op, _type_name((*layer.inputs[index:], *layer.outputs)[0]))


def _describe_group(group: QuantizedGroup) -> Capability:
    first, *others = filter(None, group.inputs)
    weights = [each for each in others[:1] if each.values is not None]
    features = {
        "a bias": any(each.values is not None for each in others[1:]),
        "weights per channel": any(each.axis is not None for each in weights),
        "weights with a zero point": any(each.zero_point.any() for each in weights),
        f"fused {group.activation and group.activation.op}": group.activation is not None,
    }
    seen = tuple(name for name, is_seen in features.items() if is_seen)
    return Capability(group_label(group.layer.op), _type_name(first.tensor), seen)


def _type_name(tensor: TensorInfo | None) -> str:
    if tensor is None or tensor.kind != "tensor" or tensor.dtype is None:
        return "other"
    return "string" if tensor.dtype.hasobject else tensor.dtype.name
