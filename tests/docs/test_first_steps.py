"""The commands of the README and of the first tutorial work as they are written."""

import re
import shutil

import pytest

from tests.docs.pages import blocks_in, name_of, run_commands
from tests.support.venvs import REPOSITORY, Environment, committed_copy, run

README, TUTORIAL = REPOSITORY / "README.md", REPOSITORY / "docs" / "getting-started.md"


def test_the_readme_with_the_installed_project(tmp_path, default_check):
    shutil.copytree(REPOSITORY / "examples", tmp_path / "examples")
    printed = run_commands(README, tmp_path, installs=False)
    assert re.search(r"^OnnxRuntime .* loaded", printed, re.M)
    assert "SampleDynamic" in (tmp_path / "split.html").read_text("utf-8")


@pytest.mark.slow
@pytest.mark.parametrize("page", [README, TUTORIAL], ids=name_of)
def test_in_a_fresh_clone(page, tmp_path, default_check):
    clone = tmp_path / "clone"
    run("git", "clone", committed_copy(tmp_path / "repository"), clone)
    printed = run_commands(page, clone, installs=True)
    assert re.search(r"^OnnxRuntime .* loaded", printed, re.M)
    Environment(clone / ".venv").run("python", "-c", "".join(blocks_in(page, "python")), cwd=clone)
    assert run("git", "status", "--porcelain", cwd=clone).stdout == ""
