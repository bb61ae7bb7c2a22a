"""What a `Session` alone cannot do with a .tflite model: its signatures, and its first state."""

import os
from pathlib import Path
from typing import TypeAlias

import armnn

from .tflite.editing import select_signature
from .tflite.names import Names, name_interface
from .tflite.reading import Array, Model, read_model, text
from .tflite.variables import expose_variables, initial_value
from .tflite.writing import write_model

__all__ = ["initial_state", "signatures", "with_signature"]

Source: TypeAlias = str | os.PathLike[str] | bytes


def signatures(source: Source) -> list[str]:
    """Return the keys of the model's signatures."""
    return [text(each.signatureKey) for each in _read(source).signatureDefs or ()]


def with_signature(source: Source, key: str) -> bytes:
    """Return a model that runs this signature, with its names for the inputs and the outputs."""
    model = _read(source)
    known = {text(each.signatureKey): each for each in model.signatureDefs or ()}
    if key not in known:
        raise armnn.InvalidArgumentError(
            f"The model has no signature {key!r}. Its signatures are: {', '.join(known) or 'none'}."
        )
    select_signature(model, known[key])
    return write_model(model)


def initial_state(source: Source) -> dict[str, Array]:
    """Return the value that each variable has before the first run, by the name of its input."""
    model = _read(source)
    interface = expose_variables(model)
    inputs, _ = name_interface(interface, Names())
    named = zip(inputs[len(interface.inputs) :], interface.variables, strict=True)
    return {name: initial_value(model, variable) for (name, _), variable in named}


def input_names(source: Source) -> list[str]:
    """Return the names that a `Session` has for the inputs, with the variables last."""
    inputs, _ = name_interface(expose_variables(_read(source)), Names())
    return [name for name, _ in inputs]


def _read(source: Source) -> Model:
    try:
        return read_model(source if isinstance(source, bytes) else Path(source).read_bytes())
    except armnn.ModelError as error:
        label = "The model" if isinstance(source, bytes) else repr(os.fspath(source))
        raise armnn.ModelError(f"{label} {error}.") from error
