"""Adds Sphinx's directives while the pages are read, so that the files stay plain Markdown."""

import inspect
import pkgutil
import re
from pathlib import Path

from sphinx.util.inspect import stringify_signature

from tests.compatibility.releases import PINNED

LISTED_PAGE = re.compile(r"^- \[(.+?)\]\((\S+\.md)\)", re.M)
LISTED_NAME = re.compile(r"^- `(armnn\.[\w.]+)`(?:: (.*(?:\n  .*)*))?$", re.M)
NOT_ON_THE_SITE = re.compile(r"^<!-- not on the site -->\n(.+\n)+", re.M)
LISTED_COMMAND = re.compile(r"^- `armnn (\w+)`$", re.M)


def with_navigation(index):
    """Make each section's list of pages a part of the side bar."""
    for section in index.split("\n## ")[1:]:
        caption = section.partition("\n")[0]
        if pages := "".join(f"{title} <{path}>\n" for title, path in LISTED_PAGE.findall(section)):
            index += f"\n```{{toctree}}\n:caption: {caption}\n:hidden:\n\n{pages}```\n"
    return index


def describe_name(match):
    """Replace a listed name with its docstrings, or with the text that follows it in the list."""
    path, text = match.groups()
    module, _, name = path.rpartition(".")
    if text:
        return f"\n```{{py:data}} {name}\n:module: {module}\n\n{text}\n```\n"
    value = pkgutil.resolve_name(f"{module}:{name}")
    if not inspect.isclass(value):
        return as_rst(f".. autofunction:: {path}")
    kind = "autoexception" if issubclass(value, Exception) else "autoclass"
    # Only the core makes some classes. Their constructors are not public, and so not pinned.
    signature = "" if PINNED.get(path) or module == "armnn.ort" else "()"
    options = [":members:"] if module != "armnn.ort" else []
    if any(base.__module__.startswith("armnn.") for base in value.__bases__):
        options.append(":show-inheritance:")
    return as_rst("\n   ".join([f".. {kind}:: {path}{signature}", *options]))


def describe_command(match):
    return as_rst(f".. click:: armnn.tools.cli.{match[1]}:command\n   :prog: armnn {match[1]}")


def as_rst(text):
    return f"\n```{{eval-rst}}\n{text}\n```\n"


def with_readme_links(text, folder):
    """Lead a link to a folder to that folder's README, which is what a forge shows."""

    def replace(match):
        has_readme = (folder / match[1] / "README.md").is_file()
        return f"]({match[1]}/README.md)" if has_readme else match[0]

    return re.sub(r"\]\(([\w./-]+?)/?\)", replace, text)


def expand(app, page, source):
    text = with_readme_links(NOT_ON_THE_SITE.sub("", source[0]), Path(app.srcdir, page).parent)
    if page == app.config.root_doc:
        text = with_navigation(text)
    elif page in ("docs/api", "docs/backend-api"):
        text = LISTED_NAME.sub(describe_name, text)
    elif page == "docs/commands":
        text = LISTED_COMMAND.sub(describe_command, text)
    source[0] = text


def hide_private_parameters(app, kind, name, value, options, signature, returns):
    if signature and ", _" in signature:
        whole = inspect.signature(value)
        public = [p for p in whole.parameters.values() if not p.name.startswith("_")]
        return stringify_signature(
            whole.replace(parameters=public), show_return_annotation=False
        ), returns
    return None


def keep_colons(app, kind, name, value, options, lines):
    """Give an attribute an empty type, or Napoleon takes the words before a colon for one."""
    if kind in ("attribute", "property") and lines and ":" in lines[0]:
        lines[0] = f": {lines[0]}"


def setup(app):
    app.connect("autodoc-process-docstring", keep_colons, priority=400)
    app.connect("autodoc-process-signature", hide_private_parameters)
    app.connect("source-read", expand)
    return {"parallel_read_safe": True}
