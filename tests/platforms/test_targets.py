"""A target tells apart the CPUs whose compiled parts differ, and no others."""

import ctypes
import os
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import armnn
from armnn.backend.cpu import describe_cpu, vector_instructions
from tests.platforms.run_only import Board

CORTEX_A53 = "Features\t: fp asimd evtstrm aes pmull sha1 sha2 crc32 cpuid\n"
CORTEX_A76 = "Features\t: fp asimd evtstrm crc32 atomics fphp asimdhp cpuid asimdrdm asimddp\n"
NEOVERSE_V1 = CORTEX_A76.replace("\n", " sve svei8mm i8mm bf16 paca\n")


def test_arm_cores_differ_by_their_vector_instructions():
    assert vector_instructions(CORTEX_A53) == ["asimd"]
    assert vector_instructions(CORTEX_A76) == ["asimd", "asimddp", "asimdhp", "asimdrdm", "fphp"]
    assert {"sve", "i8mm", "bf16"} < set(vector_instructions(NEOVERSE_V1))
    assert vector_instructions("Features : asimd sme sme2 ssbs") == ["asimd", "sme", "sme2"]


def test_x86s_memory_protection_is_no_vector_extension():
    line = "flags\t\t: fpu sse4_2 smep sme sme_coherent smap avx2 fma avx512_vnni amx_tile\n"
    assert vector_instructions(line) == ["amx_tile", "avx2", "avx512_vnni", "fma", "sse4_2"]


def test_on_macos_the_chip_is_named(monkeypatch):
    def sysctlbyname(name, text, size, *_):
        text.value = {b"machdep.cpu.brand_string": b"Apple M2 Pro"}[name]

    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "darwin")
        patch.setattr(os, "uname", lambda: SimpleNamespace(machine="arm64"), raising=False)
        patch.setattr(ctypes, "CDLL", lambda _: SimpleNamespace(sysctlbyname=sysctlbyname))
        described = describe_cpu.__wrapped__()
    assert described == "arm64 Apple M2 Pro"


def test_this_cpu_has_more_than_an_architecture():
    assert len(armnn.describe_cpu().split()) > 1


@pytest.mark.parametrize(
    ("engine", "options", "is_portable"),
    [
        ("OpenVino", {}, False),
        ("OnnxRuntime", {}, False),
        ("OnnxRuntime", {"portable": True}, True),
    ],
)
def test_only_a_portable_part_opens_strictly_on_another_cpu(
    engine, options, is_portable, tmp_path, monkeypatch
):
    board, path = Board(sys.executable, tmp_path), tmp_path / "model.armnn"
    model = armnn.load_model(tmp_path / "model.onnx")
    armnn.optimize(model, [engine, "CpuRef"], options={engine: options}, strict=True).save(path)
    monkeypatch.setattr(armnn, "describe_cpu", lambda: "another CPU")
    if not is_portable:
        with pytest.raises(armnn.BackendUnavailableError, match="another CPU"):
            armnn.Session(path, strict=True)
        return
    assert b"com.microsoft" not in path.read_bytes()  # no kernel that was chosen for this CPU
    with armnn.Session(path, strict=True) as session:
        outputs = session.run({"x": np.load(tmp_path / "x.npy")})
    np.testing.assert_allclose(outputs["y"], board.expected, rtol=2e-3)


def test_portable_is_true_or_false(tmp_path):
    with pytest.raises(armnn.InvalidArgumentError, match=r"'portable' .* True or False, not 'yes'"):
        Board(sys.executable, tmp_path).save("model.armnn", portable="yes")
