"""What the commands share."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from stitchboard.app.workspace import Workspace

PROBLEMS_FOUND, BAD_USAGE = 1, 2

app = typer.Typer(
    help="An editor for ONNX, QONNX and FINN models.\n\n"
    "`stitchboard [FILE...]` opens the window. The other commands need no display.",
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

File = Annotated[Path, typer.Argument(metavar="FILE", help="An ONNX model.")]
Output = Annotated[Path, typer.Option("-o", "--output", help="The file to write.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]


def open_model(path: Path) -> "Workspace":
    from stitchboard.app.workspace import Workspace

    return Workspace.open(path)


def print_json(report: Any) -> None:
    print(json.dumps(report, indent=2))


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print("stitchboard", version("stitchboard"))
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option(
            "--version", help="Print the version.", callback=_print_version, is_eager=True
        ),
    ] = False,
) -> None:
    pass
