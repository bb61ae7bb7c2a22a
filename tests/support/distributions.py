"""Real distributions on disk, laid out as pip leaves them, and fresh processes that see them."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from textwrap import dedent

_FACTORY = """
def backend_factory():
    import armnn

    class Backend(armnn.Backend):
        id = {id!r}

    return Backend()
"""


def entry_module(backend_id, *, api=(1, 0), before="", after=""):
    """Return a healthy entry module's source. `after` can replace its functions."""
    functions = (
        f"def get_backend_id():\n    return {backend_id!r}\n\n"
        f"def get_version():\n    return {api!r}\n"
    )
    return "\n".join([dedent(before), functions, _FACTORY.format(id=backend_id), dedent(after)])


def installed_plugins():
    """Return the entry-point names of the environment's own backends and parsers."""
    groups = ("armnn.backends", "armnn.parsers")
    return [name for group in groups for name in metadata.entry_points(group=group).names]


def write_distribution(folder, name, *, version="1.0", requires=(), entry_points=None, files=None):
    """Write a distribution and return its .dist-info folder.

    `entry_points` is the text of entry_points.txt; `files` maps relative paths to their text.
    """
    info = Path(folder, f"{name.replace('-', '_')}-{version}.dist-info")
    info.mkdir(parents=True)
    headers = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    headers += [f"Requires-Dist: {requirement}" for requirement in requires]
    (info / "METADATA").write_text("\n".join(headers) + "\n", encoding="utf-8")
    if entry_points is not None:
        (info / "entry_points.txt").write_text(entry_points, encoding="utf-8")
    for relative, text in (files or {}).items():
        file = Path(folder, relative)
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(dedent(text), encoding="utf-8")
    return info


@dataclass
class InstalledBackend:
    info: Path
    package: Path

    @property
    def entry_file(self):
        return self.package / "__init__.py"

    def uninstall(self):
        shutil.rmtree(self.info)
        shutil.rmtree(self.package)


def write_backend(
    folder,
    name,
    source=None,
    *,
    version="1.0",
    requires=("armnn-core>=1.0,<2",),
    target=None,
    modules=None,
    **entry_module_options,
):
    """Write `armnn-backend-<name>`, with the package `armnn_backend_<name>` in lower case.

    `source` is its `__init__.py`, by default `entry_module(name, ...)`. `modules` maps further
    file names in the package to their text. `target` is the entry point's value.
    """
    package = f"armnn_backend_{name.lower()}"
    if source is None:
        source = entry_module(name, **entry_module_options)
    files = {"__init__.py": source, **(modules or {})}
    info = write_distribution(
        folder,
        f"armnn-backend-{name.lower()}",
        version=version,
        requires=requires,
        entry_points=f"[armnn.backends]\n{name} = {target or package}\n",
        files={f"{package}/{file}": text for file, text in files.items()},
    )
    return InstalledBackend(info, Path(folder, package))


def write_parser(folder, name, after=""):
    """Write `armnn-parser-<name>`, and return its one module's file. `after` is further code."""
    module = f"armnn_parser_{name.lower()}"
    source = (
        f"def get_parser_id(): return {name!r}\n"
        "def get_version(): return (1, 2)\n"
        f"def parser_factory(): return 'a parser of {name}'\n"
    )
    write_distribution(
        folder,
        f"armnn-parser-{name.lower()}",
        entry_points=f"[armnn.parsers]\n{name} = {module}\n",
        files={f"{module}.py": source + after},
    )
    return Path(folder, f"{module}.py")


_PRELUDE = """
import dataclasses, functools, json, os, sys
import armnn

SITE = {site!r}
load = functools.partial(armnn.load_dynamic_backends, paths=[SITE])
processes = []
sys.addaudithook(lambda event, arguments: event == "subprocess.Popen" and processes.append(1))

def statuses(report):
    return {{record.name: record.status for record in report}}

def answer(value):
    with open({answer!r}, "w") as file:
        json.dump(value, file)
"""


@dataclass
class Start:
    """What one start of an application saw."""

    records: list
    registered: list
    processes: int
    modules: list

    @property
    def statuses(self):
        return {record["name"]: record["status"] for record in self.records}

    def __getitem__(self, name):
        (record,) = [record for record in self.records if record["name"] == name]
        return record


class Site:
    """A folder to install into, with a cache of its own, and applications that load from it."""

    def __init__(self, root):
        self.root = Path(root)
        self.folder = self.root / "site"
        self.cache = self.root / "cache"
        self.folder.mkdir(parents=True)
        self.environment = {**os.environ, "ARMNN_CACHE_DIR": str(self.cache)}
        # Python's own bytecode cache would miss an edit within one second.
        self.environment["PYTHONDONTWRITEBYTECODE"] = "1"

    def install(self, name, source=None, **options):
        return write_backend(self.folder, name, source, **options)

    def python(self, *arguments, environment=None, timeout=180, **options):
        return subprocess.run(
            [sys.executable, *arguments],
            env={**self.environment, **(environment or {})},
            cwd=self.root,
            capture_output=True,
            text=True,
            timeout=timeout,
            **options,
        )

    def run(self, code, **options):
        """Run an application, and return what it passed to `answer`.

        It has `armnn`, `SITE`, `load()` for that folder alone, `statuses(report)`, and
        `processes`, which grows by one item for each process that it starts.
        """
        answer = self.root / "answer.json"
        answer.unlink(missing_ok=True)
        prelude = _PRELUDE.format(site=str(self.folder), answer=str(answer))
        result = self.python("-c", prelude + dedent(code), **options)
        assert result.returncode == 0, f"exit status {result.returncode}\n{result.stderr}"
        return json.loads(answer.read_text())

    def start(self, *, environment=None, **arguments):
        """Start an application that only loads."""
        code = f"""
            records = [dataclasses.asdict(record) for record in load(**{arguments!r})]
            ids = sorted(armnn.backend_registry().get_backend_ids())
            answer([records, ids, len(processes), list(sys.modules)])
        """
        return Start(*self.run(code, environment=environment))
