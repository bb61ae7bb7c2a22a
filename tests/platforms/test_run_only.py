"""Without onnx and the command line's libraries, a saved network runs and the rest says why not."""

import sysconfig
import venv
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from tests.platforms.run_only import Board
from tests.platforms.set_up import run_only_packages
from tests.support.processes import posix_only

pytestmark = posix_only  # the environment is made of symbolic links

SPOIL_THE_ENGINE = """
from armnn_backend_onnxruntime import backend
make = backend.make_workload
backend.make_workload = lambda *given: (lambda run: lambda x: (run(x)[0] + 1,))(make(*given))
"""


def with_dependencies(names):
    for name in names:
        yield name
        needed = map(Requirement, metadata.requires(name) or ())
        yield from with_dependencies(
            each.name for each in needed if not each.marker or each.marker.evaluate({"extra": ""})
        )


@pytest.fixture(scope="module")
def board(tmp_path_factory):
    folder = tmp_path_factory.mktemp("board")
    venv.create(folder / "venv", symlinks=True)
    site = Path(sysconfig.get_path("purelib", "venv", {"base": folder / "venv"}))
    ours = ["armnn-core", "armnn-backend-onnxruntime"]
    for name in [*with_dependencies(run_only_packages()), "onnxruntime", *ours]:
        distribution = metadata.distribution(name)
        for top in {file.parts[0] for file in distribution.files} - {"..", "__pycache__"}:
            (site / top).symlink_to(distribution.locate_file(top))
    board = Board(folder / "venv" / "bin" / "python", folder)
    board.save("model.armnn", portable=True)
    return board


def test_a_saved_network_opens_strictly_and_passes_its_check(board):
    report = board.run("""
        report(armnn.Session("model.armnn", strict=True))
        assert "armnn.verification.comparing" in __import__("sys").modules
    """)
    assert (report["backends"], report["warnings"]) == (["OnnxRuntime"], [])


def test_the_default_check_replaces_a_wrong_engine(board, tmp_path):
    start = f"import os; os.environ['ARMNN_CACHE_DIR'] = {str(tmp_path)!r}" + SPOIL_THE_ENGINE
    for _ in ("found", "remembered"):
        report = board.run(start + "report(armnn.Session('model.armnn', strict=True))")
        assert report["backends"] == ["CpuRef"]
        assert any("move from backend 'OnnxRuntime'" in text for text in report["warnings"])


def test_whatever_needs_a_missing_package_names_it(board):
    program = """if True:
        import armnn
        for statement in (
            "armnn.Session('model.onnx')",
            "armnn.load_model('model.armnn')",
            "armnn.Session('model.armnn', dims={'N': 2})",
            "import armnn.testing",
            "armnn.tune('model.armnn', {})",
            "armnn.Session('model.armnn', observers=[object()])",
        ):
            try:
                exec(statement)
            except armnn.ArmNNError as error:
                print(error)
    """
    result = board.python("-c", program)
    messages = result.stdout.splitlines()
    assert len(messages) == 6, result.stderr
    assert all("needs the package onnx, which is not installed" in each for each in messages[:-1])
    assert "needs the package pluggy" in messages[-1]


def test_a_network_that_does_not_fit_gives_both_causes(board, monkeypatch):
    monkeypatch.setattr("armnn.describe_cpu", lambda: "another CPU")
    board.save("other.armnn")
    stderr = board.python("-c", "import armnn; armnn.Session('other.armnn')").stderr
    assert "another CPU" in stderr
    assert "needs the package onnx" in stderr.splitlines()[-1]


def test_the_command_line_names_its_missing_package(board):
    result = board.python("-m", "armnn", "backends")
    assert result.returncode == 1
    assert result.stderr.startswith("Error: This command needs the package click, which is not")
