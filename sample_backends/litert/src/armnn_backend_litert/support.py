"""Claims the layers of each original operator together."""

from collections.abc import Iterable

import armnn

from . import MODEL_FORMAT
from .origins import Origin


class LiteRtLayerSupport:
    def is_layer_supported(self, layer: armnn.Layer) -> armnn.Support:
        source = layer.source
        if source is None or source.format != MODEL_FORMAT:
            return armnn.Support.no("it runs only layers that come from a .tflite file")
        whole = f"it runs the file's {source.operator or 'change of form'} only as a whole"
        if not source.details:
            return armnn.Support.no(whole)
        origin, members = Origin.decode(source.details), _members(layer, source.details)
        if not _is_complete(origin, members):
            return armnn.Support.no(whole)
        if not origin.operators and any(each.constant(0) is not None for each in members):
            return armnn.Support.no("it does not change the form of a constant")
        if source.operator == "SVDF" and _has_8_bit_state(members, origin):
            return armnn.Support.no("LiteRT would read the 8-bit state of this SVDF as 16 bits")
        return armnn.Support.yes(together=members) if len(members) > 1 else armnn.Support.yes()


def _members(layer: armnn.Layer, details: str) -> list[armnn.Layer]:
    """Return the layers that were made from the same operator as this one."""
    found, waiting = {layer: None}, [layer]
    while waiting:
        member = waiting.pop()
        for other in (*member.producers, *member.consumers):
            if other and other not in found and other.source and other.source.details == details:
                found[other] = None
                waiting.append(other)
    return list(found)


def _is_complete(origin: Origin, members: list[armnn.Layer]) -> bool:
    """Tell whether these layers take what the operator takes, and only its results leave them."""
    results, inside = {name for name, _ in origin.outputs}, set(members)
    made = {tensor.name for member in members for tensor in member.outputs if tensor}
    readers = {reader for member in members for reader in member.consumers} - inside
    leaving = made & _names_read_by(readers)
    for member in members:
        for place, tensor in enumerate(member.outputs):
            if tensor and (member.is_model_output(place) or not member.consumers):
                leaving.add(tensor.name)
    constants = {name for member in members for name in member.to_subgraph().constants}
    arguments = {name for name, _ in origin.inputs}
    entering = _names_read_by(members) - made
    return leaving <= results and entering - constants == arguments - constants


def _names_read_by(layers: Iterable[armnn.Layer]) -> set[str]:
    return {tensor.name for each in layers for tensor in (*each.inputs, *each.captured) if tensor}


def _has_8_bit_state(members: list[armnn.Layer], origin: Origin) -> bool:
    state = origin.outputs[-1][0]
    made = (tensor for member in members for tensor in member.outputs if tensor)
    return any(each.name == state and each.dtype == "int8" for each in made)
