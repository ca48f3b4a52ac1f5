"""The entry in a Linux desktop's applications menu, with its icon and its file type."""

import re
import shutil
import subprocess
import sys
from contextlib import suppress
from importlib.resources import files
from pathlib import Path

import platformdirs

from stitchboard.model.errors import SaveError, UsageError
from stitchboard.model.formats.atomic import replacing

DESKTOP_NAME = "stitchboard"
_ENTRY = """\
[Desktop Entry]
Type=Application
Name=Stitchboard
GenericName=ONNX model editor
Comment=See, check and edit ONNX, QONNX and FINN models
Exec={command} open %F
Icon={name}
Terminal=false
Categories=Development;Electronics;
Keywords=ONNX;QONNX;FINN;FPGA;neural network;
MimeType=application/x-onnx;
StartupWMClass=Stitchboard
"""
_FILE_TYPE = f"""\
<?xml version="1.0" encoding="UTF-8"?>
<mime-info xmlns="http://www.freedesktop.org/standards/shared-mime-info">
  <mime-type type="application/x-onnx">
    <comment>ONNX model</comment>
    <icon name="{DESKTOP_NAME}"/>
    <glob pattern="*.onnx"/>
  </mime-type>
</mime-info>
"""


def _quoted(argument: str) -> str:
    """For Exec, whose backslashes are read twice: as a string's, and then as an argument's."""
    escaped = re.sub(r'["`$\\]', r"\\\g<0>", argument).replace("\\", "\\\\")
    return '"' + escaped.replace("%", "%%").replace("\n", "\\n") + '"'


def _contents() -> dict[Path, bytes]:
    if not sys.platform.startswith("linux"):
        raise UsageError(
            "Desktop entries are for Linux. Make a shortcut to stitchboard-gui instead."
        )
    # This Python, since a desktop's PATH seldom has the environment that we are installed in.
    # -P keeps files in the folder that it starts in from being imported.
    entry = _ENTRY.format(command=f"{_quoted(sys.executable)} -P -m stitchboard", name=DESKTOP_NAME)
    icon = (files("stitchboard.resources") / "icons" / "app.svg").read_bytes()
    shared = platformdirs.user_data_path()
    return {
        shared / "applications" / f"{DESKTOP_NAME}.desktop": entry.encode(errors="surrogateescape"),
        shared / "icons" / "hicolor" / "scalable" / "apps" / f"{DESKTOP_NAME}.svg": icon,
        shared / "mime" / "packages" / f"{DESKTOP_NAME}.xml": _FILE_TYPE.encode(),
    }


def install() -> list[Path]:
    """For this user alone. Returns the files that it wrote."""
    contents = _contents()
    for path, content in contents.items():
        with suppress(OSError):  # `replacing` says what is wrong
            path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as temporary:
            temporary.write_bytes(content)
    _tell_the_desktop()
    return list(contents)


def remove() -> list[Path]:
    present = [path for path in _contents() if path.exists()]
    for path in present:
        try:
            path.unlink()
        except OSError as cause:
            raise SaveError(f"Cannot remove {path}: {cause.strerror}.") from cause
    if present:
        _tell_the_desktop()
    return present


def _tell_the_desktop() -> None:
    """A system that lacks these programs has no such caches either."""
    caches = {"update-mime-database": "mime", "update-desktop-database": "applications"}
    for program, folder in caches.items():
        if found := shutil.which(program):
            command = [found, str(platformdirs.user_data_path() / folder)]
            subprocess.run(command, capture_output=True, check=False)
