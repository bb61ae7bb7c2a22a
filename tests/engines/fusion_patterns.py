"""The patterns that ONNX Runtime rewrites, and random near misses of them.

Sizes are equal wherever they can be, so that a wrong axis or operand still gives a valid model.
"""

import numpy as np
import onnx
from onnx import helper, numpy_helper

from tests.support.models import model_from

_CENTRED = "m = ReduceMean<axes=[-1]>(x) c = Sub(x, m)"
_SCALED = """p = Pow(c, two) q = ReduceMean<axes=[-1]>(p) e = Add(q, tiny) s = Sqrt(e)
    n = Div(c, s) z = Mul(n, v1)"""
_ERF_GELU = "d = Div(a, root2) e = Erf(d) f = Add(e, one) g = Mul(a, f) y = Mul(g, half)"
_TANH_GELU = """i = Add(a, h) j = Mul(i, root2pi) k = Tanh(j) l = Add(k, one) m = Mul(a, half)
    y = Mul(m, l)"""
_CONV = "c = Conv<pads=[1,1,1,1]>(image, kernel, v1)"
_QUANTIZED = "q = QuantizeLinear(a, step, zero8) y = DequantizeLinear(q, step, zero8)"
_HEADS = " ".join(
    f"""{n}1 = MatMul(n, w{i}) {n}2 = Add({n}1, v{i}) {n}3 = Reshape({n}2, heads)
    {n}4 = Transpose<perm={perm}>({n}3)"""
    for n, i, perm in (("q", 1, [0, 2, 1, 3]), ("k", 2, [0, 2, 3, 1]), ("u", 3, [0, 2, 1, 3]))
)

