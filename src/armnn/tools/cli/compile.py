"""`armnn compile`: from a model to a saved network."""

from pathlib import Path

import click

from armnn.tools.cli.model_options import ModelRequest, model_options
from armnn.tools.cli.output_files import FILE_TO_WRITE, check_writable, replacing
from armnn.tools.cli.session_flags import session_flags
from armnn.tools.cli.terminal import format_size, print_table, printable


@click.command()
@model_options
@click.option("-o", "--output", type=FILE_TO_WRITE, help="Default: MODEL with the suffix .armnn.")
@session_flags("outputs", "trust", "workers", "strict")
def command(request: ModelRequest, output: Path | None) -> None:
    """Split and compile MODEL, and save the result as one file.

    A Session, and each command that takes a model, opens that file without compiling again.

    With --input or --seed, untrusted backends are checked against CpuRef on those inputs. The file
    records the result, so that a session need not repeat the check. An input that is given again
    begins another sample.
    """
    from armnn.ir.plan import Constraints
    from armnn.session.arguments import Arguments, Environment
    from armnn.session.optimized import checked_on, optimize_with, plan_of

    loaded = request.load_model()
    output = output or request.path.with_suffix(".armnn")
    arguments = dict(request.keywords)
    workers, strict = arguments.pop("workers", None), arguments.pop("strict", False)
    samples = request.make_samples() if request.input_files or request.seed is not None else []
    check_writable(output, request.files_read())
    environment, to_save = Environment.read(None, workers, strict), Constraints(needs_bytes=True)
    network = optimize_with(loaded, Arguments.read(**arguments), environment, to_save)
    if samples:
        network = checked_on(network, samples)
    with replacing(output) as draft:
        network.save(draft)
        size = draft.stat().st_size

    plan, rows = plan_of(network), []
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
