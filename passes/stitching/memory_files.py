"""The memory files that generated HDL names.

Vivado reads the HDL from elsewhere, so it finds nothing at "./name.dat". It then only warns, and
the design gives wrong answers.
"""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from stitchboard.model.formats.atomic import replacing
from stitchboard.model.formats.text_files import LONGEST_LINE, read_bytes, read_lines
from stitchboard.passes.stitching.ip_files import COMMENT

Locate = Callable[[str], Path]

_TOKEN = re.compile(
    rf'{COMMENT}|`include\s*"[^"\n]*"|(?P<lead>THRESHOLDS_PATH\s*[=(]\s*)?"(?P<text>(?:[^"\\\n]|\\.)*)"',
    re.DOTALL,
)


def hdl_under(folder: Path) -> list[Path]:
    walked = os.walk(folder)
    return sorted(Path(here, n) for here, _, names in walked for n in names if n.endswith(".v"))


def count_words(file: Path) -> int:
    """A word of a wide memory may be longer than a line that is read at once."""
    count, is_open = 0, False
    for line in read_lines(file):
        count += len(line.split()) - (is_open and bool(line[:1].strip()))
        is_open = len(line) == LONGEST_LINE and not line[-1].isspace()
    return count


def _read(file: Path) -> str:
    return read_bytes(file).decode(errors="surrogateescape")


def _place(token: re.Match[str], file: Path, locate: Locate) -> str | None:
    """Where the file that a string names is. Thresholds give only the start of their names."""
    text = re.sub(r"\\(.)", r"\1", token["text"] or "")
    if (
        not text
        or "%" in text
        or not (text.startswith("./") or text.endswith(".dat") or token["lead"])
    ):
        return None
    is_absolute = text.startswith("/") or text[1:3] in (":/", ":\\")
    place = locate(text) if is_absolute else file.parent / text
    return place.as_posix() + ("/" if text.endswith("/") else "")


def missing_memories(file: Path, locate: Locate) -> Iterator[str]:
    for token in _TOKEN.finditer(_read(file)):
        place = _place(token, file, locate)
        if place is None or os.path.isfile(place):
            continue
        folder, _, start = place.rpartition("/")
        names = os.listdir(folder) if os.path.isdir(folder) else []
        if place.endswith(".dat"):
            yield place
        elif not any(name.startswith(start) and name.endswith(".dat") for name in names):
            yield f"{place}*.dat"


def make_memories_absolute(files: Iterable[Path], locate: Locate) -> list[Path]:
    """In place, as FINN does, because packaged IP cannot be read from a copy."""
    changed = []
    for file in files:

        def absolute(token: re.Match[str], file: Path = file) -> str:
            place = _place(token, file, locate)
            escaped = re.sub(r'(["\\])', r"\\\1", place or "")
            return f'{token["lead"] or ""}"{escaped}"' if place else token[0]

        text = _read(file)
        if (mended := _TOKEN.sub(absolute, text)) != text:
            with replacing(file) as temporary:
                temporary.write_bytes(mended.encode(errors="surrogateescape"))
            changed.append(file)
    return changed
