"""The commands that write a changed model, and those that list passes and op versions."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from stitchboard.app.cli.common import (
    PROBLEMS_FOUND,
    AsJson,
    ExternalData,
    File,
    Output,
    app,
    open_model,
    print_json,
    print_trimmed,
    warn,
)
from stitchboard.app.operations.problems import Problem, problems_json, problems_of, steps_json
from stitchboard.model.support.errors import EditError, PassError
from stitchboard.model.support.wording import listing, printable

if TYPE_CHECKING:
    from stitchboard.app.workspace import Workspace
    from stitchboard.model.ir.edits import Assignment
    from stitchboard.model.ir.history import Step
    from stitchboard.passes.analysis.versions.report import VersionReport, VersionTable
    from stitchboard.passes.flow.builders import BuilderReport


@app.command("set")
def set_attributes(
    file: File,
    output: Output,
    assignments: Annotated[
        list[str],
        typer.Argument(metavar="NODE.ATTR=VALUE...", help="NODE is a name, or #3 for index 3."),
    ],
    external_data: ExternalData = False,
) -> None:
    """Edit attributes. An illegal value is refused, and nothing is written."""
    from stitchboard.model.ir.edits import SetAttributes

    workspace = open_model(file, output)
    before = workspace.analyse()
    step = workspace.do(SetAttributes(tuple(_assignment(workspace, text) for text in assignments)))
    workspace.external_data = external_data
    warn(workspace.save(output))
    _print_step(step, changed=step.model is not before.model)
    known = set(problems_of(before))
    new = (problem for problem in problems_of(workspace.analyse()) if problem not in known)
    warn(f"The model now has this {problem}" for problem in new)


def _print_step(step: "Step", changed: bool) -> None:
    notes = step.notes if changed else ("Nothing to change.", *step.notes)
    print(*map(printable, (f"{step.title}.", *notes)), sep="\n  " if len(notes) > 1 else " ")
    warn(f"{item.severity}: {item.message}" for item in step.diagnostics)


def _assignment(workspace: "Workspace", text: str) -> "Assignment":
    """Reads NODE.ATTR=VALUE. Names may hold . and =, so the first split that finds a node wins."""
    from stitchboard.model.ir.edits import Assignment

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
    from rich.table import Table
    from rich.text import Text

    from stitchboard.app.operations.description import passes_json
    from stitchboard.model.ops.registry import load_ops
    from stitchboard.passes.registry import PASSES, PLUGIN_FAULTS

    if as_json:
        print_json(passes_json())
        return
    table = Table(box=None, show_header=False, pad_edge=False)
    table.add_column(no_wrap=True)
    for item in PASSES.values():
        table.add_row(Text(item.name, "bold"), item.summary())
        for option in item.options():
            default = "" if option.default is None else f"={str(option.default).lower()}"
            legal = f" One of {', '.join(map(str, option.choices))}." if option.choices else ""
            table.add_row(
                f"  {option.name}{default}", option.help + legal + " Required." * option.required
            )
    print_trimmed(table)
    warn([*PLUGIN_FAULTS, *load_ops()[1]])


@app.command()
def apply(
    file: File,
    output: Output,
    names: Annotated[list[str] | None, typer.Argument(metavar="PASS[:option=value,...]...")] = None,
    recipe: Annotated[
        Path | None, typer.Option(help="A recipe to replay after the passes.")
    ] = None,
    verify: Annotated[
        bool | None,
        typer.Option(
            "--verify/--no-verify",
            help="Fail if any pass changes the outputs, or check none. "
            "By default, lowering and compress-fp16 are checked.",
            show_default=False,
        ),
    ] = None,
    external_data: ExternalData = False,
    as_json: AsJson = False,
) -> None:
    """Run passes in order. If one fails, nothing is written."""
    from stitchboard.model.ir.edits import RunPass
    from stitchboard.passes.edits.perform import without_outdated
    from stitchboard.passes.edits.recipes.recipe import Recipe, read_recipe
    from stitchboard.passes.registry import PASSES, build_pass, parse_pass

    if not names and recipe is None:
        raise typer.BadParameter("name a pass or a --recipe. `stitchboard passes` lists them.")
    wanted = [RunPass(*parse_pass(text)) for text in names or ()]
    for edit in wanted:  # a typing mistake should not wait for the passes before it
        takes_part = edit.name in PASSES and "part" in PASSES[edit.name].__dataclass_fields__
        build_pass(edit.name, {**({"part": ""} if takes_part else {}), **edit.options})
    work: list[RunPass | Recipe] = [*wanted, *([read_recipe(recipe)] if recipe else [])]
    workspace = open_model(file, output)
    steps = []
    try:
        for item in work:
            steps.append((workspace.model, workspace.do(item, verify)))
    except PassError as fault:
        if as_json:
            failure = Problem("error", "pass.failed", None, str(fault))
            print_json(problems_json([failure]) | {"messages": []})
        raise
    current = without_outdated([step for _, step in steps])
    steps = [(before, step) for (before, _), step in zip(steps, current, strict=True)]
    workspace.external_data = external_data
    warn(workspace.save(output))
    found = [item for _, step in steps for item in step.diagnostics]
    if as_json:
        print_json(steps_json(steps, workspace.analyse()))
    else:
        for before, step in steps:
            _print_step(step, step.model is not before)
    raise typer.Exit(PROBLEMS_FOUND if any(item.is_error for item in found) else 0)


@app.command()
def versions(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="An ONNX or TFLite model.")],
    output: Annotated[
        Path | None, typer.Option("-o", "--output", help="Write a TFLite file with them updated.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """List the version of each op, and which FINN can build each hardware op."""
    from stitchboard.app.operations.description import versions_json
    from stitchboard.model.ir.edits import UpdateVersions
    from stitchboard.passes.analysis.versions.report import version_report
    from stitchboard.passes.flow.builders import builder_report

    workspace = open_model(file, output)
    before = workspace.analyse()
    step = workspace.do(UpdateVersions()) if output else None
    if output is not None:
        workspace.save(output)
    if as_json:
        print_json(versions_json(version_report(before), builder_report(before)))
        return
    print_versions(version_report(before))
    if builders := builder_report(before):
        print_builders(builders)
    if step is not None:
        _print_step(step, step.model is not before.model)


def print_versions(report: "VersionReport") -> None:
    from stitchboard.passes.analysis.versions.onnx_report import OnnxReport
    from stitchboard.passes.analysis.versions.report import floor_text, version_table

    _print_table(version_table(report))
    if isinstance(report, OnnxReport) and report.floor_labels:
        print(printable(f"{floor_text(report)}: {listing(report.floor_labels)}"))


def print_builders(report: "BuilderReport") -> None:
    from stitchboard.passes.flow.builders import builder_table

    print()
    _print_table(builder_table(report))
    if passes := [f"convert-dialect:to={dialect}" for dialect in report.conversions]:
        print(f"To convert it, apply {' or '.join(passes)}")


def _print_table(shown: "VersionTable") -> None:
    from rich.table import Table
    from rich.text import Text

    table = Table("", box=None, pad_edge=False)
    for heading in shown.headings:
        table.add_column(heading, overflow="fold")
    for line in shown.lines:
        mark = Text("!" if line.needs_attention else "", "yellow")
        table.add_row(mark, *map(printable, line.cells))
    print_trimmed(table, "", printable(shown.summary))
