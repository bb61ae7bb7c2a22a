"""What is printed as a command, and what is typed as an argument, arrives as it is."""

import json
import os
import subprocess
import sys

import pytest

from armnn.plugins.shell import format_assignment, format_command, quote_for_cmd
from tests.support.venvs import run

WORDS = [
    *("plain", "", "two words", "C:\\Program Files\\", "a&b|c>d", "^(x)", "50%", "it's"),
    *('name="a b"', 'list=["x&y", "z"]', 'ends\\"', "*", "~", "$HOME", "a,b;c"),
]


def through_the_shell(line):
    return subprocess.run(line, shell=True, capture_output=True, text=True, check=True).stdout


@pytest.mark.parametrize("words", [WORDS, ["%PATH%", "a %TEMP%& b"]], ids=["most", "variables"])
def test_a_printed_command_gives_the_program_its_words(words, tmp_path):
    if "%PATH%" in words and "WINELOADER" in os.environ:
        pytest.skip("Wine's cmd drops the carets before it expands variables")
    script = tmp_path / "print words.py"
    script.write_text("import json, sys; print(json.dumps(sys.argv[1:]))")
    line = format_command([sys.executable, str(script), *words])
    assert json.loads(through_the_shell(line)) == words


@pytest.mark.parametrize("value", ["OpenVino,CpuRef", "a b&c"])
def test_a_printed_assignment_sets_the_variable(value, tmp_path):
    script = tmp_path / "show.py"
    script.write_text("import os; print(os.environ['CHOSEN'])")
    separator = "&" if sys.platform == "win32" else " "
    line = format_assignment("CHOSEN", value) + separator
    assert through_the_shell(line + format_command([sys.executable, str(script)])) == value + "\n"


def test_cmd_gets_double_quotes():
    assert quote_for_cmd(r"C:\backends\acme") == r"C:\backends\acme"
    assert quote_for_cmd("C:\\my backends\\") == '"C:\\my backends\\\\"'
    assert quote_for_cmd('device="GPU"') == '"device=""GPU"""'
    assert quote_for_cmd("%PATH%") == '^"^%PATH^%^"'


@pytest.mark.skipif(sys.platform != "win32", reason="click expands arguments on Windows alone")
@pytest.mark.parametrize("word", ["*", "~", "%PATH%"])
def test_no_command_expands_its_arguments(word, tmp_path):
    (tmp_path / "a file").touch()
    result = run(sys.executable, "-m", "armnn", word, cwd=tmp_path, check=False)
    assert f"No such command '{word}'" in result.stderr


@pytest.mark.skipif(sys.platform != "win32", reason="click expands arguments on Windows alone")
def test_a_program_under_armnn_exec_gets_its_arguments_as_they_are(tmp_path):
    (tmp_path / "show.py").write_text("import json, sys; print(json.dumps(sys.argv[1:]))")
    command = [sys.executable, "-m", "armnn", "exec", "--report", "show.py"]
    words = ["*", "~", "%PATH%"]
    assert json.loads(run(*command, *words, cwd=tmp_path).stdout) == words
