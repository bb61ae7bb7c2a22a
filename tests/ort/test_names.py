"""The manual's tables of `onnxruntime`'s names are true."""

import inspect
import re
from pathlib import Path

import onnxruntime
import pytest

from armnn import ort

PAGE = (Path(__file__).parents[2] / "docs" / "existing-applications.md").read_text("utf-8")
TABLES = PAGE.partition("## The names of `onnxruntime`")[2]
ROWS = {
    label.strip("`"): set(re.findall(r"`(\w+)`", names))
    for label, names in re.findall(r"^\| (.*?) \| (.*) \|$", TABLES, re.M)
}
OURS, THE_ENGINES, MISSING = (
    ROWS[label] for label in ("Yes", "The installed engine's own", "Not supported")
)
CLASSES = sorted(name for name in OURS if inspect.isclass(getattr(ort, name)))


def public_names(thing):
    return {name for name in dir(thing) if not name.startswith("_")}


def test_every_name_is_listed_once():
    names = {n for n in public_names(onnxruntime) if not inspect.ismodule(getattr(onnxruntime, n))}
    assert names <= OURS | THE_ENGINES | MISSING
    assert len(OURS | THE_ENGINES | MISSING) == len(OURS) + len(THE_ENGINES) + len(MISSING)


def test_each_name_is_what_its_row_says():
    assert set(ort.__all__) - {"install"} | {"version"} == OURS
    assert ort.version == ort.__version__ == onnxruntime.__version__
    for name in THE_ENGINES & public_names(onnxruntime):
        assert (
            repr(getattr(ort, name)).split(" at ")[0]
            == repr(getattr(onnxruntime, name)).split(" at ")[0]
        )
    for name in MISSING:
        with pytest.raises(AttributeError, match=f"does not support '{name}'"):
            getattr(ort, name)


@pytest.mark.parametrize("name", CLASSES)
def test_a_class_has_all_members_but_the_listed_ones(name):
    real, ours = getattr(onnxruntime, name), getattr(ort, name)
    if hasattr(real, "__members__"):
        assert {n: int(v) for n, v in real.__members__.items()}.items() <= ours.__members__.items()
        return
    members = public_names(ours() if name == "RunOptions" else ours)
    members |= set(getattr(ours, "__annotations__", ()))
    assert public_names(real) - members == ROWS.get(name, set()) & public_names(real)
    assert not members & ROWS.get(name, set())


@pytest.mark.skipif(onnxruntime.__version__ < "1.32", reason="it has renamed one since")
@pytest.mark.parametrize("name", ["InferenceSession", "IOBinding", "OrtValue"])
def test_methods_take_the_same_keywords(name):
    real, ours = getattr(onnxruntime, name), getattr(ort, name)
    for method in public_names(real) & public_names(ours):
        theirs = list(inspect.signature(getattr(real, method)).parameters)
        assert list(inspect.signature(getattr(ours, method)).parameters)[: len(theirs)] == theirs
