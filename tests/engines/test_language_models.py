"""The parts of language models that engines fuse, and SmolLM2 itself."""

import numpy as np
import pytest

import armnn
from tests.support.models import model_from
from tests.support.oracle import open_oracle
from tests.support.real_models import LANGUAGE_MODELS, generate_tokens

ENGINES = ["OnnxRuntime", "OpenVino"]
RANDOM = np.random.default_rng(0)


def draw(*shape):
    return RANDOM.standard_normal(shape, np.float32)


def assert_right_fresh_and_saved(model, runs, folder, engine="OpenVino", trust=False):
    oracle = open_oracle(model)
    network = armnn.optimize(armnn.load_model(model), [engine], trust=trust)
    network.save(folder / "saved.armnn")
    for source in (network, folder / "saved.armnn"):
        with armnn.Session(source, strict=True, verify=False) as session:
            for inputs in runs:
                np.testing.assert_allclose(
                    session.run(inputs)["y"], oracle(inputs)["y"], 1e-4, 1e-4
                )
            assert not session.fallbacks


@pytest.mark.parametrize("trust", [False, True])
def test_attention_is_right_after_a_run_of_one_token(trust, tmp_path):
    text = """(float[1, t, 2, 8] q, float[1, t, 2, 8] k, float[1, t, 2, 8] v) => (y) {
        queries = Transpose<perm = [0, 2, 1, 3]>(q)  keys = Transpose<perm = [0, 2, 3, 1]>(k)
        values = Transpose<perm = [0, 2, 1, 3]>(v)   a = MatMul(queries, keys)  b = Mul(a, scale)
        s = Softmax<axis = 3>(b)  y = MatMul(s, values)
    }"""
    runs = [{name: draw(1, length, 2, 8) for name in "qkv"} for length in (1, 17, 2, 17)]
    model = model_from(text, weights={"scale": np.float32(0.25)})
    assert_right_fresh_and_saved(model, runs, tmp_path, trust=trust)


ROTATED = """a, b = Split<axis = 3>(x, sizes)  n = Neg(b)  r = Concat<axis = -1>(n, a)
    p = Mul(x, cos)  q = Mul(r, sin)  y = Add(p, q)"""
IN_HALVES = """a, b = Split<axis = -1>(x, sizes)  ac = Mul(a, cos)  bs = Mul(b, sin)
    bc = Mul(b, cos)  sa = Mul(a, sin)  u = Sub(ac, bs)  v = Add(bc, sa)
    y = Concat<axis = -1>(u, v)"""


@pytest.mark.parametrize(
    ("layers", "sizes", "table", "trust"),
    [
        (ROTATED, [4, 4], [1, 1, 3, 8], False),
        (ROTATED, [2, 6], [1, 1, 3, 8], False),
        (ROTATED, [4, 4], [1, 2, 3, 1], False),
        (IN_HALVES, [4, 4], [1, 1, 3, 4], False),
        (IN_HALVES, [4, 4], [1, 1, 3, 4], True),
    ],
    ids=["rotated", "unequal halves", "broadcast", "in halves", "in halves and trusted"],
)
def test_a_rotary_embedding_is_computed_as_it_is_written(layers, sizes, table, trust, tmp_path):
    text = f"(float[1, 2, 3, 8] x, float{table} cos, float{table} sin) => (y) {{ {layers} }}"
    inputs = {"x": draw(1, 2, 3, 8), "cos": draw(*table), "sin": draw(*table)}
    model = model_from(text, weights={"sizes": sizes})
    assert_right_fresh_and_saved(model, [inputs], tmp_path, trust=trust)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("trust", [False, True])
def test_4_bit_weights_of_real_size_stay_on_the_engine(engine, trust, tmp_path):
    text = """(float[b, s, 64] x) => (y) {
        p = com.microsoft.MatMulNBits<K = 64, N = 48, bits = 4, block_size = 32>(x, packed, scales)
        s = Add(p, bias)  y = Relu(s)
    }"""
    packed = RANDOM.integers(0, 256, (48, 2, 16), np.uint8)
    weights = {"packed": packed, "scales": draw(48, 2) / 9, "bias": draw(48)}
    model = model_from(text, weights=weights, domains=["com.microsoft"])
    runs = [{"x": draw(1, length, 64)} for length in (1, 5)]
    assert_right_fresh_and_saved(model, runs, tmp_path, engine, trust)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(
    "layer",
    [
        "com.microsoft.QuickGelu(x)",
        "com.microsoft.SkipLayerNormalization(x, x, gain, gain)",
        "SimplifiedLayerNormalization<axis = -1, epsilon = 1e-5>(x, gain)",
    ],
)
def test_an_extra_operator_of_onnx_runtime_loads_without_trust(engine, layer, tmp_path):
    text = f"(float[1, s, 8] x) => (y) {{ a = {layer}  y = Neg(a) }}"
    model = model_from(text, weights={"gain": draw(8)}, domains=["com.microsoft"])
    assert_right_fresh_and_saved(model, [{"x": draw(1, 3, 8)}], tmp_path, engine)


def test_the_body_of_a_search_keeps_the_names_and_shapes_that_it_is_read_by(tmp_path):
    text = """(int32[1, 2] input_ids) => (int32[1, 5] y) {
        y = com.microsoft.GreedySearch(input_ids, longest)<
            eos_token_id = 9, pad_token_id = 9, model_type = 0,
            decoder = decoder(int32[b, s] input_ids, int32[b, s] position_ids,
                              int32[b, t] attention_mask, float[2, b, 1, p, 4] past_0)
                => (float[b, s, 4] logits, float[2, b, 1, p, 4] present_0) {
                logits = Gather(successors, input_ids)  present_0 = Identity(past_0)
            }>
    }"""
    weights = {"longest": np.int32([5]), "successors": np.roll(np.eye(4, dtype="f"), 1, 1)}
    model = model_from(text, weights=weights, domains=["com.microsoft"])
    assert_right_fresh_and_saved(model, [{"input_ids": np.int32([[0, 1]])}], tmp_path, ENGINES[0])


@pytest.fixture(scope="module", params=LANGUAGE_MODELS)
def smollm2(request):
    """Return the model's path, and the tokens that ONNX Runtime generates for each prompt."""
    import onnxruntime

    path = LANGUAGE_MODELS[request.param].path()
    engine = onnxruntime.InferenceSession(path)
    names = [output.name for output in engine.get_outputs()]

    def run(inputs):
        return dict(zip(names, engine.run(names, inputs), strict=True))

    prompts = [(504,), (504, 3575, 282, 4649, 314)]  # "The", and "The capital of France is"
    return path, {prompt: generate_tokens(run, prompt, 12) for prompt in prompts}


@pytest.mark.slow
@pytest.mark.timeout(1800)
@pytest.mark.parametrize("engine", ENGINES)
def test_smollm2_generates_onnx_runtimes_tokens(smollm2, engine, tmp_path):
    path, expected = smollm2
    ways = {
        "fresh": {"cache": False},
        "filling the cache": {"cache": tmp_path},
        "cached": {"cache": tmp_path},
        "in a worker": {"cache": False, "workers": [engine]},
    }
    for way, keywords in ways.items():
        with armnn.Session(path, [engine], strict=True, verify=False, **keywords) as session:
            tokens = {prompt: generate_tokens(session.run, prompt, 12) for prompt in expected}
            assert tokens == expected, way
            assert not session.fallbacks, way
    assert any(tmp_path.iterdir())
