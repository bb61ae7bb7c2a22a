"""What `@operation` claims, and how its kernels are called."""

import numpy as np
import onnx
import pytest

import armnn
from tests.support.models import floats, model_from, new_backend, registry_with


@pytest.fixture
def backend():
    return new_backend()


def open_session(backend, model, **keywords):
    return armnn.Session(model, [backend.id, "CpuRef"], registry=registry_with(backend), **keywords)


def refusal(backend, model):
    with open_session(backend, model) as session:
        return session.placement[0].declined.get(backend.id)


def unary(node, dtype="float", opset=17):
    return model_from(f"({dtype}[2] x) => ({dtype}[2] y) {{ {node} }}", opset=opset)


def test_attributes_arrive_as_plain_values(backend):
    seen = {}

    @armnn.operation("Probe", target=backend.id, domain="com.example")
    def probe(x, **attributes):
        seen.update(attributes)
        return x + 1

    model = model_from(
        """(float[2] x) => (float[2] y) {
        y = com.example.Probe <i=3, f=0.5, s="é", ints=[1, 2], texts=["a"], t=float[1] {7}> (x)
        }""",
        domains=["com.example"],
    )
    with open_session(backend, model) as session:
        assert session.run({"x": [1, 2]})["y"].tolist() == [2, 3]
    assert seen.pop("t").tolist() == [7]
    assert seen == {"i": 3, "f": 0.5, "s": "é", "ints": (1, 2), "texts": ("a",)}


def test_the_schemas_default_beats_the_kernels(backend):
    @armnn.operation("LeakyRelu", target=backend.id)
    def leaky_relu(x, *, alpha=99.0):
        return np.where(x > 0, x, alpha * x)

    with open_session(backend, unary("y = LeakyRelu(x)")) as session:
        assert session.run({"x": [-100, 1]})["y"].tolist() == pytest.approx([-1, 1])
        assert session.placement[0].backend == backend.id


@pytest.mark.parametrize(
    ("node", "omitted"),
    [("Clip(x)", [True, True]), ("Clip(x, k)", [False, True]), ("Clip(x, , k)", [True, False])],
)
def test_an_omitted_input_is_none(backend, node, omitted):
    @armnn.operation("Clip", target=backend.id)
    def clip(x, low, high):
        return floats(low is None, high is None)

    model = model_from(f"(float[2] x) => (float[2] y) <float k = {{1}}> {{ y = {node} }}")
    with open_session(backend, model) as session:
        assert session.run({"x": [0, 0]})["y"].tolist() == omitted


def test_a_kernel_can_ask_for_its_backend_and_layer():
    backend = new_backend(default_options={"gain": 1})

    @armnn.operation("Relu", target=backend.id)
    def relu(x, *, backend, layer):
        return x * backend.options["gain"] + len(layer.name)

    model = unary("[four] y = Relu(x)")
    with open_session(backend, model, options={backend.id: {"gain": 10}}) as session:
        assert session.run({"x": [1, 2]})["y"].tolist() == [14, 24]


def test_an_attribute_that_the_kernel_does_not_take_declines_unless_at_its_default(backend):
    armnn.operation("Elu", target=backend.id)(lambda x: x)
    assert refusal(backend, unary("y = Elu <alpha=1.0> (x)")) is None
    assert "'alpha'" in refusal(backend, unary("y = Elu <alpha=2.0> (x)"))


def test_an_input_that_the_kernel_does_not_take_declines(backend):
    armnn.operation("Clip", target=backend.id)(lambda x, low=None: x)
    model = model_from("(float[2] x, float k) => (float[2] y) { y = Clip(x, k, k) }")
    assert "input 2" in refusal(backend, model)


def test_an_input_never_lands_in_a_parameter_named_after_an_attribute(backend):
    armnn.operation("ReduceSum", target=backend.id)(lambda x, keepdims=1: x)
    model = model_from("(float[2] x, int64[1] axes) => (float[1] y) { y = ReduceSum(x, axes) }")
    assert "input 1" in refusal(backend, model)


def test_a_missing_attribute_that_the_kernel_needs_declines(backend):
    armnn.operation("Transpose", target=backend.id)(lambda x, *, perm: x.transpose(perm))
    assert "needs the attribute 'perm'" in refusal(backend, unary("y = Transpose(x)"))


