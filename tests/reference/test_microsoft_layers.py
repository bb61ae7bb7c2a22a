"""CpuRef's kernels for `com.microsoft`, against ONNX Runtime on seeded random options."""

import ml_dtypes
import numpy as np
import pytest
from onnx import helper, numpy_helper

import armnn
from tests.support.models import new_backend, registry_with
from tests.support.oracle import open_oracle

SEEDS = 30


class Draw:
    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.dtype = np.float16 if seed % 5 == 4 else np.float32

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def maybe(self, value):
        return self.pick(value, None)

    def floats(self, *shape):
        return self.random.standard_normal(shape).astype(self.dtype)

    def ints(self, low, high, *shape, dtype=np.int32):
        return self.random.integers(low, high, shape).astype(dtype)

    def bytes(self, *shape):
        return self.ints(0, 256, *shape, dtype=np.uint8)

    def sizes(self):
        return self.pick(1, 2, 3), self.pick(1, 2, 5)


def layer(op, inputs, outputs="y", variable=(0,), domain="com.microsoft", **attributes):
    """Return a model of one layer and its feeds. `outputs` has a dash for an omitted one."""
    names = [f"x{n}" if x is not None else "" for n, x in enumerate(inputs)]
    while not names[-1]:
        names.pop()
    feeds = {names[n]: inputs[n] for n in variable if inputs[n] is not None}
    results = [name.strip("-") for name in outputs]
    graph = helper.make_graph(
        [helper.make_node(op, names, results, domain=domain, **attributes)],
        op,
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in feeds.items()
        ],
        [helper.make_empty_tensor_value_info(name) for name in results if name],
        [
            numpy_helper.from_array(x, name)
            for name, x in zip(names, inputs, strict=False)
            if name and name not in feeds
        ],
    )
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, ir_version=10, opset_imports=opsets), feeds


def gelus(d):
    x, bias = 3 * d.floats(*d.sizes(), 7), d.floats(7)
    return d.pick(
        layer("Gelu", [x]),
        layer("BiasGelu", [x, bias]),
        layer("FastGelu", [x, d.maybe(bias)]),
        layer("QuickGelu", [x], alpha=d.maybe(0.7)),
    )


def simplified_normalization(d):
    x, axis = d.floats(*d.sizes(), 6), d.pick(None, 1, -1)
    inputs = [x, d.floats(*x.shape[axis or -1 :])]
    op, epsilon = "SimplifiedLayerNormalization", d.maybe(0.1)
    return layer(op, inputs, d.pick("y", "yf"), domain="", axis=axis, epsilon=epsilon)


def skip_normalization(d):
    x = d.floats(*d.sizes(), 8)
    skip = d.floats(*d.pick(x.shape, x.shape[1:], (1, *x.shape[1:])))
    op, extras = d.pick(("SkipLayerNormalization", 2), ("SkipSimplifiedLayerNormalization", 1))
    inputs = [x, skip, d.floats(8), *(d.maybe(d.floats(8)) for _ in range(extras))]
    return layer(op, inputs, d.pick("y", "y--s", "ymfs"), epsilon=d.maybe(0.1))


def embedding(d):
    batch, count = d.sizes()
    segments, table = d.pick((d.ints(0, 2, batch, count), d.floats(2, 8)), (None, None))
    inputs = [d.ints(0, 9, batch, count), segments, d.floats(9, 8), d.floats(6, 8), table]
    inputs += [d.floats(8), d.floats(8), d.maybe(d.ints(0, 2, batch, count))]
    inputs += [d.maybe(d.ints(0, 6, d.pick(1, batch), count))]
    return layer("EmbedLayerNormalization", inputs, d.pick("ym", "yms"), epsilon=d.maybe(0.1))


