"""Environments with published packages, and with a backend of Python kernels that count calls."""

import site
import sys
import venv

from filelock import FileLock

from tests.support.distributions import write_backend
from tests.support.venvs import REPOSITORY, Environment, run

FACTORY = """
without_kernels = backend_factory

def backend_factory():
    from . import kernels

    return without_kernels()
"""
KERNELS = """
import atexit, sys
import numpy as np
import armnn

calls = []
atexit.register(lambda: print(f"{len(calls)} kernel calls", file=sys.stderr))

def count(op, kernel):
    armnn.operation(op, target="Counting")(lambda x: calls.append(op) or kernel(x))

count("Relu", lambda x: np.maximum(x, 0))
count("Sigmoid", lambda x: 1 / (1 + np.exp(-x)))
count("Sqrt", np.sqrt)
count("Tanh", np.tanh)
"""


def environment_with(name, packages, without_dependencies=()):
    """Return an environment with these packages on top of the tests' own. Runs share it."""
    folder = REPOSITORY / "build" / f"{name}-{sys.implementation.cache_tag}"
    folder.parent.mkdir(exist_ok=True)
    environment = Environment(folder)
    with FileLock(folder.with_suffix(".lock")):
        recipe = folder / "recipe"
        made_for = repr([sys.prefix, packages, without_dependencies, KERNELS])
        if not recipe.exists() or recipe.read_text() != made_for:
            venv.create(folder, clear=True, symlinks=True)
            (own,) = folder.glob("lib/*/site-packages")
            ours = site.getsitepackages()[0]
            (own / "tests.pth").write_text(f"import site; site.addsitedir({ours!r})\n")
            install = [sys.executable, "-m", "pip", "--python", environment.python, "install"]
            install += ["--quiet", "--no-compile"]
            run(*install, *packages)
            if without_dependencies:
                run(*install, "--no-deps", *without_dependencies)
            install_counting_backend(own)
            recipe.write_text(made_for)
    return environment


def install_counting_backend(folder):
    write_backend(folder, "Counting", after=FACTORY, modules={"kernels.py": KERNELS})
