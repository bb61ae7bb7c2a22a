"""The digest of a model's file together with its external weights."""

import os
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path

from armnn.plugins.digests import digest, digest_file, digest_json, remembered


def digest_model_file(path: str | os.PathLike[str]) -> str:
    """Return a digest of all that the model consists of, or raise `OSError`.

    For a model in one file, that is the digest of its bytes. onnx is imported only the first time
    that a model with external weights is seen.
    """
    own = digest_file(path)
    return combine_digests(own, digest_weights(Path(path), _locations(Path(path), own)))


def list_weight_files(model: Path) -> list[Path]:
    """Return every file of external weights that the model names, or raise `OSError`."""
    return [model.parent / location for location in _locations(model, digest_file(model))]


def digest_weights(model: Path, locations: Iterable[str]) -> dict[str, str | None]:
    """Return the digest of each file of weights, or `None` for one that is missing."""
    files = {location: model.parent / location for location in locations}
    return {name: digest_file(file) if file.is_file() else None for name, file in files.items()}


def combine_digests(own: str, weights: Mapping[str, str | None]) -> str:
    return digest_json([own, sorted(weights.items())]) if weights else own


def _locations(path: Path, own_digest: str) -> list[str]:
    return list(remembered(own_digest, partial(_read_locations, path, own_digest)))


def _read_locations(path: Path, expected_digest: str) -> list[str]:
    content = path.read_bytes()
    if digest(content) != expected_digest:
        raise OSError(f"{path} changed while it was read")
    if b"\x08location" not in content:  # the key that every external tensor has, after its length
        return []
    from armnn.ir.protobuf.locations import parse_locations

    return parse_locations(content)
