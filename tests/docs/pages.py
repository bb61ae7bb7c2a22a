"""Reads the manual's pages, and runs their examples as a reader would."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from tests.support.venvs import REPOSITORY, plain_variables

PAGES = sorted(
    page
    for pattern in ("*.md", "docs/*.md", "sample_backends/*/*.md")
    for page in REPOSITORY.glob(pattern)
)


def name_of(page):
    return page.relative_to(REPOSITORY).as_posix()


def blocks_in(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```$", page.read_text("utf-8"), re.M | re.S)


def copy_examples(folder):
    shutil.copytree(REPOSITORY / "examples", folder / "examples")


def run_commands(page, folder, *, installs):
    """Run the page's `sh` blocks in one shell, and compare with the output that the page shows.

    A `text` block directly after an `sh` block holds lines that those commands print. Without
    `installs`, the commands use the environment of the tests, and those that install are left out.
    """
    script = "".join(blocks_in(page, "sh"))
    variables = plain_variables()
    if not installs:
        script = re.sub(r"^(pip install|python3 -m venv) .*\n", "", script, flags=re.M)
        variables["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    shell = subprocess.run(
        ["bash", "-exo", "pipefail", "-c", script],
        cwd=folder,
        env=variables | {"ARMNN_CACHE_DIR": str(folder / "build" / "armnn-cache")},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
    )
    assert shell.returncode == 0, shell.stdout
    printed = [line.split() for line in shell.stdout.splitlines()]
    shown = re.findall(r"^```sh\n[^`]*^```\n\n```text\n([^`]*)^```$", page.read_text("utf-8"), re.M)
    for line in "".join(shown).splitlines():
        assert line.split() in printed, f"{line!r} is not in:\n{shell.stdout}"
    return shell.stdout
