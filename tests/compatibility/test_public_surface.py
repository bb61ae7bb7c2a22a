"""What is public stays as it is, and nothing becomes public by accident."""

from pathlib import Path

from tests.compatibility.public_surface import describe_surface

PINNED = Path(__file__).with_name("public_surface.txt").read_text("utf-8").splitlines()


def test_nothing_public_is_gone_or_changed():
    assert sorted(set(PINNED) - set(describe_surface())) == []


def test_all_that_is_public_is_pinned():
    assert sorted(set(describe_surface()) - set(PINNED)) == []
