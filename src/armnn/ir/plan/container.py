"""The bytes of a saved network: a preamble, aligned blocks, and a JSON header that lists them."""

import json
import mmap
import struct
import zlib
from collections.abc import Iterator
from typing import Any, BinaryIO, TypeAlias

from xxhash import xxh3_128

from armnn.errors import ModelError
from armnn.plugins.digests import digest

# As in PNG, a transfer that changes line ends or drops the eighth bit spoils these bytes.
MAGIC = b"\x89ARMNN\r\n"
FORMAT_VERSION = 2
ALIGNMENT = 64

# Large, since a thread that checks a file waits for the interpreter's lock after each window.
_WINDOW_BYTES = 32 * 2**20

# The magic, the format version, and the header's CRC-32, offset and size.
_PREAMBLE = struct.Struct("<8sIIQQ")

Block: TypeAlias = list[int]
"""An offset and a size, and for a block of structure its CRC-32."""


class ContainerWriter:
    """Writes blocks to a seekable file."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._checksum = xxh3_128()
        file.write(bytes(_PREAMBLE.size))

    def add_data(self, data: Any, alignment: int = ALIGNMENT) -> Block:
        """Write a buffer that is used in place. The checksum of all blocks covers it."""
        self._write(bytes(-self._file.tell() % alignment))
        offset = self._file.tell()
        self._write(data)
        return [offset, self._file.tell() - offset]

    def add_structure(self, data: bytes) -> Block:
        return [*self.add_data(data), zlib.crc32(data)]

    def finish(self, header: dict[str, Any]) -> None:
        offset = self._file.tell()
        encoded = to_json({**header, "checksum": self._checksum.hexdigest()})
        self._file.write(encoded)
        self._file.seek(0)
        checksum = zlib.crc32(encoded)
        self._file.write(_PREAMBLE.pack(MAGIC, FORMAT_VERSION, checksum, offset, len(encoded)))

    def _write(self, data: Any) -> None:
        self._file.write(data)
        self._checksum.update(data)


class ContainerReader:
    """Gives views of the blocks in a buffer. Its errors lack their subject, the file's name."""

    def __init__(self, buffer: Any) -> None:
        self._view = view = memoryview(buffer).toreadonly()
        if len(view) < _PREAMBLE.size:
            raise ModelError(f"is a saved network that is cut off at {len(view)} bytes")
        magic, version, checksum, offset, size = _PREAMBLE.unpack_from(view)
        if version > FORMAT_VERSION:
            raise ModelError(
                f"is a saved network of the later format {version}, and this armnn-core reads "
                f"formats up to {FORMAT_VERSION}. Upgrade armnn-core"
            )
        if magic != MAGIC or version == 0:
            raise damaged("its preamble is wrong")
        if offset + size > len(view):
            raise ModelError(
                f"is a saved network that is cut off at {len(view):,} of {offset + size:,} bytes. "
                "Copy or compile it again"
            )
        self.version: int = version
        self._header_offset = offset
        self._has_extra_bytes = offset + size < len(view)
        self.header: dict[str, Any] = json.loads(bytes(self.structure([offset, size, checksum])))

    def data(self, block: Block) -> memoryview:
        offset, size, *_ = block
        if not 0 <= offset <= offset + size <= len(self._view):
            raise damaged("a block lies outside the file")
        return self._view[offset : offset + size]

    def structure(self, block: Block) -> memoryview:
        data = self.data(block)
        if not data or zlib.crc32(data) != block[2]:
            raise damaged("a checksum is wrong")
        return data

    @property
    def digest(self) -> str:
        """Stands for the whole file, since the header holds the checksum of all blocks."""
        return digest(self._view[self._header_offset :])

    def check(self) -> None:
        """Read all blocks, and raise `ModelError` unless they are as they were written."""
        if self._has_extra_bytes:
            raise damaged("other bytes follow its end")
        crc, hashed = 0, xxh3_128()
        for chunk in self._read_blocks():
            if self.version == 1:
                crc = zlib.crc32(chunk, crc)
            else:
                hashed.update(chunk)
        if self.header["checksum"] != (crc if self.version == 1 else hashed.hexdigest()):
            raise damaged("the checksum of its weights and compiled parts is wrong")

    def _read_blocks(self) -> Iterator[memoryview]:
        """Yield the bytes between the preamble and the header, and keep none of them resident."""
        file = self._view.obj
        for start in range(0, self._header_offset, _WINDOW_BYTES):
            end = min(start + _WINDOW_BYTES, self._header_offset)
            yield self._view[max(start, _PREAMBLE.size) : end]
            if isinstance(file, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED"):
                file.madvise(mmap.MADV_DONTNEED, start, end - start)


def to_json(value: Any) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()


def damaged(cause: str) -> ModelError:
    return ModelError(f"is a damaged saved network ({cause}). Copy or compile it again")