PATTERNS = {
    "layer norm": f"{_CENTRED} {_SCALED} y = Add(z, v2)",
    "layer norm after a cast": f"""t = Cast<to=11>(x2) x = Cast<to=1>(t) {_CENTRED} {_SCALED}
        y = Add(z, v2)""",
    "layer norm by a product": f"{_CENTRED} {_SCALED} y = Add(z, v2)".replace(
        "Pow(c, two)", "Mul(c, c)"
    ),
    "rms norm": f"c = Neg(x) {_SCALED} y = Neg(z)",
    "skip norm": "a = Add(x, x2) y = LayerNormalization<axis=-1>(a, v1, v2)",
    "biased skip norm": """m = MatMul(x, w1) b = Add(m, v3) a = Add(b, x2)
        y = LayerNormalization<axis=-1>(a, v1, v2)""",
    "embedding": """e = Gather(w1, ids) p = Gather(w2, positions) s = Gather(w3, ids2) a = Add(e, p)
        b = Add(a, s) y = LayerNormalization<axis=-1>(b, v1, v2)""",
    "attention": f"""n = LayerNormalization<axis=-1>(x, v1, v2) {_HEADS}
        m1 = Unsqueeze(mask, i1) m2 = Unsqueeze(m1, i2) m3 = Cast<to=1>(m2) m4 = Sub(one, m3)
        m5 = Mul(m4, masked) s1 = MatMul(q4, k4) s2 = Div(s1, root2) s3 = Add(s2, m5)
        s4 = Softmax<axis=3>(s3) o1 = MatMul(s4, u4) o2 = Transpose<perm=[0,2,1,3]>(o1)
        o3 = Reshape(o2, merged) o4 = MatMul(o3, w1) o5 = Add(o4, v1) y = Add(o5, n)""",
    "gelu": f"a = Neg(x) {_ERF_GELU}",
    "biased gelu": f"a = Add(x, v1) {_ERF_GELU}",
    "tanh gelu": f"a = Add(x, v1) p = Pow(a, three) h = Mul(p, cubic) {_TANH_GELU}",
    "quick gelu": "a = Mul(x, root2) s = Sigmoid(a) y = Mul(x, s)",
    "gated silu": "s = Sigmoid(x) g = Mul(x, s) y = Mul(g, x2)",
    "scaled product": "a = Mul(x, half) m = MatMul(a, x2) y = Div(m, root2)",
    "transposed product": "t = Transpose<perm=[0,2,1]>(x) m = MatMul(t, x2) y = Mul(m, half)",
    "batch-transposed product": "t = Transpose<perm=[1,2,0]>(x) y = MatMul(x2, t)",
    "product and bias": "m = MatMul(x, w1) a = Add(m, v1) y = Relu(a)",
    "matrices and bias": "m = MatMul(rows, w1) a = Add(m, v1) y = LeakyRelu<alpha=0.2>(a)",
    "gemm and sum": "m = Gemm<alpha=2.0, beta=0.5, transB=0>(rows, w1) y = Sum(m, w2)",
    "transposed gemm": """t = Transpose<perm=[1,0]>(rows) m = Gemm<transA=0, transB=1>(t, w1, v1)
        y = Transpose<perm=[1,0]>(m)""",
    "product and batch norm": "m = MatMul(rows, w1) y = BatchNormalization(m, v1, v2, v3, spread)",
    "conv and scale": f"{_CONV} m = Mul(c, channels) a = Add(m, channels2) y = Relu(a)",
    "conv and batch norm": f"{_CONV} b = BatchNormalization(c, v1, v2, v3, spread) y = Tanh(b)",
    "conv and residual": f"{_CONV} a = Add(c, image2) y = Clip(a, zero, two)",
    "two convs": f"""{_CONV} d = Conv<group=1>(image2, point) a = Add(c, d) r = Relu(a)
        m = Mul(r, channels) j = Concat<axis=1>(m, c) y = GlobalAveragePool(j)""",
    "conv and pool": f"""{_CONV} p = AveragePool<kernel_shape=[2,2], pads=[1,1,0,0], ceil_mode=0,
        count_include_pad=0>(c) y = Transpose<perm=[0,2,3,1]>(p)""",
    "conv and resize": f"""{_CONV} y = Resize<mode="nearest", nearest_mode="floor",
        coordinate_transformation_mode="asymmetric">(c, "", doubled)""",
    "padded conv": "p = Pad(image, border, zero) y = Conv<pads=[0,0,0,0]>(p, kernel)",
    "padded maximum": "p = Pad(image, border) y = MaxPool<kernel_shape=[3,3], ceil_mode=0>(p)",
    "padded average": """p = Pad(image, border) y = AveragePool<kernel_shape=[3,3], strides=[2,2],
        pads=[0,0,0,0], ceil_mode=0, count_include_pad=0>(p)""",
    "relu and clip": "r = Relu(x) c = Clip(r, minus, half) y = Neg(c)",
    "clip and quantize": f"a = Clip(x, zero, three) {_QUANTIZED}",
    "relu and quantize": f"a = Relu(x) {_QUANTIZED}",
    "quantized moves": """t = Transpose<perm=[0,2,1]>(x) q = QuantizeLinear(t, step, zero8)
        d = DequantizeLinear(q, step, zero8) r = Reshape(d, heads) y = Neg(r)""",
    "quantized product": """q = QuantizeLinear(x, step, signed)
        d = DequantizeLinear(q, step, signed) w = DequantizeLinear(bytes, step, zero8)
        t = Transpose<perm=[0,2,1]>(d) m = MatMul(t, w)
        y = MatMul(m, d)""",
    "no-ops": "a = Add(x, zero) b = Mul(a, one) c = Sub(b, zero) d = Div(c, one) y = Neg(d)",
    "reciprocal": "r = Div(one, x) m = Mul(r, x2) y = Neg(m)",
    "negated choice": "l = Less(x, zero) n = Not(l) y = Where(n, x2, v1)",
    "casts": "a = Cast<to=6>(x) b = Cast<to=1>(a) c = Cast<to=9>(b) d = Cast<to=1>(c) y = Neg(d)",
    "whole slice": "n = Neg(x) s = Slice(n, i0, end, i1, i1) y = Neg(s)",
    "expand": "n = Neg(x) e = Expand(n, ones) y = Neg(e)",
    "reshapes": "a = Reshape(x, heads) b = Reshape(a, merged) c = Unsqueeze(b, i1) y = Neg(c)",
    "reshape by sizes": """s = Shape(x) a = Gather(s, n0) b = Gather(s, n1) c = Unsqueeze(a, i0)
        d = Unsqueeze(b, i0) e = Concat<axis=0>(c, d, i2, i2) y = Reshape<allowzero=0>(x2, e)""",
    "gathers": """n = Neg(rows) a = Gather<axis=1>(n, n0) b = Gather<axis=1>(n, n1)
        c = Gather<axis=1>(n, n2) d = Gather<axis=1>(n, n3) y = Concat<axis=0>(a, b, c, d)""",
    "slices": """n = Neg(x) a = Slice(n, i0, i2, i1, i1) b = Slice(n, i2, end, i1, i1)
        y = Concat<axis=1>(b, a)""",
    "gathered range": "s = Size(v1) r = Range(n0, s, n2) y = Gather<axis=1>(x, r)",
    "transposes": """t = Transpose<perm=[1,2,0]>(x) a = Add(t, w1) s = Softmax<axis=1>(a)
        r = ReduceMax<axes=[1], keepdims=1>(s) y = Transpose<perm=[2,0,1]>(r)""",
    "twins": "a = LeakyRelu<alpha=0.2>(x) b = LeakyRelu<alpha=0.2>(x) y = Add(a, b)",
    "integer product": """q, s, z = DynamicQuantizeLinear(x) m = MatMulInteger(q, bytes, z, zero8)
        c = Cast<to=1>(m) t = Mul(s, step) f = Mul(c, t) y = Add(f, v1)""",
}

