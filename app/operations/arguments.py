"""Checks of arguments, made before the long work so that a slip cannot lose a file."""

import re
from collections.abc import Iterable
from pathlib import Path

from stitchboard.model.storage.atomic import save_error
from stitchboard.model.support.errors import UsageError

_HEAD_BYTES = 4096
# By suffix: what we write under it, and how such a file begins.
_KINDS = {
    ".npz": ("an archive of arrays", rb"PK(\x03\x04.{26}[^\0]*?\.npy|\x05\x06)"),
    ".png": ("a PNG picture", rb"\x89PNG"),
    ".pdf": ("a PDF document", rb"%PDF"),
    ".svg": ("an SVG picture", rb"[^\0]*<svg"),
    ".html": ("a web page", rb"(?i)[^\0]*<(!doctype html|html)"),
    ".vcd": ("a waveform", rb"\s*\$[a-z]"),
    ".csv": ("a table of layers", rb'(\xef\xbb\xbf)?"?Layer"?[,;]'),
    ".json": ("a folding config", rb'[^\0]*"(Defaults|PE|SIMD)"\s*:'),
}
RECIPE = ("a recipe", rb'[^\0]*"stitchboard-recipe"')


class ArgumentError(UsageError):
    """A bad argument. `keyword` is its name in Python, from which a command's flag follows."""

    def __init__(self, reason: str, keyword: str = "") -> None:
        super().__init__(f"{keyword}: {reason}" if keyword else reason)
        self.reason, self.keyword = reason, keyword


def is_same_file(one: Path | None, other: Path | None) -> bool:
    return bool(one and other and one.is_file() and other.is_file() and one.samefile(other))


def check_target(
    path: Path | None,
    keyword: str,
    *suffixes: str,
    reads: Iterable[Path] = (),
    kind: tuple[str, bytes] | None = None,
) -> None:
    """Refuses a wrong suffix, a file in `reads`, and an existing file of another kind."""
    if path is None:
        return
    if path.suffix.lower() not in suffixes:
        choices = " or ".join(filter(None, (", ".join(suffixes[:-1]), suffixes[-1])))
        raise ArgumentError(f"{path.name} must end in {choices}.", keyword)
    if not path.parent.is_dir():
        raise ArgumentError(f"The folder {path.parent} does not exist.", keyword)
    if not path.is_file():
        return
    if any(is_same_file(file, path) for file in reads):
        message = f"this command reads {path.name}, and would replace it. Choose another name."
        raise ArgumentError(message, keyword)
    try:
        with path.open("rb") as stream:
            head = stream.read(_HEAD_BYTES)
    except OSError as cause:
        raise save_error(path, cause) from cause
    title, beginning = kind or _KINDS[path.suffix.lower()]
    if head and not re.match(beginning, head, re.DOTALL):
        message = f"{path.name} exists and is not {title}. Choose another name, or delete it."
        raise ArgumentError(message, keyword)
