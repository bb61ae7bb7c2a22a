"""`armnn cache`: the networks that `cache=` has kept, and the winners of `armnn exec --tune`."""

import json
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

import click

from armnn.tools.cli.terminal import format_milliseconds, format_size, print_table, printable


@click.command()
@click.argument("action", type=click.Choice(["list", "clear"]), default="list")
@click.option(
    "--cache-dir",
    type=click.Path(path_type=Path, file_okay=False),
    help="Only the networks in this folder. Default: ARMNN_NETWORK_CACHE, else the folder of "
    "cache=True, and the winners.",
)
@click.option("--winners", "only_winners", is_flag=True, help="Only the winners of tuning.")
@click.option("--model", metavar="NAME", help="Only the winners of the models with this file name.")
@click.option("--json", "as_json", is_flag=True, help="Print the listed or removed ones as JSON.")
def command(
    action: Literal["list", "clear"],
    cache_dir: Path | None,
    only_winners: bool,
    model: str | None,
    as_json: bool,
) -> None:
    """List or clear the cache of compiled networks, and the winners of `armnn exec --tune`.

    Clearing is always safe. It leaves any other files in the folder.
    """
    from armnn.dropin.winners import stored_winners, winners_folder
    from armnn.ir.plan.cache import NetworkCache

    only_winners = only_winners or model is not None
    if cache_dir and only_winners:
        raise click.UsageError("The winners are in ARMNN_CACHE_DIR. Set that, and not --cache-dir.")
    cache = NetworkCache(cache_dir)
    listed = () if only_winners else cache.entries()
    entries = {entry: entry.describe() or (None, []) for entry in listed}
    stored = [] if cache_dir else list(stored_winners())
    if model is not None:
        stored = [each for each in stored if Path(each.model).name == Path(model).name]
    winners = list(map(_describe_winner, stored))
    if action == "clear":
        in_use = [] if only_winners else cache.clear()
        entries = {entry: each for entry, each in entries.items() if entry.path not in in_use}
        for path in in_use:
            click.echo(f"Warning: {printable(path)} is in use, and stays.", err=True)
        for winner in stored:
            winner.remove()
    total = f"{len(entries):,} ({format_size(sum(entry.size for entry in entries))})"
    if as_json:
        networks = [
            {
                "model": name,
                "backends": backends,
                "bytes": entry.size,
                "last_used": _local_time(entry.last_used).isoformat(timespec="seconds"),
                "file": str(entry.path),
            }
            for entry, (name, backends) in entries.items()
        ]
        report = {"folder": str(cache.folder), "limit_bytes": cache.limit, "networks": networks}
        report |= {"winners_folder": winners_folder(), "winners": winners}
        click.echo(json.dumps(report, indent=2))
    elif only_winners:
        pass
    elif action == "clear":
        click.echo(f"Networks removed from {printable(cache.folder)}: {total}.")
    else:
        if entries:
            print_table(
                ["Model", "Backends", "Size", "Last used"],
                [
                    (
                        name or "(damaged)",
                        ", ".join(backends),
                        format_size(entry.size),
                        f"{_local_time(entry.last_used):%Y-%m-%d %H:%M}",
                    )
                    for entry, (name, backends) in entries.items()
                ],
            )
            click.echo()
        limit = format_size(cache.limit)
        click.echo(f"Networks in {printable(cache.folder)}: {total}. The limit is {limit}.")
    if not as_json and (winners or only_winners):
        _print_winners(winners, str(winners_folder()), action == "clear")


def _describe_winner(winner: Any) -> dict[str, Any]:
    fields = ("choice", "shapes", "milliseconds_before", "milliseconds_after")
    return {
        "model": winner.model or None,
        "backends": winner.backends,
        **{name: getattr(winner, name, None) for name in fields},
        "bytes": sum(Path(file).stat().st_size for file in winner.files),
        "files": winner.files,
    }


def _print_winners(winners: list[dict[str, Any]], folder: str, are_removed: bool) -> None:
    total = f"{len(winners):,} ({format_size(sum(winner['bytes'] for winner in winners))})"
    if winners and not are_removed:
        click.echo()
        rows = [
            (
                winner["model"],
                winner["choice"],
                format_milliseconds(winner["milliseconds_before"]),
                format_milliseconds(winner["milliseconds_after"]),
                format_size(winner["bytes"]),
            )
            if winner["model"]
            else ("(damaged)", "", "", "", format_size(winner["bytes"]))
            for winner in winners
        ]
        print_table(["Model", "Winner", "Before", "After", "Size"], rows)
        click.echo()
    click.echo(f"Winners {'removed from' if are_removed else 'in'} {printable(folder)}: {total}.")


def _local_time(timestamp: float) -> datetime:
    return datetime.fromtimestamp(timestamp).astimezone()
