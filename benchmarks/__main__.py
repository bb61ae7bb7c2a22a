"""Prints every figure in the docs: `python -m benchmarks [NAME...]`."""

import subprocess
import sys

NAMES = (
    "startup",
    "engines",
    "first_answer",
    "checks",
    "applications",
    "existing_programs",
    "workers",
    "kept_tensors",
    "trusted",
    "tflite",
    "tuning",
    "reference",
    "opencl",
    "kit",
    "scale",
    "matching",
    "correctness",
)


def main(*chosen: str) -> None:
    if unknown := set(chosen) - set(NAMES):
        raise SystemExit(f"No benchmark is called {min(unknown)!r}: there are {', '.join(NAMES)}.")
    # A process for each, so that none inherits another's threads or memory.
    failed = [
        name
        for name in chosen or NAMES
        if subprocess.run([sys.executable, "-m", f"benchmarks.{name}"]).returncode
    ]
    if failed:
        raise SystemExit(f"These did not finish: {', '.join(failed)}.")


if __name__ == "__main__":
    main(*sys.argv[1:])
