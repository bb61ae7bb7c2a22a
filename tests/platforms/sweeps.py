"""The cases that an engine must get right on every CPU, each with what judges its answers."""

from contextlib import suppress
from itertools import chain, product

import numpy as np

from armnn.plugins.registry import backend_registry
from armnn.reference.comparison.noise import UndefinedResultError
from armnn.reference.comparison.tolerance import Tolerance
from armnn.testing.cases import Case
from armnn.testing.expectations import Expectations, UnusableCaseError
from armnn.testing.generation import ELEMENTWISE, RECIPES, RandomLayer
from armnn.testing.generation.draw import SPECIAL_CASES
from armnn.testing.generation.graphs import RandomGraph
from armnn.testing.generation.recipes import all_dtypes_of
from armnn.testing.jobs import Job
from armnn.testing.node_cases import node_cases
from tests.support.models import model_from

UNARY = [
    *("Atan", "Asinh", "Celu", "Cos", "Elu", "Erf", "Exp", "Gelu", "HardSigmoid", "HardSwish"),
    *("Log", "Mish", "Reciprocal", "Round", "Selu", "Sigmoid", "Sin", "Softplus", "Softsign"),
    *("Sqrt", "Tan", "Tanh"),
]


def special_values(operators=ELEMENTWISE):
    """Yield each element-wise operator on 0, negatives, infinities and NaN, long and short."""
    for op in sorted(operators):
        dtypes = [np.dtype(dtype) for dtype in all_dtypes_of(op)]
        if np.float32 in dtypes:
            for number in range(SPECIAL_CASES):
                yield RandomLayer(
                    op, 0, number, recent=True, special=True, usual_dtype=dtypes.index(np.float32)
                )


def wide_ranges(operators=UNARY):
    """Yield each function of one variable on values of every magnitude, and densely near 0."""
    magnitudes = np.concatenate([np.logspace(-30, 30, 481), np.linspace(0.01, 100, 2000)])
    x = np.concatenate([-magnitudes, magnitudes]).astype(np.float32)
    for op in operators:
        values = x[x > 0] if op in ("Log", "Sqrt") else x
        # Few implementations reduce a large angle exactly.
        values = values[abs(values) <= 100] if op in ("Cos", "Sin", "Tan") else values
        model = model_from(f"(float[N] x) => (float[N] y) {{ y = {op}(x) }}", opset=20)
        yield Case(model, {"x": values}, name=f"range_{op}")


def nearest_neighbours():
    """Yield a `Resize` for each way to round, by whole scales and to sizes, on open shapes."""
    x = np.arange(15, dtype=np.float32).reshape(1, 1, 3, 5)
    weights = {"scales": np.float32([1, 1, 2, 3]), "sizes": np.int64([1, 1, 7, 8])}
    modes = ["asymmetric", "half_pixel", "align_corners"]
    for mode, rounding, given in product(modes, ["floor", "round_prefer_floor"], weights):
        layer = f'Resize<coordinate_transformation_mode = "{mode}", nearest_mode = "{rounding}">'
        inputs = 'x, "", scales' if given == "scales" else 'x, "", "", sizes'
        text = f"(float[1, 1, H, W] x) => (float[1, 1, ?, ?] y) {{ y = {layer}({inputs}) }}"
        model = model_from(text, weights={given: weights[given]})
        yield Case(model, {"x": x}, name=f"resize_{mode}_{rounding}_{given}")


def casts():
    """Yield casts that keep an infinity, and casts on either side of arithmetic."""
    x = np.float32([-1.5, 0.3, 1.2, 2.2, 3.7, 300.5, -2, 0])
    integers = np.int32([-200, 0, 1, 2, 3, 300, -2, 1000])
    inputs = {"x": x, "i": integers, "b": x > 1, "u": integers.astype(np.uint8)}
    inputs["h"] = np.float16([1, np.inf, -np.inf, 2] * 2)
    declared = {"x": "float", "i": "int32", "b": "bool", "u": "uint8", "h": "float16"}
    for name, (names, result, layers) in {
        "infinity": ("h", "float", "y = Cast<to = 1>(h)"),
        "mask": ("xb", "float", "c = Cast<to = 1>(b)  y = Mul(x, c)"),
        "sum": ("xi", "float", "c = Cast<to = 1>(i)  y = Add(x, c)"),
        "bytes": ("xu", "float", "c = Cast<to = 1>(u)  y = Sub(x, c)"),
        "wider": ("iu", "int32", "c = Cast<to = 6>(u)  y = Add(i, c)"),
        "truncated": ("xi", "int32", "c = Cast<to = 6>(x)  y = Mul(c, i)"),
        "threshold": ("x", "float", "y = ThresholdedRelu(x)"),
    }.items():
        parameters = ", ".join(f"{declared[each]}[8] {each}" for each in names)
        model = model_from(f"({parameters}) => ({result}[8] y) {{ {layers} }}")
        yield Case(model, {each: inputs[each] for each in names}, name=f"cast_{name}")


