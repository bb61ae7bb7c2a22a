"""Saves a plan as one file, and maps such a file into memory."""

import io
import mmap
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias

from armnn.errors import ModelError, describe
from armnn.ir.plan.container import MAGIC, ContainerReader, damaged
from armnn.ir.plan.decoding import decode_plan
from armnn.ir.plan.records import Plan

Source: TypeAlias = str | os.PathLike[str] | bytes | bytearray | memoryview

_SHORTEST_MAGIC = 2  # no ONNX file starts with these, so a file that is cut off here is known too


def is_saved_network(source: object) -> bool:
    """Tell whether a path or some bytes start as a saved network does."""
    if isinstance(source, bytes | bytearray | memoryview):
        head = bytes(source[: len(MAGIC)])
    elif isinstance(source, str | os.PathLike) and os.path.isfile(source):  # noqa: PTH113
        try:
            with Path(source).open("rb") as file:
                head = file.read(len(MAGIC))
        except PermissionError:  # the reader of ONNX files says so
            return False
    else:
        return False
    return head[:_SHORTEST_MAGIC] == MAGIC[:_SHORTEST_MAGIC]


def read_plan(source: Source) -> Plan:
    """Open a saved network. Its weights and compiled parts stay views of the file or the bytes."""
    label = repr(os.fspath(source)) if isinstance(source, str | os.PathLike) else "The model"
    try:
        try:
            if isinstance(source, str | os.PathLike):
                with Path(source).open("rb") as file:
                    return decode_plan(map_container(file))
            return decode_plan(ContainerReader(bytes(source)))
        except (LookupError, TypeError, ValueError) as error:
            raise damaged(describe(error)) from error
        except OSError as error:
            raise ModelError(f"cannot be read: {error.strerror}") from error
    except ModelError as error:
        raise ModelError(f"{label} {error}.") from error.__cause__


def map_container(file: BinaryIO) -> ContainerReader:
    return ContainerReader(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))


def write_plan(
    plan: Plan, path: str | os.PathLike[str], notes: Mapping[str, Any] | None = None
) -> None:
    """Write a plan whose parts are all compiled to bytes."""
    from armnn.ir.plan.encoding import encode_plan

    with replacing(Path(path)) as file:
        encode_plan(plan, file, notes or {})


def plan_to_bytes(plan: Plan) -> bytes:
    from armnn.ir.plan.encoding import encode_plan

    file = io.BytesIO()
    encode_plan(plan, file, {})
    return file.getvalue()


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Give a file that takes the path's place once it is whole and on the disk.

    So no reader sees half a file, and a process that has mapped the old one keeps it.
    """
    path = path.resolve()
    unfinished = path.with_name(f".{path.name[:64]}.{os.urandom(6).hex()}.tmp")
    try:
        with unfinished.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        unfinished.replace(path)
    except OSError as error:
        if error.filename is not None:
            error.filename, error.filename2 = str(path), None  # the only name that the user knows
        raise
    finally:
        if os.path.lexists(unfinished):
            unfinished.unlink()
