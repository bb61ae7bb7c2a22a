"""Kernels for several layers. tests/backend/test_matching.py has what fits a pattern."""

import json
import sys

import numpy as np
import pytest
from onnx.helper import make_node

import armnn
from tests.support.models import floats, model_from, new_backend, registry_with
from tests.support.real_models import REAL_MODELS, onnxruntime_outputs, relative_error
from tests.support.venvs import run

X = {"x": floats(1, -2)}
AFFINE = "(float[2] x) => (y {}) {{ [mul] m = Mul(x, k)  [add] s = Add(k, m)  [relu] y = Relu(s) }}"


def affine(outputs=""):
    return model_from(AFFINE.format(outputs), weights={"k": floats(2, 3)})


def steps_of(model, *backends, **keywords):
    """Check the answers, and return the layers of each step of the last backend."""
    ids = [*(backend.id for backend in backends), "CpuRef"]
    registry = registry_with(*backends)
    with armnn.Session(model, ids, registry=registry, profile=True, **keywords) as session:
        outputs = session.run(X)
    with armnn.Session(model, "CpuRef") as reference:
        np.testing.assert_equal(outputs, reference.run(X))
    events = [event for event in session.profile.events if event.backend == ids[-2]]
    return [" ".join(event.layers) for event in events if event.layers], session


@pytest.fixture
def fusing():
    backend = new_backend()
    armnn.pattern("a * b + c", target=backend.id)(lambda c, a, b: a * b + c)
    armnn.pattern("Relu(a + b)", target=backend.id)(lambda a, b: np.maximum(a + b, 0))
    return backend


def test_of_equal_matches_that_overlap_the_earlier_wins(fusing):
    steps, session = steps_of(affine(), fusing)
    assert steps == ["mul add"]
    assert "another of its groups" in session.placement[-1].declined[fusing.id]


def test_the_larger_match_wins(fusing):
    armnn.pattern("Relu(a * b + b)", target=fusing.id)(lambda a, b: np.maximum(a * b + b, 0))
    assert steps_of(affine(), fusing)[0] == ["mul add relu"]


def test_a_layer_whose_match_is_lost_gets_a_smaller_one_or_its_own_kernel(fusing):
    armnn.pattern("Relu(a * b + b)", target=fusing.id)(lambda a, b: np.maximum(a * b + b, 0))
    armnn.operation("Relu", target=fusing.id)(lambda x: np.maximum(x, 0))
    assert steps_of(affine(), fusing, hints={"mul": "CpuRef"})[0] == ["add relu"]
    assert steps_of(affine(), fusing, hints={"add": "CpuRef"})[0] == ["relu"]


def test_it_says_which_inner_value_is_needed(fusing):
    steps, session = steps_of(affine(", m, s"), fusing)
    assert steps == []
    assert "'m' is an output of the model" in session.placement[1].declined[fusing.id]


def test_an_inner_value_that_the_session_asks_for_is_computed(fusing):
    keywords = {"registry": registry_with(fusing), "outputs": ["m", "y"]}
    with armnn.Session(affine(), [fusing.id, "CpuRef"], **keywords) as session:
        assert session.run(X)["m"].tolist() == [2, -6]
    assert [layer.backend for layer in session.placement] == ["CpuRef", fusing.id, fusing.id]


def test_a_kernel_in_the_backends_own_memory():
    armnn.load_dynamic_backends()
    device = new_backend(type(armnn.backend_registry().get_factory("SampleDynamic")()))
    device.get_layer_support = armnn.Backend.get_layer_support

    @armnn.pattern("a * k + k", target=device.id)
    def scale(a, k, *, allocate, backend):
        assert isinstance(backend, device)
        result = allocate(a.shape, a.dtype)
        result.values[...] = (a.values + 1) * k.values
        return result

    assert steps_of(affine(), device)[0] == ["mul add"]


def test_a_pattern_without_a_kernel_reaches_the_compiler():
    def compile_part(self, part):
        (match,) = filter(None, map(declared.match, part))
        assert match.layers == part.layers
        return match.constants["k"].tobytes()

    backend = new_backend(
        armnn.CompilerBackend,
        get_target=lambda self: "",
        compile=compile_part,
        load=lambda self, compiled: lambda x: (x + 1) * np.frombuffer(compiled.data, np.float32),
    )
    declared = armnn.pattern("a * k + k", target=backend.id)
    assert steps_of(affine(), backend)[0] == ["mul add"]
    armnn.pattern("Relu(x)", target=backend.id)(lambda x: np.maximum(x, 0))
    assert steps_of(affine(), backend)[0] == ["mul add", "relu"]