def norms():
    """Yield each kind of norm on values whose mean is 500 times their spread."""
    x = (np.random.default_rng(0).integers(-8, 9, (1, 4, 16)) / 4 + 512).astype(np.float32)
    weights = {"g": np.ones(16, np.float32), "s": np.ones(4, np.float32), "e": np.float32(1e-5)}
    weights |= {"axes": np.int64([-1]), "two": np.float32(2)}
    for name, layers in {
        "layer": "y = LayerNormalization(x, g)",
        "instance": "y = InstanceNormalization(x, s, s)",
        "group": "y = GroupNormalization<num_groups = 2>(x, s, s)",
        "spelled_out": "m = ReduceMean(x, axes)  d = Sub(x, m)  p = Pow(d, two)"
        "  v = ReduceMean(p, axes)  w = Add(v, e)  r = Sqrt(w)  y = Div(d, r)",
    }.items():
        text = f"(float[1, 4, 16] x) => (float[1, 4, 16] y) {{ {layers} }}"
        model = model_from(text, opset=21, weights=weights)
        yield Case(model, {"x": x}, name=f"norm_{name}", rtol=1e-3, atol=1e-3)


def tile_and_transposed_convolution():
    random = np.random.default_rng(0)
    weights = {"repeats": np.int64([3, 2, 1, 3, 1])}
    model = model_from(
        "(float[N, 1, 8, 5, 5] x) => (float[?, 2, 8, 15, 5] y) { y = Tile(x, repeats) }",
        weights=weights,
    )
    yield Case(model, {"x": random.standard_normal((2, 1, 8, 5, 5), np.float32)}, name="tile")
    model = model_from(
        "(float[1, 5, 4] x) => (float[1, 9, 5] y) { y = ConvTranspose(x, w) }",
        weights={"w": random.standard_normal((5, 9, 2), np.float32)},
    )
    yield Case(model, {"x": random.standard_normal((1, 5, 4), np.float32)}, name="one_axis")


def random_layers(count):
    """Yield generated layers of the operators that have kernels of their own on each CPU."""
    operators = sorted(RECIPES.keys() - ELEMENTWISE)
    for number, op in product(range(count), operators):
        dtypes = [np.dtype(dtype) for dtype in all_dtypes_of(op)]
        if np.float32 in dtypes:
            yield RandomLayer(op, 0, 2 * number, recent=True, usual_dtype=dtypes.index(np.float32))


def known_faults():
    """Yield the kinds of case that an engine got wrong on Arm."""
    yield from special_values(["Log", "Softplus"])
    yield from chain(nearest_neighbours(), casts(), tile_and_transposed_convolution())
    yield RandomGraph(0, 13)  # a PRelu behind a norm
    yield RandomGraph(0, 91)  # a quantized product
    yield from norms()


def random_graphs(count):
    return (RandomGraph(0, number) for number in range(count))


def all_node_cases():
    return sorted(node_cases(), key=lambda case: len(case.model.graph.node))


def judge(engine, source):
    """Return what became of a case on an `EmulatedEngine`, and if it is wrong, how."""
    job = Job(source)
    try:
        expectations = Expectations(job, Tolerance(), backend_registry())
        first, later, clash = expectations.prepare_runs()
    except (UnusableCaseError, UndefinedResultError):
        return "unusable", ""
    is_graph = isinstance(source, RandomGraph)
    runs = [first, *later] if is_graph else [first]
    answers = engine.run(
        job.build().model,
        [dict(run.inputs) for run in runs] + ([dict(clash)] if clash else []),
        saved=is_graph and source.number % 3 == 0,
        threads=2 if is_graph and source.number % 4 == 0 else 1,
    )
    if isinstance(answers, str):
        return _wrong_unless_cpu_ref_fails(expectations, first, answers)
    if not answers.layers:
        return "not claimed", ""
    if clash and not isinstance(answers.results[-1], str):
        return "wrong", "the sizes clash, yet it gives an answer"
    for number, (run, result) in enumerate(zip(runs, answers.results, strict=False)):
        try:
            difference = result if isinstance(result, str) else run.find_difference(result)
        except UndefinedResultError:
            return "unusable", ""
        if difference:
            return _wrong_unless_cpu_ref_fails(expectations, run, f"in run {number}, {difference}")
    return "handed over" if answers.handed_over > bool(clash) else "right", ""


def _wrong_unless_cpu_ref_fails(expectations, run, text):
    with suppress(UnusableCaseError), expectations.on_reference() as reference:
        if not run.find_difference(reference.run(run.inputs)):
            return "wrong", text
    return "unusable", ""
