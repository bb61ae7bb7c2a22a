"""`armnn cache`: the networks that `cache=` has kept."""

import json
from datetime import datetime
from pathlib import Path
from typing import Literal

import click

from armnn.tools.cli.terminal import format_size, print_table, printable


@click.command()
@click.argument("action", type=click.Choice(["list", "clear"]), default="list")
@click.option(
    "--cache-dir",
    type=click.Path(path_type=Path, file_okay=False),
    help="Default: ARMNN_NETWORK_CACHE, else the folder of cache=True.",
)
@click.option("--json", "as_json", is_flag=True, help="Print the listed or removed ones as JSON.")
def command(action: Literal["list", "clear"], cache_dir: Path | None, as_json: bool) -> None:
    """List or clear the cache of compiled networks.

    Clearing is always safe. It leaves any other files in the folder.
    """
    from armnn.ir.plan.cache import NetworkCache

    cache = NetworkCache(cache_dir)
    entries = {entry: entry.describe() or (None, []) for entry in cache.entries()}
    if action == "clear":
        cache.clear()
    total = f"{len(entries):,} ({format_size(sum(entry.size for entry in entries))})"
    if as_json:
        networks = [
            {
                "model": model,
                "backends": backends,
                "bytes": entry.size,
                "last_used": _local_time(entry.last_used).isoformat(timespec="seconds"),
                "file": str(entry.path),
            }
            for entry, (model, backends) in entries.items()
        ]
        report = {"folder": str(cache.folder), "limit_bytes": cache.limit, "networks": networks}
        click.echo(json.dumps(report, indent=2))
    elif action == "clear":
        click.echo(f"Networks removed from {printable(cache.folder)}: {total}.")
    else:
        if entries:
            print_table(
                ["Model", "Backends", "Size", "Last used"],
                [
                    (
                        model or "(damaged)",
                        ", ".join(backends),
                        format_size(entry.size),
                        f"{_local_time(entry.last_used):%Y-%m-%d %H:%M}",
                    )
                    for entry, (model, backends) in entries.items()
                ],
            )
            click.echo()
        limit = format_size(cache.limit)
        click.echo(f"Networks in {printable(cache.folder)}: {total}. The limit is {limit}.")


def _local_time(timestamp: float) -> datetime:
    return datetime.fromtimestamp(timestamp).astimezone()
