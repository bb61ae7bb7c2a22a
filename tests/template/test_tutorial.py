"""Follows docs/writing-a-backend.md in one shell, from an empty folder to a wheel."""

import os
import re
import shlex
import sys
from pathlib import Path

import pytest

from tests.support.venvs import REPOSITORY, Environment, plain_variables, run

BACKEND = "src/armnn_backend_foo/backend.py"
FAILS = "  # fails"
REPLACE = """
import pathlib, sys
file, old, new = pathlib.Path(sys.argv[1]), *sys.argv[2:]
assert file.read_text().count(old) == 1
file.write_text(file.read_text().replace(old, new))
"""


def shell_lines(language, block):
    """Return the commands that do what a block asks of the reader."""
    lines = block.splitlines()
    if language == "py":
        return [f"printf '\\n\\n%s' {shlex.quote(block)} >> {BACKEND}"]
    if language == "diff":
        old, new = ("\n".join(line[1:] for line in lines if line[0] == sign) for sign in "-+")
        return [shlex.join(["python", "-c", REPLACE, BACKEND, old, new])]
    return [
        f"if {line.removesuffix(FAILS)} > ../failure.txt; then exit 1; fi"
        if line.endswith(FAILS)
        else line
        for line in lines
    ]


@pytest.mark.slow
def test_the_tutorial(tmp_path):
    page = (REPOSITORY / "docs" / "writing-a-backend.md").read_text(encoding="utf-8")
    blocks = re.findall(r"^```(sh|py|diff)\n(.*?)^```", page, re.M | re.S)
    script = "\n".join(line for block in blocks for line in shell_lines(*block))
    settings = tmp_path / "cookiecutter.yaml"
    settings.write_text(f"replay_dir: {tmp_path / 'replay'}")
    variables = plain_variables() | {
        "CORE": str(REPOSITORY),
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "COOKIECUTTER_CONFIG": str(settings),
    }

    run("sh", "-eux", "-c", script, cwd=tmp_path, env=variables)

    assert "Softmax" in (tmp_path / "failure.txt").read_text()
    environment = Environment(tmp_path / ".venv")
    assert environment.statuses() == {"Foo": "loaded"}
    (installed,) = environment.folder.glob("lib/*/site-packages/armnn_backend_foo/backend.py")
    assert "def softmax" in installed.read_text()
    assert (tmp_path / "armnn-backend-bar" / "setup.py").exists()

    project = tmp_path / "armnn-backend-foo"
    run(sys.executable, "-m", "ruff", "check", cwd=project)
    run(sys.executable, "-m", "ruff", "format", "--check", cwd=project)
    run(sys.executable, "-m", "mypy", "--python-executable", environment.python, cwd=project)
