import json
import re
import shlex
import subprocess
import sys
from collections import Counter
from importlib.metadata import distribution
from types import SimpleNamespace

import pytest
from markdown_it import MarkdownIt

import armnn.testing
from armnn.testing import conformance_tests
from armnn.testing.outcomes import Status
from armnn.testing.report import Failure, Report
from armnn.testing.runner import CaseRunner
from tests.kit.planted import Planted

PLANTED = ["check", "Planted", "--factory", "tests.kit.planted:Planted", "-j1"]
FAULT = ["--option", 'faults=["ignored attribute"]']


def test_a_failure_is_tabled_and_can_be_replayed(cli, tmp_path):
    arguments = ["--operators", "LeakyRelu,Erf", "--failures-dir", tmp_path / "failures"]
    result = cli(*PLANTED, *FAULT, *arguments, "--generated", 20, status=1)
    output = result.stdout
    assert re.search(r"^\[0/\d+\] ONNX's cases$", result.stderr, re.MULTILINE)  # it is no terminal
    assert re.search(r"^\[0/\d+\] Generated cases$", result.stderr, re.MULTILINE)
    assert re.search(r"Operator +Passed +Declined +Wrong", output)
    assert re.search(r"^LeakyRelu +\d+ +\d+ +[1-9]", output, re.MULTILINE)
    assert 'LeakyRelu breaks the rule "right result"' in output
    assert "y0 = LeakyRelu <alpha" in output

    replay = shlex.split(re.search("Reproduce it with: armnn (.*)", output)[1])
    folder = replay[replay.index("--replay") + 1]
    assert folder.startswith(str(tmp_path / "failures"))
    report = json.loads(cli(*replay, "--json", status=1).stdout)
    columns = ["passed", "declined", "skipped", "not compiled", "run declined"]
    assert report["operators"] == {"LeakyRelu": {"wrong": 1, **dict.fromkeys(columns, 0)}}
    mended = cli(*PLANTED, "--replay", folder, "--markdown").stdout
    assert "| LeakyRelu | 1 | 0 | 0 | 0 |" in mended


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["SampleDynamik", "-j1"], "Did you mean 'SampleDynamic'?"),
        (["CpuRef", "--operators", "relu"], "Did you mean 'Relu'?"),
        (["CpuRef", "--rtol", "nan"], "A tolerance is a number of 0 or more"),
        (["CpuRef", "--timeout", "0"], "timeout is above 0"),
        (["CpuRef", "--case", "."], "inputs.npz"),
    ],
)
def test_bad_arguments_get_one_line(cli, arguments, cause):
    (line,) = cli("check", *arguments, status=1).stderr.splitlines()
    assert cause in line


def test_text_from_a_backend_stays_text_in_markdown():
    hostile = "a|b <img src=x> [link](x)\n# title \x1b[2J"
    operators = {hostile: Counter({Status.WRONG: 1})}
    failures = [Failure("no error", hostile, hostile, case=hostile)]
    report = Report(hostile, 0, 0, 0, operators=operators, failures=failures, notes=[hostile])
    page = MarkdownIt().enable("table").render(report.to_markdown())
    assert not re.search("<img|<a |\x1b", page)
    assert (page.count("<h1"), page.count("<td")) == (1, 7)


def test_a_budget_that_is_too_short_says_what_was_left_out(cli):
    report = json.loads(cli(*PLANTED, "--budget", 1e-6, "--json", status=1).stdout)
    assert {"Sub": 0, "Tanh": 0, "random graphs": 0}.items() <= report["left_out"].items()
    assert "Conv" not in report["left_out"]  # it has no kernel for that
    assert "before the budget was spent" in report["failures"][0]["message"]


def test_a_budget_is_spread_evenly_over_the_operators(check, monkeypatch):
    clock = SimpleNamespace(now=0)
    run = CaseRunner.run

    def run_for_a_second(runner, job):
        clock.now += 1
        return run(runner, job)

    monkeypatch.setattr(CaseRunner, "run", run_for_a_second)
    for module in ("scheduler", "series"):
        monkeypatch.setattr(
            f"armnn.testing.{module}.time", SimpleNamespace(monotonic=lambda: clock.now)
        )
    operators = ["Abs", "Cos", "Floor", "Sin"]
    report = check(Planted, operators=operators, budget=60)
    offered = [report.left_out[op] for op in operators]
    assert clock.now == 60
    assert min(offered) >= 10
    assert max(offered) - min(offered) <= 3
    assert report.verdict.startswith("Planted passes as far as the budget went.")
    assert any("The budget cut short the cases of: Abs after" in line for line in report.findings())


def test_the_pytest_test_fails_with_the_findings(tmp_path):
    test = conformance_tests(
        "Planted",
        factory=Planted,
        options={"faults": ["ties away from zero"]},
        operators=["Round"],
        jobs=1,
    )
    with pytest.raises(pytest.fail.Exception, match='Round breaks the rule "right result"'):
        test(tmp_path)


def test_other_projects_pytest_runs_load_nothing_of_ours():
    assert not distribution("armnn-core").entry_points.select(group="pytest11")


def test_the_kit_needs_no_pytest():
    code = (
        "import sys, armnn.tools.cli.check, armnn.testing.check; sys.exit('pytest' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_public_names():
    assert armnn.testing.__all__ == ["Case", "conformance_tests", "mock_import"]
