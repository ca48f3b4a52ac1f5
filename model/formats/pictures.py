"""Pictures as bytes, and folders that hold a subfolder of them for each class."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from stitchboard.model.ir.tensor_data import Array
from stitchboard.model.storage.text_files import UnreadableFile, checked_file
from stitchboard.model.support.errors import InputError
from stitchboard.model.support.progress import Progress
from stitchboard.model.support.wording import printable

if TYPE_CHECKING:
    from PIL.Image import Image

PICTURE_SUFFIXES = (
    ".png", ".jpg", ".jpeg", ".bmp", ".gif", ".ppm", ".pgm", ".webp", ".tif", ".tiff",
)  # fmt: skip
MOST_PIXELS = 1 << 26
_DECODERS = ("PNG", "JPEG", "BMP", "GIF", "PPM", "WEBP", "TIFF")  # none starts another program
_MODES = {1: "L", 3: "RGB", 4: "RGBA"}


def is_picture(path: Path) -> bool:
    return path.suffix.lower() in PICTURE_SUFFIXES


@contextmanager
def _opened(path: Path) -> Iterator["Image"]:
    """The picture, turned as its camera meant it."""
    from PIL import Image, ImageOps, UnidentifiedImageError

    try:
        with checked_file(path), warnings.catch_warnings(action="ignore"), path.open("rb") as file:
            try:
                picture = Image.open(file, formats=_DECODERS)
                if picture.width * picture.height > MOST_PIXELS:
                    raise ValueError(f"it has more than {MOST_PIXELS:,} pixels")
                yield ImageOps.exif_transpose(picture)
            except UnidentifiedImageError:
                raise UnreadableFile(path, "it is not a picture. Remove it") from None
            except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as cause:
                reason = printable(str(cause)[:200]).rstrip(".")
                raise UnreadableFile(path, f"{reason}. Save it again, or remove it") from None
    except UnreadableFile as cause:
        raise InputError(str(cause)) from None


def picture_size(path: Path) -> tuple[int, int]:
    """The height and the width."""
    with _opened(path) as picture:
        return picture.height, picture.width


def read_picture(path: Path, height: int, width: int, channels: int) -> Array:
    """Height × width × channels bytes. A picture of another size is stretched."""
    from PIL import Image

    with _opened(path) as picture:
        if picture.mode == "F":
            raise ValueError("it holds floats, whose range is not known")
        if picture.mode.startswith("I"):  # 16 bits, which `convert` would clip
            picture = Image.fromarray((np.asarray(picture) >> 8).astype(np.uint8))
        fitted = picture.convert(_MODES[channels])
        fitted = fitted.resize((width, height), Image.Resampling.BILINEAR)
        return np.asarray(fitted).reshape(height, width, channels)


def read_mask(path: Path, size: tuple[int, int] | None) -> Array:
    """The class of each pixel: its grey level, or its index in a palette. `size` stretches it."""
    from PIL import Image

    with _opened(path) as picture:
        fitted = picture.resize(size[::-1], Image.Resampling.NEAREST) if size else picture
        values = np.asarray(fitted)
        if values.ndim == 3:
            colours = values[..., : 3 if values.shape[2] > 2 else 1]  # without alpha
            if (colours != colours[..., :1]).any():
                raise ValueError("it has colours, not class numbers in grey or in a palette")
            values = values[..., 0]
        return values.astype(np.uint8) if values.dtype.kind == "b" else values


def _is_shown(name: str) -> bool:
    return not name.startswith(".") and name != "__MACOSX"


def pictures_by_class(folder: Path, progress: Progress) -> dict[str, list[Path]]:
    """The pictures under each subfolder, by its name, and under "" those in the folder itself."""

    def refuse(cause: OSError) -> None:
        raise InputError(f"{cause.filename} cannot be read: {cause.strerror}.")

    def among(home: str | Path, names: list[str]) -> list[Path]:
        paths = (Path(home, name) for name in sorted(filter(_is_shown, names)))
        return list(filter(is_picture, paths))

    _, classes, loose = next(os.walk(folder, onerror=refuse))
    found = {"": among(folder, loose)}
    for name in sorted(filter(_is_shown, classes)):
        found[name] = []
        for home, inner, files in os.walk(folder / name, onerror=refuse):
            progress.report("Listing the pictures")
            inner[:] = sorted(filter(_is_shown, inner))
            found[name] += among(home, files)
    return found
