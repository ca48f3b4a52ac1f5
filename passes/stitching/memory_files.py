"""The memory files that generated HDL names.

Vivado reads the HDL from elsewhere, so it finds nothing at "./name.dat". It then only warns, and
the design gives wrong answers. So it gets copies with absolute paths, and FINN's own files are
only read.
"""

import os
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from stitchboard.model.storage.text_files import checked_file, read_bytes
from stitchboard.passes.stitching.blocks import IpForm, LayerIp, form_of
from stitchboard.passes.stitching.ip_files import COMMENT
from stitchboard.passes.stitching.request import SOURCES

Copies = dict[str, Path]  # by its name in the output folder: the original
Locate = Callable[[str], Path]

_SEPARATOR = r"[/\\]"
_TOKEN = re.compile(
    rf'{COMMENT}|`include\s*"[^"\n]*"|(?P<lead>THRESHOLDS_PATH\s*[=(]\s*)?"(?P<text>(?:[^"\\\n]|\\.)*)"',
    re.DOTALL,
)


def hdl_under(folder: Path) -> list[Path]:
    walked = os.walk(folder)
    return sorted(Path(here, n) for here, _, names in walked for n in names if n.endswith(".v"))


def _read(file: Path) -> str:
    return read_bytes(file).decode(errors="surrogateescape")


def _place(token: re.Match[str], file: Path, locate: Locate) -> str | None:
    """Where the file that a string names is. Thresholds give only the start of their names."""
    text = re.sub(r"\\(.)", r"\1", token["text"] or "")
    is_memory = text.startswith("./") or text.endswith(".dat") or token["lead"]
    if not text or "%" in text or not is_memory:
        return None
    is_absolute = text.startswith("/") or text[1:3] in (":/", ":\\")
    # An absolute path may be left from where the folder was before it was copied.
    beside = f"{file.parent.as_posix()}/{re.split(_SEPARATOR, text)[-1]}"
    if is_absolute and files_at(beside):
        return beside
    place = locate(text) if is_absolute else file.parent / text
    return place.as_posix() + ("/" if text.endswith("/") else "")


def files_at(place: str) -> list[Path]:
    """The memory files that a place names: one, or all that begin with it."""
    folder, _, start = place.rpartition("/")
    if place.endswith(".dat") or os.path.isfile(place):
        return [Path(place)] * os.path.isfile(place)
    names = sorted(os.listdir(folder)) if os.path.isdir(folder) else []
    return [Path(folder, n) for n in names if n.startswith(start) and n.endswith(".dat")]


def memories_of(file: Path, locate: Locate) -> Iterator[str]:
    return filter(None, (_place(token, file, locate) for token in _TOKEN.finditer(_read(file))))


def missing_memories(file: Path, locate: Locate) -> Iterator[str]:
    for place in memories_of(file, locate):
        if not files_at(place):
            yield place if place.endswith(".dat") else f"{place}*.dat"


def with_absolute_memories(file: Path, locate: Locate, folder: str = "") -> bytes:
    """The file's contents, with the paths of its memory files made absolute, or put in `folder`."""
    if file.suffix not in (".v", ".sv"):
        with checked_file(file):
            return file.read_bytes()

    def absolute(token: re.Match[str]) -> str:
        place = _place(token, file, locate)
        if place and folder:
            place = f"{folder}/{place.rpartition('/')[2]}"
        escaped = re.sub(r'(["\\])', r"\\\1", place or "")
        return f'{token["lead"] or ""}"{escaped}"' if place else token[0]

    return _TOKEN.sub(absolute, _read(file)).encode(errors="surrogateescape")


def has_loose_memories(file: Path, locate: Locate) -> bool:
    """Whether Vivado would read other memory files than this one's own, or none."""
    return with_absolute_memories(file, locate) != read_bytes(file)


def with_copies(block: LayerIp, locate: Locate) -> tuple[LayerIp, Copies]:
    """The block as it reads copies of the HDL whose memory paths must change.

    Packaged IP is copied whole. The paths of copies are relative to the output folder.
    """
    home, ip = Path(SOURCES, block.stage.node.name), block.ip_folder
    moved = {f: home / f.name for f in block.own_sources if has_loose_memories(f, locate)}
    is_packaged = form_of(block.stage) is IpForm.PACKAGED
    if ip and is_packaged and any(has_loose_memories(file, locate) for file in hdl_under(ip)):
        files = (Path(here, name) for here, _, names in os.walk(ip) for name in names)
        moved |= {file: home / "ip" / file.relative_to(ip) for file in files if file.is_file()}
        block = replace(block, ip_folder=home / "ip")
    block = replace(
        block,
        sources=tuple(moved.get(file, file) for file in block.sources),
        streamer_sources=tuple(moved.get(file, file) for file in block.streamer_sources),
    )
    return block, {copy.as_posix(): original for original, copy in moved.items()}
