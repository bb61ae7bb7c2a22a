"""Arrays in NumPy's .npy and .npz files. Nothing is ever pickled or unpickled."""

import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from armnn.errors import InvalidArgumentError, describe
from armnn.graph import Array

_SIGNATURES = (np.lib.format.MAGIC_PREFIX, b"PK")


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
    arrays = _read_file(path)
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


def _read_file(path: Path) -> dict[str, Array]:
    """Return the arrays by name. That of a .npy file is called as the file is."""
    with path.open("rb") as file:
        # NumPy takes any other file for a pickle, and advises to trust it.
        if not file.peek().startswith(_SIGNATURES):
            raise InvalidArgumentError(
                f"{str(path)!r} is no .npy or .npz file. Write it with numpy.save or numpy.savez."
            )
        try:
            loaded = np.load(file, allow_pickle=False)
            arrays = {path.stem: loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
        except Exception as error:  # a damaged header or archive raises many kinds
            raise InvalidArgumentError(
                f"{str(path)!r} is damaged or holds Python objects ({describe(error)})."
            ) from error
    for name, array in arrays.items():
        if not isinstance(array, np.ndarray):
            raise InvalidArgumentError(f"{str(path)!r} holds {name!r}, which is no array.")
    return arrays


def as_plain_arrays(outputs: Mapping[str, Any]) -> dict[str, Array]:
    """Return the outputs as arrays that NumPy can store. A sequence gives NAME/0, NAME/1..."""
    arrays: dict[str, Array] = {}
    for output_name, output in outputs.items():
        for name, array in _flatten(output_name.replace("\0", r"\x00"), output):
            if name in arrays:
                raise InvalidArgumentError(f"Two outputs of the model would be called {name!r}.")
            arrays[name] = array
    return arrays


def _flatten(name: str, value: Any) -> Iterator[tuple[str, Array]]:
    if isinstance(value, list | tuple | dict):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _flatten(f"{name}/{key}", item)
    elif value is not None:  # an optional without a value
        array = np.asarray(value)
        if array.dtype.hasobject:
            array = array.astype(str)
        elif array.dtype.type.__module__ != "numpy":  # bfloat16, int4 and their like
            array = array.astype(np.float32 if "float" in array.dtype.name else np.int8)
        yield name, array


def write_arrays(path: Path, arrays: Mapping[str, Array]) -> None:
    """Write a .npz file. `numpy.savez` would take an array called "file" for its own argument."""
    with zipfile.ZipFile(path, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)
