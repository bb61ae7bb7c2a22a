"""Reads the files of `--input`, and matches their arrays to a model's inputs."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from armnn.errors import InvalidArgumentError
from armnn.ir.array_files import read_arrays
from armnn.ir.graph import Array


class InputFile(NamedTuple):
    entry: str  # as it was typed
    name: str | None
    path: Path
    arrays: dict[str, Array]


def read_input_file(entry: str) -> InputFile:
    """Read `[NAME=]FILE`. A path may hold "=" too."""
    name, separator, file = entry.partition("=")
    if separator and not Path(entry).exists():
        return InputFile(entry, name, Path(file), read_arrays(Path(file)))
    return InputFile(entry, None, Path(entry), read_arrays(Path(entry)))


def match_inputs(files: Iterable[InputFile], names: Sequence[str]) -> dict[str, Array]:
    """Return the files' arrays, for a model whose inputs have these names."""
    inputs: dict[str, Array] = {}
    for file in files:
        for name, array in _name_arrays(file, names).items():
            if name not in names:
                raise InvalidArgumentError(
                    f"{file.entry!r} gives {name!r}, and the model's inputs are {list(names)}."
                )
            if name in inputs:
                raise InvalidArgumentError(f"The input {name!r} is given twice.")
            inputs[name] = array
    return inputs


def split_into_samples(files: Iterable[InputFile], names: Sequence[str]) -> list[list[InputFile]]:
    """Begin another sample with each file that gives an input again."""
    samples: list[list[InputFile]] = [[]]
    for file in files:
        if match_inputs(samples[-1], names).keys() & _name_arrays(file, names).keys():
            samples.append([])
        samples[-1].append(file)
    return samples


def _name_arrays(file: InputFile, names: Sequence[str]) -> dict[str, Array]:
    _, name, path, arrays = file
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
