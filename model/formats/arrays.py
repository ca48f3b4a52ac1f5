"""Array files: .npy, .npz, ONNX's .pb and CSV. Pickled data is never loaded or written."""

import io
import re
import warnings
import zipfile
import zlib
from collections.abc import Container, Iterable, Mapping
from contextlib import suppress
from math import prod
from pathlib import Path
from typing import IO

import numpy as np
from google.protobuf.message import DecodeError
from numpy.lib import format as npy

from stitchboard.model.formats.onnx import wire
from stitchboard.model.formats.onnx.tensors import read_tensor
from stitchboard.model.ir.tensor_data import Array, computable
from stitchboard.model.ir.value_types import shape_text
from stitchboard.model.storage.atomic import atomic_write
from stitchboard.model.storage.side_files import SideFiles
from stitchboard.model.storage.text_files import UnreadableFile, checked_file, read_bytes
from stitchboard.model.support.errors import DataError, InputError, UsageError
from stitchboard.model.support.limits import MOST_MESSAGE_BYTES, MOST_TENSOR_BYTES
from stitchboard.model.support.progress import Progress
from stitchboard.model.support.wording import printable

UNNAMED = ""
_DAMAGE = (
    ValueError, EOFError, OverflowError, zipfile.BadZipFile, zlib.error, NotImplementedError,
    DataError, DecodeError, wire.Malformed,
)  # fmt: skip
_FIRST_UNNAMED = "arr_0"
_RESULT_MARK = b"stitchboard-result 1"  # as the archive's comment, which numpy passes over
_DATA_SET = re.compile(r"(?i)^(inputs|labels|images|targets)$|(^|_)(test|train|val)(_|$)")
_CSV_BLOCK = 200_000  # values
MAGIC = b"\x93NUMPY"
MOST_EXPANSION = 100  # of a compressed archive, once it unpacks to more than ALWAYS_UNPACKED
ALWAYS_UNPACKED = 256 << 20
_HEADER_BYTES = 1 << 14  # numpy refuses a longer one
_BLOCK = 1 << 22


def read_arrays(path: Path, only: Container[str] | None = None) -> dict[str, Array]:
    """The arrays in a file, by name. That of a .npy or .pb, or of `np.savez(f, x)`, is UNNAMED.

    Of named arrays, those that are not in `only` are left unread.
    """
    try:
        with checked_file(path) as size:
            return _read(path, size, only)
    except UnreadableFile as cause:
        raise InputError(str(cause)) from None
    except _RefusedArray as cause:
        raise InputError(f"{path} {cause}") from None
    except MemoryError:
        raise InputError(f"{path} holds more than this machine has memory for. Split it.") from None
    except _DAMAGE as cause:
        reason = printable(str(cause)[:200]) or "it ends early"
        raise InputError(f"{path} is damaged or cut short ({reason}). Save it again.") from None


def _read(path: Path, size: int, only: Container[str] | None) -> dict[str, Array]:
    with path.open("rb") as stream:
        start = stream.read(len(MAGIC))
        stream.seek(0)
        if start == MAGIC:
            return {UNNAMED: read_npy(stream, size)}
        if start[:2] == b"PK":
            with zipfile.ZipFile(stream) as archive:
                return read_members(archive, _chosen(members(archive), only), size)
    if start and path.suffix.lower() == ".pb":
        content = read_bytes(path, MOST_MESSAGE_BYTES)
        return {UNNAMED: read_tensor(content, SideFiles(path)).array()}
    kind = "empty" if not start else "a pickle" if start[:1] == b"\x80" else "not an array file"
    raise _RefusedArray(f"is {kind}. Give a .npy, .npz or ONNX .pb file.")


