"""Blocks of language models: rotary embeddings, attention and KV caches, with their near misses."""

import math

import numpy as np

from armnn.testing.generation.graphs.arithmetic import commuted, companion, factor
from armnn.testing.generation.graphs.builder import GraphBuilder, Value, block, require
from armnn.testing.generation.graphs.fusions import scalar

_END = int(np.iinfo(np.int64).max)


def _in_heads(g: GraphBuilder, x: Value) -> Value:
    """Return a value of rank 4, as [batch, heads, tokens, width] is, with an even width."""
    require(2 <= x.rank <= 4 and all(0 not in shape for shape in x.shapes))
    if x.rank == 4 and x.is_fixed(-1) and x.size(-1) % 2 == 0 and g.chance(0.7):
        return x
    heads, width = g.choice([2, 1, 3]) if x.rank < 4 else 1, g.choice([8, 4, 2, 16])
    bound = 1.5 / math.sqrt(x.size(-1))
    x = g.layer("MatMul", x, g.weights([x.size(-1), heads * width], -bound, bound))
    if x.rank == 4:
        return x
    if x.rank == 2:
        x = g.layer("Unsqueeze", x, axes=[0])
    x = g.layer("Reshape", x, shape=[0, 0, heads, width])
    return g.layer("Transpose", x, perm=[0, 2, 1, 3]) if g.chance(0.85) else x


def _last_axis_slice(g: GraphBuilder, x: Value, start: int, end: int, step: int = 1) -> Value:
    axes = [g.signed(x.rank - 1, x.rank)]
    return g.layer("Slice", x, starts=[start], ends=[end], axes=axes, steps=[step])


def _cut(g: GraphBuilder, x: Value, at: int) -> list[Value]:
    if g.chance():
        return g.layers("Split", x, split=[at, x.size(-1) - at], axis=g.choice([-1, 3]), outputs=2)
    return [_last_axis_slice(g, x, 0, at), _last_axis_slice(g, x, at, _END)]


def _tables(g: GraphBuilder, like: Value) -> list[Value]:
    """Return cosines and sines, which usually all heads share and each token has for itself."""
    shared = g.usually((1,), (0, 1), (), (2,), (0, 2), (1, 3), (0, 1, 2))
    dropped = g.usually(0, 1, 2)

    def table() -> Value:
        ones = g.usually(shared, (1,), (1, 2)) if g.chance(0.3) else shared
        shapes = tuple(
            tuple(1 if axis in ones else size for axis, size in enumerate(shape))[dropped:]
            for shape in like.shapes
        )
        is_constant = len(set(shapes)) == 1 and g.chance(0.4)
        return g.weights(shapes[0]) if is_constant else g.random_input(shapes)

    return [table(), table()]


def _negated(g: GraphBuilder, x: Value) -> Value:
    return g.layer("Neg", x) if g.chance(0.7) else commuted(g, "Mul", x, scalar(g, -1))


