"""Groups a backend's reasons to decline layers by their cause."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping

_ANY_NAME = "'...'"


def group_reasons(
    reasons: Mapping[int, str], names_in: Callable[[int], Collection[str]]
) -> dict[str, list[int]]:
    """Return the layers by reason. Reasons that differ only in a layer's own names are one."""
    causes: dict[str, str] = {}
    layers_by_cause = defaultdict(list)
    for layer, reason in reasons.items():
        if reason not in causes:
            causes[reason] = _without_names(reason, names_in(layer))
        layers_by_cause[causes[reason]].append(layer)
    groups = {}
    for cause, layers in layers_by_cause.items():
        first, *others = {reasons[layer] for layer in layers}
        groups[cause if others else first] = layers
    return groups


def _without_names(reason: str, names: Collection[str]) -> str:
    quoted = [form for name in names for form in (repr(name), f"'{name}'", f'"{name}"')]
    # A bare name may be a word or a number of the sentence, so it is the second choice.
    bare = [name for name in names if name and not name.isdecimal()]
    for spellings in (quoted, bare):
        if found := sorted((s for s in spellings if s in reason), key=len, reverse=True):
            return re.sub(rf"(?<!\w)({'|'.join(map(re.escape, found))})(?!\w)", _ANY_NAME, reason)
    return reason
