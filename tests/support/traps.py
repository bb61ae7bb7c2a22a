"""Small valid models that an engine, ONNX's own tools or this project once got wrong.

`TRAPS[name]()` builds one. Its right answer comes from NumPy, and never from a backend.
"""

from dataclasses import dataclass

import numpy as np
import onnx
from onnx import helper, numpy_helper

from tests.support.models import floats, model_from

TRAPS = {}
_FUNCTION = '<domain: "own", opset_import: ["" : 17]>'


@dataclass(frozen=True)
class Trap:
    model: onnx.ModelProto
    inputs: dict[str, np.ndarray]
    expected: np.ndarray  # the output `y`

    def check(self, session):
        y = session.run(self.inputs)["y"]
        assert y.shape == self.expected.shape
        np.testing.assert_allclose(y, self.expected, rtol=1e-3, atol=1e-4)


def _trap(build):
    TRAPS[build.__name__] = build
    return build


def _noise(*shapes):
    random = np.random.default_rng(1)
    return [random.standard_normal(shape, np.float32) for shape in shapes]


def _model(text, *, opset=17, domains=(), **weights):
    arrays = {name: np.asarray(value) for name, value in weights.items()}
    narrowed = {n: a.astype(np.float32) if a.dtype == np.float64 else a for n, a in arrays.items()}
    return model_from(text, opset=opset, domains=domains, weights=narrowed)


def _standardized(centred, axes, keepdims):
    return centred / np.sqrt(np.mean(centred**2, axes, keepdims=keepdims) + 1e-5)


@_trap
def constant_divided_by_a_product():
    x, w = (np.abs(values) + 1 for values in _noise((2, 4), (4, 3)))
    text = "(float[2, 4] x) => (float[2, 3] y) { product = MatMul(x, w)  y = Div(two, product) }"
    return Trap(_model(text, w=w, two=2.0), {"x": x}, 2 / (x @ w))


@_trap
def constant_added_to_a_sum_that_drops_its_axis():
    x, shift = _noise((5, 2, 4), (1, 2))
    text = """(float[N, 2, 4] x) => (float[N, 2] y) {
        total = ReduceSum <keepdims = 0> (x, last)  y = Add(total, shift) }"""
    return Trap(_model(text, last=[2], shift=shift), {"x": x}, x.sum(2) + shift)


@_trap
def layer_norm_whose_means_drop_their_axis():
    x, scale, bias = _noise((4, 4), 4, 4)
    text = """(float[4, 4] x) => (float[4, 4] y) {
        mean = ReduceMean <axes = [-1], keepdims = 0> (x)  centred = Sub(x, mean)
        squares = Pow(centred, two)  variance = ReduceMean <axes = [-1], keepdims = 0> (squares)
        padded = Add(variance, epsilon)  spread = Sqrt(padded)  standard = Div(centred, spread)
        scaled = Mul(standard, scale)  y = Add(scaled, bias) }"""
    model = _model(text, two=2.0, epsilon=1e-5, scale=scale, bias=bias)
    return Trap(model, {"x": x}, _standardized(x - x.mean(1), 1, False) * scale + bias)


@_trap
def sum_normalized_over_two_axes():
    x, skip, scale, bias = _noise((2, 3, 4), (2, 3, 4), 4, 4)
    text = """(float[2, 3, 4] x, float[2, 3, 4] skip) => (float[2, 3, 4] y) {
        total = Add(x, skip)  y = LayerNormalization <axis = 1> (total, scale, bias) }"""
    centred = x + skip - np.mean(x + skip, (1, 2), keepdims=True)
    expected = _standardized(centred, (1, 2), True) * scale + bias
    return Trap(_model(text, scale=scale, bias=bias), {"x": x, "skip": skip}, expected)


@_trap
def rms_norm_that_its_scale_widens():
    x, scale = _noise((3, 1), 4)
    text = """(float[3, 1] x) => (float[3, 4] y) {
        squares = Pow(x, two)  power = ReduceMean <axes = [-1]> (squares)
        padded = Add(power, epsilon)  root = Sqrt(padded)  unit = Div(x, root)
        y = Mul(unit, scale) }"""
    model = _model(text, two=2.0, epsilon=1e-5, scale=scale)
    return Trap(model, {"x": x}, _standardized(x, 1, True) * scale)


@_trap
def loop_that_takes_no_step():
    x, other = _noise(4, 4)
    text = """(int64 steps, float[4] x, float[4] other) => (float[4] y) {
        y = Loop(steps, yes, x) <body = step (int64 i, bool go, float[4] old)
            => (bool on, float[4] new) { on = Identity(go)  new = Neg(other) }> }"""
    return Trap(_model(text, yes=True), {"steps": np.array(0), "x": x, "other": other}, x)


@_trap
def branch_that_reads_another_output():
    text = """(float[2] x, bool choice) => (float[2] twice, float[2] y) {
        twice = Add(x, x)
        y = If(choice) <then_branch = first () => (float[2] size) { size = Abs(x) },
            else_branch = second () => (float[2] negated) { negated = Neg(twice) }> }"""
    return Trap(_model(text), {"x": floats(1, 2), "choice": np.array(False)}, floats(-2, -4))


@_trap
def logarithm_of_a_tiny_softplus():
    x = floats(-12, -17, -25)
    text = "(float[3] x) => (float[3] y) { soft = Softplus(x)  y = Log(soft) }"
    return Trap(_model(text), {"x": x}, np.log(np.logaddexp(0, x.astype(np.float64))))


