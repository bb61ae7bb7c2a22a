"""A program that is written against LiteRT's `Interpreter` gets the same results from ours."""

import sys
from functools import partial

import numpy as np
import pytest
from ai_edge_litert import interpreter as litert

import armnn
import armnn.dropin
from armnn_backend_litert.drop_in import interpreter as ours
from tests.litert.building import REFERENCE_KERNELS, File, classifier, image_for
from tests.litert.random_operators import draw_case
from tests.litert.test_parser import counting_model, custom_model, model_with_signatures
from tests.support.applications import install_counting_backend
from tests.support.venvs import plain_variables, run


@pytest.fixture(autouse=True)
def without_keywords_afterwards():
    yield
    armnn.dropin.configure()


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def assert_same(actual, expected):
    if isinstance(expected, dict):
        assert list(actual) == list(expected)
        actual, expected = list(actual.values()), list(expected.values())
    if isinstance(expected, list | tuple):
        for one, other in zip(actual, expected, strict=True):
            assert_same(one, other)
    elif isinstance(expected, np.ndarray):
        np.testing.assert_allclose(actual, expected, atol=1e-5, strict=True)
    else:
        assert actual == expected


def use_tensors(make):
    """Uses what programs use: details, copies, views, resizing, and an inner tensor."""
    interpreter = make(model_content=classifier(), experimental_preserve_all_tensors=True)
    interpreter.allocate_tensors()
    (given,), (result,) = interpreter.get_input_details(), interpreter.get_output_details()
    seen = [given, result, interpreter.get_tensor(result["index"]).shape]
    names = {each["name"]: each["index"] for each in interpreter.get_tensor_details()}
    output = interpreter.tensor(result["index"])
    for batch in (1, 3, 1):  # the file fixes the batch at 1
        interpreter.resize_tensor_input(given["index"], [batch, 12, 12, 3])
        interpreter.allocate_tensors()
        seen.append(interpreter.get_output_details()[0]["shape"])
        interpreter.set_tensor(given["index"], image_for(batch=batch))
        interpreter.invoke()
        seen.append(interpreter.get_tensor(result["index"]))
        interpreter.tensor(given["index"])()[0] = 0.5
        interpreter.invoke()
        seen += [output().copy(), interpreter.get_tensor(names["logits"])]
    return [*seen, interpreter.get_tensor(names["t1"])]  # weights


def use_badly(make):
    interpreter, seen = make(model_content=classifier()), []

    def attempt(call, *arguments):
        with pytest.raises((ValueError, RuntimeError)) as raised:
            call(*arguments)
        seen.append(raised.type)

    attempt(interpreter.invoke)
    attempt(interpreter.set_tensor, 0, image_for())
    interpreter.allocate_tensors()
    attempt(interpreter.set_tensor, 0, np.float64(image_for()))
    attempt(interpreter.set_tensor, 0, image_for(batch=2))
    attempt(interpreter.get_tensor, 999)
    attempt(partial(interpreter.resize_tensor_input, strict=True), 0, [2, 12, 12, 3])
    attempt(interpreter.get_signature_runner)
    attempt(partial(make, model_path="missing.tflite"))
    attempt(partial(make, model_content=b"nothing"))
    attempt(make)
    return seen


def use_state(model, inputs, make):
    interpreter, seen = make(model_content=model), []
    interpreter.allocate_tensors()
    for round in range(4):
        if round == 2:
            interpreter.reset_all_variables()
        interpreter.set_tensor(interpreter.get_input_details()[0]["index"], inputs)
        interpreter.invoke()
        seen.append(interpreter.get_tensor(interpreter.get_output_details()[0]["index"]))
    return seen


def use_signatures(make):
    interpreter = make(model_content=model_with_signatures())
    runners = [interpreter.get_signature_runner(key) for key in interpreter.get_signature_list()]
    seen = [runner.get_input_details() for runner in runners]
    for size in (2, 3):
        seen += [each(b=np.full(size, 2, "f"), a=np.arange(size, dtype="f")) for each in runners]
    return seen


def use_the_only_signature(make):
    """The signature's order is not that of the tensors."""
    graph = File().main
    b, a = (graph.input("float32", [None]) for _ in range(2))
    outputs = [graph.add(name, [a, b], None, (name.title(), {})) for name in ("SUB", "DIV")]
    graph.file.add_signature("only", graph, {"a": a, "b": b}, {"p": outputs[1], "q": outputs[0]})
    runner = make(model_content=graph.returns(*outputs)).get_signature_runner()
    return runner(a=np.float32([6, 9]), b=np.float32([2, 3]))


LSTM = draw_case("UNIDIRECTIONAL_SEQUENCE_LSTM", 0)