def test_a_match_falls_back_as_one(fusing):
    crashing = new_backend()
    armnn.pattern("a * b + c", target=crashing.id)(lambda a, b, c: 1 / 0)
    _, session = steps_of(affine(), crashing, fusing, fallback=True)
    assert [tuple(fallback.layers) for fallback in session.fallbacks] == [("mul", "add")]


def test_a_layer_that_a_rewrite_made_needs_a_kernel_of_its_own():
    def relu_as_max(subgraph):
        yield armnn.Rewrite(subgraph.layers, [make_node("Max", ["s", "s"], ["y"])])

    backend = new_backend(get_optimizations=lambda self: [relu_as_max])
    armnn.operation("Relu", target=backend.id)(lambda x: np.maximum(x, 0))
    armnn.pattern("Max(x, x)", target=backend.id)(lambda x: x)
    steps, session = steps_of(affine(), backend)
    assert steps == []
    assert "only the model's own layers" in session.placement[-1].declined[backend.id]


def test_a_kernel_that_is_defined_again_replaces_its_former_self():
    backend = new_backend()
    cell = "@armnn.pattern('a * k + k', target=id)\ndef scale(a, k): return {}"
    for result in ("a", "a * k + k"):
        exec(cell.format(result), {"armnn": armnn, "id": backend.id, "__name__": "notebook"})
    assert steps_of(affine(), backend)[0] == ["mul add"]


def test_a_layer_knows_the_models_outputs_after_a_rewrite():
    seen = {}

    def optimize_subgraph_view(self, subgraph):
        seen.update({layer.name: layer.is_model_output() for layer in subgraph})
        return armnn.OptimizationViews().leave_untouched(subgraph)

    backend = new_backend(
        get_optimizations=lambda self: [lambda subgraph: ()],
        optimize_subgraph_view=optimize_subgraph_view,
    )
    armnn.operation("Mul", target=backend.id)(np.multiply)
    armnn.operation("Add", target=backend.id)(np.add)
    steps_of(affine(", m"), backend)
    assert seen == {"mul": True, "add": False}


GELU = """
import math
import numpy as np
import armnn

@armnn.register_backend
class Fused(armnn.Backend):
    id = "Fused"

@armnn.pattern("x * (Erf(x / 2 ** 0.5) + 1) * 0.5", target="Fused", dtypes=["float32"])
def gelu(x):
    return 0.5 * x * (1 + np.vectorize(math.erf, otypes=[x.dtype])(x * 0.5**0.5))
"""
APPLICATION = """
import json, sys
if sys.argv[1:]:
    armnn.optimize(armnn.load_model(sys.argv[1]), ["Fused", "CpuRef"]).save("minilm.armnn")
else:
    with armnn.Session("minilm.armnn", strict=True, profile=True) as session:
        np.savez("outputs.npz", **session.run(dict(np.load("inputs.npz"))))
    steps = [len(event.layers) for event in session.profile.events if event.backend == "Fused"]
    print(json.dumps([steps, "onnx" in sys.modules]))
"""


def test_a_short_gelu_takes_all_six_in_a_saved_minilm_without_onnx(tmp_path):
    pytest.importorskip("onnxruntime")  # the newest Python has none
    minilm = REAL_MODELS["minilm"]
    np.savez(tmp_path / "inputs.npz", **minilm.inputs())
    assert len(GELU.strip().splitlines()) <= 15

    run(sys.executable, "-c", GELU + APPLICATION, minilm.path(), cwd=tmp_path)
    printed = run(sys.executable, "-c", GELU + APPLICATION, cwd=tmp_path).stdout

    assert json.loads(printed) == [[5] * 6, False]
    outputs = np.load(tmp_path / "outputs.npz")
    for name, expected in onnxruntime_outputs(minilm, minilm.inputs()).items():
        assert relative_error(outputs[name], expected) < 1e-5


def test_a_saved_match_whose_pattern_is_gone_is_placed_anew(fusing, tmp_path, caplog):
    model, path = armnn.load_model(affine()), tmp_path / "model.armnn"
    armnn.optimize(model, [fusing.id, "CpuRef"], registry=registry_with(fusing)).save(path)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            armnn.operation_registry(),
            "_operations",
            {
                key: value
                for key, value in armnn.operation_registry()._operations.items()
                if key[1] != fusing.id
            },
        )
        with armnn.Session(path, registry=registry_with(fusing)) as session:
            assert session.run(X)["y"].tolist() == [4, 0]
    assert {layer.backend for layer in session.placement} == {"CpuRef"}
    assert fusing.id in caplog.text
