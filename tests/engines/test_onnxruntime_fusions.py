"""No optimization of ONNX Runtime changes an answer, and those that matter still run."""

import numpy as np
import onnx
import onnxruntime
import pytest

import armnn
from armnn_backend_onnxruntime import optimizers
from tests.engines.fusion_patterns import PATTERNS, NearMiss

pytestmark = pytest.mark.filterwarnings("ignore")


def on_the_engine(case, level):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, level)
    message = case.model.SerializeToString()
    return onnxruntime.InferenceSession(message, options).run(None, case.inputs)


def unoptimized_answer(case):
    """Return `None` for a model that is invalid, or whose answer is not finite."""
    try:
        onnx.shape_inference.infer_shapes(case.model, strict_mode=True)
        outputs = on_the_engine(case, "ORT_DISABLE_ALL")
    except Exception:
        return None
    return outputs if all(np.isfinite(output).all() for output in outputs) else None


def agree(actual, expected):
    return all(
        a.shape == e.shape
        and np.allclose(a, e, rtol=2e-3, atol=1e-3 * np.abs(e.astype(float)).max(initial=1))
        for a, e in zip(actual, expected, strict=True)
    )


def is_right_here(case, expected):
    try:
        with armnn.Session(case.model, ["OnnxRuntime"]) as session:
            return agree(session.run(case.inputs).values(), expected)
    except armnn.UnsupportedLayerError:
        return True
    except armnn.ExecutionError:
        return False


def is_right_there(case, expected):
    try:
        return agree(on_the_engine(case, "ORT_ENABLE_ALL"), expected)
    except Exception:
        return False


def wrong_seeds(pattern, seeds):
    """Try those near misses on which the engine alone goes wrong, and every tenth other one."""
    wrong, valid = [], 0
    engine_may_abort = "quantize" in pattern  # so all of these are tried
    for seed in seeds:
        case = NearMiss(pattern, seed, changes=1 + seed % 3)
        if (expected := unoptimized_answer(case)) is not None:
            valid += 1
            is_tried = engine_may_abort or valid % 10 == 0 or not is_right_there(case, expected)
            if is_tried and not is_right_here(case, expected):
                wrong.append(seed)
    assert valid >= len(seeds) / 4
    return wrong


UNSAFE = {"layer norm by a product", "padded maximum", "quantized moves", "quantized product"}
GUARDED = ["layer norm", "rms norm", "skip norm", "integer product", "relu and quantize"]


@pytest.mark.parametrize("pattern", GUARDED)
def test_near_misses_of_a_guarded_fusion(pattern):
    assert wrong_seeds(pattern, range(150)) == []


@pytest.mark.slow
@pytest.mark.parametrize("pattern", PATTERNS)
def test_near_misses_of_every_fusion(pattern):
    assert wrong_seeds(pattern, range(150, 300)) == []


@pytest.mark.parametrize("pattern", sorted(set(PATTERNS) - UNSAFE))
def test_the_exact_pattern_switches_nothing_more_off(pattern):
    case, seen = NearMiss(pattern, seed=0, changes=0), []

    class Watching(armnn.Backend):
        id = "Watching"

        def get_layer_support(self):
            return self

        def is_layer_supported(self, layer):
            return armnn.Support.yes()

        def optimize_subgraph_view(self, subgraph):
            seen.append(optimizers.faulty_optimizers(subgraph))
            return armnn.OptimizationViews().substitute(subgraph, print)

    with armnn.backend_registry().registered(Watching.id, Watching):
        armnn.optimize(armnn.load_model(case.model), [Watching.id])
    assert seen == [set(optimizers._ALWAYS)]
    assert is_right_here(case, unoptimized_answer(case))
