"""`armnn compile` and `armnn cache`, and the other commands on what they leave."""

import json
import re
import sys
from pathlib import Path

import numpy as np
import pytest

import armnn
import armnn.testing
from tests.support.models import floats
from tests.support.venvs import run

RUN_AND_LIST_ONNX = """
import sys
from armnn.tools.cli import main
main(sys.argv[1:], standalone_mode=False)
print("onnx" in sys.modules)
"""


@pytest.fixture
def compiled(cli, five_layers, monkeypatch):
    monkeypatch.delenv("ARMNN_BACKENDS")
    printed = cli("compile", five_layers, "-b", "SampleDynamic,OnnxRuntime", "--dim=batch=3").stdout
    five_layers.unlink()
    return printed


def cached(cli, *flags):
    return json.loads(cli("cache", "--json", *flags).stdout)["networks"]


def test_compile_says_what_it_saved_and_a_session_opens_it(compiled):
    assert re.search(r"SampleDynamic +2 +layers\n", compiled)
    assert re.search(r"OnnxRuntime +3 +compiled parts: \d, .*\d\.\d+", compiled)
    with armnn.Session("model.armnn", strict=True) as session:
        outputs = session.run({"x": np.ones((3, 4), np.float32), "n": [4]})
    assert (outputs["y"].tolist(), outputs["m"].tolist()) == ([[-4] * 4] * 3, [8])


@pytest.mark.usefixtures("compiled")
def test_run_takes_its_backends_and_sizes_from_the_file_and_needs_no_onnx():
    done = run(sys.executable, "-c", RUN_AND_LIST_ONNX, "run", "model.armnn", "-o", "out.npz")
    assert "Layers: 3 on OnnxRuntime, 2 on SampleDynamic." in done.stdout
    assert (done.stdout.splitlines()[-1], done.stderr) == ("False", "")
    assert np.load("out.npz")["y"].shape == (3, 4)


@pytest.mark.usefixtures("compiled")
def test_explain_shows_the_saved_split(cli):
    result = cli("explain", "model.armnn", "--json", "--profile", "--html", "page.html")
    shares = {each["backend"]: each["layers"] for each in json.loads(result.stdout)["backends"]}
    assert (shares, result.stderr) == ({"SampleDynamic": 2, "OnnxRuntime": 3}, "")


@pytest.mark.usefixtures("compiled")
def test_bench_times_the_file_beside_each_backend(cli):
    result = cli("bench", "model.armnn", "-b", "SampleDynamic", "--runs", 1, "--json")
    survey = json.loads(result.stdout)
    rows = {each["backend"]: (each["layers"], each["agrees"]) for each in survey["measured"]}
    assert rows == {"CpuRef": (5, True), "SampleDynamic": (2, True), "(as saved)": (5, True)}
    assert "saved" not in survey["recommended"]
    assert "Warning" not in result.stderr


@pytest.mark.usefixtures("compiled")
def test_compare_checks_the_saved_backends(cli):
    assert re.search(r"[45] compared, 0 wrong", cli("compare", "model.armnn").stdout)


@pytest.mark.usefixtures("compiled")
def test_other_backends_get_the_model_inside(cli):
    result = cli("run", "model.armnn", "-b", "CpuRef")
    assert "Layers: 5 on CpuRef." in result.stdout
    assert "compiled anew" in result.stderr
    cli("compile", "model.armnn", "-b", "CpuRef", "-o", "plain.armnn")
    result = cli("run", "plain.armnn")
    assert ("[3, 4]" in result.stdout, result.stderr) == (True, "")


def test_a_missing_backend_is_a_warning_unless_strict(cli, refused, save, monkeypatch):
    monkeypatch.delenv("ARMNN_BACKENDS")
    model = save("(float[2] x) => (float[2] y) { y = Add(x, x) }")
    with armnn.testing.mock_import():
        cli("compile", model, "-b", "MockImport,CpuRef")
    result = cli("run", "model.armnn")
    assert ("1 on CpuRef" in result.stdout, "MockImport" in result.stderr) == (True, True)
    assert "MockImport" in refused("run", "model.armnn", "--strict")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("absent.onnx", "No such file"),
        ("model.onnx -o model.onnx", "is read by this command"),
        ("model.onnx -o absent/model.armnn", "Cannot write"),
        ("model.onnx -b SampleDynamic", "it runs Add alone"),
        ("model.onnx -b Nobody,CpuRef --strict", "'Nobody' is unknown"),
        ("model.onnx --outputs yy", "no value of the main graph"),
        ("model.armnn -o other.armnn", "cut off"),
    ],
)
def test_a_failed_compile_names_its_cause_and_loses_nothing(
    arguments, cause, cli, refused, five_layers
):
    cli("compile", five_layers)
    Path("model.armnn").write_bytes(Path("model.armnn").read_bytes()[:100])
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert cause in refused("compile", *arguments.split())
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_second_run_from_the_cache_needs_no_onnx(cli, five_layers):
    np.savez("in.npz", x=floats(1, 2, 3, 4)[None], n=[1])
    command = ("run", five_layers, "-i", "in.npz", "--cache-dir", "kept")
    first, second = (run(sys.executable, "-c", RUN_AND_LIST_ONNX, *command) for _ in range(2))
    assert second.stdout == first.stdout.replace("True", "False") != first.stdout


def test_the_cache_is_listed_and_cleared(cli, five_layers, monkeypatch):
    monkeypatch.setenv("ARMNN_NETWORK_CACHE", "kept")
    cli("run", five_layers, "--no-cache")
    assert "kept: 0 (0 bytes)" in cli("cache").stdout
    cli("run", five_layers)
    cli("explain", five_layers, "-b", "CpuRef")
    newest, oldest = cached(cli)
    assert (newest["backends"], oldest["backends"]) == (["CpuRef"], ["SampleDynamic", "CpuRef"])
    assert (newest["model"], newest["bytes"]) == (
        str(five_layers),
        Path(newest["file"]).stat().st_size,
    )

    Path(oldest["file"]).write_bytes(b"")
    assert "(damaged)" in cli("cache", "list").stdout
    Path("kept/notes.txt").touch()
    assert "kept: 2 (" in cli("cache", "clear").stdout
    assert [path.name for path in Path("kept").iterdir()] == ["notes.txt"]


@pytest.mark.parametrize("flags", ["--cache --cache-dir=kept", "--cache-dir=kept --cache"])
def test_a_named_folder_comes_before_the_usual_one(flags, cli, five_layers, monkeypatch, tmp_path):
    monkeypatch.setenv("ARMNN_CACHE_DIR", str(tmp_path / "usual"))
    cli("run", five_layers, *flags.split())
    assert (len(cached(cli, "--cache-dir=kept")), len(cached(cli))) == (1, 0)
    cli("bench", five_layers, "--cache", "--runs", 1, "--dim", "batch=1")
    assert len(cached(cli)) == 2
