"""Which objects count as observers, and how their hooks are called."""

from types import SimpleNamespace

import pluggy
import pytest

from armnn import InvalidArgumentError
from armnn.plugins.observers import observer_hooks

hookimpl = pluggy.HookimplMarker("armnn")


def test_plain_and_marked_methods_are_called_in_order():
    calls = []

    class Plain:
        def after_step(self, outputs):
            calls.append(("plain", outputs))

    class Marked:
        @hookimpl(specname="after_step")
        def trace(self, step):
            calls.append(("marked", step))

        @hookimpl(wrapper=True)
        def after_step(self):
            calls.append("before all")
            return (yield)

    plain = Plain()
    hooks = observer_hooks([plain, Marked(), plain])
    hooks.after_step(step="s", inputs={}, outputs={"y": 1})
    assert calls == ["before all", ("plain", {"y": 1}), ("marked", "s")]
    assert not hooks.on_fallback.get_hookimpls()


def test_the_first_reason_to_refuse_counts():
    observers = [
        SimpleNamespace(refuse_backend=lambda reason=reason: reason) for reason in (None, "a", "b")
    ]
    hooks = observer_hooks(observers)
    assert hooks.refuse_backend(name="A", distribution="a", distribution_version="1") == "a"


async def awaited(step):
    pass


@pytest.mark.parametrize(
    ("observer", "words"),
    [
        (None, "none of the hooks"),
        (SimpleNamespace(after_steps=print), "Did you mean 'after_step'"),
        (SimpleNamespace(after_step=lambda output: 0), "'output'. Did you mean 'outputs'"),
        (SimpleNamespace(after_step=lambda **all: 0), "unknown argument 'all'"),
        (SimpleNamespace(after_step=lambda outputs=None: 0), "no default"),
        (SimpleNamespace(after_step=lambda *, step: 0), "positional"),
        (SimpleNamespace(after_step=3), "must be a function"),
        (SimpleNamespace(after_step=awaited), "async"),
        (SimpleNamespace(before_step=hookimpl(lambda: 0)), "unknown hook 'before_step'"),
        (SimpleNamespace, "an instance"),
    ],
)
def test_a_mistake_is_named(observer, words):
    with pytest.raises(InvalidArgumentError, match=words):
        observer_hooks([observer])


def test_one_observer_is_no_list():
    with pytest.raises(InvalidArgumentError, match="a list"):
        observer_hooks(SimpleNamespace(on_fallback=lambda: 0))
