import logging
import tempfile

import pytest
from click.testing import CliRunner

from armnn.testing.check import CheckSettings, check_backend
from armnn.tools.cli import main


@pytest.fixture(autouse=True)
def failures_stay_in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))


@pytest.fixture(scope="session")
def check(tmp_path_factory):
    """Run the kit on a backend class, with some of its planted faults switched on."""

    def run(backend, *faults, **settings):
        settings = {"jobs": 1, "options": {"faults": faults} if faults else {}, **settings}
        folder = tmp_path_factory.mktemp("failures")
        return check_backend(backend.id, CheckSettings(factory=backend, **settings), folder)

    return run


@pytest.fixture
def cli(monkeypatch):
    """Run `armnn` in this process. A traceback fails the test."""
    monkeypatch.setattr(logging.getLogger("armnn"), "handlers", [])

    def invoke(*arguments, status=0):
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return invoke