_SCALARS = {"zero": 0, "one": 1, "two": 2, "three": 3, "half": 0.5, "minus": -1, "tiny": 1e-2}
_SCALARS |= {"root2": 2**0.5, "root2pi": (2 / np.pi) ** 0.5, "cubic": 0.044715, "step": 1 / 64}
_FIXED = {name: np.float32(value) for name, value in (_SCALARS | {"masked": -1e4}).items()}
_FIXED |= {f"n{i}": np.int64(i) for i in range(4)} | {f"i{i}": np.int64([i]) for i in range(3)}
_FIXED |= {
    "border": np.int64([0, 0, 1, 1] * 2),
    "bytes": np.arange(16, dtype=np.uint8).reshape(4, 4),
    "doubled": np.float32([1, 1, 2, 2]),
    "end": np.int64([2**63 - 1]),
    "heads": np.int64([0, 0, 2, 2]),
    "merged": np.int64([0, 0, 4]),
    "ones": np.int64([1, 1, 1]),
    "positions": np.int64([[0, 1, 2, 3]]),
    "signed": np.int8(-9),
    "spread": np.float32([1, 2, 3, 4]),
    "zero8": np.uint8(0),
}
_WEIGHT_SHAPES = {"v": (4,), "w": (4, 4), "kernel": (4, 4, 3, 3), "point": (4, 4, 1, 1)}
_WEIGHT_SHAPES |= {"channels": (4, 1, 1)}
_INPUT_SHAPES = {"x": (4, 4, 4), "rows": (4, 4), "image": (1, 4, 4, 4)}
_INTEGER_INPUT_BOUNDS = {"ids": 4, "mask": 2}
_NUMERIC = (onnx.AttributeProto.FLOAT, onnx.AttributeProto.INT, onnx.AttributeProto.INTS)
_SIBLINGS = [
    ["Add", "Sub", "Mul", "Div"],
    ["Relu", "Tanh", "Sigmoid", "Neg"],
    ["ReduceMean", "ReduceMax", "ReduceMin"],
]


