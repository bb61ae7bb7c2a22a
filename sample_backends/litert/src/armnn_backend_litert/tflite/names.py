"""Gives names that are unique, which those in a file need not be."""

from .variables import Interface

NEXT_STATE = ".next"  # follows a variable's name, for the output with its new value


class Names:
    """Hands out each name once."""

    def __init__(self) -> None:
        self._counts: dict[str, int] = {}

    def take(self, wish: str) -> str:
        name = wish
        while name in self._counts:
            self._counts[wish] += 1
            name = f"{wish}_{self._counts[wish]}"
        self._counts[name] = 1
        return name


def name_interface(
    interface: Interface, names: Names
) -> tuple[list[tuple[str, int]], list[tuple[str, int]]]:
    """Return the inputs and the outputs, the variables last, each with a name of its own."""
    inputs, outputs = (
        [(names.take(name or f"{kind}_{place}"), index) for place, (name, index) in enumerate(side)]
        for kind, side in (("input", interface.inputs), ("output", interface.outputs))
    )
    for variable in interface.variables:
        inputs.append((names.take(variable.name), variable.before))
        outputs.append((names.take(inputs[-1][0] + NEXT_STATE), variable.after))
    return inputs, outputs
