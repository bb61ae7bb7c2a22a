"""Sphinx's settings. `make docs` builds the site from the repository's Markdown pages."""

import sys
from pathlib import Path

import armnn

HERE = Path(__file__).parent
sys.path[:0] = [str(HERE), str(HERE.parents[1])]

project = "armnn-core"
release = armnn.__version__

extensions = [
    "myst_parser",
    "sphinx.ext.autodoc",
    "sphinx.ext.napoleon",
    "sphinx_click",
    "sphinxcontrib.mermaid",
    "plain_markdown",
    "version_marks",
]

# The source folder is the whole repository, so a relative link works here as it does on a forge.
root_doc = "docs/index"
include_patterns = ["*.md", "docs/*.md", "sample_backends/*/README.md"]
exclude_patterns = [".*", "build", "dist"]
myst_heading_anchors = 4
myst_fence_as_directive = ["mermaid"]
suppress_warnings = ["misc.highlighting_failure"]  # Pygments does not know all of Docker's syntax

default_role = "code"  # docstrings put code in single backticks
autodoc_member_order = "bysource"
autodoc_inherit_docstrings = True
autodoc_preserve_defaults = True
python_maximum_signature_line_length = 90
python_use_unqualified_type_names = True
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = f"{project} {release}"
html_extra_path = ["index.html"]
html_show_copyright = False
html_copy_source = False
