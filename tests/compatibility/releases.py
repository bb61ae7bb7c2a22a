"""The public surface of each release, and the release that brought each name and parameter.

`released/X.Y.txt` is a copy of `public_surface.txt` as it was for Backend API X.Y.
"""

import ast
import re
from pathlib import Path

import armnn

FOLDER = Path(__file__).parent
CURRENT = "{}.{}".format(*armnn.BACKEND_API_VERSION)


def read_surface(path):
    """Map each name, command, flag and variable to the names of its parameters."""
    surface = {}
    for line in path.read_text("utf-8").splitlines():
        if command := re.fullmatch(r"\$ (armnn \w+)(.*)", line):
            for name in [command[1], *(f"{command[1]} {f}" for f in flags_in(command[2]))]:
                surface[name] = []
        else:
            name, signature = re.match(r"\$?([\w.]+)(\(.*\))?", line).groups()
            surface.setdefault(name, []).extend(parameters_in(signature or "()"))
    return surface


def flags_in(text):
    return re.findall(r"(?<= )--?[\w-]+", text)


def parameters_in(signature):
    # A default such as <factory> is no Python.
    tree = ast.parse(f"def f{re.sub('<[^>]*>', '...', signature)}: ...")
    return [node.arg for node in ast.walk(tree) if isinstance(node, ast.arg)]


RELEASED = {path.stem: read_surface(path) for path in FOLDER.glob("released/*.txt")}
PINNED = read_surface(FOLDER / "public_surface.txt")


def first_version(name, parameter=None):
    """Return the first Backend API version that has the name, or that parameter of it."""
    versions = [
        version
        for version, surface in RELEASED.items()
        if name in surface and parameter in (None, *surface[name])
    ]
    return min(versions, key=lambda text: tuple(map(int, text.split("."))), default=CURRENT)
