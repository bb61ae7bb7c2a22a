"""The checks of a backend's packaging."""

import json
import time
from collections.abc import Iterator, Sequence
from contextlib import closing

import importlib_metadata
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from armnn.plugins.loader import ENTRY_POINT_GROUP, LoadRecord, LoadStatus
from armnn.plugins.processes import ChildEndedError, ChildProcess
from armnn.plugins.registry import BACKEND_API_VERSION
from armnn.testing.api_usage import advise_on_api_version
from armnn.testing.outcomes import KitRule, Outcome, Status

_MOST_MODULES = 50
_MOST_SECONDS = 1.0

# Runs in a fresh interpreter, where nothing is imported yet.
_WATCH_IMPORT = """
import importlib.machinery, json, pkgutil, sys, time
import armnn, armnn.plugins.loader, armnn.plugins.registry, armnn.plugins.registry.version

# If get_version() returns this made-up version, the backend has copied the host's.
shifted = armnn.BackendVersion(armnn.BACKEND_API_VERSION.major, 999)
for module in (armnn, armnn.plugins.registry, armnn.plugins.registry.version):
    module.BACKEND_API_VERSION = shifted
before, start = set(sys.modules), time.perf_counter()
entry = pkgutil.resolve_name(channel.receive().decode())
version, _ = entry.get_version(), entry.get_backend_id()
seconds = time.perf_counter() - start
modules = [
    name for name in sys.modules
    if name not in before and name.partition(".")[0] not in sys.stdlib_module_names
]
suffixes = tuple(importlib.machinery.EXTENSION_SUFFIXES)
native = [n for n in modules if str(getattr(sys.modules[n], "__file__", "")).endswith(suffixes)]
found = {"modules": modules, "native": native, "seconds": seconds, "follows": version == shifted}
channel.send(json.dumps(found).encode())
"""


def check_packaging(
    records: Sequence[LoadRecord], timeout: float
) -> tuple[list[Outcome], list[str]]:
    """Return the failures and the advice for the entry points that bear a backend's id."""
    failures: list[Outcome] = []
    advice: list[str] = []
    for record in records:
        if record.status is LoadStatus.LOADED:
            distribution = importlib_metadata.Distribution.from_name(record.distribution)
            failures += _check_entry_point(record, distribution, timeout)
            advice += _advise_on_requirements(distribution)
            if record.api_version:
                entry_point = distribution.entry_points.select(group=ENTRY_POINT_GROUP)[record.name]
                major, minor = map(int, str(record.api_version).split("."))
                advice += advise_on_api_version(entry_point.module, (major, minor))
        elif record.status is LoadStatus.DUPLICATE:
            advice.append(f"{record.distribution} claims the id too, and was not checked.")
    return failures, advice


def _check_entry_point(
    record: LoadRecord, distribution: importlib_metadata.Distribution, timeout: float
) -> Iterator[Outcome]:
    if record.name != record.backend_id:
        yield _failure(
            KitRule.ENTRY_POINT_NAME,
            f"its entry point is named {record.name!r}, and its id is {record.backend_id!r}; users "
            "disable it by the first and list it by the second, so make them the same",
        )
    entry_point = distribution.entry_points.select(group=ENTRY_POINT_GROUP)[record.name]
    try:
        with closing(ChildProcess.start(_WATCH_IMPORT)) as child:
            child.send(f"{entry_point.module}:{entry_point.attr or ''}".encode())
            found = json.loads(child.receive(time.monotonic() + timeout))
    except ChildEndedError as death:
        text = f"{entry_point.module} cannot be imported on its own"
        yield _failure(KitRule.LOADER_CONTRACT, text, death.output)
        return
    if found["follows"]:
        yield _failure(
            KitRule.LITERAL_VERSION,
            "get_version() returns the host's own version, which passes every check; "
            f"return the literal {tuple(BACKEND_API_VERSION)}",
        )
    remedy = "it is imported at every start, so leave that to backend_factory()"
    if found["native"] or len(found["modules"]) > _MOST_MODULES:
        heavy = found["native"] or found["modules"]
        packages = ", ".join(sorted({name.partition(".")[0] for name in heavy}))
        yield _failure(KitRule.LIGHT_IMPORT, f"{entry_point.module} imports {packages}; {remedy}")
    elif found["seconds"] > _MOST_SECONDS:
        text = f"{entry_point.module} works for {found['seconds']:.1f} s; {remedy}"
        yield _failure(KitRule.LIGHT_IMPORT, text)


def _advise_on_requirements(distribution: importlib_metadata.Distribution) -> Iterator[str]:
    major, minor = BACKEND_API_VERSION
    on_core = [
        Requirement(text).specifier
        for text in distribution.requires or ()
        if canonicalize_name(text).startswith("armnn-core")
    ]
    if all(specifier.contains(f"{major + 1}.0") for specifier in on_core):
        yield (
            f"Let {distribution.name} require armnn-core>={major}.{minor},<{major + 1}, "
            "so that a host with another Backend API refuses it without importing it."
        )


def _failure(rule: KitRule, text: str, details: str = "") -> Outcome:
    return Outcome(Status.WRONG, (), rule, text, details)
