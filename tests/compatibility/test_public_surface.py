"""What is public stays as it is, and nothing becomes public by accident."""

from pathlib import Path

import pytest

import armnn
from armnn.backend.traits import Traits
from tests.compatibility import releases
from tests.compatibility.public_surface import describe_surface

PINNED = Path(__file__).with_name("public_surface.txt").read_text("utf-8").splitlines()


def test_nothing_public_is_gone_or_changed():
    assert sorted(set(PINNED) - set(describe_surface())) == []


def test_all_that_is_public_is_pinned():
    assert sorted(set(describe_surface()) - set(PINNED)) == []


def test_the_class_keywords_keep_their_names_and_defaults():
    assert Traits._field_defaults == {
        "declines_runs": True,
        "load_options": (),
        "target_covers_version": False,
        "tuning_options": {},
        "low_precision_options": {},
        "folding_limit": 0,
        "least_part_layers": 1,
    }


def test_the_surface_of_each_earlier_release_is_kept():
    major, minor = armnn.BACKEND_API_VERSION
    assert set(releases.RELEASED) >= {f"{major}.{earlier}" for earlier in range(minor)}


@pytest.mark.parametrize("version", sorted(releases.RELEASED))
def test_each_released_name_and_parameter_is_still_public(version):
    for name, parameters in releases.RELEASED[version].items():
        assert name in releases.PINNED
        assert set(parameters) <= set(releases.PINNED[name]), name