def test_optional_outputs_need_a_kernel_that_makes_them(backend):
    masked = model_from("(float[2] x) => (float[2] y, bool[2] mask) { y, mask = Dropout(x) }")
    armnn.operation("Dropout", target=backend.id, supports=lambda _: "never")(lambda x: x)
    assert "optional output 1" in refusal(backend, masked)

    @armnn.operation("Dropout", target=backend.id, optional_outputs=True)
    def dropout(x):
        return -x, np.zeros(x.shape, bool)

    with open_session(backend, masked) as session:
        assert session.run({"x": [1, 2]})["mask"].tolist() == [False, False]
    with open_session(backend, unary("y = Dropout(x)")) as session:
        assert session.run({"x": [1, 2]})["y"].tolist() == [-1, -2]


def test_the_first_kernel_that_accepts_runs(backend):
    armnn.operation("Abs", target=backend.id, dtypes=["int32"])(lambda x: x * 0 + 1)
    armnn.operation("Abs", target=backend.id, dtypes=[np.float32, "int32"])(lambda x: x * 0 + 2)
    for dtype, expected in [("int32", 1), ("float", 2)]:
        with open_session(backend, unary("y = Abs(x)", dtype)) as session:
            assert session.run({"x": [0, 0]})["y"][0] == expected
    assert "not float64" in refusal(backend, unary("y = Abs(x)", "double"))


def test_a_ufunc_is_a_kernel(backend):
    armnn.operation("Neg", target=backend.id)(np.negative)
    with open_session(backend, model_from("(float x) => (float y) { y = Neg(x) }")) as session:
        result = session.run({"x": 2})["y"]
    assert isinstance(result, np.ndarray)
    assert (result, session.placement[0].backend) == (-2, backend.id)


def test_added_types_are_no_change_of_meaning(backend):
    armnn.operation("LeakyRelu", target=backend.id)(lambda x, *, alpha: x)
    armnn.operation("Sin", target=backend.id)(np.sin)
    armnn.operation("Mish", target=backend.id)(lambda x: x)  # first appeared in opset 18
    newest = onnx.defs.onnx_opset_version()
    for node in ("y = LeakyRelu(x)", "y = Sin(x)", "y = Mish(x)"):
        assert refusal(backend, unary(node, opset=newest)) is None


def test_a_changed_operator_needs_opsets(backend):
    def mean(opset):
        return model_from("(float[2] x) => (float[1] y) { y = ReduceMean(x) }", opset=opset)

    armnn.operation("ReduceMean", target=backend.id)(lambda x: x[:1])
    assert refusal(backend, mean(11)) is None
    assert refusal(backend, mean(17)) is None
    assert "changed its meaning in opset 18" in refusal(backend, mean(18))
    armnn.operation("ReduceMean", target=backend.id, opsets=range(18, 20))(lambda x: x[:1])
    assert refusal(backend, mean(19)) is None
    assert "opsets 18 to 19, not 20" in refusal(backend, mean(20))


def test_a_change_in_the_text_alone_counts_as_a_change_of_meaning(backend):
    armnn.operation("Mod", target=backend.id)(lambda a, b, *, fmod: a)
    model = model_from("(int32[2] x) => (int32[2] y) { y = Mod(x, x) }", opset=28)
    assert "opset 28" in refusal(backend, model)


@pytest.mark.parametrize(
    ("supports", "reason"),
    [
        (lambda layer: f"{layer.op} is too small", "Relu is too small"),
        (lambda layer: 1 / 0, "raised ZeroDivisionError: division by zero"),
        (lambda layer: False, "returned False"),
    ],
)
def test_supports_declines_with_its_reason(backend, supports, reason):
    armnn.operation("Relu", target=backend.id, supports=supports)(lambda x: x)
    assert reason in refusal(backend, unary("y = Relu(x)"))


def test_a_kernel_of_another_domain_does_not_claim_the_standard_operator(backend):
    armnn.operation("Relu", target=backend.id, domain="com.example")(lambda x: x)
    assert "com.example" in refusal(backend, unary("y = Relu(x)"))


def test_the_registry_holds_the_function_itself(backend):
    @armnn.operation("Relu", target=backend.id)
    def relu(x):
        return x

    assert armnn.operation_registry().find_operation("Relu", backend.id) is relu


def test_a_misused_decorator_says_how_to_write_it(backend):
    with pytest.raises(armnn.InvalidArgumentError, match="opsets is a range"):
        armnn.operation("Relu", target=backend.id, opsets=[13])
    with pytest.raises(armnn.InvalidArgumentError, match="target="):
        armnn.operation("Relu", target=backend)
