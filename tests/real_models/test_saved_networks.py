"""The real models, once saved, give the same answers in a new process that never imports onnx."""

import json
import sys

import numpy as np
import pytest

import armnn
from tests.real_models import python_backend
from tests.real_models.python_backend import InPython
from tests.support.real_models import REAL_MODELS, onnxruntime_outputs, relative_error
from tests.support.venvs import run

LAYERS_FOR_PYTHON = {
    "resnet18": {"GlobalAveragePool": 1},
    "minilm": {"Softmax": 6},
    "piper": {"Softmax": 12},
}


@pytest.mark.slow
@pytest.mark.parametrize("is_split", [False, True], ids=["whole", "split"])
@pytest.mark.parametrize("engine", ["OnnxRuntime", "OpenVino"])
@pytest.mark.parametrize("name", LAYERS_FOR_PYTHON)
def test_a_new_process_gives_the_same_answers(name, engine, is_split, tmp_path):
    model, inputs = REAL_MODELS[name], REAL_MODELS[name].inputs()
    listed = [InPython.id] * is_split + [engine, "CpuRef"]
    armnn.load_dynamic_backends()
    with armnn.backend_registry().registered(InPython.id, InPython):
        network = armnn.optimize(armnn.load_model(model.path()), listed, strict=True)
        with armnn.Session(network) as session:
            here = session.run(inputs)
        network.save(tmp_path / "model.armnn")
    np.savez(tmp_path / "in.npz", **inputs)

    done = run(
        sys.executable, python_backend.__file__, "model.armnn", "in.npz", "out.npz", cwd=tmp_path
    )
    (tmp_path / "model.armnn").unlink()  # pytest keeps its folders, and these files are large
    calls = LAYERS_FOR_PYTHON[name] if is_split else {}
    assert json.loads(done.stdout) == {"calls": calls, "fallbacks": 0, "onnx": False}
    assert done.stderr == ""
    with np.load(tmp_path / "out.npz") as there:
        for output, expected in onnxruntime_outputs(model, inputs).items():
            np.testing.assert_array_equal(there[output], here[output], strict=True)
            assert relative_error(there[output], expected) < 1e-4
