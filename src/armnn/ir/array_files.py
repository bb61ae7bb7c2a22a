"""Arrays in NumPy's .npy and .npz files. Nothing is ever pickled or unpickled."""

import re
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from armnn.errors import InvalidArgumentError, describe
from armnn.ir.graph import Array

_SIGNATURES = (np.lib.format.MAGIC_PREFIX, b"PK")
# A name becomes a path in the archive, which must not lead out of the folder it is unpacked in.
_CODE = "(25|2E|2F|5C)"
_TO_ESCAPE = re.compile(rf"^[/\\]|\.(?=\.|\Z)|%(?={_CODE})")


def read_arrays(path: Path) -> dict[str, Array]:
    """Return the arrays by name. That of a .npy file is called as the file is."""
    with path.open("rb") as file:
        # NumPy takes any other file for a pickle, and advises to trust it.
        if not file.peek().startswith(_SIGNATURES):
            raise InvalidArgumentError(
                f"{str(path)!r} is no .npy or .npz file. Write it with numpy.save or numpy.savez."
            )
        try:
            loaded = np.load(file, allow_pickle=False)
            if isinstance(loaded, np.ndarray):
                return {path.stem: loaded}
            arrays = {_unescape(key): loaded[key] for key in loaded}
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


def stored_name(name: str) -> str:
    """Return the array's name in a .npz file: no `..` and no leading slash, escaped as in a URL."""
    return _TO_ESCAPE.sub(lambda found: f"%{ord(found[0]):02X}", name)


def _unescape(key: str) -> str:
    name = re.sub(f"%{_CODE}", lambda found: chr(int(found[1], 16)), key)
    return name if stored_name(name) == key else key  # or it is not our escape


def write_arrays(path: Path, arrays: Mapping[str, Array]) -> None:
    """Write a .npz file. `numpy.savez` would take an array called "file" for its own argument."""
    with zipfile.ZipFile(path, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{stored_name(name)}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)
