"""Finds the entry points and checks their metadata. No damaged distribution disturbs another."""

import logging
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from importlib_metadata import Distribution, DistributionFinder, EntryPoint, MetadataPathFinder

from armnn.errors import describe
from armnn.loader.candidate import ENTRY_POINT_GROUP, Candidate, Refusal, normalize
from armnn.loader.child import signature
from armnn.loader.report import LoadStatus
from armnn.registry.version import __version__

_NAME_PREFIX = "armnn-backend-"
_CORE_REQUIREMENT = re.compile(r"\s*armnn[-_.]+core(?![\w.-])", re.IGNORECASE)
_METADATA_FILES = ("METADATA", "PKG-INFO", "requires.txt")

_logger = logging.getLogger("armnn")


class Discovery:
    """One search through the folders, and then through third-party distribution finders."""

    def __init__(self, folders: Sequence[str], finders: Sequence[Any]) -> None:
        self.metadata_files: dict[str, int] = {}
        """The signature of each metadata file that had a say."""
        self.candidates = [
            candidate
            for name, distribution in self._distributions(folders, finders).items()
            for candidate in self._candidates(name, distribution)
        ]

    def _distributions(
        self, folders: Sequence[str], finders: Sequence[Any]
    ) -> dict[str, Distribution]:
        """Return one distribution for each name: the one whose code an import would find."""
        MetadataPathFinder.invalidate_caches()
        found: dict[str, Distribution] = {}
        for folder in folders:
            in_folder: list[tuple[str, Distribution]] = [
                (_name_on_disk(distribution), distribution)
                for distribution in MetadataPathFinder.find_distributions(_context([folder]))
            ]
            for name, distribution in sorted(in_folder, key=lambda pair: (pair[0], str(pair[1]))):
                if name.startswith("~"):  # pip was interrupted while it removed this one
                    continue
                if name not in found or self._supersedes(distribution, found[name]):
                    found[name] = distribution
        for finder in finders:
            for name, distribution in _ask(finder, folders):
                found.setdefault(name, distribution)
        return found

    def _supersedes(self, later: Distribution, earlier: Distribution) -> bool:
        later_time, earlier_time = self._watch(later), self._watch(earlier)
        # `pip install --target --upgrade` leaves the old version's metadata beside the new one's.
        if _location(later).parent == _location(earlier).parent:
            return later_time >= earlier_time
        return _has_metadata(later) and not _has_metadata(earlier)

    def _watch(self, distribution: Distribution) -> int:
        """Make the result depend on a distribution's metadata, and return when that was written."""
        location = _location(distribution)
        if not isinstance(location, Path):  # in a zip file, which is watched as a whole
            return 0
        files = [location.absolute() / name for name in _METADATA_FILES]
        self.metadata_files.update({str(file): signature(str(file)) for file in files})
        return max((file.stat().st_mtime_ns for file in files if os.path.exists(file)), default=0)

    def _candidates(self, name: str, distribution: Distribution) -> Iterator[Candidate]:
        try:
            entry_points = _read_entry_points(distribution)
        except Exception as error:
            self._watch(distribution)
            yield from _candidate_for_damage(name, distribution, error)
            return
        if not entry_points:
            return
        self._watch(distribution)
        version, refusal = None, None
        try:
            name, version, requirements = _read_metadata(name, distribution)
            _check_requirements(name, requirements)
        except Refusal as error:
            refusal = error
        for entry_point in entry_points:
            candidate = _candidate(entry_point, name, version)
            yield _refused(candidate, refusal) if refusal else candidate


def _context(folders: Sequence[str]) -> DistributionFinder.Context:
    return DistributionFinder.Context(path=list(folders))  # type: ignore[no-untyped-call]


def _location(distribution: Distribution) -> Any:
    """Return the metadata folder. No public attribute has it, and a damaged one has no name."""
    return getattr(distribution, "_path", None)


def _name_on_disk(distribution: Distribution) -> str:
    location = _location(distribution)
    folder = location.parent.name if location.name == "EGG-INFO" else location.name
    return normalize(folder.rpartition(".")[0].partition("-")[0])


def _has_metadata(distribution: Distribution) -> bool:
    try:
        return any((_location(distribution) / name).exists() for name in _METADATA_FILES)
    except OSError:  # another user's folder
        return False


