"""A delegate library runs inside a part, is checked, and cannot take the application down."""

import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

import armnn
from tests.docs.pages import blocks_in
from tests.litert.building import File, classifier, image_for, run_on_litert
from tests.support.venvs import REPOSITORY, run

BACKENDS = ["LiteRt", "CpuRef"]


def options_for(delegate, **options):
    return {"LiteRt": {"delegates": [(delegate, options)]}}


def assert_right(scores, model, image):
    (expected,) = run_on_litert(model, [image])
    limit = 1e-5 if image.dtype.kind == "f" else 2
    np.testing.assert_allclose(np.float64(scores), expected, rtol=0, atol=limit)


@pytest.mark.parametrize("quantized", [False, True])
def test_it_runs_inside_a_part(quantized, delegate, tmp_path, with_kernel, warnings_logged):
    model, image, log = classifier(quantized), image_for(quantized), tmp_path / "log"
    python, _ = with_kernel("Add", np.add)
    options = options_for(delegate, log=str(log))
    with armnn.Session(model, [python, *BACKENDS], options=options) as session:
        session.run({"image": image})
        before = len(log.read_text())
        assert_right(session.run({"image": image})["scores"], model, image)
        placed = {each.op: each.backend for each in session.placement}
    assert len(log.read_text()) == before + 1
    assert (placed["Add"], placed["Conv"], placed["Sigmoid"]) == (python, "LiteRt", "LiteRt")
    assert warnings_logged() == []


@pytest.mark.parametrize("quantized", [False, True])
def test_the_default_check_corrects_a_wrong_one(quantized, delegate, warnings_logged):
    model, image = classifier(quantized), image_for(quantized)
    options = options_for(delegate, mode="wrong")
    with (
        armnn.Session(model, options=options, verify=False) as unchecked,
        pytest.raises(AssertionError),
    ):
        assert_right(unchecked.run({"image": image})["scores"], model, image)

    with armnn.Session(model, BACKENDS, options=options) as session:
        assert_right(session.run({"image": image})["scores"], model, image)
        placed = {each.op: each.backend for each in session.placement}
    assert (placed["Conv"], placed["Sigmoid"]) == ("LiteRt", "CpuRef")
    (warning,) = warnings_logged()
    assert "LOGISTIC" in warning


def test_the_application_survives_its_crash_in_a_worker(delegate):
    model, image, options = classifier(), image_for(), options_for(delegate, mode="crash")
    with armnn.Session(
        model, BACKENDS, options=options, workers=["LiteRt"], fallback=True
    ) as session:
        for _ in range(2):
            assert_right(session.run({"image": image})["scores"], model, image)
        assert "SIGSEGV" in session.fallbacks[0].reason


def test_it_resolves_the_one_operator_of_a_model_that_is_compiled_for_an_npu(delegate, tmp_path):
    graph = File().main
    inputs = [graph.input("float32", [3], name="x"), graph.constant(np.uint8([7, 7]))]
    model = graph.returns(graph.add("npu", inputs, [graph.tensor("float32", [3], name="y")]))
    with pytest.raises(armnn.UnsupportedLayerError, match="unresolved custom op: npu"):
        armnn.Session(model, BACKENDS)

    saved = tmp_path / "model.armnn"
    armnn.optimize(armnn.load_model(model), "LiteRt", options=options_for(delegate)).save(saved)
    with armnn.Session(saved, strict=True) as session:
        assert session.run({"x": np.float32([1, 2, 3])})["y"].tolist() == [-1, -2, -3]


def test_without_its_device_the_next_backend_runs_the_model(delegate, tmp_path, warnings_logged):
    model, saved = classifier(), tmp_path / "model.armnn"
    options = options_for(delegate, mode="absent")
    armnn.optimize(armnn.load_model(model), BACKENDS, options=options).save(saved)  # a build host
    for source, keywords in ((saved, {}), (model, {"backends": BACKENDS, "options": options})):
        before = len(warnings_logged())
        with armnn.Session(source, **keywords) as session:
            assert_right(session.run({"image": image_for()})["scores"], model, image_for())
            assert {each.backend for each in session.placement} == {"CpuRef"}
        assert "no device is plugged in" in "".join(warnings_logged()[before:])


def test_another_build_of_the_library_is_another_target(delegate, tmp_path):
    library, saved = Path(shutil.copy(delegate, tmp_path)), tmp_path / "model.armnn"
    network = armnn.optimize(armnn.load_model(classifier()), "LiteRt", options=options_for(library))
    network.save(saved)
    library.unlink()  # it is loaded, and must not change in place
    library.write_bytes(Path(delegate).read_bytes() + b"\0")
    with pytest.raises(armnn.ArmNNError, match=r"libdelegate\.so"):
        armnn.Session(saved, strict=True)


@pytest.mark.parametrize("options", [{"delegates": [3]}, {"threads": -1}, {"threads": "two"}])
def test_bad_options(options):
    with pytest.raises(armnn.InvalidArgumentError, match="LiteRt's"):
        armnn.Session(classifier(), "LiteRt", options={"LiteRt": options})


def test_an_interpreter_that_is_left_to_the_cycle_collector_goes_before_its_delegate(delegate):
    program = f"""
import gc
from armnn_backend_litert.engine import create_interpreter
from armnn_backend_litert.settings import Delegate, Settings
from tests.litert.building import classifier

gc.disable()  # the collector then finds the objects in the order in which they were made
cycle = [create_interpreter(classifier(), Settings(1, (Delegate({delegate!r}, {{}}),)))]
cycle.append(cycle)
del cycle
gc.collect()
"""
    run(sys.executable, "-c", program, cwd=REPOSITORY)


def test_the_manuals_example_runs_with_a_delegate_of_that_name(delegate, tmp_path, monkeypatch):
    (example,) = blocks_in(REPOSITORY / "docs" / "tensorflow-lite.md", "py")
    monkeypatch.chdir(tmp_path)
    Path("model.tflite").write_bytes(model := classifier())
    names = {"armnn": armnn}
    exec(example.replace("libvx_delegate.so", delegate), names)
    with names["session"] as session:
        assert_right(session.run({"image": (image := image_for(False))})["scores"], model, image)
        assert {each.backend for each in session.placement} == {"LiteRt"}
        assert not session.fallbacks
