"""`armnn explain`: which backend runs each layer of a model, and why."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from armnn.errors import UnsupportedLayerError
from armnn.tools.cli.model_options import ModelRequest, model_options
from armnn.tools.cli.output_files import FILE_TO_WRITE, check_writable, replacing
from armnn.tools.cli.session_flags import session_flags
from armnn.tools.cli.terminal import print_table, printable

if TYPE_CHECKING:
    from armnn.tools.cli.explanation import Explanation
    from armnn.tools.cli.timings import Timings

_ROWS_SHOWN = 40
_OPERATORS_IN_A_ROW = 3
_COSTS_SHOWN = 8


@click.command()
@model_options
@session_flags("outputs", "trust", "cache", "fallback", "workers")
@click.option("--profile", is_flag=True, help="Run the model too, and show where the time goes.")
@click.option("--html", type=FILE_TO_WRITE, help="Write a self-contained page with a picture.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON, with a record for each layer.")
def command(request: ModelRequest, profile: bool, html: Path | None, as_json: bool) -> None:
    """Show how a model is split over backends, and why.

    The command prints each backend's share of the layers, its refusals by reason and operator,
    and the transfers between backends. The exit status is 1 if a layer has no backend.
    """
    from armnn.tools.cli.explain_json import render_json
    from armnn.tools.cli.explain_page import render_page
    from armnn.tools.cli.explanation import explain

    check_writable(html, request.files_read())
    explanation = explain(request, profile)
    if html:
        with replacing(html) as draft:
            draft.write_text(render_page(explanation), encoding="utf-8")

    for reason in explanation.skipped:
        click.echo(f"Warning: {printable(reason)} It is skipped.", err=True)
    if as_json:
        click.echo(render_json(explanation))
    else:
        _print(explanation, html)
    if left_over := sum(map(len, explanation.unplaced.values())):
        raise UnsupportedLayerError(
            f"The model cannot run: no listed backend takes {left_over:,} of its layers."
        )


def _print(explanation: Explanation, html: Path | None) -> None:
    _print_shares(explanation)
    _print_source_operators(explanation)
    _print_bodies(explanation)
    _print_refusals(explanation)
    if explanation.unplaced:
        _print_unplaced(explanation)
    else:
        _print_transfers(explanation)
    if explanation.unchecked:
        _print_unchecked(explanation)
    if explanation.fallbacks:
        _print_fallbacks(explanation)
    if explanation.timings:
        _print_timings(explanation.timings)
    if explanation.notes or html:
        click.echo()
    for note in explanation.notes:
        click.echo(printable(note))
    if html:
        click.echo(f"Wrote {printable(html)}.")


def _heading(text: str) -> None:
    click.secho(f"\n{printable(text)}", bold=True)


def _print_shares(explanation: Explanation) -> None:
    click.secho(f"Layers of {printable(explanation.title)}", bold=True)
    print_table(
        ["Backend", "Layers", "Share", "Declined"],
        [
            (share.backend, f"{share.layers:,}", f"{share.fraction:.1%}", f"{share.declined:,}")
            for share in explanation.shares
        ],
    )


def _print_source_operators(explanation: Explanation) -> None:
    rows = []
    for backend_id, counts in explanation.source_operators.items():
        operators = [f"{name} ({count:,})" for name, count in counts.most_common()]
        for start in range(0, len(operators), _OPERATORS_IN_A_ROW):
            some = ", ".join(operators[start : start + _OPERATORS_IN_A_ROW])
            rows.append(("" if start else backend_id, some))
    if rows:
        _heading("Operators of the file")
        print_table(["Backend", "Operators"], rows)


def _print_bodies(explanation: Explanation) -> None:
    bodies = explanation.bodies
    if not bodies:
        return
    _heading("Layers inside bodies")
    rows = []
    for body in bodies[:_ROWS_SHOWN]:
        owner = explanation.placement[body.owner]
        shares = (f"{len(found):,} on {id}" for id, found in body.layers_by_backend.items())
        layer = f"{'  ' * len(owner.within)}{owner.layer} ({owner.op})"
        rows.append((layer, owner.backend, body.name, ", ".join(shares)))
    print_table(["Layer", "Run by", "Body", "Its layers"], rows)
    if len(bodies) > _ROWS_SHOWN:
        click.echo(f"These are the first of {len(bodies):,} bodies. --html shows all.")


def _print_refusals(explanation: Explanation) -> None:
    for backend_id, refusals in explanation.refusals.items():
        _heading(f"Declined by {backend_id}")
        rows = []
        for refusal in refusals[:_ROWS_SHOWN]:
            operators = [f"{op} ({len(layers):,})" for op, layers in refusal.layers_by_op.items()]
            first_cells = (f"{refusal.count:,}", refusal.reason)
            for start in range(0, len(operators), _OPERATORS_IN_A_ROW):
                some = ", ".join(operators[start : start + _OPERATORS_IN_A_ROW])
                rows.append(("", "", some) if start else (*first_cells, some))
        print_table(["Layers", "Reason", "Operators"], rows)
        if len(refusals) > _ROWS_SHOWN:
            click.echo(f"These are the commonest of {len(refusals):,} reasons. --html shows all.")


def _print_unplaced(explanation: Explanation) -> None:
    _heading("Layers without a backend")
    print_table(
        ["Operator", "Layers", "First layer"],
        [
            (op, f"{len(layers):,}", explanation.placement[layers[0]].layer)
            for op, layers in explanation.unplaced.items()
        ],
    )


def _print_transfers(explanation: Explanation) -> None:
    _heading(f"Transfers: {len(explanation.transfers):,}")
    if explanation.transfers:
        print_table(
            ["From", "To", "Kind", "Tensors", "First tensor"],
            [
                (*route, f"{len(transfers):,}", transfers[0].tensor)
                for route, transfers in explanation.transfers_by_route.items()
            ],
        )


def _print_unchecked(explanation: Explanation) -> None:
    _heading("Unchecked layers, for which CpuRef has no reference")
    print_table(
        ["Operator", "Backend", "Layers", "First layer"],
        [
            (*kind, f"{len(layers):,}", layers[0])
            for kind, layers in explanation.unchecked_by_operator.items()
        ],
    )


def _print_fallbacks(explanation: Explanation) -> None:
    _heading("Steps that another backend had to run")
    print_table(
        ["Backend", "First layer", "Layers", "Times", "Reason"],
        [
            (f.backend, f.layers[0], f"{len(f.layers):,}", f"{f.count:,}", f.reason)
            for f in explanation.fallbacks
        ],
    )


def _print_timings(timings: Timings) -> None:
    from armnn.tools.cli.timings import format_duration

    _heading(f"Time: {format_duration(timings.total_ns)} (median of {timings.runs} warm runs)")
    print_table(
        ["Backend", "Calls", "Time", "Share"],
        [
            (id, f"{len(cost.events):,}", format_duration(cost.duration_ns), f"{cost.fraction:.1%}")
            for id, cost in timings.by_backend.items()
        ],
    )
    for title, costs in (("Operator", timings.by_operator), ("Step", timings.by_step)):
        _heading(f"Slowest {title.lower()}s")
        print_table(
            [title, "Backend", "Time", "Share"],
            [
                (c.label, c.backend, format_duration(c.duration_ns), f"{c.fraction:.1%}")
                for c in costs[:_COSTS_SHOWN]
            ],
        )