@_trap
def resize_with_an_empty_roi():
    (x,) = _noise((1, 2, 3, 3))
    text = """(float[1, 2, 3, 3] x) => (float[1, 2, 6, 6] y) {
        y = Resize <mode = "nearest", nearest_mode = "floor",
            coordinate_transformation_mode = "asymmetric"> (x, roi, scales) }"""
    model = _model(text, opset=11, roi=floats(), scales=floats(1, 1, 2, 2))
    return Trap(model, {"x": x}, np.kron(x, np.ones((2, 2))))


@_trap
def functions_branch_with_a_name_of_the_caller():
    (x,) = _noise(3)
    text = f"""(float[3] x, bool choice) => (float[3] y) {{ y = own.Double(x, choice) }}
        {_FUNCTION} Double (given, wanted) => (result) {{ result = If(wanted) <
            then_branch = first () => (float[3] doubled) <float[3] x = {{2, 2, 2}}> {{
                doubled = Mul(given, x) }},
            else_branch = second () => (float[3] negated) {{ negated = Neg(given) }}> }}"""
    return Trap(_model(text, domains=["own"]), {"x": x, "choice": np.array(True)}, 2 * x)


@_trap
def function_of_an_older_opset():
    (x,) = _noise(3)
    text = f"""(float[3] x) => (float[3] y) {{ y = own.Lift(x) }}
        {_FUNCTION} Lift (a) => (b) {{ positive = Relu(a)  b = Add(positive, a) }}"""
    return Trap(_model(text, opset=18, domains=["own"]), {"x": x}, x.clip(0) + x)


@_trap
def function_and_a_map():
    text = f"""(float[1, 2] x) => (float[1, 2] y, seq(map(int64, float)) by_class) {{
        y = own.Flip(x)  by_class = ai.onnx.ml.ZipMap <classlabels_int64s = [1, 2]> (y) }}
        {_FUNCTION} Flip (a) => (b) {{ b = Neg(a) }}"""
    x = floats(1, 2)[None]
    return Trap(_model(text, domains=["own", "ai.onnx.ml"]), {"x": x}, -x)


@_trap
def function_and_a_sparse_constant():
    text = f"""(float[2] x) => (float[2] y) {{ total = Add(x, sparse)  y = own.Flip(total) }}
        {_FUNCTION} Flip (a) => (b) {{ b = Neg(a) }}"""
    model = _model(text, domains=["own"])
    value = helper.make_sparse_tensor(
        *map(numpy_helper.from_array, (floats(5), np.array([1]))), [2]
    )
    model.graph.node.insert(0, helper.make_node("Constant", [], ["sparse"], sparse_value=value))
    return Trap(model, {"x": floats(1, 2)}, floats(-1, -7))


@_trap
def size_that_passes_through_bool():
    text = """(float[3] x) => (float[N] y) {
        size = Shape(x)  any = Cast <to = 9> (size)  one = Cast <to = 7> (any)
        y = ConstantOfShape <value = float[1] {1}> (one) }"""
    return Trap(_model(text), {"x": floats(1, 2, 3)}, floats(1))


@_trap
def slice_whose_axes_are_an_output():
    (x,) = _noise((4, 3))
    text = "(float[4, 3] x) => (float[?, ?] y, int64[1] axes) { y = Slice(x, start, end, axes) }"
    return Trap(_model(text, start=[0], end=[2], axes=[1]), {"x": x}, x[:, :2])


@_trap
def stft_of_a_signal_without_its_last_axis():
    (x,), window = _noise((1, 40)), np.hanning(20)
    text = """(float[B, N] x) => (float[B, F, 11, 2] y) {
        y = STFT <onesided = 1> (x, hop, window, length) }"""
    bins = np.fft.rfft([[x[0, start : start + 20] * window for start in range(0, 21, 5)]])
    model = _model(text, opset=20, hop=5, window=window, length=20)
    return Trap(model, {"x": x}, np.stack([bins.real, bins.imag], 3))


@_trap
def svm_probabilities_of_three_classes():
    """Each pair's odds fit one distribution, which is found to within about a hundredth."""
    chances = np.array([0.1, 0.7, 0.2])
    log_odds = np.log(chances[[0, 0, 1]] / chances[[1, 2, 2]]).tolist()
    text = f"""(float[1, 1] x) => (int64[1] label, float[1, 3] y) {{
        label, found = ai.onnx.ml.SVMClassifier <classlabels_ints = [0, 1, 2], rho = {log_odds},
            kernel_type = "LINEAR", kernel_params = [1.0, 0.0, 1.0], vectors_per_class = [1, 1, 1],
            support_vectors = {[1.0] * 3}, coefficients = {[0.0] * 6},
            prob_a = {[-1.0] * 3}, prob_b = {[0.0] * 3}> (x)
        steps = Mul(found, fifty)  whole = Round(steps)  y = Div(whole, fifty) }}"""
    model = _model(text, domains=["ai.onnx.ml"], fifty=50.0)
    return Trap(model, {"x": floats(0.3)[None]}, chances[None])


@_trap
def average_dilated_along_an_axis_of_one_tap():
    text = """(float[1, 1, 1, 4] x) => (float[?, ?, ?, ?] y) {
        y = AveragePool <kernel_shape = [1, 3], dilations = [2, 1], strides = [1, 2],
            ceil_mode = 1, count_include_pad = 1> (x) }"""
    x = floats(1, 2, 3, 5).reshape(1, 1, 1, 4)
    return Trap(_model(text, opset=19), {"x": x}, floats(2, 4).reshape(1, 1, 1, 2))
