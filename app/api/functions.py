"""The calls that need no open document."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from stitchboard.app import desktop_entry
from stitchboard.app.api.document import Document, open_workspace
from stitchboard.app.api.results import Result, ResultList
from stitchboard.app.api.signatures import PathName, as_path, checked
from stitchboard.app.operations.description import passes_json
from stitchboard.app.operations.stitching import store_tool_settings, try_tools
from stitchboard.app.shown_progress import shown_progress
from stitchboard.app.workspace import Workspace
from stitchboard.model.formats.loading import blank_model
from stitchboard.model.support.errors import Error


@checked
def open(source: Any, *, outside_data: bool = False) -> Document:
    """Opens a path, a ModelProto or a qonnx ModelWrapper. The last two are copied.

    `outside_data` allows external data that lies outside the model's folder to be read.
    """
    return Document(open_workspace(source, outside_data))


def new() -> Document:
    """An empty model with opset 17."""
    return Document(Workspace(blank_model()))


def show(document: Any) -> Document:
    """Opens the window on a document, or on anything that `open` takes.

    Edits made in the window are the document's. The call returns when the window closes,
    or at once if a Qt event loop is running (`%gui qt` in a notebook).
    """
    from stitchboard.app.launch import show_workspace

    shown = document if isinstance(document, Document) else open(document)
    show_workspace(shown._workspace, is_borrowed=shown is document)
    return shown


def list_passes() -> ResultList[Result]:
    """The passes that `Document.apply` takes, each with its name, title, summary and options."""
    return ResultList(Result(passes_json()).passes, passes_json)


@checked
def write_examples(folder: PathName) -> list[Path]:
    """Writes the example models into a folder, and returns their paths."""
    from stitchboard.app.operations import examples

    return examples.write_examples(as_path(folder))


@checked
def tools(
    *,
    vivado: PathName | None = None,
    vivado_prefix: str | None = None,
    finn_python: PathName | None = None,
    finn_prefix: str | None = None,
    finn_root: PathName | None = None,
    build_folder: PathName | None = None,
    test: bool = False,
) -> Result:
    """Where Vivado and FINN are, after storing the settings given. Empty text clears one.

    With `test` it starts both, and `tests` says how that went.
    """
    settings = store_tool_settings(
        vivado=vivado, vivado_prefix=vivado_prefix, finn_python=finn_python,
        finn_prefix=finn_prefix, finn_root=finn_root, build_folder=build_folder,
    )  # fmt: skip
    with shown_progress("Testing the tools") as progress:
        tests = [
            {"name": name, "works": not isinstance(answer, Error), "message": str(answer)}
            for name, answer, _ in (try_tools(settings, progress) if test else ())
        ]
    return Result(asdict(settings) | {"tests": tests})


@checked
def desktop(*, remove: bool = False) -> list[Path]:
    """Adds Stitchboard to a Linux applications menu, or removes it. Returns the files concerned."""
    return desktop_entry.remove() if remove else desktop_entry.install()
