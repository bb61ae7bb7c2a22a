"""The manual's examples run, and its links lead somewhere."""

import re
import runpy
import sys

import pytest

from tests.docs.pages import PAGES, blocks_in, name_of, run_commands
from tests.support.opencl import require_opencl
from tests.support.venvs import REPOSITORY, copy_of_the_working_tree, run

# These pages install packages, so tests/{docs,install,template} follow each in a new environment.
TUTORIALS = {
    "README.md",
    "docs/getting-started.md",
    "docs/platforms.md",
    "docs/writing-a-backend.md",
    "docs/writing-a-parser.md",
    "docs/writing-an-accelerator.md",
    "docs/writing-an-operator.md",
}
WITH_COMMANDS = [p for p in PAGES if blocks_in(p, "sh") and name_of(p) not in TUTORIALS]


@pytest.fixture
def folder(tmp_path, monkeypatch, default_check):
    """Return a folder with the files that the first tutorial makes."""
    monkeypatch.chdir(tmp_path)
    runpy.run_path(REPOSITORY / "examples" / "make_model.py")
    return tmp_path


@pytest.mark.parametrize("page", [p for p in PAGES if blocks_in(p, "python")], ids=name_of)
def test_python_examples_run(page, folder):
    if page.parent.name == "opencl":
        require_opencl()
    if page.name == "tensorflow-lite.md":
        runpy.run_path(REPOSITORY / "examples" / "make_tflite.py")
    (folder / "page.py").write_text("\n".join(blocks_in(page, "python")), "utf-8")
    run(sys.executable, "page.py", cwd=folder)


@pytest.mark.slow
@pytest.mark.parametrize("page", WITH_COMMANDS, ids=name_of)
def test_shell_examples_run(page, folder):
    run_commands(page, copy_of_the_working_tree(folder), installs=False)


@pytest.mark.slow
def test_the_commands_for_boards_run_with_their_installs(folder):
    clone = copy_of_the_working_tree(folder)
    printed = run_commands(REPOSITORY / "docs" / "platforms.md", clone, installs=True)
    assert "aarch64" in printed


def test_the_example_model_replaces_no_file(folder):
    (folder / "model.onnx").write_text("mine")
    with pytest.raises(SystemExit, match="exists already"):
        runpy.run_path(REPOSITORY / "examples" / "make_model.py")
    assert (folder / "model.onnx").read_text() == "mine"


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
