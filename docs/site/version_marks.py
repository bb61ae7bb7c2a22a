"""Marks each name, parameter, command and flag with the version that brought it."""

import re
from collections import defaultdict

from docutils import nodes

from tests.compatibility.releases import PINNED, first_version


def mark_name(app, domain, kind, content):
    if domain != "py":
        return
    signature = content.parent[0]
    name = f"{signature['module']}.{signature['fullname']}"
    version = first_version(name)
    later = defaultdict(list)
    for parameter in PINNED.get(name, ()):
        later[first_version(name, parameter)].append(parameter)
    later.pop(version, None)

    sentences = [f"Since API {version}."]
    sentences += [f"New in {v}: {', '.join(names)}." for v, names in sorted(later.items())]
    mark = nodes.paragraph("", "", nodes.emphasis(text=" ".join(sentences)))
    # A class's members are part of its content, and the mark goes before them.
    members = (i for i, child in enumerate(content) if child.tagname in ("index", "desc"))
    content.insert(next(members, len(content)), mark)


def mark_command(app, context, lines):
    lines += [f"*Since {first_version(context.info_name)}.*", ""]


def mark_flags(app, context, lines):
    command, marked, flag = context.info_name, [], None
    for line in lines:
        if line.startswith(".. option:: "):
            flag = line.split()[2].rstrip(",")
            line = re.sub(r"<([^[\]>]*\])", r"<[\1", line)  # sphinx-click drops a leading "["
        elif flag and line.strip():  # the first line of the flag's help
            if (version := first_version(f"{command} {flag}")) != first_version(command):
                indent = line[: len(line) - len(line.lstrip())]
                marked += [f"{indent}*Since {version}.*"]
            flag = None
        marked.append(line)
    lines[:] = marked


def setup(app):
    app.setup_extension("sphinx_click")
    app.connect("object-description-transform", mark_name)
    app.connect("sphinx-click-process-description", mark_command)
    app.connect("sphinx-click-process-options", mark_flags)
    return {"parallel_read_safe": True}
