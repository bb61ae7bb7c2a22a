"""`armnn compile`: from a model to a saved network."""

from pathlib import Path
from typing import Any

import click

from armnn.tools.cli.model_options import ModelRequest, model_argument
from armnn.tools.cli.output_files import FILE_TO_WRITE, replacing
from armnn.tools.cli.session_flags import session_flags
from armnn.tools.cli.terminal import format_size, print_table, printable


@click.command()
@model_argument
@click.option("-o", "--output", type=FILE_TO_WRITE, help="Default: MODEL with the suffix .armnn.")
@session_flags("backends", "options", "dims", "outputs", "trust", "workers", "strict")
def command(model: Path, output: Path | None, keywords: dict[str, Any]) -> None:
    """Split and compile MODEL, and save the result as one file.

    A Session, and each command that takes a model, opens that file without compiling again.
    """
    from armnn.session.arguments import Arguments
    from armnn.session.network import optimize_with

    request = ModelRequest(model, keywords)
    loaded = request.load_model()
    output = output or model.with_suffix(".armnn")
    arguments = dict(request.keywords)
    strict, workers = arguments.pop("strict", False), arguments.pop("workers", None)
    with replacing(output, request.files_read()) as draft:
        network = optimize_with(
            loaded, Arguments.read(**arguments), None, strict, wants_bytes=True, workers=workers
        )
        network.save(draft)
        size = draft.stat().st_size

    plan, rows = network._plan, []
    for backend_id in plan.busy_backends:
        steps = [step for _, step in plan.schedule.walk() if step.backend == backend_id]
        parts = [step.compiled for step in steps if step.compiled is not None]
        if parts:
            form = f"compiled parts: {len(parts):,}, {format_size(sum(p.nbytes for p in parts))}"
        elif any(step.kind == "live" for step in steps):
            form = "layers, compiled again at each load"
        else:
            form = "layers"
        layers = sum(placed.backend == backend_id for placed in network.placement)
        rows.append((backend_id, f"{layers:,}", form, plan.targets[backend_id]))
    print_table(["Backend", "Layers", "Saved as", "Target"], rows)
    click.echo(f"\nWrote {printable(output)} ({format_size(size)}).")
