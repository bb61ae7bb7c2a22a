"""Finds the entry points and checks their metadata. No damaged distribution disturbs another."""

import configparser
import logging
import os
import re
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from importlib_metadata import Distribution, DistributionFinder, EntryPoint, PathDistribution

from armnn.errors import describe
from armnn.plugins import __version__
from armnn.plugins.loader.cache import Cache, signature, third_party_distribution_finders
from armnn.plugins.loader.report import BACKEND, ENTRY_POINT_GROUPS, Candidate, Refusal
from armnn.plugins.loader.selection import normalize

_CORE_REQUIREMENT = re.compile(r"\s*armnn[-_.]+core(?![\w.-])", re.IGNORECASE)
_METADATA_FOLDERS = (".dist-info", ".egg-info")
_METADATA_FILES = ("METADATA", "PKG-INFO", "requires.txt")

_FORBIDDEN_OR_ABSENT = (PermissionError, FileNotFoundError, IsADirectoryError, NotADirectoryError)
_MALFORMED = (ValueError, TypeError, LookupError, zipfile.BadZipFile, configparser.Error)
_DAMAGED = (*_MALFORMED, *_FORBIDDEN_OR_ABSENT)
"""The errors that are facts about a file. Any other may be gone at the next start."""

_logger = logging.getLogger("armnn")


def discover(folders: Sequence[object], cache: Cache) -> list[Candidate]:
    """Return the candidates in the folders and of third-party finders, and remember them."""
    search = _Search()
    candidates = search.run([folder for folder in folders if isinstance(folder, str)])
    if not search.is_conclusive:
        cache.start_over(None, {})
    elif candidates != cache.candidates:
        cache.start_over(candidates, search.metadata_files)
    return candidates


class _Search:
    def __init__(self) -> None:
        self.metadata_files: dict[str, int] = {}
        """The signature of each metadata file that the result depends on."""
        self.is_conclusive = True
        """False after an error that may pass, when the result must not be remembered."""
        # The specification of entry points defines their file as this parser's format.
        self._ini = configparser.RawConfigParser(delimiters="=", strict=False, default_section="")
        self._ini.optionxform = str  # type: ignore[method-assign, assignment]

    def run(self, folders: Sequence[str]) -> list[Candidate]:
        # One distribution for each name: the one whose code an import would find.
        locations: dict[str, Any] = {}
        for folder in folders:
            for name, location in self._list_metadata_folders(folder):
                if name not in locations or self._supersedes(location, locations[name]):
                    locations[name] = location
        found: dict[str, Distribution] = {n: PathDistribution(at) for n, at in locations.items()}
        for finder in third_party_distribution_finders():
            for name, distribution in _ask(finder, folders):
                found.setdefault(name, distribution)
        return [
            candidate
            for name, distribution in found.items()
            for candidate in self._find_candidates(name, distribution, locations.get(name))
        ]

    def _note(self, error: Exception) -> None:
        self.is_conclusive &= isinstance(error, _DAMAGED)

    def _list_metadata_folders(self, folder: str) -> list[tuple[str, Any]]:
        """`importlib_metadata` would list them too, but takes any error for an empty folder."""
        root: Any = Path(folder)
        try:
            try:
                children = os.listdir(root)
            except NotADirectoryError:
                root = zipfile.Path(folder)
                children = [child.name for child in root.iterdir()]
        except Exception as error:
            self._note(error)
            return []
        named = [(child, child) for child in children if child.lower().endswith(_METADATA_FOLDERS)]
        if folder.lower().endswith(".egg"):
            named += [(os.path.basename(folder), c) for c in children if c.lower() == "egg-info"]
        pairs = [(_name_of_folder(name), at) for name, at in named]
        # A tilde marks one that pip was removing when it was interrupted.
        return [(name, root / at) for name, at in sorted(pairs) if not name.startswith("~")]

    def _supersedes(self, later: Any, earlier: Any) -> bool:
        later_time, earlier_time = self._watch(later), self._watch(earlier)
        # `pip install --target --upgrade` leaves the old version's metadata beside the new one's.
        if later.parent == earlier.parent:
            return (later_time or 0) >= (earlier_time or 0)
        return later_time is not None and earlier_time is None

    def _watch(self, location: Any) -> int | None:
        """Make the result depend on a distribution's metadata. Return its time, if it has any."""
        if not isinstance(location, Path):  # in a zip file, which is watched as a whole
            return 0
        times = []
        for name in _METADATA_FILES:
            file = str(location.absolute() / name)
            self.metadata_files[file] = signature(file)
            if self.metadata_files[file]:
                times.append(os.stat(file).st_mtime_ns)
                if name == "METADATA":  # the others are an egg's
                    break
        return max(times, default=None)

    def _find_candidates(
        self, name: str, distribution: Distribution, location: Any
    ) -> Iterator[Candidate]:
        try:
            entry_points = self._read_entry_points(distribution, location)
        except Exception as error:
            self._note(error)
            self._watch(location)
            yield from self._report_damage(name, distribution, error)
            return
        if not entry_points:
            return
        self._watch(location)
        version, refusal = None, None
        try:
            name, version, requirements = self._read_metadata(name, distribution)
            _check_requirements(name, requirements)
        except Refusal as error:
            refusal = error
        for kind, entry_name, value in entry_points:
            candidate = Candidate(
                kind=kind, name=entry_name, distribution=name, distribution_version=version
            )
            _set_target(candidate, value)
            yield _refused(candidate, refusal) if refusal else candidate

    def _read_entry_points(
        self, distribution: Distribution, location: Any
    ) -> list[tuple[str, str, str]]:
        """Return the kind, the name and the value of each entry point in our groups."""
        try:
            if location:  # `importlib_metadata` would take a forbidden file for an empty one
                text = (location / "entry_points.txt").read_text(encoding="utf-8")
            else:
                text = distribution.read_text("entry_points.txt") or ""
        except (FileNotFoundError, NotADirectoryError):  # most have none
            return []
        self._ini.clear()
        self._ini.read_string(text.removeprefix("\N{BYTE ORDER MARK}"), "entry_points.txt")
        return [
            (kind, name, _unfold(value))
            for kind, group in ENTRY_POINT_GROUPS.items()
            if self._ini.has_section(group)
            for name, value in self._ini.items(group)
        ]

    def _read_metadata(
        self, name: str, distribution: Distribution
    ) -> tuple[str, str | None, list[str]]:
        """Return the name, the version and the requirements on the core."""
        try:
            metadata = distribution.metadata
            requirements = metadata.get_all("Requires-Dist") or distribution.requires or []
            name = _unfold(metadata.get("Name") or "") or name
            version = _unfold(metadata.get("Version") or "") or None
        except Exception as error:
            self._note(error)
            raise _unreadable("METADATA", name, error) from error
        return (
            name,
            version,
            [_unfold(text) for text in requirements if _CORE_REQUIREMENT.match(text)],
        )

    def _report_damage(
        self, name: str, distribution: Distribution, error: Exception
    ) -> Iterator[Candidate]:
        """Refuse a distribution whose entry points are unreadable, if it seems to be a plug-in."""
        try:
            name, version, requirements = self._read_metadata(name, distribution)
        except Refusal:
            version, requirements = None, []
        content = self._read_damaged_entry_points(distribution)
        kinds = [
            kind
            for kind, group in ENTRY_POINT_GROUPS.items()
            if group.encode() in content or normalize(name).startswith(f"armnn-{kind}-")
        ]
        for kind in kinds or ([BACKEND] if requirements else []):
            candidate = Candidate(
                kind=kind, name=name, distribution=name, distribution_version=version
            )
            yield _refused(candidate, _unreadable("entry_points.txt", name, error))

    def _read_damaged_entry_points(self, distribution: Distribution) -> bytes:
        try:
            return (distribution.read_text("entry_points.txt") or "").encode()
        except UnicodeDecodeError as error:
            return error.object
        except Exception as error:
            self._note(error)
            return b""


