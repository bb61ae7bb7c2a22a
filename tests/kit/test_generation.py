import numpy as np
import onnx
import pytest

import armnn
from armnn.testing.generation import CHAIN_OPERATORS, RECIPES, RandomLayer
from armnn.testing.generation.draw import SPECIAL_CASES


def check_cases(operator, count):
    for number in range(count):
        generated = RandomLayer(operator, 0, number, CHAIN_OPERATORS)
        case = generated.build()
        onnx.shape_inference.infer_shapes(case.model, check_type=True, strict_mode=True)
        session = armnn.Session(case.model, "CpuRef")
        session.run(case.inputs)
        session.run(generated.other_inputs())


def test_every_recipe_makes_valid_models_that_cpu_ref_runs():
    for operator in [*RECIPES, None]:
        check_cases(operator, 3)


@pytest.mark.slow
@pytest.mark.parametrize("operator", [*RECIPES, None])
def test_many_cases_of_a_recipe_are_valid(operator):
    check_cases(operator, 60)


def test_cases_depend_on_the_seed_alone():
    def models(seed):
        return [RandomLayer("Conv", seed, number).build().model for number in range(5)]

    assert models(1) == models(1) != models(2)


def test_cases_cover_what_the_docs_promise():
    sketches = [RandomLayer("Add", 0, number).sketch(None) for number in range(200)]
    pairs = [[operand.value for operand in sketch.operands.values()] for sketch in sketches]
    values = [value for pair in pairs for value in pair]
    assert len({value.dtype for value in values}) == 12
    assert {7, 13, 14, 17} < {sketch.opset for sketch in sketches}
    assert {len(sketch.inputs) for sketch in sketches} == {0, 1, 2}
    assert {sketch.is_symbolic for sketch in sketches} == {False, True}
    assert any(a.shape != b.shape for a, b in pairs)
    assert any(value.ndim == 0 for value in values)
    assert any(value.size == 0 for value in values)
    assert any(value.dtype == np.float32 and np.isinf(value).any() for value in values)
    assert any(value.dtype == np.int64 and (value > 2**53).any() for value in values)


@pytest.mark.parametrize("operator", ["Log", "Softplus", "Div", "Relu"])
def test_special_values_come_in_short_and_in_long_tensors(operator):
    layers = [RandomLayer(operator, 0, number, special=True) for number in range(SPECIAL_CASES)]
    long, *short = (layer.sketch(None).operands["x0"].value for layer in layers)
    assert long.size > 64
    assert {each.size for each in short} == {3}
    for values in (long, np.concatenate(short)):
        assert {"0.0", "-1.0", "-3.0", "inf", "-inf", "nan"} < set(map(str, values))


def test_shrinking_keeps_only_what_the_failure_needs():
    def image(generated):
        return generated.sketch(generated.choices).operands["x0"].value

    def has_three_channels(generated):
        return image(generated).shape[1] == 3

    cases = (RandomLayer("Conv", 0, number) for number in range(100))
    large = next(case for case in cases if has_three_channels(case) and image(case).size > 300)
    assert image(large.shrink(has_three_channels)).size == 3
