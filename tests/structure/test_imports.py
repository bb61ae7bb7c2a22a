"""The rules about imports and underscore members that import-linter cannot state."""

import ast
import graphlib
import re
from collections import defaultdict
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
DISTRIBUTIONS = [ROOT / "src", *sorted(ROOT.glob("sample_backends/*/src"))]
# NamedTuple's own, whose underscore only keeps them apart from the fields.
PUBLIC_ANYWAY = {"_asdict", "_fields", "_replace", "_make"}


def read_modules(folder):
    """Return the syntax tree of each file by its dotted name, such as armnn.ir.__init__."""
    return {
        ".".join(path.relative_to(folder).with_suffix("").parts): ast.parse(path.read_bytes())
        for path in folder.rglob("*.py")
        if "template" not in path.relative_to(folder).parts
    }


def imports_of(name, tree):
    """Yield the module and the name of each import, also in functions and under TYPE_CHECKING."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from ((alias.name, None) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = name.split(".")[: -node.level] if node.level else []
            module = ".".join(filter(None, [*base, node.module]))
            yield from ((module, alias.name) for alias in node.names)


def find_circle(modules):
    def file_of(module, imported):
        candidates = [f"{module}.{imported}", f"{module}.{imported}.__init__"]
        return next((c for c in (*candidates, module, f"{module}.__init__") if c in modules), None)

    graph = {
        name: {file_of(*each) for each in imports_of(name, tree)} - {None, name}
        for name, tree in modules.items()
    }
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        return error.args[1]
    return None


def is_private(name):
    return name.startswith("_") and not name.endswith("__") and name not in PUBLIC_ANYWAY


def find_foreign_members(modules):
    """Return each use of an underscore member that only other packages define."""
    definers, uses, found = defaultdict(set), [], []
    for name, tree in modules.items():
        package = name.rpartition(".")[0]
        libraries = {module for module, imported in imports_of(name, tree) if imported is None}
        libraries = {module for module in libraries if not module.startswith("armnn")}
        for node in ast.walk(tree):
            if isinstance(node, ast.FunctionDef | ast.ClassDef):
                definers[node.name].add(package)
            elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                definers[node.id].add(package)
            elif isinstance(node, ast.Attribute) and is_private(node.attr):
                is_own = isinstance(node.value, ast.Name) and node.value.id in ("self", "cls")
                if is_own and isinstance(node.ctx, ast.Store):
                    definers[node.attr].add(package)
                elif ast.unparse(node).partition(".")[0] not in libraries:
                    uses.append((name, package, node.attr))
            elif isinstance(node, ast.keyword) and is_private(node.arg or ""):
                uses.append((name, package, node.arg))
        for module, imported in imports_of(name, tree):
            home = module if f"{module}.__init__" in modules else module.rpartition(".")[0]
            if module.startswith("armnn") and is_private(imported or "") and home != package:
                found.append(f"{name}: {imported}")
    foreign = (use for use in uses if definers[use[2]] and use[1] not in definers[use[2]])
    return sorted({*found, *(f"{name}: {member}" for name, _, member in foreign)})


@pytest.fixture(scope="module")
def modules():
    return {name: tree for each in DISTRIBUTIONS for name, tree in read_modules(each).items()}


def test_no_files_import_each_other_in_a_circle(modules):
    # A backend's entry module states its constants, and imports the rest only in its factory.
    is_entry = re.compile(r"armnn_backend_\w+\.__init__").fullmatch
    assert find_circle({name: tree for name, tree in modules.items() if not is_entry(name)}) is None


def test_no_package_uses_anothers_underscore_member(modules):
    assert find_foreign_members(modules) == []


def test_the_core_names_no_sample_backend():
    ids = ("OnnxRuntime", "OpenVino", "OpenCl", "SampleDynamic", "LiteRt")
    files = (path for path in (ROOT / "src").rglob("*.py") if "template" not in path.parts)
    assert [(f.name, id) for f in files for id in ids if id in f.read_text("utf-8")] == []


def test_both_searches_find_a_planted_fault():
    planted = {
        "armnn.a.one": "class A:\n  def _own(self):\n    from armnn.b.two import f",
        "armnn.b.two": "from ..a.one import A, _hidden\ndef f(): A()._own()",
    }
    modules = {name: ast.parse(code) for name, code in planted.items()}
    assert set(find_circle(modules)) == set(planted)
    assert find_foreign_members(modules) == ["armnn.b.two: _hidden", "armnn.b.two: _own"]
