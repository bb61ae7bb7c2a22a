"""Records a few of a program's real inputs for `armnn exec --tune`, in a private folder.

Each model has a folder there, which all processes share. It holds the job, a copy of the model,
and the samples.
"""

import logging
import os
import pickle
import shutil
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeAlias

from armnn.dropin.model_file import ModelFile, may_have_external_weights
from armnn.dropin.winners import key_of
from armnn.errors import ArmNNError, describe
from armnn.plugins.digests import digest_json
from armnn.plugins.files import OWNER_ONLY, replacing
from armnn.runtime import DeviceTensor

Baseline: TypeAlias = Callable[..., Callable[[Mapping[str, Any]], object]]

MOST_SAMPLES = 4
MOST_SAMPLE_BYTES = 64 * 2**20

_TUNING_KEYWORDS = ("backends", "dims", "options", "trust", "workers")


@dataclass(frozen=True)
class Job:
    """What tuning needs to know of a model that the program ran."""

    name: str
    variant: Any
    keywords: dict[str, Any]
    arguments: str
    baseline: Baseline | None
    ran_on_engine: bool
    tunes_threads: bool
    interface: Any
    path: str = ""
    digest: str = ""
    """That of the file at `path`, which may be the program's own, and so may change."""


class Recorder:
    """Keeps one sample for each set of input shapes, until there are `MOST_SAMPLES`."""

    def __init__(
        self, folder: str, job: Job, model: ModelFile, prepare: Callable[[ModelFile], Any] | None
    ) -> None:
        self._name = job.name
        self._runs: Counter[str] = Counter()
        self._folder: Path | None = None
        try:
            own = Path(folder, key_of(model, job.variant))
            with suppress(FileExistsError):  # another session has the same model
                own.mkdir(0o700)
                path = _copy_model(model, prepare, own)
                keywords = {k: v for k, v in job.keywords.items() if k in _TUNING_KEYWORDS}
                job = replace(job, keywords=keywords, path=path, digest=ModelFile(path).digest())
                _write(own / "job", pickle.dumps(job))
            self._folder = own
        except (OSError, ArmNNError, pickle.PickleError, TypeError, ValueError) as error:
            self._give_up(error)

    def record(self, inputs: Mapping[str, Any]) -> None:
        if self._folder is None:
            return
        shapes = digest_json(sorted((name, _shape_of(value)) for name, value in inputs.items()))
        path = self._folder / f"{shapes}.sample"
        try:
            if (
                shapes not in self._runs
                and len(list(self._folder.glob("*.sample"))) >= MOST_SAMPLES
            ):
                return
            self._runs[shapes] += 1
            # The first runs are often a warm-up on zeros, so runs 2, 4, 8... replace the sample.
            if self._runs[shapes].bit_count() == 1:
                sample = pickle.dumps(
                    {n: _on_host(v) for n, v in inputs.items()}, pickle.HIGHEST_PROTOCOL
                )
                if len(sample) <= MOST_SAMPLE_BYTES:
                    _write(path, sample)
        except (OSError, pickle.PickleError, TypeError) as error:
            self._give_up(error)

    def _give_up(self, error: Exception) -> None:
        self._folder = None
        message = "No inputs of %s are recorded for tuning: %s"
        logging.getLogger("armnn").warning(message, self._name, describe(error))


def read_jobs(folder: str) -> Iterator[tuple[str, Job, list[dict[str, Any]]]]:
    """Yield each model's key, its job and its samples, in the order in which they were opened."""
    for path in sorted(Path(folder).glob("*/job"), key=os.path.getmtime):
        files = sorted(path.parent.glob("*.sample"), key=os.path.getmtime)[:MOST_SAMPLES]
        samples = [pickle.loads(file.read_bytes()) for file in files]
        yield path.parent.name, pickle.loads(path.read_bytes()), samples


def _copy_model(model: ModelFile, prepare: Callable[[ModelFile], Any] | None, folder: Path) -> str:
    """Programs delete models that they unpacked. Only one with external weights stays in place."""
    content = prepare(model).SerializeToString() if prepare else model.read()
    if model.path and not prepare and may_have_external_weights(content):
        return model.path
    copy = folder / f"model{Path(model.path or '').suffix}"
    copy.write_bytes(content)
    if model.path:  # the winner becomes no more readable than this file
        shutil.copymode(model.path, copy)
    return str(copy)


def _on_host(value: Any) -> Any:
    return value.numpy() if isinstance(value, DeviceTensor) else value


def _shape_of(value: Any) -> Any:
    if isinstance(value, list):
        return [len(value), *map(_shape_of, value[:1])]
    return getattr(value, "shape", None)


def _write(path: Path, content: bytes) -> None:
    with replacing(path, limits=[OWNER_ONLY], sync=False) as draft:
        Path(draft).write_bytes(content)
