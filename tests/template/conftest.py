import pytest
from click.testing import CliRunner

from armnn.tools.cli import main


@pytest.fixture
def armnn_new(tmp_path):
    """Run `armnn new` in this process, with `tmp_path / "out"` as the output folder."""

    def invoke(*arguments):
        command = ["new", "--output-dir", str(tmp_path / "out"), *arguments]
        return CliRunner().invoke(main, command, catch_exceptions=False)

    return invoke


@pytest.fixture
def generate(armnn_new, tmp_path):
    """Run `armnn new`, and return the folder of the project."""

    def generate(*arguments):
        before = set(tmp_path.glob("out/*"))
        result = armnn_new(*arguments)
        assert result.exit_code == 0, result.output
        (project,) = set(tmp_path.glob("out/*")) - before
        return project

    return generate