def _chosen(
    found: dict[str, zipfile.ZipInfo], only: Container[str] | None
) -> dict[str, zipfile.ZipInfo]:
    if not found:
        raise _RefusedArray(
            "is a zip archive without numpy arrays, such as torch.save writes. "
            "Save plain arrays instead: np.savez(file, name=array)."
        )
    if list(found) == [_FIRST_UNNAMED]:
        return {UNNAMED: found[_FIRST_UNNAMED]}
    return {name: item for name, item in found.items() if only is None or name in only}


def _storable(values: Array) -> Array:
    return values.astype(str) if values.dtype.kind == "O" else computable(values)


def write_npz(path: Path, arrays: Mapping[str, Array]) -> None:
    """Writes a .npz file. `np.savez` would mistake a tensor called `file` for its own argument."""
    with atomic_write(path) as temporary, zipfile.ZipFile(temporary, "w") as archive:
        archive.comment = _RESULT_MARK
        for name, values in arrays.items():
            member = name.encode("utf-8", "replace").decode().replace("\0", "?") + ".npy"
            with archive.open(member, "w", force_zip64=True) as stream:
                np.save(stream, _storable(values), allow_pickle=False)


def refuse_data_set(path: Path, inputs: Iterable[str]) -> None:
    """Raises UsageError if `path` holds samples for a model with these inputs, and is no result."""
    names = array_names(path)
    if {*inputs, _FIRST_UNNAMED}.isdisjoint(names) and not any(map(_DATA_SET.search, names)):
        return
    with zipfile.ZipFile(path) as archive:
        if archive.comment != _RESULT_MARK:
            raise UsageError(
                f"{path.name} holds a data set, which the results would replace. "
                "Choose another name, or delete it."
            )


def write_npy(path: Path, values: Array) -> None:
    with atomic_write(path) as temporary, temporary.open("wb") as stream:
        np.save(stream, _storable(values), allow_pickle=False)


def write_csv(path: Path, values: Array, progress: Progress) -> None:
    """Writes the last axis across, and one line for each index of the others."""
    width = values.shape[-1] if values.ndim > 1 else 1
    flat, step = values.reshape(-1), max(1, _CSV_BLOCK // max(width, 1)) * max(width, 1)
    with (
        atomic_write(path) as temporary,
        temporary.open("w", encoding="utf-8", newline="") as stream,
    ):
        for start in range(0, flat.size, step):
            progress.report("Writing", start / flat.size)
            cells = _storable(flat[start : start + step]).astype(str).tolist()
            if values.dtype.kind in "OSU":
                cells = [_quoted(cell) for cell in cells]
            lines = (",".join(cells[at : at + width]) for at in range(0, len(cells), width))
            stream.write("\n".join(lines) + "\n")


def as_cell(text: str) -> str:
    """The text as a spreadsheet cell, escaped if it would be taken for a formula."""
    is_formula = text.startswith(("\t", "\r")) or text.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{text}" if is_formula else text


def _quoted(text: str) -> str:
    return '"' + as_cell(text).replace('"', '""') + '"'


def array_names(path: Path) -> list[str]:
    """The names in a .npz file, without reading their values. Any other file has none."""
    try:
        with checked_file(path), zipfile.ZipFile(path) as archive:
            return list(members(archive))
    except (UnreadableFile, *_DAMAGE):
        return []


def array_shapes(path: Path) -> dict[str, tuple[int, ...] | None]:
    """The shapes in a .npz file by name, from their headers alone. An unreadable one is None."""
    shapes: dict[str, tuple[int, ...] | None] = {}
    with suppress(UnreadableFile, *_DAMAGE), checked_file(path), zipfile.ZipFile(path) as archive:
        for name, item in members(archive).items():
            shapes[name] = None
            if _is_plain(item):
                with suppress(_RefusedArray, *_DAMAGE), archive.open(item) as stream:
                    shapes[name] = _header(io.BytesIO(stream.read(_HEADER_BYTES)))[0]
    return shapes


def _is_plain(item: zipfile.ZipInfo) -> bool:
    """Whether it is packed as numpy does it. zipfile does not bound what other methods unpack."""
    is_encrypted = item.flag_bits & 1
    return item.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) and not is_encrypted


