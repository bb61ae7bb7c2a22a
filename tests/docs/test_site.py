"""The site builds without a warning, and its reference describes all that is public."""

import html
import pkgutil
import re
import sys

import pytest

from tests.compatibility.releases import PINNED, first_version
from tests.support.venvs import REPOSITORY, run


def text_of(markup):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", markup)).split())


def descriptions_in(markup):
    """Map each name to its own text, without that of its members."""
    entries = r'<dt class="sig sig-object py" id="([\w.]+)">.*?</dt>(.*?)(?=<dl class="py |</dd>)'
    return {name: text_of(text) for name, text in re.findall(entries, markup, re.S)}


def is_described(name, described):
    if name in described:
        return not re.match(
            r"(Bases: \S+ )?Since API", described[name]
        )  # the mark alone is no description
    owner, _, member = name.rpartition(".")
    if owner not in described:
        return False
    # An inherited member is described with its base class, and a field perhaps as a parameter.
    bases = pkgutil.resolve_name(owner).__mro__[1:]
    return any(f"armnn.{base.__name__}.{member}" in described for base in bases) or bool(
        re.search(rf"\b{member} \N{{EN DASH}}", described[owner])
    )


# One test, since each worker of pytest-xdist would build the site again for a fixture.
def test_the_site_builds_and_has_every_public_name(tmp_path):
    flags = ("--fail-on-warning", "--quiet", "--conf-dir", "docs/site")
    run(sys.executable, "-m", "sphinx", *flags, ".", tmp_path, cwd=REPOSITORY)
    pages = {path.stem: path.read_text("utf-8") for path in tmp_path.glob("docs/*.html")}

    described = descriptions_in(pages["api"] + pages["backend-api"])
    names = [name for name in PINNED if re.fullmatch(r"armnn(\.[A-Za-z]\w*)+", name)]
    missing = [name for name in names if not is_described(name, described)]
    assert missing == [], "List these in docs/api.md or docs/backend-api.md, with docstrings"

    assert described["armnn.DeviceTensor"].endswith("Since API 1.2.")
    assert "Since API 1.0. New in 1.1: outputs" in text_of(pages["api"])
    for command in (name for name in PINNED if re.fullmatch(r"armnn \w+", name)):
        assert f'id="{command.replace(" ", "-")}"' in pages["commands"]
    assert "--input <[NAME=]FILE>" in text_of(pages["commands"])
    assert "--tune¶ Since 1.2." in text_of(pages["commands"])


@pytest.mark.parametrize("variable", [name for name in PINNED if name.startswith("ARMNN_")])
def test_each_variable_is_listed_with_its_version(variable):
    page = (REPOSITORY / "docs" / "commands.md").read_text("utf-8")
    assert re.search(rf"^\| `{variable}` \|.*\| {first_version(variable)} \|$", page, re.M)
