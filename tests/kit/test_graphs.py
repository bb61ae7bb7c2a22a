"""Random graphs: what they hold, what the kit finds with them, and a slice of the campaign."""

from collections import Counter

import numpy as np
import onnx
import pytest

import armnn
from armnn.compile.formats.walk import all_graphs
from armnn.reference.comparison.noise import UndefinedResultError
from armnn.testing.generation.graphs import RandomGraph
from benchmarks.campaign import GraphRunner, expected_run, judge_graph
from tests.kit.planted import Careless
from tests.support.models import floats, model_from
from tests.support.oracle import open_oracle

ALL_FOUR = ["OnnxRuntime", "OpenVino", "SampleDynamic", "CpuRef"]


def nodes_of(model):
    tops = [model.graph, *(onnx.GraphProto(node=function.node) for function in model.functions)]
    return [node for top in tops for graph in all_graphs(top) for node in graph.node]


@pytest.fixture(scope="module")
def cases():
    return [RandomGraph(0, number).build() for number in range(80)]


def test_graphs_are_valid_and_have_10_to_40_layers(cases):
    for case in cases:
        onnx.checker.check_model(case.model)
        assert 10 <= sum(node.op_type != "Constant" for node in nodes_of(case.model)) <= 40


def test_graphs_cover_what_the_docs_promise(cases):
    operators = {node.op_type for case in cases for node in nodes_of(case.model)}
    assert {"Conv", "Erf", "If", "Loop", "Pad", "QuantizeLinear", "ReduceMean", "Scan"} < operators
    assert any(case.model.functions for case in cases)
    assert any(case.clash for case in cases)
    runs = [[run[name] for run in case.runs] for case in cases for name in case.runs[0]]
    assert any(len({value.shape for value in values}) == 3 for values in runs)
    assert any(values[0].size and not all(value.size for value in values) for values in runs)
    sizes = [[value.size for value in values] for values in runs]
    assert sum(first < second < third for first, second, third in sizes) > len(cases) / 4
    assert any(sorted(v.tolist() for v in values if not v.ndim) == [0, 1, 3] for values in runs)


def test_graphs_depend_on_the_seed_alone(cases):
    assert RandomGraph(0, 3).build().model == cases[3].model != RandomGraph(1, 3).build().model


def test_an_avoided_operator_is_in_no_graph():
    avoided = frozenset({"Add", "Mul", "Loop"})
    models = [RandomGraph(0, number, avoided).build().model for number in range(10)]
    assert avoided.isdisjoint(node.op_type for model in models for node in nodes_of(model))


def test_shrinking_keeps_only_the_layers_that_the_failure_needs():
    def has_add_then_mul(graph):
        nodes = graph.build().model.graph.node
        sums = {node.output[0] for node in nodes if node.op_type == "Add"}
        return any(node.op_type == "Mul" and sums.intersection(node.input) for node in nodes)

    graph = next(filter(has_add_then_mul, (RandomGraph(0, number) for number in range(50))))
    case = graph.shrink(has_add_then_mul).build()
    assert [n.op_type for n in case.model.graph.node if n.op_type != "Constant"] == ["Add", "Mul"]
    assert armnn.Session(case.model, "CpuRef").run(case.runs[0])


def test_a_fault_between_two_layers_is_found_and_shrunk(check):
    (failure,) = check(Careless, "wrong behind Add", operators=[], graphs=3).failures
    assert (failure.operator, failure.rule) == ("Mul", "right result")
    nodes = onnx.load(f"{failure.folder}/model.onnx").graph.node
    assert sum(node.op_type != "Constant" for node in nodes) <= 2


@pytest.mark.slow
def test_an_answer_to_sizes_that_clash_is_found_and_replayed(check, cli):
    report = check(Careless, "sizes are not checked", operators=[], graphs=200)
    assert {failure.rule for failure in report.failures} == {"clashing sizes"}
    replay = ["check", "Careless", "--factory", "tests.kit.planted:Careless", "--replay"]
    fault = ["--option", 'faults=["sizes are not checked"]']
    assert "clashing sizes" in cli(*replay, report.failures[0].folder, *fault, status=1).stdout
    cli(*replay, report.failures[0].folder)


def run_with_spread(text, x):
    model = model_from(f"(float[n] x) => (float[n] y) {{ {text} }}")
    return expected_run(model, {"x": x}, open_oracle(model)({"x": x}))


