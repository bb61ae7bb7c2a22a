"""`armnn demo`: an edge filter on a drawn picture, spread over the installed backends."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from armnn.errors import BackendUnavailableError
from armnn.plugins.registry import CPU_REF
from armnn.tools.cli.terminal import print_table, printable

if TYPE_CHECKING:
    from armnn.compile.formats import Model
    from armnn.ir.graph import Array
    from armnn.plugins.loader import LoadReport


@click.command()
def command() -> None:
    """Run a small built-in model on the installed backends.

    The model finds the edges in a drawn picture. The output shows which backend ran each layer.
    """
    from armnn.compile.formats import load_model
    from armnn.plugins.loader import load_dynamic_backends
    from armnn.session import Session
    from armnn.tools.cli.edge_filter import build_edge_filter, draw_picture

    report = load_dynamic_backends()
    model, picture = load_model(build_edge_filter()), draw_picture()
    claims, failures = _ask_backends(model, report.loaded)
    _print_backends(report, failures)

    with Session(model, [CPU_REF, *claims], hints=_one_layer_each(claims)) as session:
        edges = session.run({"picture": picture})["edges"]
    with Session(model, [CPU_REF]) as reference:
        expected = reference.run({"picture": picture})["edges"]

    click.echo("\nA Sobel filter finds the edges in a picture:\n")
    for before, after in zip(_as_text(picture), _as_text(edges), strict=True):
        click.echo(f"{before}  |  {after}".rstrip())
    click.echo()
    print_table(
        ["Layer", "Operator", "Ran on"],
        [(placed.layer, placed.op, placed.backend) for placed in session.placement],
    )
    if wrong := int((edges != expected).sum()):
        raise click.ClickException(
            f"{wrong} pixels differ from {CPU_REF}'s. `armnn check ID` tests a backend."
        )
    if any(placed.backend != CPU_REF for placed in session.placement):
        click.echo(f"\nThe result is the same as on {CPU_REF} alone.")
    elif not report.loaded:
        click.echo("\nInstall a backend with pip, and it gets a share of these layers.")


def _ask_backends(
    model: Model, backend_ids: tuple[str, ...]
) -> tuple[dict[str, list[str]], dict[str, str]]:
    """Return the layers that each usable backend would run, and why the others are unusable."""
    from armnn.session import optimize

    claims, failures = {}, {}
    for backend_id in backend_ids:
        try:
            placement = optimize(model, [backend_id, CPU_REF], strict=True).placement
        except BackendUnavailableError as error:
            failures[backend_id] = str(error)
        else:
            claims[backend_id] = [p.layer for p in placement if p.backend == backend_id]
    return claims, failures


def _one_layer_each(claims: dict[str, list[str]]) -> dict[str, str]:
    """Return hints that give each backend one layer. By priority, an engine would take all."""
    hints: dict[str, str] = {}
    # The backends with the fewest layers to choose from come first.
    for backend_id in sorted(claims, key=lambda id: len(claims[id])):
        if free := [layer for layer in claims[backend_id] if layer not in hints]:
            hints[free[0]] = backend_id
    return hints


def _print_backends(report: LoadReport, failures: dict[str, str]) -> None:
    rows = [(CPU_REF, "built in", "armnn-core")]
    for record in report:
        backend_id = record.backend_id or record.name
        is_unusable = backend_id in failures and not record.reason
        status = "unavailable" if is_unusable else record.status
        rows.append((backend_id, status, record.distribution))
    print_table(["Backend", "Status", "Distribution"], rows)
    for reason in failures.values():
        click.echo(f"Warning: {printable(reason)}", err=True)


def _as_text(picture: Array) -> list[str]:
    """Return the rows in ASCII, which every terminal shows."""
    return ["".join("#" if pixel else " " for pixel in row) for row in picture[0, 0]]
