"""The commands that show a model and change nothing."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from stitchboard.app.cli.common import (
    PROBLEMS_FOUND,
    AsJson,
    File,
    app,
    make_console,
    open_model,
    print_json,
    warn,
)
from stitchboard.app.operations.problems import problems_json, problems_of
from stitchboard.model.support.progress import Progress
from stitchboard.model.support.wording import plural, printable

if TYPE_CHECKING:
    from stitchboard.passes.analysis.results import Analysis

_STYLES = {"error": "bold red", "warning": "yellow"}


class ThemeName(StrEnum):
    LIGHT = "light"
    DARK = "dark"


@app.command("open")
def open_window(files: Annotated[list[Path] | None, typer.Argument()] = None) -> None:
    """Open the window. This is the default, so the word may be left out."""
    from stitchboard.app.launch import run_window

    run_window(files or [])


@app.command()
def info(file: File, as_json: AsJson = False) -> None:
    """Summarise a model, with shapes, datatypes and layouts inferred."""
    from stitchboard.app.operations.description import info_json

    analysis = open_model(file).analyse()
    if as_json:
        print_json(info_json(analysis))
    else:
        _print_info(file.name, analysis)


def _print_info(name: str, analysis: "Analysis") -> None:
    from rich.table import Table

    from stitchboard.passes.analysis.parameters import parameters
    from stitchboard.passes.analysis.results import totals

    model, found, console = analysis.model, analysis.main, make_console()
    graph, scope = model.graph, model.main_scope
    opsets = ", ".join(f"{domain or 'ai.onnx'} {n}" for domain, n in model.opsets.items())
    nodes = plural(len(graph.nodes), "node")
    console.print(printable(f"{name}: {nodes}, IR {model.ir_version}, {opsets}"))
    ports = [("input", name) for name in graph.index.fed_inputs]
    for role, port in ports + [("output", item.name) for item in graph.outputs]:
        console.print(printable(f"  {role:6} {port}: {found.tensor(port).summary}"))
    table = Table("Node", "Op", "Output", box=None, padding=(0, 1, 0, 2), pad_edge=True)
    if found.cycles:
        table.add_column("Cycles", justify="right")
    for node in graph.nodes:
        output = ", ".join(found.tensor(name).summary for name in node.outputs if name)
        row = [printable(text) for text in (scope.label(node), node.op_type, output)]
        cycles = [f"{found.cycles[node.id]:,}"] if node.id in found.cycles else []
        table.add_row(*row, *cycles)
    console.print("", table, "", sep="\n")
    total = totals(found.counts)
    console.print(f"{total.macs:,} MACs, {parameters(analysis, found).values:,} parameters")
    if found.slowest is not None:
        slowest = printable(scope.label(found.nodes[found.slowest].node))
        console.print(f"Slowest layer: {slowest}, {plural(found.cycles[found.slowest], 'cycle')}")
    console.print(_tally(analysis))


def _tally(analysis: "Analysis") -> str:
    errors = len(analysis.errors)
    if not analysis.diagnostics:
        return "No problems found."
    return f"{plural(errors, 'error')}, {plural(len(analysis.diagnostics) - errors, 'warning')}."


@app.command()
def check(file: File, as_json: AsJson = False) -> None:
    """Verify every node. Exits with 1 if there is an error."""
    analysis = open_model(file).analyse()
    if as_json:
        print_json(problems_json(problems_of(analysis)))
    else:
        _print_problems(analysis)
    raise typer.Exit(PROBLEMS_FOUND if analysis.errors else 0)


def _print_problems(analysis: "Analysis") -> None:
    from rich.text import Text

    console = make_console()
    for problem in problems_of(analysis):
        line = Text(f"{printable(str(problem))} [{problem.code}]")
        line.stylize(_STYLES[problem.severity], 0, len(problem.severity))
        console.print(line, soft_wrap=True)
    console.print(_tally(analysis))


@app.command()
def render(
    file: File,
    output: Annotated[Path, typer.Option("-o", "--output", help="A .png, .svg or .pdf file.")],
    theme: Annotated[ThemeName, typer.Option(help="The colours.")] = ThemeName.LIGHT,
    left_right: Annotated[bool, typer.Option("--left-right", help="Flow sideways.")] = False,
    overview: Annotated[
        bool, typer.Option("--overview", help="Draw blocks, as the window does, not every node.")
    ] = False,
) -> None:
    """Draw the graph."""
    from stitchboard.app import pictures

    if note := pictures.render(open_model(file), output, theme, left_right, overview, Progress()):
        warn([note])


@app.command()
def examples(folder: Annotated[Path, typer.Argument(help="Where to put them.")]) -> None:
    """Write the example models and their data into a folder."""
    from stitchboard.app.operations.examples import write_examples

    print(*write_examples(folder), sep="\n")
