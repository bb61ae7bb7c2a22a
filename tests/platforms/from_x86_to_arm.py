"""Tests that run on the x86-64 host of `tox -e arm`, and start the emulated Pythons."""

import json
import os
from pathlib import Path

import pytest

from tests.platforms import sweeps
from tests.platforms.emulated_engine import EmulatedEngine
from tests.platforms.run_only import Board

MACHINE = Path(os.environ["ARM_MACHINE"])
PYTHON = MACHINE / "venv" / "bin" / "python"


def test_a_portable_network_runs_on_a_cortex_a53_in_the_run_only_install(tmp_path):
    python = MACHINE / "run-only" / "bin" / "python"
    board = Board(python, tmp_path, QEMU_CPU="cortex-a53")
    board.save("model.armnn", portable=True)
    report = board.run("""
        assert armnn.describe_cpu() == "aarch64 asimd"
        report(armnn.Session("model.armnn", strict=True))
        assert "armnn.verification.comparing" in __import__("sys").modules
    """)
    assert (report["backends"], report["warnings"]) == (["OnnxRuntime"], [])
    size = sum(file.lstat().st_size for file in (MACHINE / "run-only").rglob("*"))
    print(f"The run-only install takes {size / 1e6:.1f} MB.")
    assert size <= 130e6


def test_a_network_compiled_under_qemu_opens_on_cores_with_the_same_instructions(tmp_path):
    def on(cpu):
        return Board(PYTHON, tmp_path, QEMU_CPU=cpu)

    arguments = ["compile", "model.onnx", "--backends", "OpenVino,CpuRef", "-o", "model.armnn"]
    compiled = on("cortex-a76").python("-m", "armnn", *arguments)
    assert compiled.returncode == 0, compiled.stderr
    program = """if True:
        import armnn, json, numpy
        session = armnn.Session("model.armnn", strict=True, verify=False)
        print(json.dumps(session.run({"x": numpy.load("x.npy")})["y"].tolist()))
    """
    same = on("neoverse-n1")
    answer = json.loads(same.python("-c", program).stdout.splitlines()[-1])
    assert answer == pytest.approx(same.expected, rel=2e-3)
    refusal = on("neoverse-v1").python("-c", program).stderr.splitlines()[-1]
    assert "BackendUnavailableError" in refusal
    assert "i8mm" in refusal


@pytest.mark.parametrize("engine", ["OpenVino", "OnnxRuntime"])
def test_an_engine_is_right_without_the_default_check(engine):
    emulated = EmulatedEngine(PYTHON, engine)
    sources = [*sweeps.known_faults(), *sweeps.wide_ranges(), *sweeps.random_graphs(3)]
    try:
        verdicts = {source.name: sweeps.judge(emulated, source) for source in sources}
    finally:
        emulated.close()
    assert {name: text for name, (kind, text) in verdicts.items() if kind == "wrong"} == {}
    assert sum(kind == "right" for kind, _ in verdicts.values()) > len(sources) * 0.6
