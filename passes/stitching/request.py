"""What the user asks to have stitched, and the files that it makes in the output folder."""

import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from math import isfinite
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from stitchboard.model.ir.diagnostics import Diagnostic, error, warning
from stitchboard.model.parts import Part
from stitchboard.model.storage.atomic import save_error
from stitchboard.model.storage.output_folder import OutputFolder
from stitchboard.model.storage.tool_settings import typed_path
from stitchboard.model.support.errors import SaveError, UsageError
from stitchboard.model.support.wording import listing
from stitchboard.passes.rtl.names import KEYWORDS

PROJECT = "finn_vivado_stitch_proj"
SCRIPT = "make_project.tcl"
DEFAULT_IP_NAME = "finn_design"

_IDENTIFIER = re.compile(r"[A-Za-z][A-Za-z0-9_]*", re.ASCII)
_LONGEST_NAME = 88  # so that the names which Vivado makes of it fit in a file name
_LONGEST_WINDOWS_FOLDER = 58  # of the 80 that Vivado allows, our work folder takes the rest
SOURCES, MARKED_MODEL = "rtl", "stitched.onnx"
SOURCE_LIST, REPOSITORY_LIST = "all_verilog_srcs.txt", "ip_repositories.txt"
LOG, FAILED = "stitch.log", "failed_run"
RESULT = "stitch"  # its name in the folder's record


class Remap(NamedTuple):
    """Paths that begin with `old` are found under `new` on this machine."""

    old: str
    new: Path


def parse_remap(text: str) -> Remap:
    old, equals, new = text.partition("=")
    if not (old.strip() and equals and new.strip()):
        raise UsageError(f"Cannot read the remapping {text}. Write OLD=NEW, as /tmp/finn=/data.")
    return Remap(old.strip(), typed_path(new).absolute())


def parse_remaps(text: str) -> tuple[Remap, ...]:
    return tuple(parse_remap(part) for part in text.split(";") if part.strip())


@dataclass(frozen=True)
class StitchRequest:
    folder: Path
    part: Part
    clock_ns: float
    ip_name: str = DEFAULT_IP_NAME
    vitis: bool = False
    layers: str = ""  # "finn" or "builtin"; empty chooses by what the model has
    dialect: str = ""  # empty for the model's own
    finn_root: Path | None = None
    remaps: tuple[Remap, ...] = ()
    model_file: Path | None = None
    script_only: bool = False

    def located(self, stored: str) -> Path:
        """Where a path from a model or its HDL is here. The longest prefix wins."""
        path = PurePosixPath(stored.replace("\\", "/"))
        for old, new in sorted(self.remaps, key=lambda remap: -len(remap.old)):
            prefix = PurePosixPath(old.replace("\\", "/"))
            if path.is_relative_to(prefix):
                return new / path.relative_to(prefix)
        return Path(stored).absolute()


def name_fault(name: str) -> str | None:
    """Why Vivado cannot take this as the name of a cell or a design."""
    if not _IDENTIFIER.fullmatch(name):
        return "must begin with a letter, and hold only the letters A to Z, digits and _"
    if len(name) > _LONGEST_NAME:
        return f"is longer than {_LONGEST_NAME} characters"
    return "is a Verilog keyword" if name in KEYWORDS else None


def unwritable_in_tcl(text: str) -> bool:
    """Whether it has a character beyond Tcl 8.5's U+FFFF, or one that would break a file list."""
    return any(not letter.isprintable() or ord(letter) > 0xFFFF for letter in text)


def check_request(request: StitchRequest) -> Iterator[Diagnostic]:
    if fault := name_fault(request.ip_name):
        yield error("stitch.ip-name", f'The IP name "{request.ip_name}" {fault}. Choose another.')
    if not (isfinite(request.clock_ns) and 0.1 <= request.clock_ns <= 1e6):
        message = f"The clock period must be from 0.1 to 1,000,000 ns, not {request.clock_ns:g}."
        yield error("stitch.clock", message)
    folder = request.folder.as_posix()
    if unwritable_in_tcl(folder):
        message = f"The folder {folder} has characters that Vivado's Tcl lacks. Choose another."
        yield error("stitch.folder", message)
    elif odd := dict.fromkeys(re.findall(r"[^\w/:.~+-]", folder, re.ASCII)):
        yield warning(
            "stitch.folder",
            f"The output folder's path has {listing(map(repr, odd))}. The script quotes them, but "
            "parts of Vivado may still fail on such a path.",
        )
    if sys.platform == "win32" and len(folder) > _LONGEST_WINDOWS_FOLDER:
        yield warning(
            "stitch.folder",
            f"The output folder's path is {len(folder)} characters long. On Windows, Vivado needs "
            f"it to be under {_LONGEST_WINDOWS_FOLDER}.",
        )


def reports_of(ip_name: str) -> list[str]:
    return [f"{ip_name}_{kind}.rpt" for kind in ("partition_util", "timing")]


def made_by_vivado(request: StitchRequest) -> list[str]:
    """The files of Vivado's that the script names. Vivado chooses the names of the rest."""
    name = request.ip_name
    files = [f"{PROJECT}.xpr", "ip/component.xml", "ip/component.bak", SOURCE_LIST, REPOSITORY_LIST]
    kernel = [f"{name}.{kind}" for kind in ("v", "dcp", "xdc")]
    kernel += [f"ip/dcp/{name}.dcp", f"ip/impl/{name}.xdc", *reports_of(name)]
    return files + kernel * request.vitis


def needed_of(request: StitchRequest) -> tuple[str, ...]:
    """The beginnings of the names of the files that make up the result."""
    folders = (SOURCES, "ip", f"{PROJECT}.srcs", f"{PROJECT}.gen")
    return MARKED_MODEL, *made_by_vivado(request), *(f"{name}/" for name in folders)


def require_room(folder: OutputFolder, request: StitchRequest, sources: Sequence[str]) -> None:
    """Raises SaveError if a run's files, or the last run's, would replace someone else's."""
    packaged = [] if request.vitis else [f"ip/src/{Path(name).name}" for name in sources]
    ours = (SCRIPT, MARKED_MODEL, LOG, *sources, *packaged)
    needed = needed_of(request)
    last = (name for name in folder.results.get(RESULT, ()) if name.startswith(needed))
    folder.require_free({*ours, *made_by_vivado(request), *last})


def check_folder(request: StitchRequest, sources: Sequence[str]) -> Iterator[Diagnostic]:
    def check(folder: OutputFolder) -> str:
        if request.script_only:
            folder.require_free([SCRIPT, *sources])
            return ""
        require_room(folder, request, sources)
        replaces = f"If it succeeds, this replaces the result in {folder.path}."
        return replaces if folder.owns(MARKED_MODEL) else ""

    return check_output_folder(request.folder, check)


def check_output_folder(path: Path, check: Callable[[OutputFolder], str]) -> Iterator[Diagnostic]:
    """The folder's faults. `check` raises SaveError, or gives a warning, or gives ""."""
    nearest = next((place for place in (path, *path.parents) if os.path.lexists(place)), path)
    if not os.path.isdir(nearest):
        yield error("stitch.folder", f"{nearest} is not a folder. Choose another output folder.")
        return
    if not os.access(nearest, os.W_OK):
        yield error("stitch.folder", f"{nearest} is read-only. Choose another output folder.")
        return
    try:
        if caution := check(OutputFolder(path)):
            yield warning("stitch.folder", caution)
    except OSError as cause:
        yield error("stitch.folder", str(save_error(path, cause)))
    except SaveError as refusal:
        yield error("stitch.folder", str(refusal))
