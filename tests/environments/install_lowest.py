"""Installs the core and the sample backends, with each dependency at its lower bound.

`tox -e lowest` runs this. The versions come from the projects' own `pyproject.toml` files.
"""

import subprocess
import sys
import tomllib
from pathlib import Path

REPOSITORY = Path(__file__).parents[2]
PROJECTS = [REPOSITORY, *sorted(p.parent for p in REPOSITORY.glob("sample_backends/*/*.toml"))]


def lowest_versions():
    """Return `NAME==VERSION` for each `NAME>=VERSION`. Two that differ are a conflict for pip."""
    pins = set()
    for folder in PROJECTS:
        project = tomllib.loads((folder / "pyproject.toml").read_text("utf-8"))["project"]
        for group in (project["dependencies"], *project.get("optional-dependencies", {}).values()):
            pins |= {each.partition(",")[0].replace(">=", "==") for each in group if ">=" in each}
    return sorted(pin for pin in pins if not pin.startswith("armnn-"))


def main():
    pip = [sys.executable, "-m", "pip"]
    helpers = ["--group", f"{REPOSITORY / 'pyproject.toml'}:test-basics"]
    install = [*pip, "install", "--quiet", "--no-compile"]
    subprocess.run([*install, *lowest_versions(), *helpers], check=True)
    subprocess.run([*install, "--no-deps", "--force-reinstall", *PROJECTS], check=True)
    subprocess.run([*pip, "check"], check=True)


if __name__ == "__main__":
    main()
