"""`armnn check` of a backend that runs one operator, against `import onnx`.

`SampleDynamic` is the slow kind of small backend: it answers support queries itself, so the kit
has to offer it every case. `benchmarks.template` times one that is made of kernels.
"""

import subprocess
import sys
from functools import partial

from benchmarks.harness import compare, print_header, print_row, timed


def python(*arguments: str) -> None:
    subprocess.run([sys.executable, *arguments], stdout=subprocess.DEVNULL, check=True)


def main() -> None:
    check = timed(partial(python, "-m", "armnn", "check", "SampleDynamic"))
    import_onnx = timed(partial(python, "-c", "import onnx"), repeats=3)
    print_header("The conformance kit")
    measure = "`armnn check SampleDynamic` against `import onnx`"
    print_row(compare(measure, check, import_onnx, import_onnx, rounds=3, target=30, unit="s"))


if __name__ == "__main__":
    main()
