"""Bundles the modules that armnn imports by name, and the installed backends and parsers."""

from PyInstaller import isolated
from PyInstaller.utils.hooks import (
    collect_data_files,
    collect_dynamic_libs,
    collect_submodules,
    copy_metadata,
    is_package,
)

_DEVELOPMENT_ONLY = ("__main__", "_pyinstaller", "tools.cli", "tools.launch", "template", "testing")


def _is_library(module: str) -> bool:
    return not module.removeprefix("armnn.").startswith(_DEVELOPMENT_ONLY)


def _find_plugins() -> list[tuple[str, str]]:
    """Return the distribution and entry module of each backend and parser that loads.

    A frozen application cannot probe plug-ins in a child process, so that is done here, and
    those that do not load stay out. This runs in a process of its own.
    """
    from importlib_metadata import distribution

    from armnn.plugins.loader import LoadStatus, load_dynamic_backends, load_parsers
    from armnn.plugins.loader.report import BACKEND, ENTRY_POINT_GROUPS, PARSER

    return [
        (record.distribution, entry_point.module)
        for kind, load in ((BACKEND, load_dynamic_backends), (PARSER, load_parsers))
        for record in load(isolate="always")
        if record.status is LoadStatus.LOADED
        for entry_point in distribution(record.distribution).entry_points.select(
            group=ENTRY_POINT_GROUPS[kind], name=record.name
        )
    ]


hiddenimports = collect_submodules("armnn", filter=_is_library)
datas = []
binaries = []

for distribution_name, module in isolated.call(_find_plugins):
    hiddenimports.append(module)
    datas += copy_metadata(distribution_name)
    package = module if is_package(module) else module.rpartition(".")[0]
    if package:  # kernel sources and native libraries
        datas += collect_data_files(package)
        binaries += collect_dynamic_libs(package, search_patterns=["*.so", "*.dylib", "*.dll"])
