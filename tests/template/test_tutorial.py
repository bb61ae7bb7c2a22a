"""Follows each tutorial in one shell, from an empty folder."""

import os
import re
import shlex
import sys
from pathlib import Path

import pytest

from tests.support.venvs import (
    REPOSITORY,
    Environment,
    environment_with_the_wheel,
    plain_variables,
    run,
)

FAILS = "  # fails"
REPLACE = """
import pathlib, sys
file, old, new = pathlib.Path(sys.argv[1]), *sys.argv[2:]
assert file.read_text().count(old) == 1
file.write_text(file.read_text().replace(old, new))
"""


def shell_lines(language, block, edited):
    """Return the commands that do what a block asks of the reader."""
    lines = block.splitlines()
    if language == "py":
        return [f"printf '\\n\\n%s' {shlex.quote(block)} >> {edited}"]
    if language == "diff":
        old, new = ("\n".join(line[1:] for line in lines if line[0] == sign) for sign in "-+")
        return [shlex.join(["python", "-c", REPLACE, edited, old, new])]
    return [
        f"if {line.removesuffix(FAILS)} > ../failure.txt; then exit 1; fi"
        if line.endswith(FAILS)
        else line
        for line in lines
    ]


def blocks_of(page):
    text = (REPOSITORY / "docs" / page).read_text(encoding="utf-8")
    return re.findall(r"^```(sh|py|diff)\n(.*?)^```", text, re.M | re.S)


def follow(blocks, edited, tmp_path, python):
    script = "\n".join(line for block in blocks for line in shell_lines(*block, edited))
    settings = tmp_path / "cookiecutter.yaml"
    settings.write_text(f"replay_dir: {tmp_path / 'replay'}")
    variables = plain_variables() | {
        "CORE": str(REPOSITORY),
        "PATH": f"{Path(python).parent}{os.pathsep}{os.environ['PATH']}",
        "COOKIECUTTER_CONFIG": str(settings),
    }
    return run("sh", "-eux", "-c", script, cwd=tmp_path, env=variables).stdout


@pytest.mark.slow
def test_the_accelerators_tutorial(tmp_path_factory, tmp_path):
    blocks = blocks_of("writing-an-accelerator.md")
    steps = [block for block in blocks if block[0] != "py"]
    with environment_with_the_wheel(tmp_path_factory) as environment:
        printed = follow(steps, "src/armnn_backend_npu/compiler.py", tmp_path, environment.python)
        environment.uninstall("onnxruntime")

    assert "fixed sizes of 1 to 65535, not int8 [batch, 3, 32, 32]" in " ".join(printed.split())
    assert "GlobalMaxPool" in (tmp_path / "failure.txt").read_text()
    source = "".join(path.read_text() for path in tmp_path.glob("*/src/*/*.py"))
    for quoted in (block for language, block in blocks if language == "py"):
        assert " ".join(quoted.split()) in " ".join(source.split())


@pytest.mark.slow
def test_the_operators_tutorial(tmp_path_factory, tmp_path):
    blocks = blocks_of("writing-an-operator.md")
    steps = [block for block in blocks if block[0] != "py"]
    with environment_with_the_wheel(tmp_path_factory) as environment:
        printed = follow(steps, "src/armnn_backend_acme/backend.py", tmp_path, environment.python)
        environment.uninstall("onnxruntime")

    assert "y = 4.254" in printed
    assert "inferred types" in (tmp_path / "failure.txt").read_text()
    source = "".join(path.read_text() for path in tmp_path.glob("*/src/*/*.py"))
    for quoted in (block for language, block in blocks if language == "py"):
        assert " ".join(quoted.split()) in " ".join(source.split())


@pytest.mark.slow
def test_the_tutorial(tmp_path):
    edited = "src/armnn_backend_foo/backend.py"
    follow(blocks_of("writing-a-backend.md"), edited, tmp_path, sys.executable)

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
