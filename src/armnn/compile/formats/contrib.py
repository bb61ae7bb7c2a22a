"""The result types of ONNX Runtime's most common extra operators, which ONNX cannot infer.

Each operator is described by standard nodes whose results have the same types and shapes. Those
nodes only take the operator's place during inference, and never run.
"""

import onnx
from onnx import helper

_MICROSOFT = "com.microsoft"
# The outputs, by position, that have the first input's type and shape.
_LIKE_FIRST_INPUT = {
    ("", "SimplifiedLayerNormalization"): (0,),
    **{
        (_MICROSOFT, op): (0,)
        for op in ("BiasGelu", "FastGelu", "Gelu", "QuickGelu", "RotaryEmbedding")
    },
    (_MICROSOFT, "SkipLayerNormalization"): (0, 3),
    (_MICROSOFT, "SkipSimplifiedLayerNormalization"): (0, 3),
}
# The ranks of the first outputs, which have the type of the first input, or of the embeddings.
_RANKS = {
    (_MICROSOFT, "Attention"): (3, 5),
    (_MICROSOFT, "EmbedLayerNormalization"): (3,),
    (_MICROSOFT, "GroupQueryAttention"): (3, 4, 4),
    (_MICROSOFT, "MultiHeadAttention"): (3, 4, 4),
}
# The input whose type the result has, whose shape stays unknown.
_TYPE_ONLY = {"FusedMatMul": 0, "GatherBlockQuantized": 2}
CONTRIB_OPERATORS = frozenset(
    {*_LIKE_FIRST_INPUT, *_RANKS, *((_MICROSOFT, op) for op in ("MatMulNBits", *_TYPE_ONLY))}
)


def contrib_stand_ins(node: onnx.NodeProto) -> list[onnx.NodeProto]:
    """Return standard nodes for one of `CONTRIB_OPERATORS`, or none if the node is malformed."""
    if not (node.input and node.input[0] and node.output and node.output[0]):
        return []
    key, x = (node.domain, node.op_type), node.input[0]
    if key in _LIKE_FIRST_INPUT:
        results = [
            name for index, name in enumerate(node.output) if index in _LIKE_FIRST_INPUT[key]
        ]
        return [helper.make_node("Neg", [x], [name]) for name in results if name]
    if key in _RANKS:
        # A quantized KV cache has a type of its own, and its scales follow the twelfth input.
        if node.op_type == "EmbedLayerNormalization":
            x = node.input[min(2, len(node.input) - 1)]
        ranks = _RANKS[key][: 1 if any(node.input[12:]) else None]
        return [
            stand_in
            for name, rank in zip(node.output, ranks, strict=False)
            if name
            for stand_in in _of_unknown_sizes(x, rank, name)
        ]
    if node.op_type in _TYPE_ONLY:
        typed = node.input[_TYPE_ONLY[node.op_type] % len(node.input)]
        return [helper.make_node("CastLike", [f"{x} (unknown)", typed], node.output[:1])]
    sizes = {a.name: a.i for a in node.attribute}
    if min(sizes.get("K", 0), sizes.get("N", 0)) <= 0:
        return []
    shape, weights = (f"{node.output[0]} ({part})" for part in ("shape", "weights"))
    return [
        helper.make_node("Constant", [], [shape], value_ints=[sizes["K"], sizes["N"]]),
        helper.make_node("ConstantOfShape", [shape], [weights]),
        helper.make_node("MatMul", [x, weights], node.output[:1]),
    ]


def _of_unknown_sizes(x: str, rank: int, result: str) -> list[onnx.NodeProto]:
    """Return nodes whose result has the type of `x` and this rank."""
    ones, sizes = (f"{result} ({part})" for part in ("ones", "sizes"))
    return [
        helper.make_node("Constant", [], [ones], value_ints=[1] * rank),
        helper.make_node("Neg", [ones], [sizes]),  # inference does not follow values through Neg
        helper.make_node("Reshape", [x, sizes], [result]),
    ]