class _RefusedArray(Exception):
    """A file that is not read. The message follows its name, and gives the way out."""


def read_npy(stream: IO[bytes], size: int) -> Array:
    """Reads a .npy stream, in C order and native byte order. Damage raises ValueError.

    `np.load` would allocate what the header declares before it sees the data.
    """
    head = io.BytesIO(stream.read(_HEADER_BYTES))
    shape, is_fortran, dtype = _header(head)
    needed, present = prod(shape) * dtype.itemsize, size - head.tell()
    if needed > present:
        raise ValueError(f"{shape_text(shape)} {dtype} takes {needed:,} bytes, not {present:,}")
    if prod(side or 1 for side in shape) * dtype.itemsize > MOST_TENSOR_BYTES:
        limit = f"{MOST_TENSOR_BYTES >> 30} GiB"
        raise _RefusedArray(
            f"holds a {shape_text(shape)} array, and the limit is {limit}. Split it."
        )
    data = bytearray(head.read(needed))
    while len(data) < needed:  # `size` too is only declared, in an archive
        if not (block := stream.read(min(_BLOCK, needed - len(data)))):
            raise ValueError("its data ends early")
        data += block
    stream.read(1)  # an archive checks its sum at the end
    values = np.frombuffer(data, dtype).reshape(shape, order="F" if is_fortran else "C")
    values = values.astype(dtype.newbyteorder("="), order="C", copy=False)
    if dtype.kind == "U":
        values.tobytes().decode("utf-32-le" if np.little_endian else "utf-32-be")
    return values


def _header(head: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[np.generic]]:
    is_first = npy.read_magic(head) == (1, 0)
    try:
        with warnings.catch_warnings(action="ignore"):  # of Python 2's spellings
            read = npy.read_array_header_1_0 if is_first else npy.read_array_header_2_0
            shape, is_fortran, dtype = read(head)
    except Exception as cause:  # numpy lets through whatever Python's parser raises
        raise ValueError("its header cannot be read") from cause
    if dtype.hasobject:
        raise _RefusedArray(
            "holds pickled Python objects, which could run code and are never loaded. "
            "Save plain arrays instead: np.savez(file, name=array)."
        )
    if dtype.kind == "V" or not dtype.itemsize:
        raise _RefusedArray(
            "holds records or raw bytes, which is also how numpy saves bfloat16 and float8. "
            "Save plain numbers instead: array.astype('float32')."
        )
    if any(type(side) is not int or not 0 <= side < 2**63 for side in shape):
        raise ValueError("its shape is impossible")
    return shape, is_fortran, dtype


def members(archive: zipfile.ZipFile) -> dict[str, zipfile.ZipInfo]:
    """The archive's arrays, by name. A zip that was made by hand may hold other files too."""
    return {
        item.filename.removesuffix(".npy"): item
        for item in archive.infolist()
        if item.filename.endswith(".npy") and not item.filename.startswith("__MACOSX/")
    }


def read_members(
    archive: zipfile.ZipFile, chosen: dict[str, zipfile.ZipInfo], size: int
) -> dict[str, Array]:
    unpacked = sum(item.file_size for item in chosen.values())
    if unpacked > max(ALWAYS_UNPACKED, MOST_EXPANSION * size):
        raise _RefusedArray(
            f"would unpack to {unpacked >> 20:,} MiB, over {MOST_EXPANSION} times its size. "
            "If that is meant, save it without compression: np.savez."
        )
    arrays = {}
    for name, item in chosen.items():
        if not _is_plain(item):
            raise _RefusedArray(
                "is encrypted, or not packed as numpy does it. Save it with np.savez."
            )
        with archive.open(item) as stream:
            arrays[name] = read_npy(stream, item.file_size)
    return arrays
