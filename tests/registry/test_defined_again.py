"""A kernel or a backend that is defined again replaces itself, and nothing else."""

import importlib
import sys

import pytest

import armnn
from armnn.plugins.registry.operations import find_kernels

DECLARE = "@armnn.operation('Neg', target=TARGET{})\n"


@pytest.fixture
def notebook(request):
    """Runs cells, and returns the results of the target's kernels in their order."""
    names = {"armnn": armnn, "__name__": "__main__", "TARGET": request.node.name}

    def run(*cells):
        for cell in cells:
            exec(compile(cell, f"<cell {hash(cell)}>", "exec"), names)
        return [k(1) for k, _ in find_kernels("Neg", names["TARGET"])]

    return run


def kernel(name, result, arguments=""):
    return DECLARE.format(arguments) + f"def {name}(x): return {result}\n"


def test_an_edited_cell_keeps_its_kernels_place(notebook):
    assert notebook(kernel("neg", 1), kernel("other", 2)) == [1, 2]
    assert notebook("\n" + kernel("neg", 3, ", dtypes=['int8']")) == [3, 2]
    assert notebook(kernel("other", 2)) == [3, 2]


def test_one_name_may_serve_several_kernels_of_one_cell(notebook):
    loop = "for n in (1, 2):\n  " + DECLARE.format("") + "  def neg(x, n=n): return n\n"
    assert notebook(loop + kernel("neg", 3)) == [1, 2, 3]
    assert notebook(loop) == [1, 2]


def test_nameless_kernels_for_other_types_stay(notebook):
    cells = [kernel("_", n, f", dtypes=['int{n}']") for n in (8, 16)]
    assert notebook(*cells, cells[0]) == [8, 16]


def test_a_module_that_is_reloaded(notebook, tmp_path, monkeypatch, request):
    monkeypatch.syspath_prepend(tmp_path)
    head = f"import armnn\nTARGET = {request.node.name!r}\n"
    (tmp_path / "reloaded.py").write_text(head + kernel("neg", 1))
    module = importlib.import_module("reloaded")
    (tmp_path / "reloaded.py").write_text(head + "\n\n" + kernel("neg", 2))
    importlib.reload(module)
    del sys.modules["reloaded"]
    assert notebook() == [2]


def test_a_backend_class(notebook):
    with armnn.backend_registry().swapped() as registry:
        cell = "@armnn.register_backend\nclass {}: id = 'Cell'; gain = {}"
        notebook(cell.format("Cell", 1), cell.format("Cell", 2))
        assert registry.get_factory("Cell").gain == 2
        with pytest.raises(armnn.InvalidArgumentError, match="already registered"):
            notebook(cell.format("Rival", 3))
