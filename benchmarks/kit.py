"""`armnn check` of a backend that `armnn new` has just made, against `import onnx`."""

import os
import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.harness import compare, print_header, print_row, timed


def main() -> None:
    with TemporaryDirectory() as folder:
        site = Path(folder, "site")
        variables = os.environ | {"PYTHONPATH": str(site), "ARMNN_CACHE_DIR": folder}

        def python(*arguments: str) -> None:
            command = [sys.executable, *arguments]
            subprocess.run(command, cwd=folder, env=variables, stdout=subprocess.PIPE, check=True)

        python("-m", "armnn", "new", "Foo")
        python("-m", "pip", "install", "--no-deps", "--target", str(site), "./armnn-backend-foo")
        check = timed(partial(python, "-m", "armnn", "check", "Foo"))
        import_onnx = timed(partial(python, "-c", "import onnx"), repeats=3)

        print_header("The conformance kit")
        measure = "`armnn check` of a new `kernels` backend, against `import onnx`"
        print_row(compare(measure, check, import_onnx, import_onnx, rounds=5, target=30, unit="s"))


if __name__ == "__main__":
    main()
