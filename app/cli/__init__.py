"""The command line. Heavy packages are imported only by the command that needs them."""

import gc
import os
import shlex
import sys
from importlib import import_module
from pathlib import Path

import typer

from stitchboard.app import fault_log

# These add their commands, in the order that --help lists them.
from stitchboard.app.cli import projects, edit, desktop, estimate, evaluate  # noqa: F401  # isort: skip
from stitchboard.app.cli import extract, show, run, simulate, stitch, export_finn  # noqa: F401  # isort: skip
from stitchboard.app.cli.common import BAD_USAGE, PROBLEMS_FOUND, app
from stitchboard.model.support.errors import (
    EditError,
    Error,
    InputError,
    LoadError,
    PassUsageError,
    RecipeError,
    UsageError,
)
from stitchboard.model.support.wording import printable

_INTERRUPTED = 130
_INSTALL_LIBRARIES = (
    "Install that system library. On Debian and Ubuntu, scripts/start names them all."
)


def _with_default_command(arguments: list[str]) -> list[str]:
    """The arguments, with `open` before files. A bare word that is no file is a command."""
    if not arguments:
        return ["open"]
    first = arguments[0]
    is_file = (
        Path(first).suffix
        or Path(first).name != first
        or (os.path.exists(first) and first not in typer.main.get_group(app).commands)
    )
    return ["open", *arguments] if is_file and first[0] != "-" else arguments


def _run(arguments: list[str]) -> None:
    """Runs a command. Files for the window bypass typer, whose parsing takes 0.2 s."""
    command, *rest = arguments
    is_expanded = os.name == "posix"  # on Windows it is typer that expands *.onnx
    if command != "open" or not is_expanded or any(word.startswith("-") for word in rest):
        app(arguments, "stitchboard")
        return
    gc.disable()  # the window collects for itself, and the imports leave no garbage
    try:
        # Once Qt is loaded, it inspects each further module that is imported.
        import_module("stitchboard.app.workspace")
        show.open_window(list(map(Path, rest)))
    except KeyboardInterrupt:
        sys.exit(_INTERRUPTED)
    finally:
        gc.enable()
    sys.exit(0)


def main(arguments: list[str] | None = None) -> None:
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):  # names in a model may not fit the terminal's encoding
            stream.reconfigure(errors="backslashreplace")
    arguments = sys.argv[1:] if arguments is None else arguments
    try:
        with fault_log.crashes_logged():
            _run(_with_default_command(arguments))
    except Error as fault:
        print(*map(printable, f"Error: {fault}".split("\n")), sep="\n", file=sys.stderr)
        is_usage = isinstance(
            fault, LoadError | EditError | PassUsageError | InputError | RecipeError | UsageError
        )
        sys.exit(BAD_USAGE if is_usage else PROBLEMS_FOUND)
    except Exception as fault:
        if isinstance(fault, ImportError) and "PySide6" in (fault.path or ""):
            print(f"Error: Qt cannot be loaded: {fault}. {_INSTALL_LIBRARIES}", file=sys.stderr)
            sys.exit(PROBLEMS_FOUND)
        place = fault_log.record(shlex.join(["stitchboard", *arguments]), fault_log.details(fault))
        print(f"Error: {fault_log.summary(fault)}\n{place}", file=sys.stderr)
        sys.exit(PROBLEMS_FOUND)
