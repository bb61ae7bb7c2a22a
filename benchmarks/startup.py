"""Import plus loading of 10 backends in a fresh process, against the usual ways to load plug-ins.

Each size gets a virtual environment that holds only the loaders and that many distributions.
"""

import argparse
import compileall
import itertools
import os
import shutil
import subprocess
import sysconfig
import tempfile
import venv
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from benchmarks.harness import Row, interleave, print_header, print_row
from tests.support.distributions import write_backend, write_distribution

BACKENDS = 10
WARM_TARGETS = {50: 0.2, 500: 0.2, 5000: 0.4}
COLD_TARGETS = {500: 2.5}
PACKAGES = [
    "armnn",
    "importlib_metadata",
    "lazy_importer",
    "packaging",
    "pluggy",
    "stevedore",
    "zipp",
]

PROGRAM = """
import re, json, typing, enum, dataclasses, logging, pathlib, threading, sys, time
start = time.perf_counter()
{load}
seconds = time.perf_counter() - start
assert len(loaded) == {count}, loaded
print(seconds)
"""
OURS = """
import armnn
loaded = armnn.load_dynamic_backends().loaded
"""
STANDARD_LOOP = "standard-library loop"
PEERS = {
    STANDARD_LOOP: """
from importlib.metadata import entry_points
loaded = [entry_point.load() for entry_point in entry_points(group="armnn.backends")]
""",
    "pluggy": """
import pluggy
manager = pluggy.PluginManager("armnn")
manager.load_setuptools_entrypoints("armnn.backends")
loaded = manager.get_plugins()
""",
    "stevedore": """
sys.executable = "python"  # it turns its cache off for an interpreter under /tmp
import stevedore
loaded = stevedore.ExtensionManager("armnn.backends").names()
""",
}


class Installation:
    def __init__(self, root: Path, distributions: int) -> None:
        self._root = root
        self._installs = itertools.count()
        venv.create(root, symlinks=os.name != "nt")
        paths = sysconfig.get_paths("venv", vars={"base": str(root), "platbase": str(root)})
        self._python = Path(paths["scripts"], "python")
        self._site = Path(paths["purelib"])
        for spec in filter(None, map(find_spec, PACKAGES)):
            shutil.copytree(Path(str(spec.origin)).parent, self._site / spec.name)
        for number in range(BACKENDS):
            write_backend(self._site, f"Backend{number}")
        for number in range(distributions - BACKENDS):
            script = f"[console_scripts]\ntool{number} = other{number}:main\n"
            write_distribution(
                self._site,
                f"other{number}",
                entry_points=script if number % 4 == 0 else None,
                files={f"other{number}/__init__.py": ""},
            )
        for package in [*PACKAGES, *(f"armnn_backend_backend{n}" for n in range(BACKENDS))]:
            compileall.compile_dir(self._site / package, quiet=2)  # as pip does

    def start(self, load: str) -> float:
        variables = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("ARMNN_", "PYTHON", "XDG_"))
        }
        variables["HOME"] = variables["LOCALAPPDATA"] = str(self._root / "home")
        program = PROGRAM.format(load=load, count=BACKENDS)
        return float(
            subprocess.check_output([self._python, "-c", program], env=variables, cwd=self._root)
        )

    def start_after_an_install(self, load: str) -> float:
        installed = write_distribution(self._site, f"new{next(self._installs)}")
        seconds = self.start(load)
        shutil.rmtree(installed)
        return seconds

    def stevedore_has_a_cache(self) -> bool:
        return any((self._root / "home").glob("**/python-entrypoints/*"))


def warm_row(installation: Installation, size: int, rounds: int) -> Row:
    loads = {"ours": OURS, **PEERS}
    for load in loads.values():
        installation.start(load)
    assert installation.stevedore_has_a_cache()
    loads |= {f"{name} again": load for name, load in PEERS.items()}
    seconds = interleave(
        {name: partial(installation.start, load) for name, load in loads.items()}, rounds
    )
    peer = min(PEERS, key=lambda name: seconds[name])
    ours, fastest, control = (1e3 * seconds[name] for name in ("ours", peer, f"{peer} again"))
    measure = f"Warm start among {size}, to {peer}"
    return Row(measure, ours, fastest, "ms", control, WARM_TARGETS.get(size))


def cold_row(installation: Installation, size: int, rounds: int) -> Row:
    loads = {"ours": OURS, "peer": PEERS[STANDARD_LOOP], "control": PEERS[STANDARD_LOOP]}
    seconds = interleave(
        {name: partial(installation.start_after_an_install, load) for name, load in loads.items()},
        rounds,
    )
    ours, peer, control = (1e3 * value for value in seconds.values())
    measure = f"First start among {size}, to {STANDARD_LOOP}"
    return Row(measure, ours, peer, "ms", control, COLD_TARGETS[size])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=list(WARM_TARGETS))
    parser.add_argument("--rounds", type=int, default=35)
    arguments = parser.parse_args()
    print_header(f"Start-up with {BACKENDS} backends")
    for size in arguments.sizes:
        with tempfile.TemporaryDirectory() as folder:
            installation = Installation(Path(folder), size)
            print_row(warm_row(installation, size, arguments.rounds))
            if size in COLD_TARGETS:
                print_row(cold_row(installation, size, arguments.rounds))


if __name__ == "__main__":
    main()
