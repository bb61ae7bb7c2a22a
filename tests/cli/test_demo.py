import os
import re
import subprocess
import sys

import onnx

from tests.support.distributions import write_backend
from tests.support.models import model_from

ENGINES = ["OnnxRuntime", "OpenVino", "OpenCl"]


def armnn_process(*arguments, disabled, encoding="utf-8"):
    environment = {"ARMNN_DISABLE_BACKENDS": ",".join(disabled), "PYTHONIOENCODING": encoding}
    command = [sys.executable, "-m", "armnn", *arguments]
    return subprocess.check_output(command, env=os.environ | environment, encoding=encoding)


def backends_by_operator(printed):
    table = printed[printed.index("Ran on") :].split("\n\n")[0]
    rows = (re.findall(r"\w+", line) for line in table.splitlines()[2:])
    return [(op, backend) for _, op, backend in rows]


def test_the_sample_adds_beside_an_engine_of_higher_priority():
    printed = armnn_process("demo", disabled=["OpenVino", "OpenCl"])
    ran = backends_by_operator(printed)
    assert [backend for op, backend in ran if op == "Add"] == ["SampleDynamic"]
    assert {backend for _, backend in ran} == {"SampleDynamic", "OnnxRuntime", "CpuRef"}
    assert re.search(r"OpenVino +disabled", printed)
    assert "the same as on CpuRef alone" in printed


def test_without_plug_ins_it_draws_the_outline_on_a_terminal_without_unicode():
    disabled = [*ENGINES, "SampleDynamic", "LiteRt"]
    printed = armnn_process("demo", disabled=disabled, encoding="cp1252")
    assert printed.isascii()
    assert {backend for _, backend in backends_by_operator(printed)} == {"CpuRef"}
    assert f"   {'#' * 30}     |     #{' ' * 28}#\n" in printed  # the walls, solid and hollow
    assert "Install a backend" in printed


def test_a_name_that_the_terminal_cannot_show_is_spelled_out(tmp_path):
    model = model_from("(float[1] x) => (float[1] y) { y = Neg(x) }")
    onnx.save(model, tmp_path / "模型.onnx")
    arguments = ["explain", tmp_path / "模型.onnx", "-b", "CpuRef"]
    assert r"\u6a21\u578b.onnx" in armnn_process(*arguments, disabled=ENGINES, encoding="cp1252")


def test_a_broken_backend_is_named_and_the_demo_goes_on(tmp_path, monkeypatch, capfd):
    write_backend(tmp_path, "Old", api=(2, 0))
    write_backend(tmp_path, "NoDriver", after="def backend_factory(): raise OSError('no driver')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    printed = armnn_process("demo", disabled=ENGINES)
    assert re.search(r"Old +incompatible", printed)
    assert re.search(r"NoDriver +unavailable", printed)
    assert ("Add", "SampleDynamic") in backends_by_operator(printed)
    assert "no driver" in capfd.readouterr().err