def _ask(finder: Any, folders: Sequence[str]) -> Iterator[tuple[str, Distribution]]:
    try:
        distributions = list(finder.find_distributions(_context(folders)))
    except Exception as error:
        _logger.warning("The distribution finder %r failed: %s", finder, describe(error))
        return
    for distribution in distributions:
        try:
            yield normalize(distribution.name), distribution
        except Exception as error:
            _logger.debug("%r found a distribution without a name: %s", finder, describe(error))


def _read_entry_points(distribution: Distribution) -> list[EntryPoint]:
    location = _location(distribution)
    file = location and location / "entry_points.txt"
    if file and not file.exists():  # most have none
        return []
    entry_points = distribution.entry_points
    if file and not entry_points:
        # `importlib_metadata` takes a forbidden file, or one without groups, for an empty one.
        lines = file.read_text(encoding="utf-8").splitlines()
        if any(not re.fullmatch(r"\s*(#.*|\[.*\])?\s*", line) for line in lines):
            raise ValueError("it has no [group] line")
    ours = entry_points.select(group=ENTRY_POINT_GROUP)
    return list({(each.name, each.value): each for each in ours}.values())


def _candidate_for_damage(
    name: str, distribution: Distribution, error: Exception
) -> Iterator[Candidate]:
    """Yield one refused candidate, if a distribution without readable entry points looks ours."""
    try:
        name, version, requirements = _read_metadata(name, distribution)
    except Refusal:
        version, requirements = None, []
    if normalize(name).startswith(_NAME_PREFIX) or requirements or _mentions_group(distribution):
        reason = f"Its entry_points.txt cannot be read ({describe(error)}). Reinstall {name}."
        candidate = Candidate(name=name, distribution=name, distribution_version=version)
        yield _refused(candidate, Refusal(LoadStatus.INVALID, reason))


def _mentions_group(distribution: Distribution) -> bool:
    try:
        return ENTRY_POINT_GROUP in (distribution.read_text("entry_points.txt") or "")
    except UnicodeDecodeError as error:
        return ENTRY_POINT_GROUP.encode() in error.object
    except Exception:  # a file that cannot be opened mentions nothing
        return False


def _read_metadata(name: str, distribution: Distribution) -> tuple[str, str | None, list[str]]:
    """Return the name, the version and the requirements on the core."""
    try:
        metadata = distribution.metadata
        requirements = distribution.requires or []
        name, version = metadata.get("Name") or name, metadata.get("Version")
    except Exception as error:
        raise Refusal(
            LoadStatus.INVALID,
            f"Its METADATA cannot be read ({describe(error)}). Reinstall {name}.",
        ) from error
    return name, version, [text for text in requirements if _CORE_REQUIREMENT.match(text)]


def _check_requirements(name: str, requirements: Sequence[str]) -> None:
    for text in requirements:
        from packaging.requirements import Requirement  # the slowest import of all

        try:
            requirement = Requirement(text)
            applies = requirement.marker is None or requirement.marker.evaluate({"extra": ""})
        except (ValueError, KeyError) as error:
            raise Refusal(
                LoadStatus.INVALID,
                f"Its requirement {text!r} cannot be understood. Reinstall or upgrade {name}.",
            ) from error
        if applies and not requirement.specifier.contains(__version__, prereleases=True):
            raise Refusal(
                LoadStatus.INCOMPATIBLE,
                f"It requires {text}, and this is armnn-core {__version__}. Install a release of "
                f"{name} for this armnn-core, or an armnn-core that it accepts.",
            )


def _candidate(entry_point: EntryPoint, distribution: str, version: str | None) -> Candidate:
    candidate = Candidate(
        name=entry_point.name, distribution=distribution, distribution_version=version
    )
    try:
        candidate.module, candidate.attribute = entry_point.module, entry_point.attr or ""
    except ValueError:
        reason = (
            f"Its entry point {entry_point.value!r} is neither `module` nor `module:object`. "
            f"Correct it in the project of {distribution}, and reinstall that."
        )
        return _refused(candidate, Refusal(LoadStatus.INVALID, reason))
    return candidate


def _refused(candidate: Candidate, refusal: Refusal) -> Candidate:
    candidate.refused_as, candidate.refused_because = refusal.status.value, str(refusal)
    return candidate
