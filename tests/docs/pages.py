"""Reads the manual's pages, and runs their examples as a reader would."""

import os
import re
import subprocess
import sys
from pathlib import Path

from tests.support.venvs import REPOSITORY, plain_variables

SCRIPTS = Path(sys.executable).parent
PAGES = sorted(
    page
    for pattern in ("*.md", "docs/*.md", "sample_backends/*/*.md")
    for page in REPOSITORY.glob(pattern)
)


def name_of(page):
    return page.relative_to(REPOSITORY).as_posix()


def blocks_in(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```$", _runnable_text(page), re.M | re.S)


def _runnable_text(page):
    """Return the page without the blocks that it marks as needing more than a clone has."""
    marked = r"^<!-- not run: [^\n]+ -->\n+```\w+\n.*?^```$"
    return re.sub(marked, "", page.read_text("utf-8"), flags=re.M | re.S)


def run_commands(page, folder, *, installs, scripts=SCRIPTS):
    """Run the page's `sh` blocks in one shell, and compare with the output that the page shows.

    A `text` block directly after an `sh` block holds lines that those commands print. Without
    `installs`, the commands that install are left out. Programs are looked for in `scripts` first.
    """
    script = "".join(blocks_in(page, "sh"))
    variables = plain_variables() | {
        "PATH": f"{scripts}{os.pathsep}{os.environ['PATH']}",
        "ARMNN_CACHE_DIR": str(folder / "build" / "armnn-cache"),
    }
    if not installs:
        script = re.sub(r"^(pip|apt|python3 -m venv \.venv) .*\n", "", script, flags=re.M)
    shell = subprocess.run(
        ["bash", "-exo", "pipefail", "-c", script],
        cwd=folder,
        env=variables,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
    )
    assert shell.returncode == 0, shell.stdout
    printed = [line.split() for line in shell.stdout.splitlines()]
    shown = re.findall(r"^```sh\n[^`]*^```\n\n```text\n([^`]*)^```$", _runnable_text(page), re.M)
    for line in "".join(shown).splitlines():
        assert line.split() in printed, f"{line!r} is not in:\n{shell.stdout}"
    return shell.stdout
