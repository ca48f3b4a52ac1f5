"""Finds the other models in a folder that may need a file, before a save replaces or removes it."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from stitchboard.model.formats.atomic import real
from stitchboard.model.formats.loading import LARGE_FILE, begins_like_onnx
from stitchboard.model.formats.text_forms import FORMS


def models_that_mention(files: set[Path], model: Path) -> Iterator[Path]:
    """Those beside `model`, and a few more: a large one is quicker to open than to search."""
    # Each name's plain end, since a text form may escape the rest.
    names = [re.split(rb"[^\w.-]", os.fsencode(file.name))[-1] for file in files]
    for other in sorted(model.parent.iterdir()) if names else ():
        with suppress(OSError):
            # A hard link is another model, since it keeps the old bytes.
            if other.is_file() and _may_be_model(other) and real(other) != real(model):
                is_large = other.stat().st_size > LARGE_FILE
                if is_large or any(map(other.read_bytes().__contains__, names)):
                    yield other


def _may_be_model(file: Path) -> bool:
    """Backups count too, whatever they are called."""
    if file.suffix != ".data" and any(sign in file.name.lower() for sign in (".onnx", *FORMS)):
        return True
    with file.open("rb") as stream:
        return begins_like_onnx(stream.read(2))