def fused_matmul(d):
    flags = {name: d.pick(0, 1) for name in ("transA", "transB", "transBatchA", "transBatchB")}

    def operand(side, rows, columns):
        x = d.floats(2, 3, rows, columns)
        x = x.swapaxes(2, 3) if flags[f"trans{side}"] else x
        return (np.moveaxis(x, 2, 0) if flags[f"transBatch{side}"] else x).copy()

    inputs = [operand("A", 4, 5), operand("B", 5, 6)]
    return layer("FusedMatMul", inputs, alpha=d.maybe(0.3), **flags)


def low_bit_matmul(d, **attributes):
    bits, block = d.pick(2, 4, 4, 8), d.pick(16, 32, 128)
    k, n = d.pick(16, 40, 96, 300), d.pick(1, 6, 700)
    blocks = -(-k // block)
    zero_points = d.maybe(d.bytes(n, -(-blocks * bits // 8)))
    groups = None
    if bits == 4 and not attributes:
        zero_points = d.pick(zero_points, zero_points, 8 + d.floats(n, blocks))
        # With g_idx, ONNX Runtime ignores packed zero points.
        if k % block == 0 and (zero_points is None or zero_points.dtype != np.uint8):
            groups = d.maybe(d.ints(0, blocks, k))
    inputs = [d.floats(*d.pick((), (3,), d.sizes()), k), d.bytes(n, blocks, block * bits // 8)]
    inputs += [d.floats(n, blocks) / 2**bits, zero_points, groups, d.maybe(d.floats(n))]
    return layer("MatMulNBits", inputs, K=k, N=n, bits=bits, block_size=block, **attributes)


def low_bit_gather(d):
    indices = d.ints(-22, 22, *d.pick((3,), (2, 2)), dtype=d.pick(np.int32, np.int64))
    if bits := d.pick(None, None, 2, 4, 8):
        zero_points = d.maybe(d.bytes(20, -(-3 * bits // 8)))
        inputs = [d.bytes(20, 48 * bits // 8), indices, d.floats(20, 3), zero_points]
        return layer("GatherBlockQuantized", inputs, variable=[1], bits=bits, block_size=16)
    low, dtype = d.pick((-8, ml_dtypes.int4), (0, ml_dtypes.uint4))
    axis, blocks = d.pick((0, (2, 40)), (-1, (20, 3)))
    table, zero_points = (d.ints(low, low + 16, *s, dtype=dtype) for s in ((20, 40), blocks))
    inputs = [table, indices, d.floats(*blocks), d.maybe(zero_points)]
    axes = {"gather_axis": d.pick(0, 1), "quantize_axis": axis}
    return layer("GatherBlockQuantized", inputs, variable=[1], block_size=16, **axes)


def rotary(d):
    (batch, count), part = d.sizes(), d.pick(None, 4, 8)
    x = d.pick(d.floats(batch, count, 24), d.floats(batch, 3, count, 8))
    positions = d.ints(0, 4, *d.pick((1,), (batch, count)), dtype=np.int64)
    tables = [d.floats(9, (part or 8) // 2) for _ in "cs"]
    sizes = {"rotary_embedding_dim": part, "num_heads": 3 if part else d.maybe(3)}
    return layer("RotaryEmbedding", [x, positions, *tables], interleaved=d.maybe(1), **sizes)


def attention_options(d, batch, count, total):
    masks = [d.ints(1, total + 1, batch), d.ints(0, 2, batch, total)]
    masks += [d.ints(0, 2, batch, count, total)]
    for mask in masks[1:]:
        mask[..., 0] = 1
    mask = d.pick(None, *masks)
    bias = d.maybe(d.floats(d.pick(1, batch), d.pick(1, 2), count, total))
    attributes = {"scale": d.maybe(0.2), "mask_filter_value": d.maybe(-3.0)}
    return mask, bias, {"num_heads": 2, **attributes}


def multi_head_attention(d):
    d.dtype = np.float32
    (batch, count), kind = d.sizes(), d.pick("self", "past", "cross", "split")
    new, past = (count, 3 * (kind == "past")) if kind in ("self", "past") else (4, 0)
    width = d.pick(4, 6) if kind == "cross" else 4
    key, value = d.floats(batch, new, 8), d.floats(batch, new, 2 * width)
    if kind == "split":
        key, value = d.floats(batch, 2, new, 4), d.floats(batch, 2, new, 4)
    mask, score_bias, attributes = attention_options(d, batch, count, past + new)
    inputs = [d.floats(batch, count, 8), key, value, d.maybe(d.floats(16 + 2 * width))]
    inputs += [mask, score_bias, *(d.floats(batch, 2, past, 4) if past else None for _ in "kv")]
    outputs = d.pick("ykv", "ykvs") if past else d.pick("y", "ykv") if kind == "self" else "y"
    causal = d.maybe(1) if new == count else None
    model, feeds = layer("MultiHeadAttention", inputs, outputs, unidirectional=causal, **attributes)
    model.graph.output[-1].type.tensor_type.elem_type = 1  # the engine cannot infer it for scores
    return model, feeds


def projected_attention(d):
    d.dtype = np.float32
    (batch, count), past = d.sizes(), d.pick(0, 3)
    sizes = None if past else d.maybe([8, 8, 12])
    width = sum(sizes or [24])
    mask, score_bias, attributes = attention_options(d, batch, count, past + count)
    ends_and_starts = np.repeat(np.int32([past + count, min(past, 1)]), batch)
    inputs = [d.floats(batch, count, 5), d.floats(5, width) / 2, d.floats(width)]
    inputs += [d.pick(mask, mask, ends_and_starts)]
    inputs += [d.floats(2, batch, 2, past, 4), None] if past else [None, score_bias]
    attributes |= {"qkv_hidden_sizes": sizes, "unidirectional": d.maybe(1)}
    return layer("Attention", inputs, "yp" if past else "y", **attributes)


def group_query_attention(d):
    (batch, count), past, shared, depth = d.sizes(), d.pick(0, 4), d.pick(1, 2, 4), d.pick(16, 32)
    batch = 1 if past and count > 1 else batch
    total = past + count
    last = d.ints(count - 1 if past else 0, total, batch)
    last[0] = total - 1
    qkv = [d.floats(batch, count, heads * depth) for heads in (4, shared, shared)]
    qkv = d.pick(qkv, [np.concatenate(qkv, 2), None, None])
    room = d.pick(past, total + 3)
    cache = [d.floats(batch, shared, room, depth) if room else None for _ in "kv"]
    rotates, causal = d.maybe(1), d.pick(None, None, 0)
    tables = [d.floats(20, 8) / 2 if rotates else None for _ in "cs"]
    positions = d.maybe(d.ints(0, 9, batch, count, dtype=np.int64)) if rotates else None
    bias = d.maybe(d.floats(d.pick(1, batch), d.pick(1, 4), count, total))
    shown = d.pick(None, 1, 2) if (last == total - 1).all() else None
    return layer(
        "GroupQueryAttention",
        [*qkv, *cache, last, np.int32(total), *tables, positions, bias, d.maybe(d.floats(4))],
        "ykvs" if shown else "ykv",
        variable=range(7),
        num_heads=4,
        kv_num_heads=shared,
        scale=d.maybe(0.1),
        causal=causal,
        local_window_size=None if causal == 0 else d.maybe(2),
        softcap=d.maybe(1.5),
        smooth_softmax=d.maybe(1),
        do_rotary=rotates,
        rotary_interleaved=d.maybe(1),
        qk_output=shown,
    )


def on_cpuref(model, feeds):
    with armnn.Session(model, ["CpuRef"]) as session:
        return session.run(feeds)


@pytest.mark.parametrize(
    "make",
    [
        gelus,
        simplified_normalization,
        skip_normalization,
        embedding,
        fused_matmul,
        low_bit_matmul,
        low_bit_gather,
        rotary,
        multi_head_attention,
        projected_attention,
        group_query_attention,
    ],
)
def test_it_agrees_with_onnx_runtime(make):
    for seed in range(SEEDS):
        draw = Draw(seed)
        model, feeds = make(draw)
        feeds = {name: np.asarray(x) for name, x in feeds.items()}
        actual, limit = on_cpuref(model, feeds), 2e-5 if draw.dtype == np.float32 else 1e-2
        for name, expected in open_oracle(model)(feeds).items():
            size = np.abs(expected[expected > np.float64([-1e30])]).max(initial=1)
            where = f"seed {seed}, output {name}"
            assert (actual[name].dtype, actual[name].shape) == (expected.dtype, expected.shape), (
                where
            )
            np.testing.assert_allclose(actual[name], expected, limit, limit * size, err_msg=where)


def test_packed_attention_inputs_mean_the_same_as_separate_ones():
    packed = Draw(0).floats(2, 3, 2, 3, 4)
    query, key, value = (packed[:, :, :, n].reshape(2, 3, 8) for n in range(3))
    expected = open_oracle(layer("MultiHeadAttention", [query, key, value], num_heads=2)[0])
    for inputs in ([packed], [query, packed[:, :, :, 1:]]):
        actual = on_cpuref(*layer("MultiHeadAttention", inputs, num_heads=2))
        np.testing.assert_allclose(actual["y"], expected({"x0": query})["y"], atol=1e-6)


def test_packed_zero_points_follow_the_block_of_each_column():
    inputs = [np.eye(32, dtype="f"), np.zeros((1, 2, 8), np.uint8), np.float32([[1, 10]])]
    inputs += [np.uint8([[0x31]]), np.int32([1, 0] * 16)]
    y = on_cpuref(*layer("MatMulNBits", inputs, K=32, N=1, block_size=16))["y"]
    assert y.ravel().tolist() == [-30, -1] * 16


def test_what_a_kernel_does_not_compute_is_declined_with_the_reason():
    x, one = Draw(0).floats(1, 1, 48), np.int32([1])
    inputs = [x, None, None, None, None, one - 1, one]
    heads = {"num_heads": 1, "kv_num_heads": 1}
    for model, reason in [
        (layer("GroupQueryAttention", inputs, sliding_window_cache=1, **heads), "window_cache=1"),
        (layer("GroupQueryAttention", [*inputs, *[None] * 9, one], **heads), "take input 16"),
        (layer("FastGelu", [x], future=1), "attribute 'future'"),
    ]:
        with pytest.raises(armnn.UnsupportedLayerError, match=reason):
            on_cpuref(*model)


def test_the_precision_that_a_model_asks_for_is_no_fault():
    lowered = 0
    for seed in range(12):
        model, feeds = low_bit_matmul(Draw(seed), accuracy_level=4)
        with armnn.Session(model, ["OnnxRuntime", "CpuRef"], verify=True) as session:
            y = session.run(feeds)["y"]
            assert [placed.backend for placed in session.placement] == ["OnnxRuntime"]
            assert not session.fallbacks
        lowered += not np.allclose(y, on_cpuref(model, feeds)["y"], 1e-3, 1e-3)
    assert lowered


@pytest.mark.parametrize(("level", "factor"), [(0, 1.001), (4, 1.2)])
def test_an_error_beyond_the_precision_that_a_model_asks_for_is_found(level, factor):
    model, feeds = low_bit_matmul(Draw(0), accuracy_level=level)
    right, backend = on_cpuref(model, feeds)["y"], new_backend()
    register = armnn.operation("MatMulNBits", target=backend.id, domain="com.microsoft")
    register(lambda *inputs, **attributes: right * np.float32(factor))
    listed, registry = [backend.id, "CpuRef"], registry_with(backend)
    with armnn.Session(model, listed, registry=registry, verify=True) as session:
        assert (session.run(feeds)["y"] == right).all()
        assert session.fallbacks
