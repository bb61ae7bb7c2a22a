import json
import subprocess

import pytest

from tests.support.distributions import installed_plugins, write_parser
from tests.support.models import model_from

APPLICATION = """
import json, sys
import armnn
from armnn.plugins.loader import load_parsers

assert load_parsers().factories["Flat"]() == "a parser of Flat"
report = armnn.load_dynamic_backends()
with armnn.Session(sys.argv[1], backends=["Scaled", "CpuRef"], strict=True) as session:
    result = session.run({"x": [-1.0, 2.0]})["y"].tolist()
    placement = [layer.backend for layer in session.placement]
print(json.dumps([{record.name: record.status for record in report}, placement, result]))
"""
BACKEND = """
from importlib.resources import files
import armnn

SIGN = float(files(__package__).joinpath("sign.txt").read_text())

class Scaled(armnn.Backend):
    id = "Scaled"

@armnn.operation("Neg", target="Scaled")
def negate(x):
    return SIGN * x
"""


@pytest.mark.slow
@pytest.mark.timeout(1800)
def test_a_frozen_application_finds_its_backends(site):
    site.install(
        "Scaled",
        after="def backend_factory():\n    from .backend import Scaled\n    return Scaled()",
        modules={"backend.py": BACKEND, "sign.txt": "-1"},
    )
    write_parser(site.folder, "Flat")
    site.install("Crashes", before="import os; os.abort()")
    (site.root / "application.py").write_text(APPLICATION)
    model = model_from("(float[2] x) => (float[2] y) { t = Neg(x)\n y = Relu(t) }")
    (site.root / "model.onnx").write_bytes(model.SerializeToString())

    variables = {
        "PYTHONPATH": str(site.folder),
        "PYINSTALLER_CONFIG_DIR": str(site.root / "pyinstaller"),
        "ARMNN_DISABLE_BACKENDS": ",".join(installed_plugins()),
    }
    build = site.python("-m", "PyInstaller", "application.py", environment=variables, timeout=1500)
    assert build.returncode == 0, build.stderr
    site.folder.rename(site.root / "gone")

    program = site.root / "dist" / "application" / "application"
    output = subprocess.check_output([program, "model.onnx"], cwd=site.root, env=site.environment)
    assert json.loads(output) == [
        {"Good": "loaded", "Scaled": "loaded"},
        ["Scaled", "CpuRef"],
        [1, 0],
    ]