def _rotate_halves(g: GraphBuilder, x: Value) -> Value:
    """Write `x * cos + concat(-second, first) * sin`, as Llama does."""
    width = x.size(-1)
    first, second = _cut(g, x, g.usually(width // 2, 1, width - 1))
    first, second = g.usually((first, second), (second, first))
    rotated = g.layer("Concat", _negated(g, second), first, axis=g.choice([-1, 3]))
    return _mix(g, x, rotated)


def _rotate_pairs(g: GraphBuilder, x: Value) -> Value:
    """The same with neighbours in place of halves, as in GPT-J and Flux."""
    if g.chance():
        starts = g.usually((0, 1), (1, 0))
        parts = [_last_axis_slice(g, x, start, _END, 2) for start in starts]
        first, second = parts[0], _negated(g, parts[1])
        first, second = (g.layer("Unsqueeze", each, axes=[-1]) for each in (first, second))
    else:
        pairs = g.layer("Reshape", x, shape=[0, 0, 0, x.size(-1) // 2, 2])
        first, second = g.layers("Split", pairs, split=[1, 1], axis=-1, outputs=2)
        second = _negated(g, second)
    rotated = g.layer("Concat", second, first, axis=g.usually(-1, -2))
    return _mix(g, x, g.layer("Reshape", rotated, shape=[0, 0, 0, x.size(-1)]))


def _mix(g: GraphBuilder, x: Value, rotated: Value) -> Value:
    cos, sin = _tables(g, x)
    terms = commuted(g, "Mul", x, cos), commuted(g, "Mul", rotated, sin)
    return commuted(g, g.usually("Add", "Sub"), *terms)


def _rotate_separately(g: GraphBuilder, x: Value) -> Value:
    """Write `concat(first * cos - second * sin, second * cos + first * sin)`."""
    first, second = _cut(g, x, x.size(-1) // 2)
    cos, sin = _tables(g, first)
    halves = [
        g.layer(op, commuted(g, "Mul", own, cos), commuted(g, "Mul", other, g.usually(sin, cos)))
        for op, own, other in [(g.usually("Sub", "Add"), first, second), ("Add", second, first)]
    ]
    return g.layer("Concat", *g.usually(halves, halves[::-1]), axis=g.usually(-1, 3, 2))


@block(8)
def _rotary_embedding(g: GraphBuilder, x: Value) -> Value:
    x = _in_heads(g, x)
    rotate = g.choice([_rotate_halves, _rotate_halves, _rotate_separately, _rotate_pairs])
    if x.size(-1) % 4 or g.chance(0.8):
        return rotate(g, x)
    rotated, unchanged = _cut(g, x, x.size(-1) // 2)
    return g.layer("Concat", rotate(g, rotated), unchanged, axis=-1)


@block(6)
def _attention(g: GraphBuilder, x: Value) -> Value:
    require(2 <= x.rank <= 4 and all(0 not in shape for shape in x.shapes))
    width = x.size(-1)
    heads = g.choice([n for n in (1, 2, 4) if width % n == 0]) if x.rank == 3 else 0
    is_projected, has_bias = g.chance(0.6), g.chance(0.4)

    def operand(order: list[int]) -> Value:
        if is_projected:
            value = g.layer("MatMul", x, g.weights([width, width], -0.5, 0.5))
            value = commuted(g, "Add", value, g.weights([width])) if has_bias else value
        elif g.chance():
            value = g.earlier(lambda other: other.shapes == x.shapes)
        else:
            value = g.random_input(x.shapes)
        if heads:
            value = g.layer("Reshape", value, shape=[0, 0, heads, width // heads])
        return value if order == sorted(order) else g.layer("Transpose", value, perm=order)

    has_tokens_first = heads or (x.rank == 4 and g.chance())
    order = [0, 2, 1, 3] if has_tokens_first else list(range(x.rank))
    query, key = operand(order), operand(g.usually([*order[:-2], order[-1], order[-2]], order))
    y = _attend(g, query, key, operand(order))
    if heads and g.chance(0.7):
        return g.layer("Reshape", g.layer("Transpose", y, perm=order), shape=[0, 0, -1])
    return y


@block(6)
def _attention_with_a_kv_cache(g: GraphBuilder, x: Value) -> Value:
    """The cache is shortest in the first run, where it is often empty, and is an output too."""
    x = _in_heads(g, x)
    first = g.choice([0, 0, 1, 3])
    lengths = [first, first + 1, first + g.choice([2, 16])] if g.is_symbolic else [first + 1] * 3
    axis, repeats = g.usually(2, -2, -2, 1), g.choice([1, 1, 2, 3])

    def with_past(new: Value) -> Value:
        shapes = (
            (*shape[:axis], length, *shape[axis + 1 :])
            for shape, length in zip(new.shapes, lengths, strict=True)
        )
        past = g.random_input(tuple(shapes))
        operands = [past, new] if g.chance(0.85) else [new, past]
        present = g.layer("Concat", *operands, axis=axis)
        if len(g.scopes) == 1 and g.chance(0.7):
            g.exposed.add(present.name)
        return _repeat_heads(g, present, repeats) if repeats > 1 else present

    keys, values = with_past(x), with_past(g.random_input(x.shapes))
    shapes = tuple((k[0], k[1], q[2], q[3]) for k, q in zip(keys.shapes, x.shapes, strict=True))
    keys = g.layer("Transpose", keys, perm=[0, 1, 3, 2])
    return _attend(g, g.random_input(shapes), keys, values)


def _repeat_heads(g: GraphBuilder, x: Value, repeats: int) -> Value:
    """Give a group of query heads the same keys or values, as grouped-query attention does."""
    axis = g.usually(2, 1)
    sizes = [repeats if index == axis else 1 for index in range(5)]
    repeated = g.layer("Expand", g.layer("Unsqueeze", x, axes=[axis]), shape=sizes)
    return g.layer("Reshape", repeated, shape=[0, x.size(1) * repeats, -1, x.size(3)])


def _attend(g: GraphBuilder, query: Value, transposed_keys: Value, values: Value) -> Value:
    key = transposed_keys
    scale = g.usually(scalar(g, query.size(-1) ** -0.5), factor(g, key))
    where = g.choice(["scores", "scores", "divided", "query", "key", "nowhere"])
    query = commuted(g, "Mul", query, scale) if where == "query" else query
    key = commuted(g, "Mul", key, scale) if where == "key" else key
    scores = g.layer("MatMul", query, key)
    if where in ("scores", "divided"):
        scores = g.layer("Mul" if where == "scores" else "Div", scores, scale)
    shares = g.layer("Softmax", _masked(g, scores), axis=g.usually(-1, -2, 1))
    if g.chance(0.15):  # PyTorch exports this for rows that are masked whole
        shares = g.layer("Where", g.layer("IsNaN", shares), 0.0, shares)
    return g.layer("MatMul", shares, values)


def _masked(g: GraphBuilder, scores: Value) -> Value:
    way = g.choice(["not", "Add", "Add", "Where", "bias"])
    if way in ("not", "bias"):
        return scores if way == "not" else commuted(g, "Add", scores, companion(g, scores))
    axes = g.choice([2, 1, scores.rank])
    masks = [g.tensor(shape[-axes:], dtype=bool) for shape in scores.shapes]
    # The first row and column stay, so that no softmax is over nothing but the filling.
    for mask in masks:
        mask[..., 0] = True
        np.moveaxis(mask, max(0, axes - 2), 0)[0] = True
    filling = g.choice([-1e4, -math.inf, -3.0])
    require(filling > -math.inf or len(g.scopes) == 1)
    if way == "Add":
        masks = [np.where(mask, 0, filling).astype(np.float32) for mask in masks]
    mask_value = g.input(masks) if g.is_symbolic or g.chance() else g.constant(masks[0])
    scope = g.scopes[-1]
    if way == "Add":
        masked = commuted(g, "Add", scores, mask_value)
    else:
        masked = g.layer("Where", mask_value, scores, filling)
    scope.readable.remove(masked)  # its huge values would drown all others
    return masked
