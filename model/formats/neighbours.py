"""Finds the other models in a folder that may need a file, before a save replaces or removes it."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from stitchboard.model.formats.loading import LARGE_FILE
from stitchboard.model.formats.text_forms import FORMS


def models_that_mention(files: set[Path], model: Path) -> Iterator[Path]:
    """Those beside `model`, and a few more: a large one is quicker to open than to search."""
    names = [os.fsencode(file.name) for file in files]
    for other in sorted(model.parent.iterdir()) if names else ():
        with suppress(OSError):
            # Backups count too, such as model.onnx.bak.
            is_model = (
                any(sign in other.name.lower() for sign in (".onnx", *FORMS))
                and other.suffix != ".data"
            )
            if is_model and other.is_file() and not other.samefile(model):
                is_large = other.stat().st_size > LARGE_FILE
                if is_large or any(map(other.read_bytes().__contains__, names)):
                    yield other
