import json
import re
import shlex
import subprocess
import sys
from collections import Counter
from importlib.metadata import distribution

import pytest
from markdown_it import MarkdownIt

import armnn.testing
from armnn.testing import conformance_tests
from armnn.testing.outcomes import Status
from armnn.testing.report import Failure, Report
from tests.kit.planted import Planted

PLANTED = ["check", "Planted", "--factory", "tests.kit.planted:Planted", "-j1"]
FAULT = ["--option", 'faults=["ignored attribute"]']


def test_a_failure_is_tabled_and_can_be_replayed(cli, tmp_path):
    arguments = ["--operators", "LeakyRelu,Erf", "--failures-dir", tmp_path / "failures"]
    output = cli(*PLANTED, *FAULT, *arguments, status=1).stdout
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
    code = "import sys, armnn.cli.check, armnn.testing.check; sys.exit('pytest' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_public_names():
    assert armnn.testing.__all__ == ["Case", "conformance_tests", "mock_import"]
