"""The folder of the networks that `armnn exec --tune` found fastest. It is safe to delete.

A winner is a JSON file, with up to two saved networks beside it. Its name has three parts: the
size of the model's file, so that most models need not be hashed; the digest of the model and the
program's settings; and a digest of the backends' targets. No path or file time is in it.
"""
# ruff: noqa: PTH  (importing pathlib would slow down the start of every program)

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from types import SimpleNamespace
from typing import Any

from armnn.dropin.model_file import ModelFile
from armnn.plugins.loader import cache_folder

_FORMAT = 1
_NAME = r"\d+-[0-9a-f]{32}-[0-9a-f]{32}\.json"


class Winner(SimpleNamespace):
    """The result of tuning one model on one kind of machine."""

    stem: str
    """The path of its files, without their suffixes."""
    model: str
    choice: str
    """The winning candidate's name, such as "Npu, fixed shapes"."""
    backends: Sequence[str]
    """Those that run layers. None does if the engine's own object won."""
    listed: Sequence[str]
    """The list of backends that its networks were made for."""
    candidates: Sequence[str]
    """The backends that took part."""
    trust: Sequence[str]
    arguments: str
    shapes: Mapping[str, tuple[int | None, ...]]
    """The shapes of the inputs, if the network takes fewer than the model. `None` is any size."""
    has_general: bool
    """Whether a second network takes the other shapes."""
    threads: int
    """The number of threads with which the engine's own object won, or 0."""
    cores: int | None
    """How many the machine had, since `threads` is right for no other."""
    milliseconds_before: float
    milliseconds_after: float
    interface: Any

    @property
    def network(self) -> str:
        return f"{self.stem}.armnn"

    @property
    def general_network(self) -> str:
        return f"{self.stem}.general.armnn"

    @property
    def files(self) -> list[str]:
        paths = (f"{self.stem}.json", self.network, self.general_network)
        return [path for path in paths if os.path.exists(path)]

    def write(self) -> None:
        """Make the winner known, once its networks are saved."""
        from armnn.plugins.files import replacing

        fields = {name: value for name, value in vars(self).items() if name != "stem"}
        with replacing(f"{self.stem}.json") as draft, open(draft, "w", encoding="utf-8") as file:
            json.dump({"format": _FORMAT, **fields}, file, indent=1)

    def remove(self) -> None:
        for path in self.files:
            os.remove(path)


def winners_folder() -> str | None:
    root = cache_folder()
    return root and os.path.join(root, "winners")


def key_of(model: ModelFile, variant: Any) -> str:
    """Return the start of the names of a model's winners, or raise `OSError`."""
    from armnn.plugins.digests import digest_json

    return f"{model.size}-{digest_json([model.digest(), variant])}"


def find_winners(model: ModelFile, variant: Any) -> list[Winner]:
    """Return the model's winners from any machine, those with a network first."""
    if variant is None or not any(name.startswith(f"{model.size}-") for name in _list_folder()):
        return []
    try:
        key = key_of(model, variant)
    except OSError:  # whoever reads the model reports that
        return []
    found = [winner for winner in stored_winners(f"{key}-") if winner.model]
    return sorted(found, key=lambda winner: not winner.backends)


def stored_winners(prefix: str = "") -> Iterator[Winner]:
    """Yield the winners whose names start like this. One that is damaged has no `model`."""
    import re

    for name in sorted(_list_folder()):
        if name.startswith(prefix) and re.fullmatch(_NAME, name):
            path = os.path.join(winners_folder() or "", name)
            winner = Winner(stem=path.removesuffix(".json"), model="", backends=[])
            with suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
                with open(path, encoding="utf-8") as file:
                    fields = json.load(file)
                if fields["format"] == _FORMAT:
                    shapes = {name: tuple(shape) for name, shape in fields["shapes"].items()}
                    known = {
                        name: fields[name] for name in Winner.__annotations__ if name != "stem"
                    }
                    vars(winner).update(known, shapes=shapes)
            yield winner


def _list_folder() -> list[str]:
    try:
        return os.listdir(winners_folder() or "")
    except OSError:
        return []