def test_rounding_excuses_the_element_next_to_a_tie_and_no_other():
    run = run_with_spread("s = Sqrt(x)  y = Floor(s)", floats(4, 5))
    assert run.find_difference({"y": floats(1, 2)}) is None
    assert "at [1] it is 1.0, not 2.0" in run.find_difference({"y": floats(1, 1)})
    assert run.find_difference({"y": floats(-9, 2)})


def test_rounding_excuses_as_much_as_a_cancellation_magnifies_it():
    text = "e = Exp(x)  one = Constant<value = float {1}>()  d = Sub(e, one)  y = Div(d, x)"
    run = run_with_spread(text, floats(1e-4, 1))
    y = run.expected["y"]
    assert run.find_difference({"y": y + floats(1e-3, 0)}) is None
    assert run.find_difference({"y": y + floats(0.1, 0)})
    assert run.find_difference({"y": y + floats(0, 1e-3)})


@pytest.mark.parametrize(("op", "value"), [("Sqrt", -1), ("Reciprocal", -0.0)])
def test_a_graph_with_a_nan_or_a_division_by_zero_settles_nothing(op, value):
    run = run_with_spread(f"s = {op}(x)  y = Sign(s)", floats(value, 1))
    with pytest.raises(UndefinedResultError):
        run.find_difference({"y": floats(5, 1)})


def test_rounding_excuses_a_normalization_whose_mean_is_one_ulp_away():
    text = "s = Constant<value = float[4] {1, 1, 1, 1}>()  y = LayerNormalization(x, s)"
    run = run_with_spread(text, floats(2071, 2069, 2069, 2069))
    assert run.find_difference({"y": run.expected["y"] + np.float32(5e-4)}) is None
    assert run.find_difference({"y": run.expected["y"] + np.float32(0.05)})


def test_noise_does_not_excuse_cpuref_where_the_oracle_disagrees_with_it():
    model = model_from("(float[n] x) => (float[n] y) { s = Sqrt(x)  y = Exp(s) }")
    run = expected_run(model, {"x": floats(0)}, {"y": floats(1.1)})
    assert run.find_difference({"y": floats(1)})


def test_the_campaign_tells_a_wrong_backend(monkeypatch):
    run = armnn.Session.run

    def slightly_off(session, inputs):
        outputs = run(session, inputs).items()
        return {n: y * np.float32(1.001) if y.dtype == np.float32 else y for n, y in outputs}

    monkeypatch.setattr(armnn.Session, "run", slightly_off)
    assert {judge_graph(RandomGraph(0, n), ["CpuRef"]).kind for n in range(5)} == {"wrong"}


def check_slice(backends, numbers, tmp_path):
    runner = GraphRunner(backends, tmp_path, split=len(backends) > 1)
    verdicts = {number: runner.judge(RandomGraph(0, number)) for number in numbers}
    runner.close()
    sound = ("passed", "handed over", "ill-conditioned", "not claimed")
    assert {n: v.text for n, v in verdicts.items() if v.kind not in sound} == {}
    assert Counter(verdict.kind for verdict in verdicts.values())["passed"] > len(numbers) / 2


@pytest.mark.parametrize("backends", [["CpuRef"], ["OnnxRuntime"], ["OpenVino"], ALL_FOUR], ids=str)
def test_a_slice_of_the_campaign(backends, tmp_path):
    check_slice(backends, range(20), tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("backends", [["CpuRef"], ["OnnxRuntime"], ["OpenVino"], ALL_FOUR], ids=str)
def test_a_longer_slice_of_the_campaign(backends, tmp_path):
    check_slice(backends, range(20, 140), tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize(("fault", "operator"), [("rotary", "Concat"), ("snippets", "Softmax")])
def test_the_graphs_find_the_faults_that_openvino_has_without_its_fixes(
    fault, operator, monkeypatch
):
    from armnn_backend_openvino import conversion, engine

    if fault == "rotary":
        monkeypatch.setattr(conversion, "_may_be_rotary_embedding", lambda concat: False)
    else:
        compile_model = engine.Engine.compile_model
        monkeypatch.setattr(
            engine.Engine,
            "compile_model",
            lambda self, model, snippets: compile_model(self, model, snippets=True),
        )
    graphs = (RandomGraph(0, number) for number in range(1000))
    likely = (g for g in graphs if operator in {n.op_type for n in nodes_of(g.build().model)})
    assert any(judge_graph(graph, ["OpenVino"]).kind == "wrong" for graph in likely)
