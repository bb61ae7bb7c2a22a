"""`armnn run`: one run of a model, from files to a file."""

from __future__ import annotations

import os
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

import click

from armnn.errors import InvalidArgumentError
from armnn.tools.cli.model_options import ModelRequest, model_options
from armnn.tools.cli.output_files import FILE_TO_WRITE, check_writable, replacing
from armnn.tools.cli.session_flags import session_flags
from armnn.tools.cli.terminal import print_table, printable

if TYPE_CHECKING:
    from armnn.ir.graph import Array

_VALUES_SHOWN = 6


@click.command()
@model_options
@session_flags("outputs", "trust", "cache", "fallback", "workers", "verify", "strict")
@click.option("--timeout", type=float, metavar="SECONDS", help="Stop a run that takes longer.")
@click.option("-o", "--output", type=FILE_TO_WRITE, help="Write the outputs to this .npz file.")
@click.option(
    "--trace", type=FILE_TO_WRITE, help="Write the run's timings to this Chrome trace (JSON)."
)
def command(
    request: ModelRequest, timeout: float | None, output: Path | None, trace: Path | None
) -> None:
    """Run MODEL, a model file or a saved network, once.

    The inputs come from .npy or .npz files, or are made up from a seed. A summary of the outputs
    is printed.
    """
    from armnn.ir.array_files import as_plain_arrays, stored_name, write_arrays
    from armnn.ir.graph import format_shape

    if output and trace and os.path.realpath(output) == os.path.realpath(trace):
        raise InvalidArgumentError(f"--output and --trace both name {str(output)!r}.")
    targets = [target for target in (output, trace) if target]
    for target in targets:
        check_writable(target, request.files_read())
    with request.open_session(profile=trace is not None) as session:
        inputs = request.make_inputs(session)
        with inputs.advising_on_errors():
            results = session.run(inputs, timeout=timeout)
    outputs = as_plain_arrays(results)
    with ExitStack() as stack:
        drafts = {target: stack.enter_context(replacing(target)) for target in targets}
        if output:
            write_arrays(drafts[output], outputs)
        if trace and session.profile:
            session.profile.save_chrome_trace(drafts[trace])

    print_table(
        ["Tensor", "Name", "Type", "Shape", "Values"],
        [
            (role, name, array.dtype, format_shape(array.shape), _summarize(array))
            for role, arrays in (("input", as_plain_arrays(inputs)), ("output", outputs))
            for name, array in arrays.items()
        ],
    )
    if inputs.made_up:
        click.echo(printable(f"The inputs {inputs.made_up} were made up. --input takes real ones."))
    for tensor in (*session.inputs.values(), *session.outputs.values()):
        if tensor.scale is not None:
            meaning = f"the scale {tensor.scale:.6g} and the zero point {tensor.zero_point}"
            click.echo(printable(f"{tensor.name!r} has {meaning}."))
    layers = Counter(placed.backend for placed in session.placement)
    shares = ", ".join(f"{count:,} on {backend}" for backend, count in layers.most_common())
    click.echo(f"\nLayers: {printable(shares) or 'none'}.")
    for target in drafts:
        click.echo(f"Wrote {printable(target)}.")
    for name in outputs if output else ():
        if stored_name(name) != name:
            click.echo(printable(f"The output {name!r} is stored as {stored_name(name)!r}."))


def _summarize(array: Array) -> str:
    """Return all values of a small array, and the range of a large one."""
    import numpy as np

    if array.size > _VALUES_SHOWN and array.dtype.kind in "iufb":
        numbers = array[~np.isnan(array)]
        spread = [f"{_value(numbers.min())} to {_value(numbers.max())}"] if numbers.size else []
        not_numbers = [f"{array.size - numbers.size:,} NaN"] if numbers.size < array.size else []
        return ", ".join(spread + not_numbers)
    shown = ", ".join(_value(value) for value in array.flat[:_VALUES_SHOWN])
    return f"{shown}, ..." if array.size > _VALUES_SHOWN else shown


def _value(scalar: Array) -> str:
    value = scalar.item()
    return f"{value:.6g}" if isinstance(value, float | complex) else repr(value)