class NearMiss:
    """A pattern after some random changes, which may leave it invalid."""

    def __init__(self, pattern, seed, changes):
        self._random = np.random.default_rng(seed)
        self._model = model_from(f"() => (y) {{ {PATTERNS[pattern]} }}")
        self._nodes = self._model.graph.node
        self._constants, self._open_sizes, self.inputs = {}, False, {}
        made = {name for node in self._nodes for name in node.output}
        for name in sorted({name for node in self._nodes for name in node.input} - made - {""}):
            self._define(name)
        kinds = [getattr(self, name) for name in dir(self) if name.startswith("_change_")]
        for _ in range(changes):
            self._pick(kinds)()
        self.model = self._finish()

    def _define(self, name):
        family = name.rstrip("123")
        if name in _FIXED:
            self._constants[name] = np.asarray(_FIXED[name])
        elif family in _WEIGHT_SHAPES:
            self._constants[name] = self._normal(_WEIGHT_SHAPES[family])
        elif family in _INPUT_SHAPES:
            self.inputs[name] = self._normal(_INPUT_SHAPES[family])
        else:
            self.inputs[name] = self._random.integers(0, _INTEGER_INPUT_BOUNDS[family], (4, 4))

    def _finish(self):
        graph = self._model.graph
        for name, value in self.inputs.items():
            shape = [f"{name}_{i}" for i in range(value.ndim)] if self._open_sizes else value.shape
            element_type = helper.np_dtype_to_tensor_dtype(value.dtype)
            graph.input.append(helper.make_tensor_value_info(name, element_type, shape))
        graph.initializer.extend(numpy_helper.from_array(v, n) for n, v in self._constants.items())
        return self._model

    def _pick(self, choices):
        return choices[self._random.integers(len(choices))]

    def _normal(self, shape):
        return np.asarray(self._random.standard_normal(shape), np.float32)

    def _some_value(self):
        values = self._pick([self.inputs, self._constants or self.inputs])
        return values, self._pick(list(values))

    def _change_operand_order(self):
        if nodes := [node for node in self._nodes if len(node.input) == 2]:
            self._pick(nodes).input.reverse()

    def _change_operand(self):
        index = self._random.integers(len(self._nodes))
        earlier = [*self.inputs, *self._constants, *(n.output[0] for n in self._nodes[:index])]
        inputs = self._nodes[index].input
        inputs[self._random.integers(len(inputs))] = self._pick(earlier)

    def _change_operator(self):
        if choices := [(n, ops) for n in self._nodes for ops in _SIBLINGS if n.op_type in ops]:
            node, ops = self._pick(choices)
            node.op_type = self._pick(ops)

    def _change_attribute(self):
        if attributes := [a for node in self._nodes for a in node.attribute if a.type in _NUMERIC]:
            attribute = self._pick(attributes)
            if attribute.name == "perm":
                attribute.ints[:] = self._random.permutation(attribute.ints).tolist()
            elif attribute.name == "axes":
                attribute.ints[:] = self._pick([[0], [1], [2], [-2], [1, 2], [-2, -1], [0, 2]])
            elif attribute.ints:
                attribute.ints[self._random.integers(len(attribute.ints))] = self._pick([0, 1, 2])
            elif attribute.name == "axis":
                attribute.i = self._pick([-2, -1, 0, 1, 2])
            elif attribute.name == "to":
                attribute.i = self._pick([1, 2, 3, 6, 7, 9, 11])
            elif attribute.type == attribute.FLOAT:
                attribute.f = self._pick([0.0, 1.0, -0.5])
            else:
                attribute.i = 1 - attribute.i

    def _change_reductions(self):
        """All alike, as when a whole norm is taken over other axes."""
        axes, keepdims = self._pick([[-1], [2], [1], [0], [1, 2], [0, 2]]), self._pick([0, 1])
        for node in self._nodes:
            if node.op_type.startswith("Reduce"):
                del node.attribute[:]
                node.attribute.append(helper.make_attribute("axes", axes))
                node.attribute.append(helper.make_attribute("keepdims", keepdims))

    def _change_constant(self):
        if self._constants:
            name = self._pick(list(self._constants))
            value = self._constants[name].copy()
            value.flat[self._random.integers(value.size)] = np.array(self._pick([-1, 0, 1, 2, 3]))
            self._constants[name] = value

    def _change_rank(self):
        values, name = self._some_value()
        value = values[name]
        wider = value.reshape((1,) * self._pick([1, 2, 3, 4]) + value.shape)
        values[name] = self._pick([wider, value[..., None], value[0, ...] if value.ndim else wider])

    def _change_shape(self):
        values, name = self._some_value()
        value = values[name]
        if value.dtype == np.float32:
            rank = self._pick([value.ndim, value.ndim, 0, 1, 2, 3])
            shape = self._random.choice([1, 4], rank)
            values[name] = self._normal(shape) if value.ndim else np.full(shape, value)

    def _change_constant_to_input(self):
        if self._constants:
            name = self._pick(list(self._constants))
            self.inputs[name] = self._constants.pop(name)

    def _change_sizes_to_open(self):
        self._open_sizes = True

    def _change_outputs(self):
        name, outputs = self._pick(self._nodes).output[0], self._model.graph.output
        if all(output.name != name for output in outputs):
            outputs.add(name=name)

    def _change_by_a_detour(self):
        """Add a layer that the engine drops before it looks for the pattern."""
        index, name = self._random.integers(len(self._nodes)), f"detour{len(self._nodes)}"
        node = self._nodes[index]
        detour = helper.make_node("Identity", [name], node.output[:1])
        node.output[0] = name
        self._nodes.insert(index + 1, detour)

    def _change_readers_to_a_branch(self):
        name, read = f"chosen{len(self._nodes)}", self._pick(self._nodes).output[0]
        branch = f"b () => ({name}_) {{ {name}_ = Abs({read}) }}"
        text = f"{name} = If(go) <then_branch = {branch}, else_branch = {branch}>"
        self._nodes.append(onnx.parser.parse_node(text))
        self.inputs["go"] = np.array(True)
        self._model.graph.output.add(name=name)

    def _change_readers(self):
        name = f"extra{len(self._nodes)}"
        self._nodes.append(helper.make_node("Abs", self._pick(self._nodes).output[:1], [name]))
        self._model.graph.output.add(name=name)