@pytest.mark.filterwarnings("ignore:Warning. Enabling")
@pytest.mark.parametrize(
    ("program", "op", "kernel"),
    [
        (use_tensors, "Sigmoid", sigmoid),
        (use_badly, "Sigmoid", None),
        (partial(use_state, counting_model(), np.float32([1, 2])), "Add", np.add),
        (partial(use_state, LSTM.model, LSTM.inputs[0]), "Sigmoid", sigmoid),
        (use_signatures, "Div", np.divide),
        (use_the_only_signature, "Div", np.divide),
    ],
)
def test_the_same_with_and_without_a_python_kernel(program, op, kernel, with_kernel):
    expected = program(litert.Interpreter)
    assert_same(program(ours.Interpreter), expected)
    _, calls = with_kernel(op, kernel)
    assert_same(program(ours.Interpreter), expected)
    assert bool(calls) == bool(kernel)


def delegate_kernels(interpreter):
    interpreter.allocate_tensors()
    return sum(each["op_name"] == "DELEGATE" for each in interpreter._get_ops_details())


def test_it_is_litert_s_own_unless_a_backend_takes_a_layer_or_a_keyword_needs_the_core(with_kernel):
    """Only an interpreter that runs the model itself has XNNPACK's kernels."""
    make = partial(ours.Interpreter, model_content=classifier())
    with_kernel("Tanh", np.tanh)
    assert delegate_kernels(make())
    armnn.dropin.configure(verify=True)
    assert not delegate_kernels(make())


def test_a_program_that_chooses_litert_s_kernels_keeps_them(with_kernel):
    _, calls = with_kernel("Sigmoid", sigmoid)
    make = partial(ours.Interpreter, experimental_op_resolver_type=REFERENCE_KERNELS)
    use_state(classifier(), image_for(), make)
    assert calls == []


def test_a_kernel_stands_in_for_a_custom_operator(with_kernel):
    model, x = custom_model(), np.ones((1, 2, 2, 1), np.float32)
    with pytest.raises(RuntimeError, match="unresolved custom op: Scale"):
        use_state(model, x, ours.Interpreter)
    with_kernel("Scale", lambda x, **quantization: np.float32(x), domain="tflite")
    assert use_state(model, x, ours.Interpreter)[0].ravel().tolist() == [-3] * 4


@pytest.mark.parametrize(
    ("mode", "keywords"),
    [
        ("wrong", {"verify": True}),
        pytest.param("crash", {"workers": "LiteRt", "fallback": True}, marks=pytest.mark.slow),
    ],
)
def test_the_program_s_delegate_is_checked_or_put_in_a_worker(mode, keywords, delegate):
    armnn.dropin.configure(backends="LiteRt,CpuRef", **keywords)
    make = partial(
        ours.Interpreter, experimental_delegates=[ours.Delegate(delegate, {"mode": mode})]
    )
    expected = use_state(classifier(), image_for(), litert.Interpreter)
    assert_same(use_state(classifier(), image_for(), make), expected)


PROGRAM = """
import sys
import numpy as np
import {module} as tflite

delegates = [tflite.load_delegate(path, {{"mode": "slow"}}) for path in sys.argv[1:] if path]
interpreter = tflite.Interpreter(model_path="model.tflite", experimental_delegates=delegates)
interpreter.allocate_tensors()
for _ in range(3):
    interpreter.set_tensor(0, np.ones((1, 12, 12, 3), np.float32))
    interpreter.invoke()
print(interpreter.get_tensor(interpreter.get_output_details()[0]["index"]).round(4))
print("onnx" in sys.modules, file=sys.stderr)
"""


@pytest.fixture
def armnn_exec(tmp_path):
    (tmp_path / "model.tflite").write_bytes(classifier())
    variables = plain_variables() | {"PYTHONPATH": str(tmp_path / "site")}
    (scores,) = use_state(classifier(), np.ones((1, 12, 12, 3), "f"), litert.Interpreter)[:1]

    def start(*flags, module="ai_edge_litert.interpreter", delegate=""):
        (tmp_path / "app.py").write_text(PROGRAM.format(module=module))
        command = [sys.executable, "-m", "armnn", "exec", *flags, "app.py", delegate]
        child = run(*command, cwd=tmp_path, env=variables)
        assert child.stdout == f"{scores.round(4)}\n"
        return child.stderr

    return start


def test_armnn_exec_reports_on_litert_without_loading_the_core(armnn_exec):
    report = armnn_exec("--report")
    assert "model.tflite: 3 runs" in report
    assert "LiteRt: the whole model" in report
    assert "False" in report.splitlines()


def test_armnn_exec_serves_tflite_runtime_with_an_installed_kernel(armnn_exec, tmp_path):
    install_counting_backend(tmp_path / "site")
    report = armnn_exec("--report", module="tflite_runtime.interpreter")
    assert "model.tflite: 3 runs" in report
    assert "Counting: 2 layers (1 Relu, 1 Sigmoid)" in report


@pytest.mark.slow
def test_armnn_exec_tunes_a_model_away_from_a_slow_delegate(armnn_exec, delegate):
    flags = "--backends", "LiteRt,OnnxRuntime,CpuRef"
    armnn_exec("--tune", "--tune-seconds", "40", *flags, delegate=delegate)
    report = armnn_exec("--report", *flags, delegate=delegate)
    assert "Tuned." in report
    assert "OnnxRuntime: " in report
