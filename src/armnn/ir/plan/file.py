"""Saves a plan as one file, and reads such a file so that later changes to it do no harm."""

import io
import mmap
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, TypeAlias

import numpy as np

from armnn.errors import ModelError, describe
from armnn.ir.graph.description import Origin
from armnn.ir.plan.container import ALIGNMENT, MAGIC, ContainerReader, damaged
from armnn.ir.plan.decoding import decode_plan
from armnn.ir.plan.records import Plan
from armnn.plugins.files import Permissions, permissions_of, refuse_to_overwrite, replacing
from armnn.plugins.signals import passing_signal_errors

Source: TypeAlias = str | os.PathLike[str] | bytes | bytearray | memoryview

_SHORTEST_MAGIC = 2  # no ONNX file starts with these, so a file that is cut off here is known too
_KEPT_IN_MEMORY_BYTES = 4 * 2**20


def is_saved_network(source: object) -> bool:
    """Tell whether a path or some bytes start as a saved network does."""
    if isinstance(source, bytes | bytearray | memoryview):
        head = bytes(source[: len(MAGIC)])
    elif isinstance(source, str | os.PathLike) and os.path.isfile(source):  # noqa: PTH113
        try:
            with Path(source).open("rb") as file:
                head = file.read(len(MAGIC))
        except PermissionError:  # the reader of ONNX files reports that
            return False
    else:
        return False
    return head[:_SHORTEST_MAGIC] == MAGIC[:_SHORTEST_MAGIC]


@passing_signal_errors()
def read_plan(source: Source) -> Plan:
    """Open a saved network, and check every byte. The plan does not depend on the file."""
    label = repr(os.fspath(source)) if isinstance(source, str | os.PathLike) else "The model"
    try:
        try:
            if isinstance(source, str | os.PathLike):
                with Path(source).open("rb") as file:
                    origin = Origin(permissions=(permissions_of(os.fstat(file.fileno())),))
                    container = ContainerReader(_take_snapshot(file))
            else:
                origin, container = Origin(), ContainerReader(bytes(source))
            container.check()
            return decode_plan(container, origin)
        except (LookupError, TypeError, ValueError) as error:
            raise damaged(describe(error)) from error
        except OSError as error:
            raise ModelError(f"cannot be read: {error.strerror}") from error
    except ModelError as error:
        raise ModelError(f"{label} {error}.") from error.__cause__


def map_file(file: IO[bytes]) -> mmap.mmap:
    """Map a file that nobody will write into. Any write would show, and a cut is fatal."""
    return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


def _take_snapshot(file: io.BufferedReader) -> memoryview | mmap.mmap:
    """Return a private copy of the file's content.

    Most of a large file is weights that only a fallback or a check will read. In a temporary file
    without a name they take no memory until then, and nobody can change them.
    """
    size = os.fstat(file.fileno()).st_size
    if size > _KEPT_IN_MEMORY_BYTES:
        import shutil
        import tempfile

        with suppress(OSError), tempfile.TemporaryFile() as snapshot:  # the disk may be full
            shutil.copyfileobj(file, snapshot, 2**20)
            snapshot.flush()
            return map_file(snapshot)
        file.seek(0)
    memory = np.empty(size + ALIGNMENT, np.uint8)
    aligned = memory[-memory.ctypes.data % ALIGNMENT :][:size].data
    return aligned[: file.readinto(aligned)]


def write_plan(
    plan: Plan,
    path: str | os.PathLike[str],
    cache_notes: Mapping[str, Any] | None = None,
    limits: Iterable[Permissions] = (),
) -> None:
    """Write a plan whose parts are all compiled to bytes.

    The file never replaces the model or its weights, and is no more readable than those were.
    """
    from armnn.ir.plan.encoding import encode_plan

    origin = plan.description.origin
    if not is_saved_network(path):
        refuse_to_overwrite(path, origin.files)
    with (
        replacing(path, limits=(*origin.permissions, *limits)) as draft,
        Path(draft).open("wb") as file,
    ):
        encode_plan(plan, file, cache_notes)


def plan_to_bytes(plan: Plan) -> bytes:
    from armnn.ir.plan.encoding import encode_plan

    file = io.BytesIO()
    encode_plan(plan, file)
    return file.getvalue()
