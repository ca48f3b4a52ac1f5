"""Array files: .npy, .npz, ONNX's .pb and CSV. Pickled data is never loaded or written."""

import os
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from tokenize import TokenError

import numpy as np
from google.protobuf.message import DecodeError

from stitchboard.model.errors import DataError, InputError
from stitchboard.model.formats import wire
from stitchboard.model.formats.atomic import replacing
from stitchboard.model.formats.onnx_tensors import read_tensor
from stitchboard.model.formats.side_files import SideFiles
from stitchboard.model.progress import Progress
from stitchboard.model.tensor_data import Array, computable

UNNAMED = ""
_DAMAGE = (
    ValueError, EOFError, zipfile.BadZipFile, zlib.error, TokenError, NotImplementedError,
    RuntimeError, DataError, DecodeError, wire.Malformed,
)  # fmt: skip
_CSV_BLOCK = 200_000  # values


def read_arrays(path: Path) -> dict[str, Array]:
    """By name. The one array of a .npy or .pb file, or of `np.savez(f, x)`, is UNNAMED."""
    try:
        with path.open("rb") as stream:
            start = stream.read(6)
        if start == b"\x93NUMPY":
            return {UNNAMED: np.load(path, allow_pickle=False)}
        if start[:2] == b"PK":
            with np.load(path, allow_pickle=False) as archive:
                arrays = {name: archive[name] for name in archive.files}
            if not arrays or not all(isinstance(item, np.ndarray) for item in arrays.values()):
                raise ValueError("it does not hold arrays")
            return {UNNAMED: arrays["arr_0"]} if list(arrays) == ["arr_0"] else arrays
        if path.suffix.lower() == ".pb":
            return {UNNAMED: read_tensor(path.read_bytes(), SideFiles(path)).array()}
    except OSError as cause:
        raise InputError(f"{path} cannot be read: {cause.strerror or cause}.") from cause
    except MemoryError:
        raise InputError(f"{path} declares an array too large for this machine.") from None
    except _DAMAGE as cause:
        if "pickle" in str(cause):
            raise InputError(
                f"{path} holds pickled Python objects, which could run code and are never "
                "loaded. Save plain arrays instead: np.savez(file, name=array)."
            ) from None
        raise InputError(f"{path} is damaged or cut short ({cause}). Save it again.") from None
    kind = "empty" if not start else "a pickle" if start[:1] == b"\x80" else "not an array file"
    raise InputError(f"{path} is {kind}. Give a .npy, .npz or ONNX .pb file.")


def _storable(values: Array) -> Array:
    return values.astype(str) if values.dtype.kind == "O" else computable(values)


def write_npz(path: Path, arrays: Mapping[str, Array]) -> None:
    """Not `np.savez`, which mistakes a tensor called `file` for its own argument."""
    with replacing(path) as temporary, zipfile.ZipFile(temporary, "w") as archive:
        for name, values in arrays.items():
            member = name.encode("utf-8", "replace").decode() + ".npy"
            with archive.open(member, "w", force_zip64=True) as stream:
                np.save(stream, _storable(values), allow_pickle=False)


def write_npy(path: Path, values: Array) -> None:
    with replacing(path) as temporary, temporary.open("wb") as stream:
        np.save(stream, _storable(values), allow_pickle=False)


def write_csv(path: Path, values: Array, progress: Progress) -> None:
    """The last axis across, and one line for each index of the others."""
    width = values.shape[-1] if values.ndim > 1 else 1
    flat, step = values.reshape(-1), max(1, _CSV_BLOCK // max(width, 1)) * max(width, 1)
    with replacing(path) as temporary, temporary.open("w", encoding="utf-8", newline="") as stream:
        for start in range(0, flat.size, step):
            progress.report("Writing", start / flat.size)
            cells = _storable(flat[start : start + step]).astype(str).tolist()
            if values.dtype.kind in "OSU":
                cells = [_quoted(cell) for cell in cells]
            lines = (",".join(cells[at : at + width]) for at in range(0, len(cells), width))
            stream.write("\n".join(lines) + "\n")


def _quoted(text: str) -> str:
    guard = "'" if text.startswith(("=", "+", "-", "@", "\t", "\r")) else ""  # not a formula
    return '"' + guard + text.replace('"', '""') + '"'


def array_names(path: Path) -> list[str]:
    """Those in a .npz file, without reading their values. None in any other file."""
    if path.suffix.lower() != ".npz" or not os.path.isfile(path):
        return []
    try:
        with zipfile.ZipFile(path) as archive:
            return [name.removesuffix(".npy") for name in archive.namelist()]
    except (OSError, ValueError, zipfile.BadZipFile):
        return []
