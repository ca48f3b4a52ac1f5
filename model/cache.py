"""Measures and empties the cache folder. All that is in it is made again when it is needed."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from stitchboard.model.errors import Error
from stitchboard.model.user_folders import cache_folder


def folder_size(folder: Path) -> int:
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(OSError):  # it has just gone
                total += Path(parent, name).lstat().st_size
    return total


def clear_cache() -> None:
    """A link is removed, and what it leads to is left alone."""
    try:
        for entry in list(cache_folder().glob("*")):
            if entry.is_dir() and not entry.is_symlink():
                shutil.rmtree(entry)
            else:
                entry.unlink(missing_ok=True)
    except OSError as cause:
        raise Error(f"Cannot remove {cause.filename} from the cache: {cause.strerror}.") from cause