def _name_of_folder(folder: str) -> str:
    """Return the distribution's name in `name-1.0.dist-info`. Old tools left hyphens in it."""
    return normalize(re.split(r"-v?\d", folder.rpartition(".")[0])[0])


def _unfold(value: str) -> str:
    """Join the lines of a value that continues on indented lines."""
    return " ".join(line.strip() for line in value.splitlines()).strip()


def _unreadable(file: str, name: str, error: Exception) -> Refusal:
    remedy = f"Reinstall {name}." if isinstance(error, _DAMAGED) else "The next load tries again."
    return Refusal("invalid", f"Its {file} cannot be read ({_unfold(describe(error))}). {remedy}")


def _ask(finder: Any, folders: Sequence[str]) -> Iterator[tuple[str, Distribution]]:
    context = DistributionFinder.Context(path=list(folders))  # type: ignore[no-untyped-call]
    try:
        distributions = list(finder.find_distributions(context))
    except Exception as error:
        _logger.warning("The distribution finder %r failed: %s", finder, describe(error))
        return
    for distribution in distributions:
        try:
            yield normalize(distribution.name), distribution
        except Exception as error:
            _logger.debug("%r found a distribution without a name: %s", finder, describe(error))


def _check_requirements(name: str, requirements: Sequence[str]) -> None:
    for text in requirements:
        from packaging.requirements import Requirement  # the slowest import of all

        try:
            requirement = Requirement(text)
            applies = requirement.marker is None or requirement.marker.evaluate({"extra": ""})
        except (ValueError, KeyError) as error:
            raise Refusal(
                "invalid",
                f"Its requirement {text!r} cannot be understood. Reinstall or upgrade {name}.",
            ) from error
        if applies and not requirement.specifier.contains(__version__, prereleases=True):
            raise Refusal(
                "incompatible",
                f"It requires {text}, and this is armnn-core {__version__}. Install a release of "
                f"{name} for this armnn-core, or an armnn-core that it accepts.",
            )


def _set_target(candidate: Candidate, value: str) -> None:
    try:
        entry_point = EntryPoint(candidate.name, value, ENTRY_POINT_GROUPS[candidate.kind])
        candidate.module = entry_point.module
        candidate.target = f"{entry_point.module}:{entry_point.attr or ''}".removesuffix(":")
    except ValueError:
        reason = (
            f"Its entry point {value!r} is neither `module` nor `module:object`. "
            f"Correct it in the project of {candidate.distribution}, and reinstall that."
        )
        _refused(candidate, Refusal("invalid", reason))


def _refused(candidate: Candidate, refusal: Refusal) -> Candidate:
    candidate.refused_as, candidate.refused_because = refusal.status, str(refusal)
    return candidate
