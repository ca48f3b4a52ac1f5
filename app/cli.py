"""The command line. Heavy packages are imported only by the command that needs them."""

import json
import sys
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from stitchboard.model.errors import EditError, Error, LoadError, PassUsageError

if TYPE_CHECKING:
    from stitchboard.app.workspace import Workspace
    from stitchboard.model.edits import Assignment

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


class ThemeName(StrEnum):
    LIGHT = "light"
    DARK = "dark"


def _open(path: Path) -> "Workspace":
    from stitchboard.app.workspace import Workspace

    return Workspace.open(path)


def _print_json(report: Any) -> None:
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


@app.command("open")
def open_window(files: Annotated[list[Path] | None, typer.Argument()] = None) -> None:
    """Open the window. This is the default, so the word may be left out."""
    from stitchboard.app.launch import run_window

    run_window(files or [])


@app.command()
def info(file: File, as_json: AsJson = False) -> None:
    """Summarise a model, with shapes, datatypes and layouts inferred."""
    from stitchboard.app import reports

    analysis = _open(file).analyse()
    if as_json:
        _print_json(reports.info(analysis))
    else:
        reports.print_info(file.name, analysis)


@app.command()
def check(file: File, as_json: AsJson = False) -> None:
    """Verify every node. Exits with 1 if there is an error."""
    from stitchboard.app import reports

    analysis = _open(file).analyse()
    if as_json:
        _print_json({"diagnostics": reports.diagnostics(analysis)})
    else:
        reports.print_problems(analysis)
    raise typer.Exit(PROBLEMS_FOUND if analysis.errors else 0)


@app.command("set")
def set_attributes(
    file: File,
    output: Output,
    assignments: Annotated[
        list[str],
        typer.Argument(metavar="NODE.ATTR=VALUE...", help="NODE is a name, or #3 for index 3."),
    ],
) -> None:
    """Edit attributes. An illegal value is refused, and nothing is written."""
    from stitchboard.app import reports
    from stitchboard.model.edits import SetAttributes

    workspace = _open(file)
    before = workspace.analyse()
    step = workspace.do(SetAttributes(tuple(_assignment(workspace, text) for text in assignments)))
    workspace.save(output)
    reports.print_step(step, changed=step.model is not before.model)
    reports.print_new_problems(before, workspace.analyse())


def _assignment(workspace: "Workspace", text: str) -> "Assignment":
    """Names may hold dots and equals signs, so the first split that names a node wins."""
    from stitchboard.model.edits import Assignment

    refusals = []
    for equals in (place for place, letter in enumerate(text) if letter == "="):
        label, dot, name = text[:equals].rpartition(".")
        try:
            if dot:
                return Assignment(workspace.find_node(label).id, name, text[equals + 1 :])
        except EditError as refusal:
            refusals.append(refusal)
    usage = EditError(f"Cannot read {text}. Write NODE.ATTR=VALUE, such as MVAU_hls_0.PE=16.")
    raise refusals[0] if refusals else usage


@app.command()
def passes(as_json: AsJson = False) -> None:
    """List the passes and their options."""
    from stitchboard.app import reports

    if as_json:
        _print_json({"passes": reports.passes()})
    else:
        reports.print_passes()


@app.command()
def apply(
    file: File,
    output: Output,
    names: Annotated[list[str], typer.Argument(metavar="PASS[:option=value,...]...")],
    as_json: AsJson = False,
) -> None:
    """Run passes in order. If one fails, nothing is written."""
    from stitchboard.app import reports
    from stitchboard.model.edits import RunPass
    from stitchboard.passes.catalogue import build_pass, parse_pass

    wanted = [parse_pass(text) for text in names]
    for name, options in wanted:
        build_pass(name, options)  # a typing mistake should not wait for the passes before it
    workspace = _open(file)
    steps = []
    for name, options in wanted:
        before = workspace.model
        step = workspace.do(RunPass(name, options))
        steps.append((step, step.model is not before))
    workspace.save(output)
    if as_json:
        notes = [note for step, _ in steps for note in step.notes]
        _print_json({"diagnostics": reports.diagnostics(workspace.analyse()), "messages": notes})
    else:
        for step, changed in steps:
            reports.print_step(step, changed)


@app.command()
def render(
    file: File,
    output: Annotated[Path, typer.Option("-o", "--output", help="A .png, .svg or .pdf file.")],
    theme: Annotated[ThemeName, typer.Option(help="The colours.")] = ThemeName.LIGHT,
    left_right: Annotated[bool, typer.Option("--left-right", help="Flow sideways.")] = False,
) -> None:
    """Draw the graph."""
    if output.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise typer.BadParameter("it must end in .png, .svg or .pdf.", param_hint="--output")
    from stitchboard.app.launch import render_picture

    if note := render_picture(_open(file).analyse(), output, theme, left_right):
        print(note, file=sys.stderr)


@app.command()
def examples(folder: Annotated[Path, typer.Argument(help="Where to put them.")]) -> None:
    """Write the three example models into a folder."""
    from stitchboard.model.formats.atomic import replacing, save_error
    from stitchboard.resources.examples import EXAMPLES

    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as cause:
        raise save_error(folder, cause) from cause
    for example in EXAMPLES:
        with replacing(folder / example.file_name) as temporary:
            temporary.write_bytes(example.build().SerializeToString())
        print(folder / example.file_name)


def _with_default_command(arguments: list[str]) -> list[str]:
    """A bare word that is no file is more likely a mistyped command than a model."""
    commands = typer.main.get_group(app).commands
    if not arguments:
        return ["open"]
    first = arguments[0]
    is_file = Path(first).suffix or Path(first).name != first or Path(first).exists()
    return (
        ["open", *arguments] if first not in commands and is_file and first[0] != "-" else arguments
    )


def main(arguments: list[str] | None = None) -> None:
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):  # names in a model may not fit the terminal's encoding
            stream.reconfigure(errors="backslashreplace")
    try:
        app(_with_default_command(sys.argv[1:] if arguments is None else arguments), "stitchboard")
    except Error as fault:
        print(f"Error: {fault}", file=sys.stderr)
        is_usage = isinstance(fault, LoadError | EditError | PassUsageError)
        sys.exit(BAD_USAGE if is_usage else PROBLEMS_FOUND)
