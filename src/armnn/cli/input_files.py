"""Matches the files of `--input` to a model's inputs."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from armnn.array_files import read_arrays
from armnn.errors import InvalidArgumentError
from armnn.graph import Array


def split_input(entry: str) -> tuple[str | None, Path]:
    """Return the name and the path in `[NAME=]FILE`. A path may hold "=" too."""
    name, separator, file = entry.partition("=")
    if separator and not Path(entry).exists():
        return name, Path(file)
    return None, Path(entry)


def read_inputs(entries: Iterable[str], names: Sequence[str]) -> dict[str, Array]:
    """Return the arrays that `--input` names, for a model whose inputs have these names."""
    inputs: dict[str, Array] = {}
    for entry in entries:
        for name, array in _read_entry(*split_input(entry), names).items():
            if name not in names:
                raise InvalidArgumentError(
                    f"{entry!r} gives {name!r}, and the model's inputs are {list(names)}."
                )
            if name in inputs:
                raise InvalidArgumentError(f"The input {name!r} is given twice.")
            inputs[name] = array
    return inputs


def _read_entry(name: str | None, path: Path, names: Sequence[str]) -> dict[str, Array]:
    arrays = read_arrays(path)
    if name in arrays:
        return {name: arrays[name]}
    if len(arrays) != 1:
        if name is not None:
            raise InvalidArgumentError(f"{str(path)!r} holds {list(arrays)}, and no {name!r}.")
        return arrays
    ((stored_name, array),) = arrays.items()
    if name is None and stored_name not in names and len(names) != 1:
        raise InvalidArgumentError(
            f"Say which of the inputs {list(names)} is in {str(path)!r}: --input NAME=FILE."
        )
    return {name or (stored_name if stored_name in names else names[0]): array}
