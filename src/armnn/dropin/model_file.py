"""The model that a program opened, which may be needed again after its file has changed."""
# ruff: noqa: PTH  (importing pathlib would slow down the start of every program)

import os
import time
from contextlib import suppress

from armnn.errors import ModelError
from armnn.plugins.loader.cache import signature

_EXTERNAL_TENSOR = b"\x08location"  # the key that every external tensor has, after its length


class ModelFile:
    """A path or bytes. It never gives other content than it had when the program opened it."""

    def __init__(self, model: "str | os.PathLike[str] | bytes") -> None:
        self.path: str | None = None
        self._content: bytes | None = None
        if isinstance(model, bytes):
            self._content, self.size = model, len(model)
            self.name = f"A model of {len(model):,} bytes in memory"
            return
        self.name, self.size = os.fspath(model), 0
        self.path = os.path.abspath(self.name)
        self._opened_at, self._signature = time.time_ns(), signature(self.path)
        with suppress(OSError, ValueError):  # whoever reads the file reports that
            self.size = os.stat(self.path).st_size

    @property
    def source(self) -> str | bytes:
        """The path or the bytes, for reading the model at once."""
        return self.path or self._content or b""

    def is_saved_network(self) -> bool:
        head = b"" if self._content is None else self._content[:1]
        if self.path and self.size:  # a pipe has no size, and must not lose a byte
            with suppress(OSError), open(self.path, "rb") as file:
                head = file.read(1)
        if head != b"\x89":  # spares every other model the import below
            return False
        from armnn.ir.plan.file import is_saved_network

        return is_saved_network(self.source)

    def digest(self) -> str:
        """Return the digest of the model and its external weights, or raise `OSError`."""
        from armnn.ir.digests import digest_model_file
        from armnn.plugins.digests import digest

        return digest_model_file(self.path) if self.path else digest(self._content)

    def keep(self) -> None:
        """Hold the content in memory, because a later run is likely to need it."""
        with suppress(ModelError):  # the run that needs it reports that
            self._content = self._read()

    def read(self) -> bytes:
        """Return the content, or raise `ModelError` if it or the external weights have changed."""
        content = self._read()
        if self.path and may_have_external_weights(content):
            from armnn.ir.protobuf.locations import parse_locations

            for location in parse_locations(content):
                with suppress(OSError):
                    status = os.stat(os.path.join(os.path.dirname(self.path), location))
                    if max(status.st_mtime_ns, status.st_ctime_ns) > self._opened_at:
                        raise _changed(location)
        return content

    def reopen(self) -> str | bytes:
        """Return the path if its file is unchanged, and else the content."""
        content = self.read()
        return self.path if self.path and signature(self.path) == self._signature else content

    def _read(self) -> bytes:
        if self._content is not None:
            return self._content
        assert self.path
        with suppress(OSError), open(self.path, "rb") as file:
            content = file.read()
            if signature(self.path) == self._signature:
                return content
        raise _changed(self.name)


def may_have_external_weights(content: bytes) -> bool:
    return _EXTERNAL_TENSOR in content


def _changed(name: str) -> ModelError:
    return ModelError(
        f"This call has to load the model again, but {name!r} cannot be read or has changed since "
        "the session was made. Make a new session."
    )
