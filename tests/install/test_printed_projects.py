"""The README's backend and the manual's parser, exactly as they are printed."""

import json
import re

import pytest

from tests.docs.pages import blocks_in, run_commands
from tests.support.models import model_from
from tests.support.venvs import REPOSITORY, environment_with_the_wheel

APPLICATION = """
import json, sys
import numpy as np
import armnn

with armnn.Session(sys.argv[1]) as session:
    y = session.run({"x": np.array([-4, 0, 3], np.float32)})["y"]
    print(json.dumps([y.tolist(), [layer.backend for layer in session.placement]]))
"""


def write_the_printed_files(project):
    readme = (REPOSITORY / "README.md").read_text(encoding="utf-8")
    files = {"pyproject.toml": re.search(r"^```toml\n(.*?)^```", readme, re.M | re.S)[1]}
    modules = re.findall(r"^```py\n(# (armnn_backend_foo/\w+\.py).*?)^```", readme, re.M | re.S)
    files |= {path: text for text, path in modules}
    assert len(files) == 3
    (project / "armnn_backend_foo").mkdir(parents=True)
    for path, text in files.items():
        (project / path).write_text(text, encoding="utf-8")


def test_the_backend_installs_and_runs_its_layer(tmp_path_factory, tmp_path):
    write_the_printed_files(tmp_path / "project")
    graph = "(float[3] x) => (float[3] y) { t = LeakyRelu<alpha = 0.25>(x) y = Neg(t) }"
    model = tmp_path / "model.onnx"
    model.write_bytes(model_from(graph).SerializeToString())

    with environment_with_the_wheel(tmp_path_factory) as environment:
        environment.install(tmp_path / "project")
        assert environment.statuses() == {"Foo": "loaded"}
        printed = environment.run("python", "-c", APPLICATION, model).stdout

    assert json.loads(printed) == [[1, 0, -3], ["Foo", "CpuRef"]]


@pytest.mark.slow
def test_the_parser_installs_and_reads_its_format(tmp_path_factory, tmp_path):
    page = REPOSITORY / "docs" / "writing-a-parser.md"
    (tmp_path / "gain").mkdir()
    for language, name in {"toml": "pyproject.toml", "python": "armnn_parser_gain.py"}.items():
        (tmp_path / "gain" / name).write_text(*blocks_in(page, language))

    with environment_with_the_wheel(tmp_path_factory) as environment:
        try:
            run_commands(page, tmp_path, installs=True, scripts=environment.python.parent)
        finally:
            environment.uninstall("armnn-parser-gain")
