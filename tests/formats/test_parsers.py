"""An installed parser adds a model format. The parser here is the one that the manual shows."""

import sys

import pytest

from tests.docs.pages import REPOSITORY, blocks_in
from tests.support.distributions import installed_plugins, write_backend, write_distribution
from tests.support.venvs import plain_variables, run

(GAIN_PARSER,) = blocks_in(REPOSITORY / "docs" / "writing-a-parser.md", "python")
GAIN_BACKEND = """
MODEL_FORMAT = "Gain"

def backend_factory():
    import armnn

    class Backend(armnn.CompilerBackend):
        id = "Amplifier"
        get_target = lambda self: "any"
        get_layer_support = lambda self: self
        is_layer_supported = lambda self, layer: armnn.Support.yes()
        compile = lambda self, part: part.layers[0].source.file[4:].tobytes()
        load = lambda self, compiled: lambda x: x * compiled.data.cast("f")[0]

    return Backend()
"""
HEAD = """
import struct, armnn, numpy as np, onnx

def refusal(model):
    try:
        armnn.load_model(model)
    except armnn.ModelError as error:
        return str(error)

GAIN = b"GAIN" + struct.pack("f", 3)
"""


@pytest.fixture
def python(tmp_path):
    """Run a program beside a parser with this source, and return the lines that it prints."""

    def start(program, parser=GAIN_PARSER):
        entry_points = "[armnn.parsers]\nGain = gain\n"
        write_distribution(tmp_path, "gain", entry_points=entry_points, files={"gain.py": parser})
        write_backend(tmp_path, "Amplifier", api=(1, 2), after=GAIN_BACKEND)
        others = {"ARMNN_DISABLE_BACKENDS": ",".join(installed_plugins())}
        variables = plain_variables() | others | {"PYTHONPATH": str(tmp_path)}
        return run(
            sys.executable, "-c", HEAD + program, cwd=tmp_path, env=variables
        ).stdout.splitlines()

    return start


def test_its_models_run_and_its_backend_is_asked_only_about_them(python):
    lines = python("""
armnn.optimize(armnn.load_model(GAIN), "CpuRef").save("saved.armnn")
in_onnx = onnx.parser.parse_model(
    '<ir_version: 10, opset_import: ["" : 17]> g (float[1] x) => (float[1] y) { y = Neg(x) }'
)
for model in (GAIN, armnn.load_model("saved.armnn"), in_onnx):
    with armnn.Session(model) as session:
        print(session.placement[0].backend, session.run({"x": np.float32([2])})["y"])
print(refusal(GAIN[:6]))
print(refusal(b"\\x1c\\0\\0\\0TFL3"))
""")
    assert lines[:3] == ["Amplifier [6.]", "Amplifier [6.]", "CpuRef [-2.]"]
    assert lines[3] == "The model is cut off. Export it again."
    assert lines[4].startswith("The model is a TensorFlow Lite model. ")
    assert "To read it, install armnn-backend-litert" in lines[4]


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("def parser_factory(): import missing", "not usable: ModuleNotFoundError"),
        ("def get_version(): return (1, 99)", "The parser 'Gain' is not usable: "),
        (
            "GainParser.parse = lambda self, data: 1 / 0",
            "parser 'Gain' fail with ZeroDivisionError",
        ),
    ],
)
def test_a_faulty_parser_is_named(fault, words, python):
    (line,) = python("print(refusal(GAIN))", GAIN_PARSER + fault)
    assert words in line
