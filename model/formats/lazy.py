"""Bytes that stay on disk until they are needed.

The file is held open, so replacing or deleting it takes nothing away. Rewriting it in place does,
and every read checks for that. It is not mapped, because a truncated mapping kills the process.
"""

from __future__ import annotations

import os
import weakref
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from io import FileIO
from pathlib import Path

import numpy as np

from stitchboard.model.errors import DataError
from stitchboard.model.formats.stamps import Stamp

Bytes = bytes | memoryview

# On Windows an open file cannot be replaced, by us or by anyone.
CAN_HOLD = hasattr(os, "preadv")
BLOCK = 4 << 20


class HeldFile:
    """One state of one file. Without `holds`, it is opened anew for each read. Raises OSError."""

    def __init__(self, path: Path, holds: bool = True) -> None:
        self.path = path
        self._stream = FileIO(path) if holds and CAN_HOLD else None
        if self._stream is not None:
            weakref.finalize(self, self._stream.close)
        self._seen = self._status()
        self._has_changed = False
        self.size = self._seen.st_size
        self.stamp: Stamp = (self._seen.st_mtime_ns, self.size)

    def _status(self) -> os.stat_result:
        return os.fstat(self._stream.fileno()) if self._stream else self.path.stat()

    def is_at(self, path: Path) -> bool:
        try:
            return os.path.samestat(path.stat(), self._seen)
        except OSError:
            return False

    def fault(self) -> str | None:
        """Why its bytes are no longer to be had."""
        try:
            self._has_changed = self._has_changed or self._differs(self._status())
        except OSError as cause:
            return self._unreadable(cause)
        return self._changed() if self._has_changed else None

    def _differs(self, now: os.stat_result) -> bool:
        seen = self._seen
        if (now.st_mtime_ns, now.st_size) != self.stamp or not os.path.samestat(now, seen):
            return True
        if now.st_ctime_ns == seen.st_ctime_ns:
            return False
        # A writer can put the modification time back, but not the change time. That also moves
        # with the file's name, links and permissions, which do no harm.
        self._seen = now
        return _standing(now) == _standing(seen) and self.is_at(self.path)

    def _changed(self) -> str:
        return (
            f"{self.path.name} has changed on disk since it was opened, and the weights that were "
            "in it are gone; reload the model, after saving your edits as a recipe to keep them"
        )

    def _unreadable(self, cause: OSError) -> str:
        return f"{self.path.name} can no longer be read ({cause.strerror}); reload the model"

    @contextmanager
    def _checked(self) -> Iterator[None]:
        """The check comes last, since the file may change during the read."""
        try:
            yield
        except OSError as cause:
            raise DataError(self._unreadable(cause)) from cause
        if fault := self.fault():
            raise DataError(fault)

    def read(self, offset: int, length: int) -> memoryview:
        """Raises DataError."""
        # Unlike a bytearray this is not zeroed first, which would hold the GIL.
        buffer = rest = np.empty(length, np.uint8).data
        with self._checked():
            while rest:
                count = self._read_into(rest, offset + length - len(rest))
                if not count:
                    raise DataError(self._changed())
                rest = rest[count:]
        return buffer.toreadonly()

    def read_whole(self) -> bytes:
        """Raises DataError."""
        with self._checked():
            if self._stream is None:
                return self.path.read_bytes()
            self._stream.seek(0)
            return self._stream.readall()

    def _read_into(self, buffer: memoryview, offset: int) -> int:
        if self._stream is not None:
            return os.preadv(self._stream.fileno(), [buffer[: 1 << 30]], offset)
        with FileIO(self.path) as stream:
            stream.seek(offset)
            return stream.readinto(buffer) or 0


def _standing(status: os.stat_result) -> tuple[int, ...]:
    return status.st_nlink, status.st_mode, status.st_uid, status.st_gid


class FileSlice:
    """A stretch of a file. All snapshots share it, so that a save can point them at the copy."""

    __slots__ = ("_length", "_place")

    def __init__(self, file: HeldFile, offset: int, length: int) -> None:
        self._place = (file, offset)  # one value, since other threads read while a save moves it
        self._length = length

    def __len__(self) -> int:
        return self._length

    def __bytes__(self) -> bytes:
        return joined([self])

    @property
    def file(self) -> HeldFile:
        return self._place[0]

    @property
    def offset(self) -> int:
        return self._place[1]

    @property
    def path(self) -> Path:
        """Another file may have taken this name since; `stamp` tells."""
        return self.file.path

    @property
    def stamp(self) -> Stamp:
        return self.file.stamp

    def is_all_of(self, path: Path) -> bool:
        return self._length == self.file.size and self.file.is_at(path)

    def move_to(self, file: HeldFile, offset: int) -> None:
        self._place = (file, offset)

    def part(self, start: int, length: int) -> FileSlice:
        file, offset = self._place
        return FileSlice(file, offset + start, min(length, self._length - start))

    def read(self) -> memoryview:
        """Raises DataError if the file has changed."""
        file, offset = self._place
        return file.read(offset, self._length)


Chunk = Bytes | FileSlice


def in_memory(chunk: Chunk) -> Bytes:
    return chunk.read() if isinstance(chunk, FileSlice) else chunk


def part_of(chunk: Chunk, start: int, length: int) -> Chunk:
    if isinstance(chunk, FileSlice):
        return chunk.part(start, length)
    return memoryview(chunk)[start : start + length]


def blocks(chunks: Iterable[Chunk], size: int = BLOCK) -> Iterator[Bytes]:
    """The same bytes, with at most `size` of them read at a time."""
    for chunk in chunks:
        if len(chunk) <= size:
            yield in_memory(chunk)
        else:
            yield from (in_memory(part_of(chunk, at, size)) for at in range(0, len(chunk), size))


def joined(chunks: Iterable[Chunk]) -> bytes:
    """Only a join of true bytes lets go of the GIL."""
    return b"".join(map(bytes, blocks(chunks)))


def is_stored_in(chunks: Sequence[Chunk], path: Path) -> bool:
    """Whether the file holds these very bytes."""
    try:
        if not path.is_file() or path.stat().st_size != sum(map(len, chunks)):
            return False
        with path.open("rb") as stream:
            return all(stream.read(len(block)) == bytes(block) for block in blocks(chunks))
    except OSError:
        return False
