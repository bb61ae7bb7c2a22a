"""Sets up an emulated platform in a folder, and installs the working tree there.

python -m tests.platforms.set_up arm|windows FOLDER
"""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).parent
REPOSITORY = HERE.parents[1]
BACKENDS = ["sample", "onnxruntime", "openvino", "litert"]


def run_only_packages():
    """Return those that the manual's run-only install takes with their own dependencies."""
    page = (REPOSITORY / "docs" / "platforms.md").read_text("utf-8")
    command = re.search(r"^board/bin/pip install --no-compile (numpy .*)", page, re.MULTILINE)
    return command[1].split()


def main(platform, folder):
    def install(*arguments, **variables):
        command = ["bash", HERE / f"{platform}.sh", folder, *arguments]
        subprocess.run(command, cwd=REPOSITORY, env=os.environ | variables, check=True)

    with tempfile.TemporaryDirectory() as built:
        projects = [REPOSITORY, *(REPOSITORY / "sample_backends" / name for name in BACKENDS)]
        pip = [sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "--wheel-dir", built]
        subprocess.run([*pip, "--no-build-isolation", *projects], check=True)
        wheels = {wheel.name.partition("-")[0]: wheel for wheel in Path(built).iterdir()}
        core = wheels.pop("armnn_core")
        install("--group", "test-platforms", f"{core}[author]", *wheels.values())
        if platform == "arm":
            ours = [core, wheels["armnn_backend_onnxruntime"]]
            install(*run_only_packages(), VENV="run-only", BYTECODE="no")
            install("--no-deps", "onnxruntime", *ours, VENV="run-only", BYTECODE="no")


if __name__ == "__main__":
    main(*sys.argv[1:])
