"""`armnn compare`: which layer or group of layers makes a model come out wrong."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from armnn.tools.cli.model_options import ModelRequest, model_options
from armnn.tools.cli.session_flags import session_flags
from armnn.tools.cli.terminal import printable

if TYPE_CHECKING:
    from armnn.tools.cli.comparison import ModelComparison

_LATER_ONES_SHOWN = 5


@click.command()
@model_options
@session_flags("outputs", "trust", "workers")
@click.option("--rtol", type=float, help="The relative tolerance, in place of each operator's own.")
@click.option("--atol", type=float, help="The absolute tolerance, in place of each operator's own.")
def command(request: ModelRequest, rtol: float | None, atol: float | None) -> None:
    """Run MODEL beside CpuRef, and name the first layer or group that is wrong.

    Each step is compared on the inputs that it really got. The exit status is 1 if one is wrong.
    """
    from armnn.reference.comparison.tolerance import stated_tolerance
    from armnn.tools.cli.comparison import compare_model

    tolerance = stated_tolerance(rtol, atol)
    inputs = request.make_inputs(request.load_model())
    found = compare_model(request, inputs, tolerance)
    for line in _lines(found, inputs.advice):
        click.echo(printable(line))
    sys.exit(1 if found.steps.wrong or found.steps.error else 0)


def _lines(found: ModelComparison, advice: str | None) -> Iterator[str]:
    steps = found.steps
    if steps.wrong:
        first, *later = steps.wrong
        yield from (
            f"The first that is wrong: {first.place} on {first.backend}.",
            f"  {first.text}",
        )
        if later:
            yield f"After it, {len(later):,} more:"
            yield from (f"  {finding}" for finding in later[:_LATER_ONES_SHOWN])
            yield from ["  ..."] * (len(later) > _LATER_ONES_SHOWN)
        yield ""
    for finding in steps.drifting[:_LATER_ONES_SHOWN]:
        yield f"Drift, and no fault: {finding}. Rounding alone moves CpuRef's own result as far."
    yield from (f"Not compared: {finding}" for finding in steps.unchecked[:_LATER_ONES_SHOWN])
    if steps.error:
        yield f"The run ended early: {steps.error}"
        yield from filter(None, [advice])
    for name, verdict in found.outputs.items():
        yield f"Against CpuRef alone, the output {name!r} {verdict}."
    unchecked = f", {len(steps.unchecked):,} not compared" * bool(steps.unchecked)
    yield (
        f"Layers and compiled subgraphs: {steps.compared:,} compared, "
        f"{len(steps.wrong):,} wrong{unchecked}."
    )
